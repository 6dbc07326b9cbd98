"""The one walk over the matrix: Dask tasks over row ranges, whose outcomes merge in any order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from cccdist.arrays import Array
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import CORES
from cccdist.io.labels import CellCodes
from cccdist.io.matrices import BLOCK_VALUES, Block, Matrix
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.values import Values

Partial = TypeVar("Partial")

# Each doubling adds a round of merges. By cores and not by --workers, so that a job can resume on other workers.
_TASKS = min(2 * max(CORES, 2), 16)
_BUDGET_PER_VALUE = 32
# With fewer, merging and saving the outcomes of thousands of samples would take longer than reading their cells.
_VALUES_PER_OUTCOME_ENTRY = 64
_TASK_VALUES = 4 * BLOCK_VALUES, 64 * BLOCK_VALUES


class Cells(NamedTuple):
    """A checked block, with what a reduction needs to know of its rows and columns."""

    block: Block
    scales: Array
    codes: Array
    gene_of_column: Array


class Reduction(Protocol[Partial]):
    @property
    def outcome(self) -> type[Partial]:
        """A named tuple of arrays, which is what can be saved."""

    def chunk(self, cells: Iterator[Cells]) -> Partial: ...

    def combine(self, left: Partial, right: Partial) -> Partial: ...


@dataclass(frozen=True, eq=False)
class _Span:
    matrix: Matrix
    values: Values
    scales: Array | None
    rows: slice
    codes: CellCodes
    gene_of_column: Array

    def cells(self) -> Iterator[Cells]:
        codes = self.codes.read()
        for block in self.matrix.blocks(self.rows):
            rows = slice(block.rows.start - self.rows.start, block.rows.stop - self.rows.start)
            scales = self.values.scales(block) if self.scales is None else self.scales[rows]
            yield Cells(block, scales, codes[rows], self.gene_of_column)


def scan(
    atlas: Atlas,
    codes: Sequence[CellCodes],
    gene_of_column: Sequence[Array],
    reduction: Reduction[Partial],
    title: str,
    values: Sequence[Values] | None = None,
    resumable: bool = True,
    outcome_size: int = 0,
) -> Partial:
    """Reduce the atlas. `codes` and `gene_of_column` have one entry for each source; negative means skip.

    `values` replaces those of the atlas. `combine` gets earlier rows on its left. `outcome_size` is the number
    of entries that every outcome has, however few its rows.
    """
    size, genes = task_values(atlas, outcome_size), [each.astype(np.int32, copy=False) for each in gene_of_column]
    values = values or atlas.values
    spans = [
        _Span(matrix.for_task(rows), own, None if scales is None else scales[rows], rows, part, source_genes)
        for (matrix, scales), own, source_codes, source_genes in zip(
            atlas.by_row(values, genes), values, codes, genes, strict=True
        )
        for rows in matrix.spans(size)
        if (part := source_codes.part(rows))
    ]
    saved = Saved.as_(reduction.outcome, title, size, *genes) if resumable else None
    return atlas.readers.reduce(title, partial(_reduce_span, reduction), spans, combine=reduction.combine, saved=saved)


def task_values(atlas: Atlas, outcome_size: int = 0) -> int:
    """Stored values for each task: enough tasks to share out, and partial outcomes that the budget can hold."""
    share = atlas.n_values // _TASKS + BLOCK_VALUES // 2  # Rounded up, or a few last rows would be one more task.
    wanted = min(share, max(_TASK_VALUES[1], _VALUES_PER_OUTCOME_ENTRY * outcome_size))
    return max(min(wanted, atlas.executor.memory // _BUDGET_PER_VALUE), _TASK_VALUES[0])


def _reduce_span(reduction: Reduction[Partial], span: _Span) -> Partial:
    return reduction.chunk(span.cells())
