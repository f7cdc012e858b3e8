"""Scaling and reshaping distributions."""
