"""Find each cell's row in a table, however the table's writer changed the barcodes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cccdist.arrays import Array, offsets_of
from cccdist.io.tables import fold_heading

NO_ROW = -1
_MOST_SAMPLES = 10_000
_FEWEST_CELLS = 4
# Samples share barcodes by chance, since all draw them from one list. Overlap below this share is taken for that.
_CHANCE = 0.2
# Where merging tools put the sample's name or number. The first form applies to the cells' barcodes too.
_NUCLEOTIDES = r"^(?P<before>.*?)(?P<barcode>[ACGT]{12,})(?P<after>.*)$"
_AFFIXED = (
    r"^(?P<before>.+)_(?P<barcode>.+)(?P<after>)$",
    r"^(?P<before>.+?)[_.](?P<barcode>.+)(?P<after>)$",
    r"^(?P<before>)(?P<barcode>.+)[_.](?P<after>.+)$",
)


@dataclass(frozen=True, eq=False)
class Cells:
    """The cells of all inputs, one input after the other."""

    input_names: Sequence[str]
    sizes: Sequence[int]
    barcodes: Any

    @cached_property
    def inputs(self) -> Array:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)

    def split(self, by_cell: Array) -> list[Array]:
        return np.split(by_cell, offsets_of(self.sizes)[1:-1])


@dataclass(frozen=True, eq=False)
class Match:
    rows: Array
    """For each cell, its row or NO_ROW."""
    contested: Array
    """The cells that share their row with another cell, or have two rows that differ."""
    too_few: list[int]
    """The inputs of which no more cells match than chance explains."""
    unsafe_rows: Array
    """If some cells have no row: the barcodes on several rows that differ. They betray a table of several samples, in
    which the one row of a barcode may be another sample's."""

    @property
    def n_found(self) -> int:
        return int(np.count_nonzero(self.rows != NO_ROW))

    @property
    def is_sound(self) -> bool:
        return not (len(self.contested) or self.too_few or len(self.unsafe_rows))


def match_barcodes(cells: Cells, keys: Any, columns: Sequence[Any]) -> Match:
    """The first sound way to read `keys` as barcodes; failing that, the plainest, whose faults the user can mend.

    `columns` are the table's other columns, of which one may tell the samples apart.
    """
    plain = _match(cells, *_numbered(cells.barcodes, keys), columns)
    if plain.is_sound and plain.n_found in (len(keys), len(cells.barcodes)):
        return plain
    ours, theirs = _as_r_writes(cells.barcodes), _as_r_writes(keys)
    numbers = _numbered(ours, theirs)
    mangled = _match(cells, *numbers, columns)
    plain = mangled if mangled.n_found > plain.n_found else plain
    if plain.is_sound:
        return plain
    return next((each for each in _by_sample(cells, ours, theirs, numbers, columns) if each and each.is_sound), plain)


def without_strays(match: Match, cells: Cells, keys: Any, samples: Any) -> Match:
    """Unmatch the cells that lack a row of their own, and whose bare barcode another of the `samples` has."""
    codes, names = _codes(samples)
    if match.n_found == len(keys) or not 1 < len(names) <= _MOST_SAMPLES:
        return match
    sample_sizes, rows = np.bincount(codes[codes != NO_ROW], minlength=len(names)), match.rows.copy()
    for own in cells.split(rows):
        sample_of = np.where(own == NO_ROW, NO_ROW, codes[own])
        n_matched = np.bincount(sample_of[sample_of != NO_ROW], minlength=len(names))
        is_stray = np.append(n_matched < _CHANCE * np.minimum(len(own), sample_sizes), False)[sample_of]
        # Chance finds a row for few of the cells that lack their own. More are a part of that sample.
        if is_stray.sum() < min(np.count_nonzero(own == NO_ROW) + _FEWEST_CELLS, _CHANCE * n_matched.sum()):
            own[is_stray] = NO_ROW
    if np.array_equal(rows, match.rows) or pc.count_distinct(_cut(keys, _NUCLEOTIDES)[1]).as_py() != 1:
        return match
    return replace(match, rows=rows)


def _as_r_writes(names: Any) -> Any:
    """R's make.names turns punctuation into dots, and puts an X before a digit."""
    return pc.replace_substring_regex(pc.replace_substring_regex(names, r"[^\pL\pN_.]", "."), r"^X([\d_.])", r"\1")


def _numbered(barcodes: Any, keys: Any) -> tuple[Array, Array]:
    """For each cell and each row, the first row with the same text, or NO_ROW."""
    both = pa.chunked_array([*barcodes.chunks, *keys.chunks], keys.type)
    numbers = pc.index_in(both, keys, skip_nulls=True).fill_null(NO_ROW).to_numpy()
    return numbers[: len(barcodes)], numbers[len(barcodes) :]


def _match(cells: Cells, rows: Array, first_rows: Array, columns: Sequence[Any], on_offer: Any = None) -> Match:
    """Judge `rows`. `on_offer` is, for each input, how many rows could be its own."""
    found = rows != NO_ROW
    is_contested = np.bincount(rows[found], minlength=len(first_rows) + 1) > 1
    repeats = np.flatnonzero((first_rows != NO_ROW) & (first_rows != np.arange(len(first_rows))))
    for column in columns if len(repeats) else []:
        codes = _codes(column)[0]
        is_contested[first_rows[repeats[codes[repeats] != codes[first_rows[repeats]]]]] = True
    n_found = np.array(list(map(np.count_nonzero, cells.split(found))))
    if on_offer is None:
        on_offer = np.count_nonzero(first_rows != NO_ROW) - len(repeats) - (n_found.sum() - n_found)
    too_few = (n_found < np.maximum(_CHANCE * np.minimum(cells.sizes, on_offer), 1)) & (np.array(cells.sizes) > 0)
    unsafe_rows = np.flatnonzero(is_contested & ~found.all())
    return Match(rows, np.flatnonzero(is_contested[rows]), np.flatnonzero(too_few).tolist(), unsafe_rows)


def _by_sample(
    cells: Cells, ours: Any, theirs: Any, numbers: tuple[Array, Array], columns: Sequence[Any]
) -> Iterator[Match | None]:
    """Readings in which the table holds several samples, of which each input is one."""
    for column in columns:
        yield _within_samples(cells, *numbers, column, columns)
    for pattern in (*_AFFIXED, _NUCLEOTIDES):
        barcodes, samples = _cut(theirs, pattern)
        own = _cut(ours, pattern)[0] if pattern == _NUCLEOTIDES else ours
        bare = _numbered(own, barcodes)
        for column in (samples, *columns) if pattern == _NUCLEOTIDES else [samples]:
            yield _within_samples(cells, *bare, column, columns)
    # Rows in the order of the cells, unless inputs with the same barcodes could have changed places.
    if np.array_equal(*numbers):
        parts = cells.split(numbers[0])
        if len({part.tobytes() for part in parts}) == len(parts) and all(len(np.unique(p)) == len(p) for p in parts):
            yield Match(np.arange(len(theirs)), np.zeros(0, int), [], np.zeros(0, int))


def _cut(names: Any, pattern: str) -> tuple[Any, Any]:
    parts = pc.extract_regex(names, pattern)
    before, barcode, after = (pc.struct_field(parts, field) for field in ("before", "barcode", "after"))
    return barcode, pc.binary_join_element_wise(before, after, pa.scalar(" ", names.type))


def _within_samples(cells: Cells, ours: Array, theirs: Array, samples: Any, columns: Sequence[Any]) -> Match | None:
    """Give each sample to the input that has its name, or else its barcodes. None if one fits no input clearly."""
    from scipy.sparse import coo_array

    codes, names = _codes(samples)
    found, named, n_rows = ours != NO_ROW, (theirs != NO_ROW) & (codes != NO_ROW), len(theirs)
    # In a column of measurements, a row that matches by chance would be a whole sample.
    if len(names) > min(_MOST_SAMPLES, max(n_rows // _FEWEST_CELLS, 1)) or not found.any() or not named.any():
        return None
    has = coo_array((np.ones(found.sum(), np.int32), (cells.inputs[found], ours[found])), (len(cells.sizes), n_rows))
    lists = coo_array((np.ones(named.sum(), np.int32), (theirs[named], codes[named])), (n_rows, len(names)))
    sample_sizes = np.bincount(codes[named], minlength=len(names))
    overlap = (has @ lists).toarray() / np.maximum(np.minimum.outer(cells.sizes, sample_sizes), 1)
    in_some_input = (has.sum(axis=0) > 0) @ lists / np.maximum(sample_sizes, 1)

    by_name = _named_inputs(cells.input_names, names.to_pylist())
    owners = np.full(len(names) + 1, NO_ROW)
    for sample, shares in enumerate(overlap.T):
        likely = np.flatnonzero(shares >= _CHANCE)
        if by_name[sample] in likely:
            owners[sample] = by_name[sample]
        elif set(likely) <= set(by_name) and (len(likely) or in_some_input[sample] < 1 - _CHANCE):
            continue  # Of an input that was not given.
        elif len(likely) == 1 and shares.max() > 1 - _CHANCE:
            owners[sample] = likely[0]
        else:
            return None
    owned = owners[owners != NO_ROW]
    if len(np.unique(owned)) < len(owned):
        return None

    def keyed(inputs: Array, numbers: Array) -> Any:
        unknown = (inputs == NO_ROW) | (numbers == NO_ROW)
        return pa.chunked_array([pa.array(inputs.astype(np.int64) * n_rows + numbers, mask=unknown)])

    on_offer = np.bincount(owned, sample_sizes[owners[:-1] != NO_ROW], len(cells.sizes))
    return _match(cells, *_numbered(keyed(cells.inputs, ours), keyed(owners[codes], theirs)), columns, on_offer)


def _named_inputs(input_names: Sequence[str], samples: Sequence[object]) -> list[int]:
    """For each sample, the one input that has its name in its path, or NO_ROW."""
    parts = [
        {fold_heading(each) for part in PurePath(name).parts for each in (part, part.split(".")[0])}
        for name in input_names
    ]
    paths = [f"_{fold_heading(name)}_" for name in input_names]
    found = []
    for sample in samples:
        # Without the -1 that Cell Ranger gives every barcode.
        name = fold_heading(re.sub(r" \.1(?!\d)", " ", str(sample)))
        inputs = [at for at, each in enumerate(parts) if name in each]
        inputs = inputs or [at for at, path in enumerate(paths) if f"_{name}_" in path]
        # A bare number may count from 0 or from 1.
        found.append(inputs[0] if len(inputs) == 1 and re.search(r"[^\d_]", name) else NO_ROW)
    return found


def _codes(column: Any) -> tuple[Array, Any]:
    """Each value's position among the distinct values, or NO_ROW, and those."""
    encoded = column.combine_chunks().dictionary_encode()
    return encoded.indices.cast(pa.int32()).fill_null(NO_ROW).to_numpy(), encoded.dictionary
