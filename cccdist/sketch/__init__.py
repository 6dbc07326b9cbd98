"""The one pass over the matrix, and the mergeable sketch that it leaves."""
