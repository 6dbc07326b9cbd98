"""The interactions that the data can speak of, and their strength by the law of mass action."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from cccdist.arrays import Array
from cccdist.crosschat.cells import Kept
from cccdist.engine.memory import require_memory
from cccdist.errors import InputError
from cccdist.io.cofactors import Cofactors, read_cofactors
from cccdist.io.databases import Database
from cccdist.io.tables import Table
from cccdist.scores.study import database_for
from cccdist.scores.table import interaction_texts
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.budget import fixed_memory
from cccdist.sketch.rows import gather_rows

_HALF_SATURATION = 0.5
_BYTES_PER_VALUE = 16

Means = Callable[[Array, Array], Array]
"""For some pairs and as many genes, each gene's mean in the pair's groups of cells: [entries, ...]."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """A side is a distinct ligand or receptor: a gene or a complex."""

    database: Database
    table: pd.DataFrame
    genes: list[str]
    gene_of_column: list[Array]
    sides: list[tuple[int, ...]]
    ligands: Array
    receptors: Array
    cofactors: list[Any]
    """For each field of `Cofactors`, COO [pairs, genes]."""

    @classmethod
    def of(cls, atlas: Atlas, kept: Kept, db: Table) -> "Pairs":
        database = database_for(atlas, db)
        cofactors = read_cofactors(db, database)
        named = sorted({*database.genes, *(gene for each in cofactors.values() for genes in each for gene in genes)})
        measured = kept.measured(atlas.gene_positions(named, database.gene_of_id), len(named))
        genes = [named[at] for at in np.flatnonzero(measured)]
        position, table = {gene: at for at, gene in enumerate(genes)}, database.interactions
        table = table[list(map(set(genes).issuperset, table["ligand"] + table["receptor"]))].reset_index(drop=True)
        if table.empty:
            raise InputError(f"no interaction of {database.name} has all its genes in every input. Run them apart.")

        number: dict[frozenset[str], int] = {}
        sides: list[tuple[int, ...]] = []
        ends = []
        for side in [*table["ligand"], *table["receptor"]]:
            ends.append(number.setdefault(frozenset(side), len(number)))
            if len(number) > len(sides):
                sides.append(tuple(position[gene] for gene in side))
        roles = zip(*(cofactors.get(name, Cofactors()) for name in table["interaction_id"]), strict=True)
        members = [[[position[gene] for gene in each if gene in position] for each in role] for role in roles]
        columns = atlas.gene_positions(genes, database.gene_of_id)
        ligands, receptors = np.reshape(ends, (2, -1))
        return cls(
            database, table, genes, columns, sides, ligands, receptors, [_flags(each, len(genes)) for each in members]
        )

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def names(self) -> list[str]:
        return ["_".join(self.genes[at] for at in side) for side in self.sides]

    @cached_property
    def subunits(self) -> Array:
        """int64[sides, most subunits], padded with the first."""
        width = max(map(len, self.sides))
        return np.array([side + side[:1] * (width - len(side)) for side in self.sides])

    @cached_property
    def members(self) -> Any:
        """CSR [sides, genes]."""
        return _flags(self.sides, len(self.genes)).tocsr()

    @cached_property
    def _texts(self) -> dict[str, Any]:
        return interaction_texts(self.table)

    def texts(self, some: Array) -> dict[str, Any]:
        return {name: column.take(some) for name, column in self._texts.items()}

    def name_of(self, pair: int) -> str:
        return f"{self.names[self.ligands[pair]]}:{self.names[self.receptors[pair]]}"

    def describe(self, atlas: Atlas, kept: Kept) -> dict[str, Any]:
        """What a manifest says of the data."""
        with_cofactors = {pair for role in self.cofactors for pair in role.row.tolist()}
        return {
            "inputs": atlas.describe(),
            "database": self.database.describe() | {"n_with_cofactors": len(with_cofactors)},
            "n_cells": len(kept),
            "left_out": {
                **kept.left_out,
                "interactions_with_genes_not_in_data": len(self.database.interactions) - len(self),
                "genes_not_in_data": sorted(set(self.database.genes) - set(self.genes)),
            },
        }

    def require_room(self, atlas: Atlas, kept: Kept, per_cell: float) -> None:
        """For `read`, and as many more bytes for each cell."""
        n_entries = sum(source.matrix.shape[0] * source.matrix.shape[1] for source in atlas.sources)
        per_cell += _BYTES_PER_VALUE * len(self.genes) * atlas.n_values / n_entries
        needed, job = fixed_memory(atlas) + per_cell * len(kept), f"holding {len(kept):,} cells' ligands and receptors"
        require_memory(needed, atlas.executor.memory, job, "Raise --memory, or keep fewer cells with --where.")

    def read(self, atlas: Atlas, kept: Kept) -> Any:
        """CSC [cells, genes], log-normalised."""
        return gather_rows(atlas, kept.codes(), self.gene_of_column, len(self.genes)).tocsc()

    def genes_that_count(self) -> Any:
        """CSR [sides, genes]: a side's subunits, and the cofactors of its pairs."""
        counted = self.members
        for sides, roles in ((self.ligands, self.cofactors[:2]), (self.receptors, self.cofactors)):
            for role in roles:
                counted = counted + coo_array((role.data, (sides[role.row], role.col)), shape=counted.shape)
        return counted.tocsr()

    def values(self, logs: Any, side: int) -> tuple[Array, Array]:
        """From CSC [cells, genes], the cells that express every subunit, and their values, [subunits, cells]."""
        spans = [slice(logs.indptr[gene], logs.indptr[gene + 1]) for gene in self.sides[side]]
        cells = reduce(partial(np.intersect1d, assume_unique=True), (logs.indices[each] for each in spans))
        if len(spans) == 1:
            return cells, logs.data[None, spans[0]]
        return cells, np.array([logs.data[each][np.searchsorted(logs.indices[each], cells)] for each in spans])

    def sending(self, means: Means) -> "Terms":
        return self._terms(self.ligands, means, 1.0)

    def receiving(self, means: Means) -> "Terms":
        activation, inhibition = (_product(role, means, lambda x: 1 + x) for role in self.cofactors[2:])
        return self._terms(self.receptors, means, activation / inhibition)

    def _terms(self, sides: Array, means: Means, coreceptors: Any) -> "Terms":
        members = self.members[sides]
        mean = (_product(members.tocoo(), means, lambda x: x).T ** (1 / np.diff(members.indptr))).T
        agonists, antagonists = self.cofactors[:2]
        factor = _product(agonists, means, lambda x: 1 + hill(x)) * _product(antagonists, means, lambda x: 1 - hill(x))
        return Terms(mean, mean * coreceptors, factor)


@dataclass(frozen=True, eq=False)
class Terms:
    """One end of each pair, [pairs, ...]."""

    mean: Array
    """The geometric mean of the subunits' means."""
    effective: Array
    """After coreceptors."""
    factor: Array
    """Of agonists and antagonists."""

    def __getitem__(self, at: Any) -> "Terms":
        return Terms(self.mean[at], self.effective[at], self.factor[at])

    def strength(self, other: "Terms") -> Array:
        return hill(self.effective * other.effective) * self.factor * other.factor


def hill(x: Array) -> Array:
    return x / (_HALF_SATURATION + x)


def _product(members: Any, means: Means, term: Callable[[Array], Array]) -> Array:
    terms = term(means(members.row, members.col))
    products = np.ones((members.shape[0], *terms.shape[1:]))
    np.multiply.at(products, members.row, terms)
    return products


def _flags(lists: Any, n_columns: int) -> Any:
    rows = np.repeat(np.arange(len(lists)), list(map(len, lists)))
    columns = np.array([at for each in lists for at in each], int)
    return coo_array((np.ones(len(rows)), (rows, columns)), shape=(len(lists), n_columns))
