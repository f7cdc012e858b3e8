"""Comparing new rows with those of a fit: `check`, `monitor`, `validate` and PSI."""
