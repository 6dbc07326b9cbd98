"""Gene sets, and tables of the triplets to screen."""

import pandas as pd

from cccdist.errors import InputError
from cccdist.io.databases import PAIR_HEADINGS
from cccdist.io.paths import PathLike, as_path
from cccdist.io.tables import Table, as_it_looks, name_of, read_table, read_text

_TRIPLET_HEADINGS = {
    **PAIR_HEADINGS,
    "pathway": ("gene_set", "geneset", "pathway_name", "set"),
    "source": ("sender",),
    "target": ("receiver",),
}


def read_gene_sets(file: PathLike) -> dict[str, list[str]]:
    """A GMT file: on each line a name, a description and the genes, between tabs. Lines of one name are joined."""
    sets: dict[str, list[str]] = {}
    for line in read_text(as_path(file)).splitlines():
        name, *fields = (as_it_looks(field).strip('"') for field in line.split("\t"))
        # Enrichr writes a weight after each gene, and a spreadsheet pads short lines.
        if name and (genes := [field.partition(",")[0] for field in fields[1:] if field]):
            sets.setdefault(name, []).extend(genes)
    if not sets:
        raise InputError(
            f"{file} holds no gene set. Each line of a GMT file has a name, a description and genes, with tabs between."
        )
    return sets


def read_triplets(table: Table) -> pd.DataFrame:
    """`ligand`, `receptor`, `pathway`, `interaction_id`, `source` and `target`; the last three may be empty."""
    needed = "ligand", "receptor", "pathway"
    rows = read_table(table, _TRIPLET_HEADINGS, needs=[needed]).reindex(columns=list(_TRIPLET_HEADINGS), fill_value="")
    if rows.empty:
        raise InputError(f"{name_of(table)} has no triplets below its header.")
    for column in needed:
        if (empty := rows.index[rows[column].str.strip("_") == ""]).size:
            raise InputError(f"line {empty[0]} of {name_of(table)} has no {column}.")
    return rows
