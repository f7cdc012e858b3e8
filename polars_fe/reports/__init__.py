"""Reports: they read a frame when called, and give a DataFrame."""
