"""`hierarchy` and `trees` on the paper's simulations, on noise, and on real data."""

import argparse
import warnings
from itertools import chain
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import pandas as pd
from crosschat_simulations import nested_clusters, planted_trees
from crosschat_steps import log_counts
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

import cccdist
from cccdist.crosschat.embedding import Projection, directions, variable_genes
from cccdist.crosschat.nearby import nearest_cells
from cccdist.crosschat.partitions import adjusted_rand
from cccdist.engine.executor import Executor


def agreement(first: Any, second: Any) -> float:
    return adjusted_rand(*(pd.factorize(np.asarray(labels))[0] for labels in (first, second)))


def coherence(tissue: Any, labels: Any) -> float:
    """How often a spot's 6 nearest share its cluster: 0 by chance, 1 always."""
    codes, places = pd.factorize(np.asarray(labels))[0], tissue.obsm["spatial"]
    by_chance = ((np.bincount(codes) / len(codes)) ** 2).sum()
    return ((codes[KDTree(places).query(places, 7)[1][:, 1:]] == codes[:, None]).mean() - by_chance) / (1 - by_chance)


def nested_result(atlas: Any) -> cccdist.Result:
    """Every gene is a ligand or a receptor, so that `markers` ranks them all."""
    db = pd.DataFrame({"ligand": atlas.var_names[::2], "receptor": atlas.var_names[1::2]})
    return cccdist.hierarchy(atlas, db=db, quiet=True)


def markers_found(atlas: Any, result: cccdist.Result, top: int) -> float:
    """The share of the planted markers that are among the `top` genes, and given to their own cluster."""
    true_cluster = {}
    for level in range(1, min(len(result.manifest["levels"]), 3) + 1):
        shared = pd.crosstab(result.clusters[f"level_{level}"].to_numpy(), atlas.obs[f"truth_{level}"].to_numpy())
        true_cluster |= {name: (level, cluster) for name, cluster in shared.idxmax(axis=1).items()}
    best = result.markers.head(top)
    planted = atlas.var.loc[best["name"], ["level", "cluster"]].itertuples(index=False, name=None)
    n_right = sum(true_cluster.get(name) == truth for name, truth in zip(best["cluster"], planted, strict=True))
    return n_right / np.count_nonzero(atlas.var["level"])


def levels_of(result: cccdist.Result) -> list[pd.Series]:
    return [result.clusters[name] for name in result.clusters.columns[1:]]


def nested(_: Path) -> None:
    for seed in range(10):
        result = nested_result(atlas := nested_clusters(seed))
        truths = (atlas.obs[name] for name in atlas.obs)
        levels = [(a.nunique(), round(agreement(a, b), 3)) for a, b in zip(levels_of(result), truths, strict=False)]
        shares = [f"{markers_found(atlas, result, top):.1%}" for top in (1_000, 2_000)]
        print(f"seed {seed}: {len(levels_of(result))} levels; clusters and ARI {levels}; markers {shares}", flush=True)


def trees(_: Path) -> None:
    n_whole = sum(map(planted_trees_are_found, range(1_000)))
    print(f"all five trees, and no other, in {n_whole:,} of 1,000 trials")


def planted_trees_are_found(seed: int) -> bool:
    atlas = planted_trees(seed)
    db = pd.DataFrame({"ligand": atlas.var_names, "receptor": atlas.var_names})
    rows = cccdist.trees(atlas, db=db, workers=1, quiet=True).trees.dropna()
    found = [own.set_index("node")["parent"].to_dict() for _, own in rows[rows["side"] == "ligand"].groupby("tree")]
    return len(found) == 5 and all(tree in found for tree in atlas.uns["trees"].values())


def noise(_: Path) -> None:
    warnings.filterwarnings("ignore", "no structure")
    for n_cells in (100, 300, 1_000):
        atlases = [cccdist.simulate(n_cells=n_cells, n_planted=0, seed=seed) for seed in range(4)]
        sets = "all", "ligands", "receptors"
        results = [cccdist.hierarchy(atlas, genes=genes, quiet=True) for atlas in atlases for genes in sets]
        print(f"{n_cells:,} cells: levels in {sum(len(each.parents) > 0 for each in results)} of 12 runs", flush=True)


def types(_: Path) -> None:
    for n_cells in (3_000, 30_000):
        for seed in range(3):
            atlas = cccdist.simulate(n_cells=n_cells, n_types=20, type_spread=0.7, seed=seed)
            levels = levels_of(cccdist.hierarchy(atlas, quiet=True))
            scores = [(each.nunique(), round(agreement(each, atlas.obs["cell_type"]), 3)) for each in levels]
            print(f"{n_cells:,} cells in 20 uniform types, seed {seed}: clusters and ARI {scores}", flush=True)


def neighbours(_: Path) -> None:
    batches = (
        log_counts(cccdist.simulate(n_cells=20_000, n_types=20, type_spread=0.7, batch=at).X) for at in range(50)
    )
    genes = variable_genes([first := next(batches)])
    projection = Projection.fit(first[:, genes])
    components = np.vstack([projection.apply(logs[:, genes]) for logs in chain([first], batches)])
    noise = np.random.default_rng(0).standard_normal((300_000, 50), np.float32)
    for name, features in (("20 types", directions(components)), ("noise", directions(noise))):
        for n_cells in (n for n in (30_000, 300_000, 1_000_000) if n <= len(features)):
            found = nearest_cells(features[:n_cells], 15, 0, Executor(quiet=True)).distances[:500]
            rows = (
                row for some in np.split(features[:500], 10) for row in cdist(some, features[:n_cells], "sqeuclidean")
            )
            exact = np.array([np.partition(row, 15)[15] for row in rows])
            recall = (found <= exact[:, None] * (1 + 1e-9)).mean()
            print(f"{name}, {n_cells:,} cells: {recall:.1%} of the 15 nearest, for 500 cells", flush=True)


def real(folder: Path) -> None:
    atlas = anndata.read_h5ad(folder / "cells/pbmc3k.h5ad")
    for genes in ("all", "ligands", "receptors"):
        levels = levels_of(cccdist.hierarchy(atlas, genes=genes, quiet=True))
        scores = [(each.nunique(), round(agreement(each, atlas.obs["cell_type"]), 2)) for each in levels]
        print(f"pbmc3k, {genes}: clusters and ARI {scores}", flush=True)
    tissue = anndata.read_h5ad(folder / "spatial/mob_st.h5ad")
    for key in (None, "spatial"):
        levels = levels_of(cccdist.hierarchy(tissue, spatial=key, quiet=True))
        scores = [(each.nunique(), f"{coherence(tissue, each):.2f}") for each in levels]
        print(f"mob_st, --spatial {key}: clusters and coherence {scores}", flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nested, trees, noise, types, neighbours, real)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(), help="holds cells/pbmc3k.h5ad and spatial/mob_st.h5ad")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.data)
