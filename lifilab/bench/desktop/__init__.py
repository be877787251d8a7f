"""All that the desktop application does, without Qt: commands in, states out."""
