"""Communication scores and their permutation p-values, computed from a sketch."""
