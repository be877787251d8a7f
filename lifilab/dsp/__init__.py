"""From samples to each tone's strength."""
