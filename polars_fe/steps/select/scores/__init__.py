"""Scoring one column against the target. `methods` has the table that the selectors and the report share."""
