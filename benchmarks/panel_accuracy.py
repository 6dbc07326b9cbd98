"""How well `reference query` tells depth from biology, and what a panel adds to a query of related cell types."""

import argparse
import warnings
from collections.abc import Sequence
from typing import Any

import anndata
import numpy as np
import pandas as pd

import cccdist

KEY = ["source", "target", "interaction_id"]


def thinned(atlas: Any, share: float, rng: np.random.Generator, only: Any = None) -> Any:
    """A copy that keeps each molecule with probability `share`; with `only`, just of those stored values."""
    copy = atlas.copy()
    at = slice(None) if only is None else only
    copy.X.data[at] = rng.binomial(copy.X.data[at].astype(np.int64), share)
    return copy


def sample_of(atlas: Any, rng: np.random.Generator, most: int = 10_000) -> Any:
    return atlas[np.sort(rng.choice(atlas.n_obs, min(atlas.n_obs // 2, most), replace=False))].copy()


def query(data: Any, panel: Any, **options: Any) -> pd.DataFrame:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cccdist.DataWarning)
        return cccdist.reference.query(data, panel=panel, cell_type="cell_type", quiet=True, **options).interactions


def share_down(table: pd.DataFrame) -> float:
    return (table.loc[table["in_reference"], "trend"] == "down").mean()


def after_cuts(data: Any, panel: Any, rng: np.random.Generator, **options: Any) -> pd.DataFrame:
    """Every row that is significant in query and panel, as it comes out once its ligand is cut by 90% in its sender.

    Each query cuts many ligands at once, each in one type. Rows whose receptor is among them are left out.
    """
    before = query(data, panel, **options).query("trend == 'both'")
    cuts = before.loc[before["ligand_complex"].isin(data.var_names), ["source", "ligand_complex"]].drop_duplicates()
    labels = np.repeat(data.obs["cell_type"].astype(str).to_numpy(), np.diff(data.X.indptr))
    found = []
    for _, batch in cuts.groupby(cuts.sample(frac=1, random_state=rng).groupby("ligand_complex").cumcount()):
        type_of_gene = batch.set_index("ligand_complex")["source"]
        only = np.flatnonzero(type_of_gene.reindex(data.var_names).to_numpy()[data.X.indices] == labels)
        after = query(thinned(data, 0.1, rng, only), panel, **options)
        rows = before.merge(batch)
        receptor_is_cut = [
            row.target in set(type_of_gene.reindex(row.receptor_complex.split("_"))) for row in rows.itertuples()
        ]
        found.append(rows.loc[~np.array(receptor_is_cut), KEY].merge(after, on=KEY))
    return pd.concat(found)


def recovery(atlas: Any, related: Sequence[str], panel: Any, db: Any, **options: Any) -> dict[str, float]:
    """IoU with the whole atlas's calls among some types, of those types alone and of them against the panel."""

    def calls(table: pd.DataFrame) -> set[tuple[str, ...]]:
        return set(map(tuple, table.loc[table["source"].isin(related) & table["target"].isin(related), KEY].to_numpy()))

    def run(where: str | None) -> set[tuple[str, ...]]:
        result = cccdist.run(atlas, cell_type="cell_type", db=db, scores="mean_min_arithmetic", where=where, quiet=True)
        return calls(result.interactions.query("p_value < 0.05"))

    part, truth = f"cell_type in {list(related)}", run(None)
    found = {
        "alone": run(part),
        "with the panel": calls(query(atlas, panel, db=db, where=part, **options).query("significant")),
    }
    return {name: len(each & truth) / len(each | truth) for name, each in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", help="raw counts with obs['cell_type']; by default a simulated atlas")
    parser.add_argument("--db", default="cellphonedb-v4")
    parser.add_argument("--panel", help="by default one built from the data, which is then sampled and thinned")
    parser.add_argument("--map")
    parser.add_argument("--related", nargs="+", action="append", default=[], help="cell types; may be repeated")
    given = parser.parse_args()
    atlas = anndata.read_h5ad(given.data) if given.data else cccdist.simulate(n_genes=12_000, type_spread=0.7)
    panel = (
        cccdist.reference.load(given.panel) if given.panel else cccdist.reference.build(atlas, cell_type="cell_type")
    )

    rng = np.random.default_rng(0)
    sample = atlas if given.panel else sample_of(atlas, rng)
    queries = {"as it is": sample} if given.panel else {"sampled": sample, "thinned to 30%": thinned(sample, 0.3, rng)}
    options = {"db": given.db, "map": given.map}
    for title, data in queries.items():
        shares = (
            f"{share_down(query(data, panel, align=align, **options)):.1%} ({align})" for align in ("depth", "none")
        )
        cut = after_cuts(data, panel, rng, **options)
        print(
            f"{title}: down {', '.join(shares)}; of {len(cut)} rows with a cut ligand, {share_down(cut):.1%} are down "
            f"and {cut['significant'].mean():.1%} still significant"
        )
    for related in given.related:
        print(related, recovery(atlas, related, panel, **options))


if __name__ == "__main__":
    main()
