"""Which group each cell belongs to, and which cells are left out."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array, offsets_of
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.frames import Frame, join_columns
from cccdist.io.sources import Source

MOST_LABELS = 2_000
LEFT_OUT = -1


@dataclass(frozen=True, eq=False)
class Labels:
    names: list[str]
    """In text order, so that neither row order nor category order matters."""
    codes: list[Array]
    """For each source, each cell's position in `names`, or LEFT_OUT."""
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


def read_labels(sources: Sequence[Source], column: str, where: str | None = None) -> Labels:
    for source in sources:
        if column not in source.obs.columns:
            raise InputError(
                f"column {column!r} is not in obs of {source.name}. Columns that look like labels: "
                f"{listing(label_columns(source.obs), most=12)}. Pass one with --cell-type."
            )
    codes, texts = _factorize([source.obs.column(column) for source in sources], column)
    matching = np.concatenate(cells_matching(sources, where))
    n_unlabelled = int(np.count_nonzero(matching & (codes == LEFT_OUT)))
    codes[~matching] = LEFT_OUT

    sizes = np.bincount(codes[codes != LEFT_OUT], minlength=len(texts))
    used = np.flatnonzero(sizes)
    if len(used) == 0:
        raise InputError(
            f"no cells are left: column {column!r} has no label for any{' that --where keeps' * bool(where)}."
        )
    _require_few(len(used), column)
    renumbered = np.full(len(texts) + 1, LEFT_OUT, np.int16)
    renumbered[used] = np.arange(len(used))
    per_source = _by_source(renumbered[codes], sources)
    return Labels(
        names=[texts[at] for at in used],
        codes=per_source,
        sizes=sizes[used],
        dropped=[texts[at] for at in np.flatnonzero(sizes == 0)],
        n_unlabelled=n_unlabelled,
        n_not_matching=int(np.count_nonzero(~matching)),
        n_not_primary=_count_not_primary(sources, per_source),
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


def _factorize(parts: list[pd.Series], column: str) -> tuple[Array, list[str]]:
    """Codes into the sorted labels of all files. Labels are compared as text, so 1, 1.0 and "1" are one."""
    factorized = [pd.factorize(part) for part in parts]
    # Before they are spelled out, which takes long if they are barcodes. `--where` may yet leave few of them.
    if (most := max(len(values) for _, values in factorized)) > 50 * MOST_LABELS:
        _require_few(most, column)
    spelled = [[label_text(value) for value in values] for _, values in factorized]
    texts = sorted({text for part in spelled for text in part if text.strip()})
    code_of = {text: code for code, text in enumerate(texts)}
    codes = [
        np.array([*(code_of.get(text, LEFT_OUT) for text in part), LEFT_OUT], np.int32)[local]
        for (local, _), part in zip(factorized, spelled, strict=True)
    ]
    return np.concatenate(codes), texts


def label_text(value: Any) -> str:
    is_whole_float = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if is_whole_float else str(value)


def _require_few(n_labels: int, column: str) -> None:
    if n_labels > MOST_LABELS:
        raise InputError(
            f"column {column!r} has {n_labels:,} distinct labels; the limit is {MOST_LABELS:,}. "
            "Does it hold barcodes or measurements? Pass a column of cell types with --cell-type."
        )


def cells_matching(sources: Sequence[Source], where: str | None) -> list[Array]:
    """For each source, which cells satisfy a pandas expression, evaluated over the whole atlas."""
    if not where:
        return [np.ones(source.obs.n_rows, bool) for source in sources]
    matching = _evaluate(sources, where)
    if not matching.any():
        raise InputError(f"no cells are left: --where {where!r} matches none.")
    return _by_source(matching, sources)


def _by_source(by_cell: Array, sources: Sequence[Source]) -> list[Array]:
    return np.split(by_cell, offsets_of([source.obs.n_rows for source in sources])[1:-1])


def _evaluate(sources: Sequence[Source], where: str) -> Array:
    shared = [name for name in sources[0].obs.columns if all(name in source.obs.columns for source in sources)]
    frame = pd.DataFrame(
        {name: join_columns([source.obs.column(name) for source in sources]) for name in shared if name in where},
        index=pd.RangeIndex(sum(source.obs.n_rows for source in sources)),
    )
    if "index" in where:
        frame.index = pd.Index(join_columns([source.obs.column(source.obs.index_name) for source in sources]))
    try:
        matches = frame.eval(where, engine="python", local_dict={}, global_dict={})
    except Exception as error:  # A user's expression can fail in any way that Python code can.
        raise InputError(
            f"cannot evaluate --where {where!r}: {error}. Columns in obs: {listing(shared, most=20)}. "
            "Quote text values, as in \"tissue == 'lung'\", and put names with spaces in backticks."
        ) from error
    if not isinstance(matches, pd.Series) or pd.api.types.infer_dtype(matches.astype(object).head(1000)) != "boolean":
        raise InputError(f"--where {where!r} must be true or false for each cell, as in \"tissue == 'lung'\".")
    return matches.astype("boolean").fillna(False).to_numpy(bool)


def _count_not_primary(sources: Sequence[Source], codes: list[Array]) -> int:
    count = 0
    for source, source_codes in zip(sources, codes, strict=True):
        if "is_primary_data" in source.obs.columns:
            repeated = source.obs.column("is_primary_data").isin([False, "False", "false", "FALSE"])
            count += int(np.count_nonzero(repeated.to_numpy() & (source_codes != LEFT_OUT)))
    if count:
        warnings.warn(
            f"{count:,} cells have is_primary_data False: CELLxGENE holds them in another data set too, so they "
            "may be duplicates here. To leave them out, pass --where 'is_primary_data == True'.",
            DataWarning,
            stacklevel=4,
        )
    return count
