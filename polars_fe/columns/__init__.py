"""Names, dtypes, levels and targets."""
