"""A fitted pipeline in other runtimes."""
