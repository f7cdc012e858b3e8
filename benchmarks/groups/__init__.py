"""One module per group of jobs. Each defines `JOBS`, and is found by being in this folder."""
