"""Scoring one column against the target. `methods` is the table that the steps and the report share."""
