"""Numerical tools that several families of steps share: the bridge from frames and arrays to the kernels."""
