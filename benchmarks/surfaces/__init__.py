"""Every verb on every surface, beside plain polars."""
