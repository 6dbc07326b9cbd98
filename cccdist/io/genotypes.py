"""Genotypes of PLINK 1, PLINK 2 and VCF files. Only the variants of some windows are ever read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import InputError, missing_extra
from cccdist.io.positions import chromosome_among


class Dosages(Protocol):
    """Travels with tasks, so it holds paths and no open file."""

    @property
    def path(self) -> Path: ...

    def read(self, variants: Array) -> Array:
        """float32[variants, chosen samples], from 0 to 2, NaN where missing. `variants` are numbers in the file."""


class GenotypeFile(Protocol):
    @property
    def samples(self) -> list[str]: ...

    def select(self, windows: "Windows", samples: Array, scratch: Path) -> tuple[pd.DataFrame, Dosages]:
        """The biallelic variants inside the windows (`chromosome`, `position`, `snp`, `number`), and their reader."""


class Windows:
    """The union of some stretches of the genome, ends included."""

    def __init__(self, stretches: pd.DataFrame) -> None:
        """stretches: `chromosome`, `first` and `last`."""
        self.merged: dict[str, tuple[Array, Array]] = {}
        self.seen: dict[str, str] = {}
        """Our name for each chromosome that was asked about."""
        for chromosome, own in stretches.sort_values("first").groupby("chromosome"):
            firsts, lasts = own["first"].to_numpy(), np.maximum.accumulate(own["last"].to_numpy())
            begins = np.concatenate([[True], firsts[1:] > lasts[:-1]])
            self.merged[chromosome] = firsts[begins], lasts[np.roll(begins, -1)]

    def name_of(self, chromosome: str) -> str:
        if chromosome not in self.seen:
            self.seen[chromosome] = chromosome_among(chromosome, list(self.merged))
        return self.seen[chromosome]

    def hold(self, chromosome: str, positions: Any) -> Any:
        firsts, lasts = self.merged.get(self.name_of(chromosome), (np.zeros(0, int),) * 2)
        return firsts.searchsorted(positions, "right") > lasts.searchsorted(positions, "left")


@dataclass(frozen=True, eq=False)
class CisVariants:
    """The variants of all windows, in the order of the genome."""

    table: pd.DataFrame
    dosages: Dosages
    ranges: dict[int, slice]
    """For each gene that has a position, its rows of `table`."""

    @classmethod
    def of(cls, table: pd.DataFrame, dosages: Dosages, stretches: pd.DataFrame) -> "CisVariants":
        table = table.sort_values(["chromosome", "position"], kind="stable", ignore_index=True)
        chromosomes, positions = table["chromosome"].to_numpy(object), table["position"].to_numpy()
        ranges: dict[int, slice] = {}
        for chromosome, own in stretches.groupby("chromosome"):
            start, stop = (chromosomes.searchsorted(chromosome, side) for side in ("left", "right"))
            starts = start + positions[start:stop].searchsorted(own["first"], "left")
            stops = start + positions[start:stop].searchsorted(own["last"], "right")
            ranges |= zip(own.index, map(slice, starts.tolist(), stops.tolist()), strict=True)
        return cls(table, dosages, ranges)


def genetics_library(name: str, path: Path) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise missing_extra(f"reading {path}", "genetics") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a library's complaint into one that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # cyvcf2 raises plain Exception.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        raise InputError(
            f"cannot read {path}: {str(error).strip().rstrip('.')}. Is it damaged or unfinished?"
        ) from error


def sample_numbers(samples: Sequence[str], donors: Sequence[str], path: Path) -> Array:
    """Each donor's position among a file's samples."""
    numbers = pd.Series(range(len(samples)), samples)[list(donors)]
    if (repeated := numbers.index[numbers.index.duplicated()]).size:
        raise InputError(f"{path} has several samples with the id {repeated[0]!r}. Donors are matched by id: keep one.")
    return numbers.to_numpy()
