"""scanpy's Wilcoxon test of every gene in every type, from counts: DATA OUT."""

import sys
from pathlib import Path

import scanpy

data, out = sys.argv[1:]
atlas = scanpy.read_h5ad(data)
scanpy.pp.normalize_total(atlas, target_sum=1e4)
scanpy.pp.log1p(atlas)
scanpy.tl.rank_genes_groups(atlas, "cell_type", method="wilcoxon")
scanpy.get.rank_genes_groups_df(atlas, None).to_csv(Path(out, "markers.csv"))
