"""The one walk over the matrix: Dask tasks over row ranges, whose outcomes merge in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cccdist.arrays import Array
from cccdist.io.matrices import BLOCK_VALUES, Block, Matrix
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.values import Values

Partial = TypeVar("Partial")

_TASKS_PER_WORKER = 4
_TASK_VALUES = 4 * BLOCK_VALUES, 64 * BLOCK_VALUES


class Cells(NamedTuple):
    """A checked block, with what a reduction needs to know of its rows and columns."""

    block: Block
    scales: Array
    groups: Array
    gene_of_column: Array


class Reduction(Protocol[Partial]):
    def chunk(self, cells: Iterator[Cells]) -> Partial: ...

    def combine(self, left: Partial, right: Partial) -> Partial: ...


@dataclass(frozen=True, eq=False)
class _Span:
    matrix: Matrix
    values: Values
    rows: slice
    groups: Array
    gene_of_column: Array

    def cells(self) -> Iterator[Cells]:
        for block in self.matrix.blocks(self.rows):
            groups = self.groups[block.rows.start - self.rows.start : block.rows.stop - self.rows.start]
            yield Cells(block, self.values.scales(block), groups.astype(np.int32), self.gene_of_column)


def scan(
    atlas: Atlas,
    groups: Sequence[Array],
    gene_of_column: Sequence[Array],
    reduction: Reduction[Partial],
    title: str,
) -> Partial:
    """Reduce the atlas. `groups` and `gene_of_column` hold one array for each source; negative means skip."""
    size = task_values(atlas)
    spans = [
        _Span(matrix, values, rows, source_groups[rows], source_genes.astype(np.int32, copy=False))
        for matrix, values, source_groups, source_genes in zip(
            atlas.row_matrices, atlas.values, groups, gene_of_column, strict=True
        )
        for rows in matrix.spans(size)
        if (source_groups[rows] >= 0).any()
    ]
    return atlas.executor.reduce(title, partial(_reduce_span, reduction), spans, combine=reduction.combine)


def task_values(atlas: Atlas) -> int:
    """Stored values for each task: enough tasks to share out, and few enough partial outcomes to merge."""
    return int(np.clip(atlas.n_values // (_TASKS_PER_WORKER * atlas.executor.workers), *_TASK_VALUES))


def _reduce_span(reduction: Reduction[Partial], span: _Span) -> Partial:
    return reduction.chunk(span.cells())
