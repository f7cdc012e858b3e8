"""Cleaning values, and dropping columns."""
