"""The scorecard: its fit, its selection of columns, its reasons, changes by hand and its table."""
