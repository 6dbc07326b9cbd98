"""Clusters at several levels, numbered through all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from cccdist.arrays import Array, offsets_of
from cccdist.crosschat.cells import Kept
from cccdist.crosschat.partitions import overlaps
from cccdist.errors import InputError
from cccdist.io.results import text_column


@dataclass(frozen=True, eq=False)
class Levels:
    labels: Array
    """int32[levels, cells], coarsest first, each from 0."""
    level_names: list[list[str]]
    times: Array
    """NaN for levels that were given."""

    @classmethod
    def found(cls, partitions: Array, times: Array) -> "Levels":
        """Clusters are numbered by their parent, then from the largest."""
        labels = np.zeros(partitions.shape, np.int32)
        for at, own in enumerate(partitions):
            parents = overlaps(own, labels[at - 1]).argmax(axis=1) if at else np.zeros(own.max() + 1)
            labels[at] = np.argsort(np.lexsort((-np.bincount(own), parents)))[own]
        names = [
            [f"L{level}-{number:0{len(str(n))}d}" for number in range(1, n + 1)]
            for level, n in enumerate(labels.max(axis=1) + 1, 1)
        ]
        return cls(labels, names, times)

    @classmethod
    def given(cls, kept: Kept, columns: Sequence[str]) -> "Levels":
        for column in columns:
            if len(names := kept.labels[column][0]) < 2:
                raise InputError(f"--levels {column} has only the label {names[0]!r}. A level needs two or more.")
        names_by_level, labels = zip(*(kept.labels[column] for column in columns), strict=True)
        return cls(np.array(labels, np.int32), list(names_by_level), np.full(len(columns), np.nan))

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def starts(self) -> Array:
        return offsets_of(list(map(len, self.level_names)))

    @cached_property
    def level_of(self) -> Array:
        """For each cluster, from 1."""
        return np.repeat(np.arange(1, len(self) + 1), np.diff(self.starts))

    @cached_property
    def members(self) -> Any:
        """CSR [cells, clusters]."""
        clusters, n_cells = (self.labels + self.starts[:-1, None]).T.ravel(), self.labels.shape[1]
        arrays = np.ones(len(clusters)), clusters, np.arange(n_cells + 1) * len(self)
        return csr_array(arrays, shape=(n_cells, self.starts[-1]))

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.members.indices, minlength=self.starts[-1])

    @cached_property
    def names(self) -> Any:
        return text_column([name for names in self.level_names for name in names])

    def sums(self, cells: Array, values: Array | None = None) -> Array:
        """For each cluster, the sum of `values` over those of `cells` that it holds, or their number."""
        parts = (np.bincount(own[cells], values, n) for own, n in zip(self.labels, np.diff(self.starts), strict=True))
        return np.concatenate([np.zeros(0, int), *parts])

    def cell_columns(self) -> dict[str, Any]:
        return {f"level_{at + 1}": self.names.take(own + self.starts[at]) for at, own in enumerate(self.labels)}

    def cluster_columns(self) -> dict[str, Any]:
        parents, shared = np.full(len(self.sizes), -1), np.full(len(self.sizes), np.nan)
        for at in range(1, len(self)):
            counts, own = overlaps(self.labels[at], self.labels[at - 1]), slice(*self.starts[at : at + 2])
            parents[own], shared[own] = counts.argmax(axis=1) + self.starts[at - 1], counts.max(axis=1)
        names = [*self.names.to_pylist(), None]
        return {
            "level": self.level_of,
            "cluster": self.names,
            "n_cells": self.sizes,
            "parent": text_column(names, parents % len(names)),
            "share_in_parent": shared / self.sizes,
        }
