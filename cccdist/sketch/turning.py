"""Make a CSC matrix readable by rows. Of the columns that a scan does not want, only each row's total is kept."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.engine.executor import Executor
from cccdist.engine.memory import as_size
from cccdist.errors import InputError
from cccdist.io.matrices import Block, CscMatrix, Matrix
from cccdist.io.strips import Strip, StripMatrix, strip_columns, write_strip
from cccdist.jit import kernel
from cccdist.sketch.values import Values

_SCRATCH_BYTES_PER_VALUE = 9


class ByRow(NamedTuple):
    matrix: Matrix
    scales: Array | None = None
    """Those of `Values.scales`, where the blocks lack the columns to tell."""


class _Turned(NamedTuple):
    strips: tuple[Strip, ...]
    totals: Array
    has_fractions: Array


def turn(
    matrix: CscMatrix, folder: Path, executor: Executor, values: Values | None = None, wanted: Array | None = None
) -> ByRow:
    """With `values`, all columns are checked, and those that are not flagged in `wanted` come out empty."""
    lengths = matrix.transposed.row_lengths(slice(0, matrix.shape[1]))
    kept = np.ones(len(lengths), bool) if wanted is None else wanted
    parts, lengths = strip_columns(lengths, kept, matrix.shape[0]), lengths * kept
    needed, free = _SCRATCH_BYTES_PER_VALUE * int(lengths.sum()), shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"{matrix.place} is stored by gene (CSC). Reading it by cell takes {as_size(needed)} of scratch "
            f"space, and {folder.parent} has {as_size(free)}. Set TMPDIR to a larger disk."
        )
    write = partial(_turn_strip, matrix, values, lengths, folder)
    strips, totals, has_fractions = executor.reduce("Turning columns into rows", write, parts, combine=_join)
    turned = StripMatrix(matrix.place, matrix.shape, matrix.n_values, strips)
    return ByRow(turned, values.scales_of_rows(totals, ~has_fractions) if values else None)


def _turn_strip(matrix: CscMatrix, values: Values | None, lengths: Array, folder: Path, columns: slice) -> _Turned:
    n_summed = matrix.shape[0] if values else 0
    totals, has_fractions = np.zeros(n_summed), np.zeros(n_summed, bool)

    def blocks() -> Iterator[Block]:
        for block in matrix.transposed.blocks(columns):
            if values:
                values.check_range(block.data)
                _add_to_rows(block.indices, block.data, totals, has_fractions)
            yield block

    strip = write_strip(blocks(), lengths[columns], matrix.shape[0], folder / f"{columns.start}.strip")
    return _Turned((strip,), totals, has_fractions)


def _join(left: _Turned, right: _Turned) -> _Turned:
    return _Turned(left.strips + right.strips, left.totals + right.totals, left.has_fractions | right.has_fractions)


@kernel
def _add_to_rows(rows: Array, data: Array, totals: Array, has_fractions: Array) -> None:
    for at in range(len(rows)):
        value = np.float32(data[at])
        totals[rows[at]] += value
        if value != np.floor(value):
            has_fractions[rows[at]] = True
