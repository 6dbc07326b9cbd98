"""Steps of crosschat.py that run as processes of their own: STEP ARGUMENT..."""

import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

import cccdist
from cccdist.engine.executor import Executor


def cells(out: str, graph: str) -> None:
    """3,000 cells, and the graph that `hierarchy` makes of them."""
    from cccdist.crosschat.embedding import Projection, directions, neighbour_graph, variable_genes

    atlas = cccdist.simulate(n_cells=3_000, n_types=12, n_genes=14_000, type_spread=0.3)
    atlas.write_h5ad(out)
    logs = log_counts(atlas.X)
    logs = logs[:, variable_genes([logs])]
    features = directions(Projection.fit(logs).apply(logs))
    sparse.save_npz(graph, sparse.csr_matrix(neighbour_graph(features, 15, 0.05, 0, Executor(quiet=True))))


def scan(graph: str, out: str) -> None:
    from cccdist.crosschat.louvain import Graph
    from cccdist.crosschat.stability import scan_times

    np.save(out, scan_times(Graph.of(sparse.load_npz(graph)), Executor(quiet=True), 100, 20, 0).stability)


def tissue(out: str, side: str) -> None:
    """Log-normalised spots on a square grid of spacing 1, with types in ragged bands; and 10 pairs that compete."""
    import pandas as pd

    n, rng = int(side) ** 2, np.random.default_rng(0)
    atlas = cccdist.simulate(n_cells=n, n_types=8, type_spread=0.7)
    atlas.X = sparse.csr_matrix(log_counts(atlas.X))
    places = np.argsort(np.argsort(atlas.obs["cell_type"].cat.codes.to_numpy() + rng.normal(0, 0.4, n)))
    atlas.obsm["spatial"] = np.column_stack(divmod(places, int(side))).astype(float)
    atlas.write_h5ad(out)
    share = atlas.X.getnnz(axis=0) / n
    names = rng.permutation(atlas.var_names[(share > 0.2) & (share < 0.6) & atlas.var_names.str.isalnum()])
    ligands, receptors = names[[0, 0, 0, 1, 1, 2, 3, 3, 4, 5]], names[[6, 7, 8, 6, 7, 8, 9, 10, 10, 11]]
    receptors[-1] += f"_{names[12]}"
    pairs = pd.DataFrame({"ligand": ligands, "receptor": receptors})
    for n_pairs in (1, 10):
        pairs[:n_pairs].to_csv(Path(out).with_suffix(f".{n_pairs}.csv"), index=False)


def plans(path: str, pairs_path: str, radius: str, out: str) -> None:
    """As peers/commot_run.py."""
    import anndata
    import pandas as pd
    from scipy.spatial import KDTree

    from cccdist.crosschat.transport import transport

    atlas, pairs = anndata.read_h5ad(path), pd.read_csv(pairs_path)
    ends, sides = pd.factorize(pd.concat([pairs["ligand"], pairs["receptor"]]))
    n, executor = atlas.n_obs, Executor(quiet=True)
    for _ in range(2):  # The first loads the kernels, which like COMMOT's imports is start-up.
        cpu, wall = time.process_time(), time.perf_counter()
        amounts = np.column_stack([atlas[:, side.split("_")].X.toarray().min(axis=1) for side in sides])
        tree = KDTree(atlas.obsm["spatial"])
        distances = sparse.csr_array(tree.sparse_distance_matrix(tree, float(radius), output_type="coo_matrix"))
        spots = sparse.eye_array(n, format="csr")
        mass = transport(sparse.csc_array(amounts), *ends.reshape(2, -1), distances, spots, executor)
    print(time.process_time() - cpu, time.perf_counter() - wall)
    sparse.save_npz(out, sparse.csr_matrix(mass.reshape((len(pairs) * n, n))))


def log_counts(counts: sparse.csr_matrix) -> sparse.csr_array:
    logs = sparse.csr_array(counts, copy=True)
    logs.data = np.log1p(logs.data * np.repeat(1e4 / logs.sum(axis=1), np.diff(logs.indptr))).astype(np.float32)
    return logs


if __name__ == "__main__":
    {step.__name__: step for step in (cells, scan, tissue, plans)}[sys.argv[1]](*sys.argv[2:])
