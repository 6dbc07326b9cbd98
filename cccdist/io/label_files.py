"""`--labels`: add a table's columns to `obs`, joined by barcode."""

import re
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cccdist.arrays import offsets_of
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.barcodes import NO_ROW, Cells, Match, match_barcodes, without_strays
from cccdist.io.columns import Columns, read_columns
from cccdist.io.frames import ExtendedFrame, Frame, with_spellings
from cccdist.io.numbers import spelled_as_names
from cccdist.io.tables import Table, fold_heading, name_of

BARCODE_HEADINGS = {
    *("cell", "cells", "cell_id", "cellid", "cell_name", "cell_names", "obs_names"),
    *("barcode", "barcodes", "cell_barcode", "barcode_sample"),
}
_SAMPLE_HEADING = re.compile(
    r"^(sample|orig_ident|batch|library|lane|channel|dataset|file|donor|patient)(s|_?id|_?name)?$"
)
_SAMPLE_ROWS = 1_000
_MOST_SPELLED = 2_000  # More distinct numbers are measurements.


def join_labels(table: Table, names: Sequence[str], frames: Sequence[Frame]) -> list[tuple[Frame, dict[str, Any]]]:
    """For each input, its `obs` with the table's columns, and a record of the join."""
    columns, name = read_columns(table, BARCODE_HEADINGS), name_of(table)
    parts = [pa.array(part.astype(str), pa.large_string()) for frame in frames for part in frame.index_parts()]
    barcodes = pa.chunked_array([chunk for part in parts for chunk in getattr(part, "chunks", [part])])
    cells = Cells(names, [frame.n_rows for frame in frames], pc.utf8_trim_whitespace(barcodes))
    key, match = _best_match(columns, cells, name)
    for heading, samples in zip(columns.headings, columns.values, strict=True):
        if _SAMPLE_HEADING.search(fold_heading(heading)) and not pa.types.is_nested(samples.type):
            match = without_strays(match, cells, _as_text(columns.values[key]), samples)

    reserved = {"", "_index", *(frame.index_name for frame in frames)}
    added = {heading: at for at, heading in enumerate(columns.headings) if heading not in reserved and at != key}
    if not added:
        raise InputError(f"{name} has only barcodes. Add a column of labels, under a heading.")
    _warn_of_unmatched(name, cells, match)
    _warn_of_namesakes(name, list(added), frames)
    rows = pa.array(match.rows, mask=match.rows == NO_ROW)
    # All inputs at once, so that a column has one type; and only when asked for, since most never are.
    whole = cache(lambda heading: _series(columns, added[heading], rows))
    return [
        (
            ExtendedFrame(frame, tuple(added), partial(_rows_of, whole, slice(start, stop))),
            {"name": name, "n_cells_not_listed": int(np.count_nonzero(match.rows[start:stop] == NO_ROW))},
        )
        for frame, (start, stop) in zip(frames, pairwise(offsets_of(cells.sizes).tolist()), strict=True)
    ]


def _series(columns: Columns, at: int, rows: Any) -> pd.Series:
    series = columns.series(at, rows)
    if columns.is_text and series.dtype == float and len(texts := columns.values[at].unique()) <= _MOST_SPELLED:
        return with_spellings(series, spelled_as_names(texts))
    return series


def _rows_of(whole: Callable[[str], pd.Series], rows: slice, heading: str) -> pd.Series:
    return whole(heading).iloc[rows].set_axis(range(rows.stop - rows.start))


def _best_match(columns: Columns, cells: Cells, name: str) -> tuple[int, Match]:
    """The column that holds the barcodes, and each cell's row."""
    if len(columns.values[0]) == 0:
        raise InputError(f"{name} has no rows.")
    tried: dict[int, Match] = {}
    for key in _key_candidates(columns):
        are_row_numbers = not columns.headings[key] and _counts_rows(columns.values[key])
        if are_row_numbers and any(match.n_found for match in tried.values()):
            break
        others = [
            values
            for at, values in enumerate(columns.values)
            if at != key and columns.headings[at] and not pa.types.is_nested(values.type)
        ]
        match = match_barcodes(cells, _as_text(columns.values[key]), others)
        if match.is_sound and match.n_found == len(cells.barcodes):
            return key, match
        # R counts rows from 1 and pandas from 0, so part of a match to cells that are numbered would be shifted.
        if not are_row_numbers:
            tried[key] = match
    if not tried:
        raise InputError(f"{name} has no column of barcodes, such as {_examples(cells.barcodes)}. Add one.")
    key = max(tried, key=lambda at: (tried[at].is_sound, tried[at].n_found))
    if not tried[key].is_sound:
        raise _refusal(name, cells, _as_text(columns.values[key]), tried[key])
    return key, tried[key]


def _key_candidates(columns: Columns) -> list[int]:
    """Columns headed like barcodes, then others of names that differ, then row numbers."""

    def rank(at: int) -> int | None:
        values, heading = columns.values[at][:_SAMPLE_ROWS], fold_heading(columns.headings[at])
        if pa.types.is_nested(values.type) or values.null_count == len(values):
            return None
        if heading in BARCODE_HEADINGS:
            return 0
        if not heading and _counts_rows(values):
            return 2
        texts = _as_text(values).drop_null()
        are_names = pc.any(pc.match_substring_regex(texts, r"[^-+.,\deE]")).as_py()
        is_first = not any(columns.headings[:at])
        return 1 if is_first or (are_names and 2 * len(texts.unique()) > len(texts)) else None

    ranks = {at: each for at in range(len(columns.values)) if (each := rank(at)) is not None}
    return sorted(ranks, key=ranks.__getitem__)


def _as_text(values: Any) -> Any:
    return pc.utf8_trim_whitespace(values.cast(pa.large_string()))


def _counts_rows(values: Any) -> bool:
    texts = _as_text(values[:_SAMPLE_ROWS]).to_pylist()
    return any(texts == list(map(str, range(start, start + len(texts)))) for start in (0, 1))


def _examples(names: Any, at: Any = None) -> str:
    return listing(
        map(repr, (names if at is None else names.take(at[:100]))[:100].drop_null().unique()[:3].to_pylist())
    )


def _refusal(name: str, cells: Cells, keys: Any, match: Match) -> InputError:
    if len(match.contested):
        first = match.contested[0]
        sharing = np.flatnonzero(match.rows == match.rows[first])
        inputs = [cells.input_names[at] for at in np.unique(cells.inputs[sharing])]
        examples = f"{len(match.contested):,} cells, such as {_examples(cells.barcodes, match.contested)}"
        if len(inputs) == len(sharing) > 1:
            return InputError(
                f"{name} cannot be joined: barcodes repeat between {listing(inputs, 3)} ({examples}). Add a column "
                "that gives each row's file name, or put that name and _ before each barcode."
            )
        if len(sharing) > 1:
            return InputError(
                f"{name} cannot be joined one to one: barcodes repeat in {inputs[0]}, or differ only in punctuation "
                f"that the table has lost ({examples}). Make them unique, or put the labels in obs."
            )
        return InputError(
            f"{name} cannot be joined: barcodes repeat in it, on rows that differ ({examples}). "
            "Keep one row for each cell."
        )
    if not match.too_few:
        return InputError(
            f"{name} cannot be joined: it lacks some cells, and barcodes repeat in it on rows that differ (such as "
            f"{_examples(keys, match.unsafe_rows)}), so a cell could get another sample's row. Keep only the rows of "
            "these inputs, or add a column that gives each row's file name."
        )
    at = match.too_few[0]
    ours = cells.inputs == at
    unused = np.ones(len(keys) + 1, bool)
    unused[match.rows] = False
    return InputError(
        f"{name} has the barcodes of only {np.count_nonzero(match.rows[ours] != NO_ROW):,} of the "
        f"{cells.sizes[at]:,} cells of {cells.input_names[at]}. Unmatched cells: "
        f"{_examples(cells.barcodes, np.flatnonzero(ours & (match.rows == NO_ROW)))}. Unmatched rows: "
        f"{_examples(keys, np.flatnonzero(unused[:-1]))}. Pass the labels of these cells, spelled as in the data."
    )


def _warn_of_unmatched(name: str, cells: Cells, match: Match) -> None:
    if len(unmatched := np.flatnonzero(match.rows == NO_ROW)):
        warnings.warn(
            f"{len(unmatched):,} of {len(match.rows):,} cells are not in {name}, such as "
            f"{_examples(cells.barcodes, unmatched)}. They have no value in its columns, and cells without a label "
            "are left out.",
            DataWarning,
            stacklevel=2,
        )


def _warn_of_namesakes(name: str, added: list[str], frames: Sequence[Frame]) -> None:
    """Whoever names `cell_type` while the table says `Cell Type` would get the old labels."""
    own = {fold_heading(column): column for frame in frames for column in frame.columns if column not in added}
    for heading in added:
        if column := own.get(fold_heading(heading)):
            warnings.warn(
                f"{name} has the column {heading!r} and obs has {column!r}. They stay two columns: "
                f"name {heading!r} to use the table's.",
                DataWarning,
                stacklevel=2,
            )
