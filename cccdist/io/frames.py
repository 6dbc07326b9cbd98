"""`obs` and `var`, a column at a time: an atlas's whole `obs` can outweigh everything else in a run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cccdist.arrays import even_slices
from cccdist.io.matrices import Stored
from cccdist.io.stores import is_group, lost_chunk, missing_chunks
from cccdist.io.tables import fold_heading

SPELLINGS = "spellings"
"""Among a column's `attrs`: how its table wrote some of its numbers, which they keep where they serve as labels."""
_RUN_LENGTH = 16
_INDEX_ROWS = 1 << 19


class Frame(Protocol):
    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def index_name(self) -> str: ...

    @property
    def n_rows(self) -> int: ...

    def column(self, name: str) -> pd.Series:
        """One column, or the index by `index_name`, numbered from 0."""

    def index_parts(self) -> Iterator[pd.Series]:
        """The index in pieces, since all the barcodes of an atlas take gigabytes as Python's strings."""

    def part(self, rows: slice, columns: list[str]) -> "Frame":
        """Some rows, with no more in it than reading them takes."""


@dataclass(frozen=True, eq=False)
class FrameInMemory:
    frame: pd.DataFrame

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(map(str, self.frame.columns))

    @property
    def index_name(self) -> str:
        return "_index"

    @property
    def n_rows(self) -> int:
        return len(self.frame)

    def column(self, name: str) -> pd.Series:
        if name == self.index_name:
            return pd.Series(self.frame.index)
        return self.frame.iloc[:, self.columns.index(name)].reset_index(drop=True)

    def index_parts(self) -> Iterator[pd.Series]:
        yield self.column(self.index_name)

    def part(self, rows: slice, columns: list[str]) -> "Frame":
        return FrameInMemory(self.frame.iloc[rows, list(map(self.columns.index, columns))].reset_index(drop=True))


@dataclass(frozen=True)
class StoredFrame:
    """Reads AnnData's current encoding directly, since importing anndata takes longer than a small run."""

    place: Stored
    columns: tuple[str, ...]
    index_name: str
    n_rows: int
    rows: slice | None = None

    def index_parts(self) -> Iterator[pd.Series]:
        with self.place.open() as group:
            node = group[self.index_name]
            if not is_group(node) and any(gap.stop - gap.start > 1 for (gap,) in missing_chunks(node)):
                raise lost_chunk(node)
        for rows in even_slices(self.n_rows, _INDEX_ROWS):
            yield self.part(rows, []).column(self.index_name)

    def part(self, rows: slice, columns: list[str]) -> "Frame":
        return replace(self, rows=rows, n_rows=rows.stop - rows.start, columns=tuple(columns))

    def column(self, name: str) -> pd.Series:
        with self.place.open() as group:
            node = group[name]
            if not is_group(node):
                values = pd.Series(_read(node, self.rows))
                return with_spellings(values, list(node.attrs.get(SPELLINGS, ())))
            if "codes" in node:
                codes, categories = _read(node["codes"], self.rows), _read_categories(node["categories"])
                return pd.Series(pd.Categorical.from_codes(codes, categories, bool(node.attrs["ordered"])))
            return pd.Series(pd.array(_read(node["values"], self.rows))).mask(_read(node["mask"], self.rows))


class _Headings(tuple[str, ...]):
    """Lists each column once, and holds every name that finds one."""

    finds: Callable[[str], object]

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or self.finds(str(name)) is not None


@dataclass(frozen=True, eq=False)
class ExtendedFrame:
    """A frame with more columns, which replace its own of the same names.

    Someone typed their headings, so `cell_type` also finds `Cell Type` if there is no other.
    """

    base: Frame
    added: tuple[str, ...]
    added_column: Callable[[str], pd.Series]

    @property
    def columns(self) -> tuple[str, ...]:
        headings = _Headings(dict.fromkeys(self.base.columns + self.added))
        headings.finds = self._heading
        return headings

    def _heading(self, name: str) -> str | None:
        if name in self.added:
            return name
        alike = [heading for heading in self.added if fold_heading(heading) == fold_heading(name)]
        return alike[0] if len(alike) == 1 and name not in (*self.base.columns, self.index_name) else None

    @property
    def index_name(self) -> str:
        return self.base.index_name

    @property
    def n_rows(self) -> int:
        return self.base.n_rows

    def column(self, name: str) -> pd.Series:
        return self.added_column(heading) if (heading := self._heading(name)) else self.base.column(name)

    def index_parts(self) -> Iterator[pd.Series]:
        return self.base.index_parts()

    def part(self, rows: slice, columns: list[str]) -> "Frame":
        added = {name: self.column(name).iloc[rows].reset_index(drop=True) for name in columns if self._heading(name)}
        base = self.base.part(rows, [name for name in columns if name not in added])
        return ExtendedFrame(base, tuple(added), added.__getitem__)


def with_spellings(column: pd.Series, spellings: list[str]) -> pd.Series:
    column.attrs = {SPELLINGS: spellings} if spellings else {}
    return column


def stored_frame(place: Stored) -> Frame | None:
    """None for the encodings of anndata before 0.8, which only anndata reads."""
    with place.open() as node:
        if node.attrs.get("encoding-version") != "0.2.0":
            return None
        index_name = node.attrs["_index"]
        index = node[index_name]
        n_rows = (index["values"] if is_group(index) else index).shape[0]
        return StoredFrame(place, tuple(node.attrs["column-order"]), index_name, n_rows)


def _read_categories(node: Any) -> Any:
    return _read(node["values"] if is_group(node) else node)


def _read(array: Any, rows: slice | None = None) -> Any:
    """Only a whole column is checked for lost chunks. Planning reads it whole before any task reads a part."""
    is_text = array.dtype.kind in "OSTU"
    values = (array.asstr() if is_text and hasattr(array, "asstr") else array)[rows or ...]
    for (gap,) in [] if rows else missing_chunks(array):
        if not _may_be_empty(values, gap, array.basename):
            raise lost_chunk(array)
    return values.astype(object) if is_text else values


def _may_be_empty(values: Any, gap: slice, name: str) -> bool:
    """Whether a chunk that Zarr left out can have held only zeros.

    It can in a column that is constant or sorted into runs, and cannot among mixed labels or in names.
    """
    if values.dtype.kind in "OSTU":
        return gap.stop - gap.start == 1 or name not in ("categories", "_index")
    if name != "codes" or gap.stop - gap.start < _RUN_LENGTH // 2:
        return True
    neighbours = (
        values[max(gap.start - _RUN_LENGTH, 0) : gap.start],
        values[gap.stop : gap.stop + _RUN_LENGTH],
    )
    return all(np.count_nonzero(np.diff(side)) <= 1 for side in neighbours)


def whole_frame(frame: Frame) -> pd.DataFrame:
    columns = {name: frame.column(name) for name in frame.columns if name != frame.index_name}
    return pd.DataFrame(columns, index=pd.RangeIndex(frame.n_rows)).set_axis(pd.Index(frame.column(frame.index_name)))


def join_columns(parts: list[pd.Series]) -> pd.Series:
    """One column from those of several files. Categories stay categories, which keeps them small."""
    if len(parts) > 1 and all(isinstance(part.dtype, pd.CategoricalDtype) for part in parts):
        names = dict.fromkeys(name for part in parts for name in part.cat.categories)
        parts = [part.cat.set_categories(list(names)) for part in parts]
    return pd.concat(parts, ignore_index=True)
