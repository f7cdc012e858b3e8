"""Finding and treating outliers."""
