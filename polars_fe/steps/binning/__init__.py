"""Binning, in three stages: a column becomes a count table, a method finds cuts, and cuts become bins."""
