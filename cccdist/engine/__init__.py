"""Runs tasks on Dask within a memory budget, and shows their progress. Knows no biology."""
