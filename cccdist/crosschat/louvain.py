"""Louvain's search for communities."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from cccdist.arrays import Array
from cccdist.jit import kernel

# A move must gain this share of the node's weight, so that rounding cannot move it to and fro.
_LEAST_GAIN = 1e-10


class Graph(NamedTuple):
    """Symmetric CSR arrays (int64, uint32, float64) whose weights sum to 1, and each node's share of them."""

    indptr: Array
    indices: Array
    weights: Array
    mass: Array

    @classmethod
    def of(cls, matrix: Any) -> "Graph":
        """From a symmetric SciPy CSR array."""
        weights = matrix.data.astype(float) / matrix.data.sum(dtype=float)
        mass = np.bincount(matrix.indices, weights, matrix.shape[0])
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), weights, mass)

    def to_scipy(self) -> Any:
        return csr_array((self.weights, self.indices, self.indptr), shape=(len(self.mass),) * 2)

    def merged(self, labels: Array) -> "Graph":
        """With a node for each community."""
        return Graph(*_merge(*self, labels))

    def moved(self, labels: Array, resolution: float, order: Array) -> Array:
        """`labels` (uint32) after moving single nodes while that raises modularity, numbered from 0."""
        labels = labels.copy()
        _move_nodes(*self, labels, resolution, order)
        return labels

    def terms(self, labels: Array) -> tuple[float, float]:
        """The weight within communities, and what chance would put there."""
        return _weight_within(*self[:3], labels), float((np.bincount(labels, self.mass) ** 2).sum())


def louvain(graph: Graph, resolution: float, rng: np.random.Generator, start: Array | None = None) -> Array:
    """uint32 labels of a partition of high modularity, grown from single nodes or from `start`."""
    if start is None:
        labels = graph.moved(singletons(graph), resolution, rng.permutation(len(graph.mass)))
    else:  # Few nodes will move, so they may as well come in the order of memory.
        labels = graph.moved(start, resolution, np.arange(len(start)))
    step = labels
    while step.max() + 1 < len(step):
        graph = graph.merged(step)
        step = graph.moved(singletons(graph), resolution, rng.permutation(len(graph.mass)))
        labels = step[labels]
    return labels


def singletons(graph: Graph) -> Array:
    return np.arange(len(graph.mass), dtype=np.uint32)


@kernel
def _move_nodes(
    indptr: Array, indices: Array, weights: Array, mass: Array, labels: Array, resolution: float, queue: Array
) -> None:
    """Visit the nodes of `queue`, and again each node whose neighbour has moved away from it."""
    n = len(labels)
    totals, links, seen = np.zeros(n), np.zeros(n), np.zeros(n + 1, np.uint32)
    waiting = np.zeros(n, np.uint32)
    for node in range(n):
        totals[labels[node]] += mass[node]
        waiting[node] = 1
    head, tail, n_waiting = 0, 0, n
    while n_waiting:
        node = queue[head]
        head, n_waiting, waiting[node] = (head + 1 if head + 1 < n else 0), n_waiting - 1, 0
        first, last, n_seen = np.uint64(indptr[node]), np.uint64(indptr[node + 1]), np.uint64(0)
        for at in range(first, last):
            if indices[at] != node:
                label = labels[indices[at]]
                seen[n_seen] = label
                n_seen += np.uint64(links[label] == 0)
                links[label] += weights[at]
        own, pull = labels[node], resolution * mass[node]
        totals[own] -= mass[node]
        best, most = own, links[own] - pull * totals[own] + _LEAST_GAIN * mass[node]
        for at in range(n_seen):
            label = seen[at]
            gain, links[label] = links[label] - pull * totals[label], 0
            if gain > most:
                best, most = label, gain
        totals[best] += mass[node]
        if best != own:
            labels[node] = best
            for at in range(first, last):
                other = indices[at]
                if waiting[other] == 0 and labels[other] != best:
                    queue[tail], waiting[other] = other, 1
                    tail, n_waiting = (tail + 1 if tail + 1 < n else 0), n_waiting + 1
    n_labels = 0
    for node in range(n):  # `waiting` is all zeros again, and now holds each label's new number plus 1.
        if waiting[labels[node]] == 0:
            n_labels += 1
            waiting[labels[node]] = n_labels
        labels[node] = waiting[labels[node]] - 1


@kernel
def _merge(
    indptr: Array, indices: Array, weights: Array, mass: Array, labels: Array
) -> tuple[Array, Array, Array, Array]:
    n, n_merged = len(labels), 0
    heads, following = np.zeros(n + 1, np.uint32), np.zeros(n + 1, np.uint32)  # Each label's list of nodes, from 1.
    for node in range(n):
        following[node + 1], heads[labels[node]] = heads[labels[node]], node + 1
        n_merged = max(n_merged, labels[node] + 1)
    room = min(len(indices), n_merged * n_merged) + 1
    starts, others, sums = np.zeros(n_merged + 1, np.int64), np.empty(room, np.uint32), np.empty(room)
    links, totals, end = np.zeros(n_merged), np.zeros(n_merged), np.uint64(0)
    for label in range(n_merged):
        member = heads[label]
        while member:
            totals[label] += mass[member - 1]
            for at in range(np.uint64(indptr[member - 1]), np.uint64(indptr[member])):
                other = labels[indices[at]]
                others[end] = other
                end += np.uint64(links[other] == 0)
                links[other] += weights[at]
            member = following[member]
        starts[label + 1] = end
        for at in range(starts[label], starts[label + 1]):
            sums[at], links[others[at]] = links[others[at]], 0
    return starts, others[:end], sums[:end], totals


@kernel
def _weight_within(indptr: Array, indices: Array, weights: Array, labels: Array) -> float:
    across = 0.0  # The smaller sum, which long times multiply.
    for node in range(len(labels)):
        for at in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            across += weights[at] * (labels[indices[at]] != labels[node])
    return 1 - across
