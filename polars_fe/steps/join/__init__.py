"""Features and labels from other tables."""
