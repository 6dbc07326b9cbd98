"""Error rates of `cccdist run` on shuffled labels, and in the semi-simulation of the FastCCC paper."""

import argparse
from collections.abc import Sequence
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cccdist

N_PLANTED = 30


def shuffled_p_values(atlas: Any, sizes: Sequence[int], repeats: int, db: Any, seed: int = 0) -> pd.DataFrame:
    """Rows of runs on random types of `sizes` (the other cells form one more), with each row's `detection`:
    the share of all cells that express the rarest of its genes."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(sizes) + 1), [*sizes, atlas.n_obs - sum(sizes)])
    share = pd.Series(np.asarray((atlas.X > 0).mean(axis=0)).ravel(), atlas.var_names)
    tables = []
    for _ in range(repeats):
        atlas.obs["shuffled"] = rng.permutation(labels)
        table = cccdist.run(atlas, cell_type="shuffled", db=db, quiet=True).interactions
        tables.append(table[["source", "target", "ligand_complex", "receptor_complex", "n_source", "p_value"]])
    rows = pd.concat(tables, ignore_index=True)
    genes = rows["ligand_complex"] + "_" + rows["receptor_complex"]
    return rows.assign(detection=genes.map({each: share.reindex(each.split("_")).min() for each in genes.unique()}))


def semi_simulation(atlas: Any, db: Any, seed: int) -> dict[str, float]:
    """Shuffle the labels, plant 30 interactions from one type to another, and score the calls between the two.

    As in the paper: the planted genes' counts are doubled, and 60% of their zeros are filled in.
    """
    rng = np.random.default_rng(seed)
    labels = rng.permutation(atlas.obs["cell_type"].astype(str).to_numpy())
    names, sizes = np.unique(labels, return_counts=True)
    source, target = rng.choice(names[sizes >= 10], 2, replace=False)
    known = cccdist.run(atlas, cell_type="cell_type", db=db, scores="mean_min_arithmetic", quiet=True).database
    ligands, receptors = (known[f"{side}_complex"].str.split("_").map(set) for side in ("ligand", "receptor"))
    counts = atlas.X.tocsc().astype(np.float32)
    expressed = set(atlas.var_names[np.diff(counts.indptr) >= 5])
    candidates = known[ligands.map(expressed.issuperset) & receptors.map(expressed.issuperset)]
    planted = candidates.sample(N_PLANTED, random_state=rng).index

    raised = {source: set().union(*ligands[planted]), target: set().union(*receptors[planted])}
    changed = counts.tolil()
    for cell_type, genes in raised.items():
        cells = np.flatnonzero(labels == cell_type)
        for column in atlas.var_names.get_indexer(sorted(genes)):
            values = 2 * counts[cells, column].toarray().ravel()
            filled = rng.permutation(np.flatnonzero(values == 0))[: round(0.6 * np.count_nonzero(values == 0))]
            typical = rng.choice(counts[:, column].data, (len(filled), 5)).mean(axis=1)
            values[filled] = typical * rng.uniform(0.6, 1.2, len(filled))
            changed[cells, column] = values[:, None]
    changed = anndata.AnnData(changed.tocsr(), pd.DataFrame({"cell_type": labels}, atlas.obs_names), atlas.var)
    rows = cccdist.run(changed, cell_type="cell_type", db=db, values="counts", quiet=True).interactions
    rows = rows[(rows["source"] == source) & (rows["target"] == target) & (rows["p_value"] < 0.05)]

    called = candidates["interaction_id"].isin(rows["interaction_id"])
    true = candidates.index.isin(planted)
    untouched = ligands.map(raised[source].isdisjoint) & receptors.map(raised[target].isdisjoint)
    return {
        "recall": called[true].mean(),
        "precision": true[called].mean(),
        "f1": 2 * called[true].sum() / (called.sum() + N_PLANTED),
        "false_positive_rate": called[~true].mean(),
        "false_positive_rate_untouched": called[untouched[candidates.index]].mean(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="raw counts with obs['cell_type']; by default a simulated atlas")
    parser.add_argument("--db", default="cellphonedb-v4")
    parser.add_argument("--shuffles", type=int, default=100)
    parser.add_argument("--plantings", type=int, default=10)
    options = parser.parse_args()
    atlas = anndata.read_h5ad(options.data) if options.data else cccdist.simulate(n_cells=100_000, n_genes=1_300)

    sizes = np.array([10, 30, 100, 300, 1_000, 3_000, 10_000, 50_000])
    rows = shuffled_p_values(atlas, sizes[sizes.cumsum() < 0.9 * atlas.n_obs], options.shuffles, options.db)
    wide = rows["detection"] > 0.2
    subsets = {
        "genes in over 20% of cells": rows[wide],
        "of those, sender = receiver": rows[wide & (rows["source"] == rows["target"])],
        "genes in over 50% of cells": rows[rows["detection"] > 0.5],
    }
    for title, subset in subsets.items():
        shares = (f"{(subset['p_value'] <= level).mean():.3%} at {level}" for level in (0.05, 0.001))
        print(f"shuffled labels, {title}: {', '.join(shares)} of {len(subset):,} rows")
    if options.plantings:
        print(pd.DataFrame([semi_simulation(atlas, options.db, seed) for seed in range(options.plantings)]).mean())


if __name__ == "__main__":
    main()
