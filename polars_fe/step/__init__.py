"""The step protocol, roles and bases."""
