"""What is known: each topic's records, folded into a table."""
