"""Making new columns."""
