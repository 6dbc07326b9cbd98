"""From the features of one test's cells to their pairs, blind to the labels."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cccdist.arrays import Array, weighted_slices
from cccdist.crossmatch.distances import BLOCK_DISTANCES, Metric, measured_points
from cccdist.crossmatch.matching import Graph, Pairs, match
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor
from cccdist.errors import InputError
from cccdist.neighbours.points import Neighbours

_BYTES_PER_CELL = 3_000
_BYTES_PER_NEIGHBOUR = 32
BYTES_PER_THREAD = 200_000_000
# Without it, halves that a user drew with the same seed would come out sorted.
_SALT = 0x63726F7373
_SEEDING_CELLS = 256


@dataclass(frozen=True)
class Pairing:
    k: int | None
    """It counts the cell itself. None is the full graph."""
    metric: Metric
    rank: bool
    seed: int

    def __post_init__(self) -> None:
        if self.k is not None and not (isinstance(self.k, int | np.integer) and self.k >= 2):
            raise InputError(f"-k is {self.k}; it counts the cell itself, so it must be a whole number from 2 up.")
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}; it must not be negative.")

    def is_full(self, n_cells: int) -> bool:
        return self.k is None or self.k >= n_cells

    def memory(self, n_cells: int) -> int:
        """Bytes for the graph and its matching."""
        graph = 4 * n_cells if self.is_full(n_cells) else _BYTES_PER_NEIGHBOUR * (self.k or 0)
        return n_cells * (graph + _BYTES_PER_CELL)

    def pairs(self, features: Any, chosen: Array, executor: Executor | None = None, name: object = None) -> Pairs:
        """Match the `chosen` rows, and give the pairs as positions among them, rising.

        With an `executor`, the distances are shared out, and saved under `name`.
        """
        n, executor = len(chosen), executor or Executor(workers=1, quiet=True)
        # Ties are broken by position, and files are often sorted by group.
        order = np.random.default_rng([self.seed, n, _SALT, *_repeats(features, chosen)]).permutation(n)
        points = measured_points(features, chosen[order], self.metric, rank=self.rank)
        if self.k is None or self.is_full(n):
            graph = Graph.complete(n, np.empty(n * (n - 1) // 2))
            ranges = weighted_slices(graph.indptr, BLOCK_DISTANCES)
            executor.here().map("Measuring distances", partial(_fill, graph, points), ranges)
        else:
            ranges = points.ranges(self.k - 1, max(1, executor.n_threads))
            saved = Saved.as_(Neighbours, name, ranges)
            parts = executor.map("Finding neighbours", partial(points.nearest, self.k - 1), ranges, saved=saved)
            graph = Graph.of_neighbours(*map(np.concatenate, zip(*parts, strict=True)))
            del parts
        left, right, distances = match(graph)
        left, right = np.sort([order[left], order[right]], axis=0)
        rising = np.argsort(left)
        return Pairs(left[rising], right[rising], distances[rising])


def _repeats(features: Any, chosen: Array) -> list[int]:
    """Which of some cells equal the one before: a seed that follows the data, but not its units or labels.

    With one shuffle for all data of a size, identical cells would pair alike in each, and the tests would err together.
    """
    some = features[chosen[:: -(-len(chosen) // _SEEDING_CELLS)]]
    return np.flatnonzero((some[1:] != some[:-1]).sum(axis=1) == 0).tolist()


def _fill(graph: Graph, points: Any, rows: slice) -> None:
    graph.distances[graph.indptr[rows.start] : graph.indptr[rows.stop]] = points.to_later(rows)
