"""CellChatDB's cofactors: genes that strengthen or weaken an interaction."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from cccdist.io.columns import read_columns
from cccdist.io.databases import PAIR_HEADINGS, Database
from cccdist.io.paths import as_path
from cccdist.io.tables import Table, is_missing, read_table

_HEADINGS = {"agonist": (), "antagonist": (), "co_a_receptor": (), "co_i_receptor": ()}


class Cofactors(NamedTuple):
    agonists: tuple[str, ...] = ()
    antagonists: tuple[str, ...] = ()
    coactivators: tuple[str, ...] = ()
    coinhibitors: tuple[str, ...] = ()


def read_cofactors(db: Table, database: Database) -> Mapping[str, Cofactors]:
    """By interaction id. Only a folder of CellChatDB's tables has any; `database` is the one read from `db`."""
    if isinstance(db, pd.DataFrame) or not as_path(db).is_dir():
        return {}
    interactions = as_path(database.name)
    sets = interactions.with_name(interactions.name.replace("interaction", "cofactor"))
    if sets == interactions or not sets.exists():
        return {}
    # Each row is a set's name, then its genes.
    rows = zip(*(column.to_pylist() for column in read_columns(sets, {"cofactor1"}).values), strict=True)
    genes_of = {name: tuple(gene for gene in genes if not is_missing(gene)) for name, *genes in rows}
    table = read_table(interactions, {**PAIR_HEADINGS, **_HEADINGS}, needs=[("interaction_id",)])
    named = table.reindex(columns=["interaction_id", *_HEADINGS], fill_value="").to_numpy()
    # The published tables name a few sets that they do not list.
    return {name: Cofactors(*(genes_of.get(each, ()) for each in given)) for name, *given in named}
