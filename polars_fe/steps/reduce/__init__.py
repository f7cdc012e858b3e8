"""Replacing many columns with a few."""
