"""Simulate raw counts with planted ligand-receptor signals."""

from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array, even_slices
from cccdist.errors import InputError
from cccdist.io.databases import bundled_database
from cccdist.io.genes import housekeeping_genes

_MOLECULES_PER_CELL = 2_500
_PLANTED_MOLECULES = 2.0
_CELLS_PER_BLOCK = 2_000


def simulate(
    *,
    n_cells: int = 5_000,
    n_types: int = 8,
    n_genes: int = 3_000,
    n_planted: int = 10,
    type_spread: float = 0.0,
    seed: int = 0,
    batch: int = 0,
) -> Any:
    """An AnnData of Poisson counts over the genes of the bundled human database, housekeeping genes and fillers.

    `obs["cell_type"]` holds types of unequal size. Each planted signal raises a ligand in one type and its
    receptor in another; `uns["planted"]` lists them. `type_spread` is the standard deviation, in natural logs,
    by which every gene differs between types. Each `batch` of one `seed` holds new cells of the same tissue.
    """
    import anndata
    from scipy.sparse import vstack

    database = bundled_database("human")
    if n_types < 2 or n_cells < n_types or n_genes < len(database.genes):
        raise InputError(f"simulate needs at least 2 types, a cell for each, and {len(database.genes):,} genes.")
    housekeeping = sorted(set(housekeeping_genes()) - set(database.genes))
    fillers = [f"FILLER{number}" for number in range(n_genes - len(database.genes))]
    n_named = min(len(housekeeping), len(fillers) // 2)
    fillers[1 : 2 * n_named : 2] = housekeeping[:n_named]
    genes = pd.Index([*database.genes, *fillers])
    types = [f"Type {number:0{len(str(n_types))}d}" for number in range(1, n_types + 1)]

    tissue = np.random.default_rng(seed)
    rates = tissue.lognormal(0, 1.8, n_genes) * tissue.lognormal(0, type_spread, (n_types, n_genes))
    rates *= _MOLECULES_PER_CELL / rates.sum(axis=1, keepdims=True)
    planted = _choose_signals(database.interactions, types, n_planted, tissue)
    for signal in planted.itertuples():
        for cell_type, gene in ((signal.source, signal.ligand), (signal.target, signal.receptor)):
            at = types.index(cell_type), genes.get_loc(gene)
            rates[at] = 4 * rates[at] + _PLANTED_MOLECULES
    shares = tissue.dirichlet(np.full(n_types, 2.0))

    cells = np.random.default_rng([seed, batch, 1])
    codes = cells.permutation(np.concatenate([np.arange(n_types), cells.choice(n_types, n_cells - n_types, p=shares)]))
    counts = vstack([_draw_counts(rates, codes[part], cells) for part in even_slices(n_cells, _CELLS_PER_BLOCK)])
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(codes, types)},
        index=pd.Index([f"cell{batch}-{number}" for number in range(n_cells)], dtype=object),
    )
    return anndata.AnnData(counts, obs, pd.DataFrame(index=genes.astype(object)), uns={"planted": planted})


def _choose_signals(interactions: pd.DataFrame, types: list[str], count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Pairs of single genes, no two of which share a gene."""
    signals: list[tuple[str, ...]] = []
    taken: set[str] = set()
    for pair in interactions.iloc[rng.permutation(len(interactions))].itertuples():
        genes = pair.ligand + pair.receptor
        if len(signals) < count and len(genes) == 2 == len(set(genes) - taken):
            taken.update(genes)
            source, target = rng.choice(len(types), 2, replace=False)
            signals.append((types[source], types[target], pair.interaction_id, *genes))
    return pd.DataFrame(signals, columns=["source", "target", "interaction_id", "ligand", "receptor"], dtype=object)


def _draw_counts(rates: Array, codes: Array, rng: np.random.Generator) -> Any:
    """Draws molecules and shares them out by depth, so the cost follows the counts and not the zeros."""
    from scipy.sparse import coo_matrix

    depths = rng.lognormal(-0.08, 0.4, len(codes))
    rows, columns = [], []
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        weights = depths[members]
        molecules = np.repeat(np.arange(rates.shape[1]), rng.poisson(rates[code] * weights.sum()))
        rows.append(rng.permutation(np.repeat(members, rng.multinomial(len(molecules), weights / weights.sum()))))
        columns.append(molecules)
    at = np.concatenate(rows), np.concatenate(columns)
    return coo_matrix((np.ones(len(at[0]), np.float32), at), shape=(len(codes), rates.shape[1])).tocsr()
