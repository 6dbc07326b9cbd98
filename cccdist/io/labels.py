"""Which group each cell belongs to, and which cells are left out."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array, offsets_of
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.frames import SPELLINGS, Frame
from cccdist.io.sources import ORIGIN_COLUMN, Source
from cccdist.io.tables import fold_name
from cccdist.io.where import evaluate

MOST_LABELS = 2_000
LEFT_OUT = -1


@dataclass(frozen=True, eq=False)
class CellCodes:
    """How to give each cell of one input its number. Tasks carry this, and read the labels of their own rows."""

    obs: Frame
    code_of: Mapping[str, Mapping[str, int]]
    """For each of some columns, the numbers of its labels. A cell's is their sum; without one it is LEFT_OUT."""
    kept: Array | None = None
    """`--where`, as packed bits."""
    combinations: Array | None = None
    """The sums that occur, rising. If given, a cell's number is the position of its sum."""
    further: Array | None = None
    """int32[cells, k]: other groups that each cell is in too, or LEFT_OUT."""
    offset: int = 0
    origin_offsets: Mapping[str, int] | None = None
    """Added to a cell's numbers like `offset`, by its value of ORIGIN_COLUMN."""

    def part(self, rows: slice) -> "CellCodes | None":
        """None if `--where` keeps none of them."""
        kept = None
        if self.kept is not None:
            bits = np.unpackbits(self.kept[rows.start // 8 : rows.stop // 8 + 1])
            kept = np.packbits(bits[rows.start % 8 :][: rows.stop - rows.start])
            if not kept.any():
                return None
        columns = list(dict.fromkeys([*self.code_of, *([ORIGIN_COLUMN] if self.origin_offsets else [])]))
        further = None if self.further is None else self.further[rows]
        return replace(self, obs=self.obs.part(rows, columns), kept=kept, further=further)

    def sums(self) -> Array:
        """int64[cells]."""
        sums = np.zeros(self.obs.n_rows, np.int64)
        known = np.ones(len(sums), bool) if self.kept is None else np.unpackbits(self.kept, count=len(sums)) > 0
        for column, code_of in self.code_of.items():
            numbers = self._numbers(column, code_of)
            sums += numbers
            known &= numbers != LEFT_OUT
        sums[~known] = LEFT_OUT
        return sums

    def read(self) -> Array:
        """int32[cells], or [cells, 1 + k] with `further`."""
        codes = self.sums()
        if self.combinations is not None:
            codes = np.where(codes == LEFT_OUT, LEFT_OUT, np.searchsorted(self.combinations, codes))
        codes = codes if self.further is None else np.vstack([codes, self.further.T])
        offsets = self.offset + (self._numbers(ORIGIN_COLUMN, self.origin_offsets) if self.origin_offsets else 0)
        return np.where((codes == LEFT_OUT) | (offsets < self.offset), LEFT_OUT, codes + offsets).astype(np.int32).T

    def _numbers(self, column: str, code_of: Mapping[str, int]) -> Array:
        local, values = pd.factorize(given := self.obs.column(column))
        return np.array([*(code_of.get(text, LEFT_OUT) for text in _texts(values, given)), LEFT_OUT], np.int64)[local]


@dataclass(frozen=True, eq=False)
class Labels:
    names: list[str]
    """In text order, so that neither row order nor category order matters."""
    codes: list[CellCodes]
    """For each source, how to find each cell's position in `names`."""
    sizes: Array
    dropped: list[str]
    """Labels that `--where` left without cells."""
    n_unlabelled: int
    n_not_matching: int
    n_not_primary: int

    def describe(self) -> dict[str, Any]:
        """For a manifest."""
        return {
            "n_cells": int(self.sizes.sum()),
            "n_cells_not_primary": self.n_not_primary,
            "cell_types": dict(zip(self.names, self.sizes.tolist(), strict=True)),
        }

    def left_out(self) -> dict[str, Any]:
        return {"cells_without_label": self.n_unlabelled, "cells_not_matching_where": self.n_not_matching}


def read_labels(
    sources: Sequence[Source],
    column: str,
    where: str | None = None,
    *,
    option: str = "--cell-type",
    most: int = MOST_LABELS,
) -> Labels:
    """`option` is the one that named the column, and `most` the limit on its labels."""
    for source in sources:
        if column not in source.obs.columns:
            others = label_columns(source.obs)
            raise InputError(
                f"column {column!r} is not in obs of {source.name}. Columns that look like labels: "
                f"{listing(others, most=12)}. "
                + (f"Pass one with {option}." if others else "Add a table of barcodes and labels with --labels.")
            )
    # One input at a time, and nothing kept for each cell, so that planning needs little memory at any size.
    sizes: Counter[str] = Counter()
    packed, n_matching, n_not_primary = [], 0, 0
    for source, matching in zip(sources, cells_matching(sources, where), strict=True):
        local, values = pd.factorize(given := source.obs.column(column))
        # Before they are spelled out, which takes long if they are barcodes. `--where` may yet leave few of them.
        if len(values) > max(50 * MOST_LABELS, most):
            _require_few(len(values), most, column, option)
        texts = [*_texts(values, given), ""]  # As text, 1, 1.0 and "1" are one label.
        labelled = matching & np.array([bool(text.strip()) for text in texts])[local]
        for text, size in zip(texts, np.bincount(local[labelled], minlength=len(texts)).tolist(), strict=True):
            sizes[text] += size
        packed.append(np.packbits(matching) if where else None)
        n_matching += int(np.count_nonzero(matching))
        n_not_primary += count_not_primary(source, labelled)

    names = sorted(text for text, size in sizes.items() if size)
    if not names:
        among = " that --where keeps" if where else ""
        raise InputError(f"no cells are left: column {column!r} has no label for any{among}.")
    _require_few(len(names), most, column, option)
    _warn_of_look_alikes(names, column)
    warn_of_duplicates(n_not_primary)
    code_of = {column: {name: code for code, name in enumerate(names)}}
    return Labels(
        names=names,
        codes=[CellCodes(source.obs, code_of, kept) for source, kept in zip(sources, packed, strict=True)],
        sizes=np.array([sizes[name] for name in names], np.int64),
        dropped=sorted(text for text, size in sizes.items() if text.strip() and not size),
        n_unlabelled=n_matching - sizes.total(),
        n_not_matching=sum(source.obs.n_rows for source in sources) - n_matching,
        n_not_primary=n_not_primary,
    )


def _warn_of_look_alikes(names: Sequence[str], column: str) -> None:
    """They are not joined: "Mk" and "MK" may be meant as two."""
    spellings = Counter(folded := list(map(fold_name, names)))
    if alike := [name for key, name in sorted(zip(folded, names, strict=True)) if spellings[key] > 1]:
        warnings.warn(
            f"labels of column {column!r} differ only in letter case or spaces, and are taken as different: "
            f"{listing(map(repr, alike), 6)}.",
            DataWarning,
            stacklevel=4,
        )


def label_columns(obs: Frame) -> dict[str, int]:
    """The columns that could name cell types, each with its number of distinct labels."""
    found = {}
    for name in obs.columns:
        values = obs.column(name).dropna()
        if pd.api.types.is_float_dtype(values) and not (values % 1 == 0).all():
            continue
        n_distinct = values.nunique()
        if 1 < n_distinct <= min(MOST_LABELS, max(len(values) // 4, 2)):
            found[name] = n_distinct
    return found


def label_text(value: Any) -> str:
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if is_whole_float else str(value)


def _texts(values: Iterable[Any], column: pd.Series) -> list[str]:
    spelled = {float(text): text for text in column.attrs.get(SPELLINGS, ())}
    return [spelled.get(value) or label_text(value) for value in values]


def _require_few(n_labels: int, most: int, column: str, option: str) -> None:
    if n_labels > most:
        raise InputError(
            f"column {column!r} has {n_labels:,} distinct labels; the limit is {most:,}. "
            f"Does it hold barcodes or measurements? Pass a column of labels with {option}."
        )


def cells_matching(sources: Sequence[Source], where: str | None) -> list[Array]:
    """For each source, which cells satisfy a pandas expression, evaluated over the whole atlas."""
    if not where:
        return [np.broadcast_to(True, source.obs.n_rows) for source in sources]
    matching = evaluate([source.obs for source in sources], where)
    return np.split(matching, offsets_of([source.obs.n_rows for source in sources])[1:-1])


def count_not_primary(source: Source, used: Array) -> int:
    if "is_primary_data" not in source.obs.columns:
        return 0
    repeated = source.obs.column("is_primary_data").isin([False, "False", "false", "FALSE"])
    return int(np.count_nonzero(repeated.to_numpy() & used))


def warn_of_duplicates(n_not_primary: int) -> None:
    if n_not_primary:
        warnings.warn(
            f"{n_not_primary:,} cells have is_primary_data False: CELLxGENE holds them in another data set too, so "
            "they may be duplicates here. To leave them out, pass --where 'is_primary_data == True'.",
            DataWarning,
            stacklevel=4,
        )
