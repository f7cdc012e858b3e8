"""Compiled inner loops: arrays in, arrays out, no polars.

Importing a kernel module imports numba, so steps import one inside the function that needs it.
"""
