"""Function generators over VISA: the logic in `driver`, and a small dialect for each maker."""
