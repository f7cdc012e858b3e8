"""Features from free text, dirty categories and tags."""
