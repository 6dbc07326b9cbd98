"""Tell counts from logs, and refuse values that are neither."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from cccdist.arrays import Array
from cccdist.errors import InputError, listing
from cccdist.io.matrices import Block
from cccdist.io.sources import Source
from cccdist.sketch.kernels import LARGEST_LOG, LIBRARY_SIZE, row_totals

Kind = Literal["counts", "normalized", "log"]


class BadValuesError(InputError):
    """Values that no kind allows. The scan adds which other matrices of the input would do."""

    def __init__(self, problem: str, source_name: str) -> None:
        super().__init__(problem, source_name)
        self.problem, self.source_name = problem, source_name

    def explained(self, source: Source) -> InputError:
        usable = {name: kind for name in source.others if (kind := usable_kind(source, name))}
        choices = " or ".join(f"--layer {name} ({kind})" for name, kind in usable.items())
        remedy = f"Use {choices}." if usable else "No layer and no .raw holds counts or their logs; add one that does."
        return InputError(f"{_title(source.layer, source.name)} {self.problem}. {remedy}")


@dataclass(frozen=True)
class Values:
    """The kind of one matrix. A guess comes from its first values, so the scan holds every row to it."""

    kind: Kind | Literal["given"]
    """Only `settle_features` says "given": any finite values, which are left as they are."""
    is_guess: bool
    layer: str
    source_name: str

    def scales(self, block: Block) -> Array:
        """Check a block, and give each row's factor s for log1p(s * value); 0 where values are logs."""
        self.check_range(block.data)
        return self.scales_of_rows(*row_totals(block.indptr, block.data))

    def scales_of_rows(self, totals: Array, whole: Array) -> Array:
        """From each row's sum, and whether all its values are whole numbers."""
        if self.kind == "given":
            return np.zeros(len(totals))
        # A row of logs can hold a whole number or two, but not this many.
        if self.is_guess and (~whole if self.kind == "counts" else whole & (totals > LARGEST_LOG)).any():
            raise InputError(
                f"{_title(self.layer, self.source_name)} holds whole numbers in some cells and fractions in others, "
                "as if counts were mixed with logs. If they are all of one kind, name it with --values."
            )
        if self.kind == "counts":
            return LIBRARY_SIZE / np.where(totals > 0, totals, 1)
        return np.full(len(totals), float(self.kind == "normalized"))

    def check_range(self, data: Array) -> None:
        if self.kind == "counts" and data.dtype.kind == "u":
            return
        most = {"normalized": math.expm1(LARGEST_LOG), "log": LARGEST_LOG}.get(self.kind, np.finfo(np.float32).max)
        # One pass clears most blocks: as bits, negative values and NaN are above all others.
        if data.dtype == np.float32 and data.view(np.uint32).max(initial=0) < np.float32(most).view(np.uint32):
            return
        lowest, highest = float(data.min(initial=0)), float(data.max(initial=0))
        if not (math.isfinite(lowest) and math.isfinite(highest)):
            raise BadValuesError("holds NaN or infinite values", self.source_name)
        if self.kind == "given":
            return
        if lowest < 0:
            raise BadValuesError(f"holds negative values ({lowest:.3g}), as scaled data does", self.source_name)
        if highest > most:
            found = "that are not whole numbers and" if self.is_guess else f"that, as --values {self.kind},"
            raise InputError(
                f"{_title(self.layer, self.source_name)} holds values {found} are too large to be logs "
                f"({highest:.4g}; logs end at {LARGEST_LOG}). Pass --values counts to have them normalised and "
                "logged, --values normalized to have them logged only, or another matrix with --layer."
            )


def settle_values(source: Source, given: str | None) -> Values:
    if given is not None and given not in get_args(Kind):
        raise InputError(f"--values is {given!r}; it must be one of {listing(get_args(Kind))}.")
    if kind := given or source.given_kind:
        return Values(kind, False, source.layer, source.name)  # type: ignore[arg-type]
    try:
        return _guess(source.matrix.sample(), source.layer, source.name)
    except BadValuesError as error:
        raise error.explained(source) from None


def settle_features(source: Source, given: str | None) -> Values:
    """For methods that need only distances: what would be logs, or be refused for its range, is taken as given."""
    if given or source.given_kind:
        values = settle_values(source, given)
        return replace(values, kind="given") if values.kind == "log" else values
    sample = source.matrix.sample()
    # From 2^24 on, every float32 is a whole number.
    are_counts = ((sample == np.floor(sample)) & (sample >= 0) & (sample < 2.0**24)).all()
    return Values("counts" if are_counts and source.matrix.shape[1] > 1 else "given", True, source.layer, source.name)


def usable_kind(source: Source, layer: str) -> str | None:
    """The kind of one of a source's other matrices, or None if it would be refused."""
    try:
        return _guess(source.others[layer]().sample(), layer, source.name).kind
    except InputError:
        return None


def _guess(sample: Array, layer: str, source_name: str) -> Values:
    values = Values("counts" if np.array_equal(sample, np.floor(sample)) else "log", True, layer, source_name)
    values.check_range(sample)
    return values


def _title(layer: str, source_name: str) -> str:
    matrix = {"X": "X", "raw": ".raw"}.get(layer, f"layer {layer!r}")
    return f"{matrix} of {source_name}"
