"""Choosing among columns."""
