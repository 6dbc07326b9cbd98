"""Several inputs as one atlas: opened, checked, and readable by rows."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from cccdist.arrays import Array
from cccdist.engine.executor import Executor
from cccdist.errors import InputError
from cccdist.io.genes import GeneNames, match_genes, read_gene_names
from cccdist.io.matrices import CscMatrix, InMemory, Matrix, Stored
from cccdist.io.sources import Data, Source, open_sources
from cccdist.io.tables import Table
from cccdist.sketch.kernels import LIBRARY_SIZE
from cccdist.sketch.turning import ByRow, turn
from cccdist.sketch.values import BadValuesError, Values, settle_values


@dataclass(frozen=True, eq=False)
class Atlas:
    sources: list[Source]
    executor: Executor
    _given_kind: str | None
    _scratch: ExitStack
    _turned: dict[Hashable, ByRow] = field(default_factory=dict)

    @cached_property
    def values(self) -> list[Values]:
        values = [settle_values(source, self._given_kind) for source in self.sources]
        if len({each.kind for each in values}) > 1:
            for source, each, matrix in zip(self.sources, values, self.row_matrices, strict=True):
                if each.kind == "log":
                    _require_scale_of_counts(source.name, matrix)
        return values

    @cached_property
    def gene_names(self) -> list[GeneNames]:
        # The files of an atlas mostly list the same genes. As one object, they are matched and sent once.
        distinct: dict[GeneNames, GeneNames] = {}
        return [distinct.setdefault(names := read_gene_names(source.var), names) for source in self.sources]

    @property
    def gene_names_by_input(self) -> dict[str, GeneNames]:
        return {source.name: names for source, names in zip(self.sources, self.gene_names, strict=True)}

    @property
    def n_values(self) -> int:
        return sum(source.matrix.n_values for source in self.sources)

    @cached_property
    def readers(self) -> Executor:
        """Who reads the matrices. Those in memory, or in this machine's scratch files, never go to a cluster."""
        matrices = [source.matrix for source in self.sources]
        if any(isinstance(matrix, CscMatrix) or isinstance(matrix.place, InMemory) for matrix in matrices):
            return self.executor.here()
        self.executor.require_visible([matrix.place.path for matrix in matrices if isinstance(matrix.place, Stored)])
        return self.executor

    @cached_property
    def row_matrices(self) -> list[Matrix]:
        """Each source's matrix in a form that yields row blocks."""
        matrices = [source.matrix for source in self.sources]
        return [self._turn(matrix).matrix if isinstance(matrix, CscMatrix) else matrix for matrix in matrices]

    def by_row(self, values: Sequence[Values], gene_of_column: Sequence[Array]) -> list[ByRow]:
        """Like `row_matrices`, for one scan: columns that have no gene may be empty."""
        if "row_matrices" in vars(self) or 2 * np.mean(np.concatenate(gene_of_column) >= 0) > 1:
            return [ByRow(matrix) for matrix in self.row_matrices]
        return [
            self._turn(source.matrix, own, genes >= 0) if isinstance(source.matrix, CscMatrix) else ByRow(source.matrix)
            for source, own, genes in zip(self.sources, values, gene_of_column, strict=True)
        ]

    def gene_positions(self, genes: Sequence[str], gene_of_id: Mapping[str, str] | None = None) -> list[Array]:
        """For each source, each column's position in `genes`."""
        positions = {names: match_genes(names, genes, gene_of_id) for names in set(self.gene_names)}
        return [positions[names] for names in self.gene_names]

    def describe(self, kinds: Sequence[str] | None = None) -> list[dict[str, Any]]:
        """The inputs, for a manifest."""
        kinds = kinds or [values.kind for values in self.values]
        return [
            {
                "name": source.name,
                "layer": source.layer,
                "layout": source.matrix.layout,
                "values": kind,
                "n_cells": source.matrix.shape[0],
                "n_genes": source.matrix.shape[1],
                "labels": source.labels,
                "gene_ids": names.description,
            }
            for source, kind, names in zip(self.sources, kinds, self.gene_names, strict=True)
        ]

    def _turn(self, matrix: CscMatrix, values: Values | None = None, wanted: Array | None = None) -> ByRow:
        """Once for each choice of columns, since a command may scan many times."""
        key = matrix, values, None if wanted is None else wanted.tobytes()
        if key not in self._turned:
            folder = Path(self._scratch.enter_context(TemporaryDirectory(prefix="cccdist-")))
            self._turned[key] = turn(matrix, folder, self.readers, values, wanted)
        return self._turned[key]


@contextmanager
def open_atlas(
    data: Data,
    executor: Executor,
    *,
    layer: str | None,
    values: str | None,
    labels: Table | None = None,
    check_values: bool = True,
) -> Iterator[Atlas]:
    sources = open_sources(data, layer, labels)
    with ExitStack() as scratch:
        atlas = Atlas(sources, executor, values, scratch)
        if check_values:
            _ = atlas.values
        try:
            yield atlas
        except BadValuesError as error:
            raise error.explained(next(source for source in sources if source.name == error.source_name)) from None


def _require_scale_of_counts(name: str, logs: Matrix) -> None:
    """Counts are brought to 10,000 a cell, so logs beside them must have been too."""
    with closing(logs.blocks(slice(0, logs.shape[0]))) as blocks:  # type: ignore[type-var]
        sizes = next(blocks).to_scipy(logs.shape[1]).expm1().sum(axis=1)
    size = np.median(sizes[sizes > 0]) if sizes.any() else LIBRARY_SIZE
    if abs(size / LIBRARY_SIZE - 1) > 0.1:
        raise InputError(
            f"{name} holds logs of cells scaled to about {size:,.0f}, and other inputs hold counts, which are "
            f"scaled to {LIBRARY_SIZE:,.0f}. Give counts for all, or logs on one scale for all."
        )
