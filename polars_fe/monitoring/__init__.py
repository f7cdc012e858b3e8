"""Comparing new rows with those of a fit.

A fit notes what its rows were like (`baselines`). `check` compares a frame's inputs with that, as the steps will read
them (`inputs`). `monitor` counts new rows in the fitted bins. `disclosure` hides what too few rows stand behind.
"""
