"""Running work: in polars, in Python within a plan, and on every core."""
