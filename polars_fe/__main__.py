"""`python -m polars_fe`."""

import sys

from polars_fe.cli import main

if __name__ == "__main__":
    sys.exit(main())
