"""Features from the earlier rows of each entity."""
