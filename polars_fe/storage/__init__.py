"""The saved file and its migrations."""
