"""Times polars_fe beside its peers. Run `python -m benchmarks --help`."""
