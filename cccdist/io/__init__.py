"""Files in and out: matrices, labels, genes, databases and result folders. No statistics."""
