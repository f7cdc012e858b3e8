"""The search for new features."""
