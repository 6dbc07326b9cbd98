"""The files of CellPhoneDB v5's statistical analysis."""

import re
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd

from cccdist.arrays import Array, even_slices
from cccdist.errors import DataWarning
from cccdist.exporting.annotations import Annotations
from cccdist.exporting.grid import P_LEVEL, Grid, lowest_subunit
from cccdist.exporting.sheets import CELLS_PER_BLOCK, Sheet, Wide
from cccdist.io.guards import renamed
from cccdist.io.loading import Result
from cccdist.io.scverse import CELLPHONEDB_SCORE

_DECIMALS = 6


def p_column(result: Result) -> str:
    """CellPhoneDB's own test, where the run has it."""
    if CELLPHONEDB_SCORE in result.manifest["options"]["scores"]:
        return f"p_{CELLPHONEDB_SCORE}"
    warnings.warn(
        f"the run did not compute {CELLPHONEDB_SCORE}, CellPhoneDB's score, so the p-values are of other scores.",
        DataWarning,
        stacklevel=2,
    )
    return "p_value"


def sheets(grid: Grid, annotations: Annotations, p_name: str) -> dict[str, Sheet]:
    described = annotations.of(grid.interactions)
    # ktplotspy rewrites "_" and "." in an id, and "." in a pair's name, and then cannot find its own rows.
    ids = renamed(described["id_cp_interaction"], lambda name: re.sub("[_.]", "-", name))
    described["id_cp_interaction"] = list(ids.values())
    leading = _leading_columns(described)
    ligands, receptors = (lowest_subunit(grid.means, described[f"{side}_complex"]) for side in ("ligand", "receptor"))
    p_values, headers = grid.matrix(p_name, 1), grid.headers

    def means(rows: slice) -> Array:
        ligand, receptor = ligands[rows][:, grid.sources], receptors[rows][:, grid.targets]
        return ((ligand + receptor) / 2 * (ligand > 0) * (receptor > 0)).round(_DECIMALS)

    def significant_means(rows: slice) -> Array:
        return np.where(p_values(rows) <= P_LEVEL, means(rows), np.nan)

    subunits = _subunits(described, annotations)
    sides = subunits.pop("side")
    tables = {
        "means": Wide(leading, headers, means),
        "pvalues": Wide(leading, headers, p_values),
        "significant_means": Wide(
            leading.assign(rank=_ranks(p_values, len(leading), len(headers))), headers, significant_means
        ),
    }
    for name, by_gene in (("deconvoluted", grid.means), ("deconvoluted_percents", grid.fractions)):
        # CellPhoneDB gives each subunit the value of its complex.
        values = lowest_subunit(by_gene, sides).round(_DECIMALS)
        tables[name] = Wide(subunits, list(grid.names.values()), values.__getitem__)
    return {f"statistical_analysis_{name}.txt": table for name, table in tables.items()}


def _leading_columns(described: pd.DataFrame) -> pd.DataFrame:
    """The 13 that ktplotspy takes by position."""
    sides = {}
    for side, genes in (("a", described["ligand_complex"]), ("b", described["receptor_complex"])):
        is_complex, name = described[f"is_complex_{side}"], described[f"name_{side}"]
        sides[f"called_{side}"] = name.where(is_complex, genes).str.replace(".", "-")
        sides[f"partner_{side}"] = ("complex:" + name).where(is_complex, "simple:" + name)
        sides[f"gene_{side}"] = genes.where(~is_complex)
    table = described.assign(**sides, interacting_pair=sides["called_a"] + "_" + sides["called_b"])
    return table[
        [
            *("id_cp_interaction", "interacting_pair", "partner_a", "partner_b", "gene_a", "gene_b", "secreted"),
            *("receptor_a", "receptor_b", "annotation_strategy", "is_integrin", "directionality", "classification"),
        ]
    ]


def _subunits(described: pd.DataFrame, annotations: Annotations) -> pd.DataFrame:
    rows = []
    for side, column in (("a", "ligand_complex"), ("b", "receptor_complex")):
        columns = [column, f"is_complex_{side}", f"name_{side}", "id_cp_interaction"]
        for genes, is_complex, name, interaction in described[columns].to_numpy().tolist():
            for gene in genes.split("_"):
                uniprot, protein = annotations.proteins.get(gene, (None, None))
                complex_name = name if is_complex else None
                rows.append((gene, uniprot, is_complex, protein, complex_name, interaction, gene, genes))
    names = ["gene_name", "uniprot", "is_complex", "protein_name", "complex_name", "id_cp_interaction", "gene", "side"]
    return pd.DataFrame(rows, columns=names).drop_duplicates()


def _ranks(p_values: Callable[[slice], Array], n_rows: int, n_pairs: int) -> Array:
    """The share of pairs in which an interaction is significant; if none, one more than the largest share."""
    blocks = even_slices(n_rows, CELLS_PER_BLOCK // max(n_pairs, 1) + 1)
    counts = np.concatenate([np.zeros(0), *((p_values(rows) <= P_LEVEL).sum(axis=1) for rows in blocks)])
    shares = counts / max(n_pairs, 1)
    return np.where(shares > 0, shares, 1 + shares.max(initial=0)).round(_DECIMALS)
