"""The cells that a job keeps, and the genes that all of them have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from cccdist.arrays import Array, offsets_of
from cccdist.errors import InputError
from cccdist.io.labels import LEFT_OUT, CellCodes, cells_matching, count_not_primary, read_labels, warn_of_duplicates
from cccdist.io.results import text_column
from cccdist.io.sources import Source


@dataclass(frozen=True, eq=False)
class Kept:
    sources: Sequence[Source]
    rows: Array
    """In the atlas, rising."""
    labels: dict[str, tuple[list[str], Array]]
    """For some columns of `obs`, their labels and each kept cell's position among them."""
    left_out: dict[str, int]

    @classmethod
    def of(cls, sources: Sequence[Source], where: str | None, levels: Sequence[str], section: str | None) -> "Kept":
        """The cells that match `where` and have a label in each of the named columns."""
        is_kept = np.concatenate(matching := cells_matching(sources, where))
        if not (levels or section):  # Reading a column of labels warns too.
            warn_of_duplicates(sum(map(count_not_primary, sources, matching)))
        n_matching, read = int(is_kept.sum()), {}
        for column in dict.fromkeys([*levels, *([section] if section else [])]):
            found = read_labels(sources, column, where, option="--section" if column == section else "--levels")
            read[column] = found.names, np.concatenate([each.read() for each in found.codes])
            is_kept &= read[column][1] != LEFT_OUT
        rows, labels = np.flatnonzero(is_kept), {}
        for column, (names, codes) in read.items():
            used, positions = np.unique(codes[rows], return_inverse=True)
            labels[column] = [names[at] for at in used], positions
        counts = {"cells_without_label": n_matching - len(rows), "cells_not_matching_where": len(is_kept) - n_matching}
        return cls(sources, rows, labels, counts)

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source_of(self) -> Array:
        return np.searchsorted(self._starts, self.rows, side="right") - 1

    @property
    def _starts(self) -> Array:
        return offsets_of([source.obs.n_rows for source in self.sources])

    def require(self, least: int, why: str) -> None:
        if len(self) < least:
            raise InputError(f"too few cells: there are {len(self):,}, and at least {least:,} are needed {why}.")

    def codes(self, some: Array | slice = slice(None)) -> list[CellCodes]:
        """What a scan takes to read the kept cells, or some of them."""
        flags = np.zeros(self._starts[-1], bool)
        flags[self.rows[some]] = True
        parts = np.split(flags, self._starts[1:-1])
        return [CellCodes(source.obs, {}, np.packbits(part)) for source, part in zip(self.sources, parts, strict=True)]

    def name_columns(self) -> dict[str, Any]:
        """`cell`, and with several inputs, between which a barcode may repeat, `input`."""
        names = [source.obs.column(source.obs.index_name).astype(str) for source in self.sources]
        columns = {"cell": pa.chunked_array([pa.array(each, pa.large_string()) for each in names]).take(self.rows)}
        if len(self.sources) > 1:
            columns["input"] = text_column([source.name for source in self.sources], self.source_of)
        return columns

    def measured(self, gene_of_column: Sequence[Array], n_genes: int) -> Array:
        """bool[genes]: in every input that has kept cells. Elsewhere a gene's absence would pass for a pattern."""
        measured = [self.sources[at].measured_genes(gene_of_column[at], n_genes) for at in np.unique(self.source_of)]
        return np.logical_and.reduce(np.vstack(measured))
