"""Simulate the workload whose path is given: W5k.h5ad, W100k.h5ad, C100k.h5ad or C1M.zarr."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cccdist

SHAPES = {"W5k": (5_000, 30), "W100k": (100_000, 30), "C100k": (100_000, 30), "C1M": (1_000_000, 170)}
CELLS_PER_BATCH = 100_000


def write_batch(path: Path, name: str, batch: int) -> Path:
    n_cells, n_types = SHAPES[name]
    atlas = cccdist.simulate(
        n_cells=min(n_cells, CELLS_PER_BATCH), n_types=n_types, n_genes=20_000, type_spread=0.7, batch=batch
    )
    if name.startswith("W"):
        counts = atlas.X
        counts.data = np.log1p(counts.data * np.repeat(1e4 / counts.sum(axis=1).A1, np.diff(counts.indptr)))
    atlas.write_h5ad(path)
    return path


def main(path: Path) -> None:
    if path.suffix == ".h5ad":
        write_batch(path, path.stem, 0)
        return
    with TemporaryDirectory(dir=path.parent) as folder:
        batches = range(SHAPES[path.stem][0] // CELLS_PER_BATCH)
        cccdist.ingest([write_batch(Path(folder, f"{batch}.h5ad"), path.stem, batch) for batch in batches], out=path)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
