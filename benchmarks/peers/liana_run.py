"""LIANA's CellPhoneDB method with 1,000 permutations: DATA PAIRS_CSV OUT."""

import sys
from pathlib import Path

import anndata
import liana
import pandas as pd

data, pairs, out = sys.argv[1:]
table = liana.mt.cellphonedb(
    anndata.read_h5ad(data), "cell_type", resource=pd.read_csv(pairs), use_raw=False, n_perms=1000, inplace=False
)
table.to_csv(Path(out, "liana.csv"))
