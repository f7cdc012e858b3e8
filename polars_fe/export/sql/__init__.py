"""A fitted pipeline as one SQL query. It needs the extra `sql`."""
