"""Tables that are written a block at a time: long ones, and matrices with a few columns of text before them."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import IO, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cccdist.arrays import Array, even_slices
from cccdist.io.criteria import is_text
from cccdist.io.guards import FORMULA, NOT_TEXT, guarded, without_formula
from cccdist.io.scverse import without_lists

CELLS_PER_BLOCK = 2_000_000


@dataclass(frozen=True)
class Long:
    batches: Callable[[], Iterable[pa.Table]]
    for_spreadsheets: bool = False
    """Also guard what would become a date or a number, and tell Excel that this is UTF-8."""

    def frame(self) -> pd.DataFrame:
        return pa.concat_tables(self.batches()).to_pandas()

    def write(self, file: IO[bytes], separator: str) -> int:
        """Returns the number of rows."""
        pattern, n_rows = NOT_TEXT if self.for_spreadsheets else FORMULA, 0
        file.write("\ufeff".encode() if self.for_spreadsheets else b"")
        for at, batch in enumerate(self.batches()):
            if at == 0:
                file.writelines(
                    [*_lines([guarded(pa.array(batch.column_names), pattern).to_pylist()], separator), b"\n"]
                )
            # Given an empty chunk, Arrow's writer puts out its unfilled buffer.
            for rows in filter(len, without_lists(batch).combine_chunks().to_batches()):
                columns = [
                    guarded(each, pattern) if is_text(each.type) else _without_nan(each) for each in rows.columns
                ]
                options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, batch_size=20_000)
                pyarrow.csv.write_csv(pa.record_batch(columns, rows.column_names), file, options)
            n_rows += batch.num_rows
        return n_rows


@dataclass(frozen=True, eq=False)
class Wide:
    leading: pd.DataFrame
    headers: Sequence[str]
    values: Callable[[slice], Array]
    """The numbers of some rows. NaN is written as an empty field."""

    def frame(self) -> pd.DataFrame:
        numbers = pd.DataFrame(self.values(slice(0, len(self.leading))), columns=self.headers)
        return pd.concat([self.leading.reset_index(drop=True), numbers], axis=1)

    def write(self, file: IO[bytes], separator: str) -> int:
        file.writelines([*_lines([[*self.leading, *self.headers]], separator), b"\n"])
        leading = self.leading.astype(object).where(self.leading.notna(), "").to_numpy().tolist()
        between = separator.encode() * bool(self.headers)
        for texts, numbers in zip(_lines(leading, separator), self._numbers(separator), strict=True):
            file.write(texts + between + numbers + b"\n")
        return len(self.leading)

    def _numbers(self, separator: str) -> Iterator[bytes]:
        width = len(self.headers)
        for rows in even_slices(len(self.leading), CELLS_PER_BLOCK // max(width, 1) + 1):
            block = self.values(rows)
            # Most cells hold one of a few values, which are then formatted once.
            encoded = pa.array(block.ravel(), from_pandas=True).dictionary_encode()
            texts = encoded.dictionary.cast(pa.string()).take(encoded.indices).fill_null("")
            lists = pa.ListArray.from_arrays(np.arange(len(block) + 1) * width, texts)
            yield from pc.binary_join(lists, separator).cast(pa.binary()).to_pylist()


Sheet: TypeAlias = Long | Wide


def _lines(rows: Iterable[Iterable[object]], separator: str) -> list[bytes]:
    """Without their ends."""
    lines, guard = list[str](), cache(without_formula)
    writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
    writer.writerows([guard(each) if isinstance(each, str) else each for each in row] for row in rows)
    return [line.removesuffix("\r\n").encode() for line in lines]


def _without_nan(column: pa.Array) -> pa.Array:
    """An empty field is what pandas, R and spreadsheets all take for a missing number."""
    return pc.if_else(pc.is_nan(column), None, column) if pa.types.is_floating(column.type) else column
