"""Numba kernels of the p-values. They take and return arrays."""
