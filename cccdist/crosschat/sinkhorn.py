"""Sinkhorn's iteration on a sparse graph of ligands and receptors, with mass that may stay unmatched."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cccdist.arrays import Array, offsets_of
from cccdist.jit import kernel

_UNMATCHED = math.exp(-100)
_SWEEPS_PER_ROUND, _MOST_SWEEPS = 16, 10_000
_TOLERANCE = 1e-6
"""Of the relative change in a whole round, which is some hundred times the imbalance of a slow node."""
_LEAST_OVERSHOOT, _DAMPING = 0.8, 24
_NODES_SORTED_TOGETHER = 1 << 14


class Network(NamedTuple):
    """The nodes that have an edge, senders first, and CSR arrays (int64, uint32, float32) between them."""

    nodes: Array
    """Their numbers among those that were given."""
    indptr: Array
    indices: Array
    weights: Array

    @classmethod
    def of(cls, slot_of: Array, spot_of: Array, n_senders: int, links: Any, affinity: Any) -> "Network":
        """Join the nodes of linked slots at neighbouring spots.

        links: CSR [slots, slots]. affinity: CSR [spots, spots]. Nodes are sorted by their number of edges, so that
        the processor can foresee the end of each one's loop.
        """
        node_at, given = np.full((links.shape[0], affinity.shape[0]), -1, np.int32), np.arange(len(slot_of))
        node_at[slot_of, spot_of] = given
        partners, neighbours = (
            (each.indptr.astype(np.uint64), each.indices.astype(np.uint32)) for each in (links, affinity)
        )
        join = partial(_join, node_at, *partners, *neighbours, affinity.data)
        degrees = join(slot_of, spot_of, np.empty(0, np.uint32), np.empty(0, np.float32))
        runs = np.split(given, np.union1d(given[::_NODES_SORTED_TOGETHER], n_senders))
        nodes = np.concatenate([run[np.argsort(degrees[run], kind="stable")] for run in runs])
        nodes = nodes[degrees[nodes] > 0]
        slot_of, spot_of, indptr = slot_of[nodes], spot_of[nodes], offsets_of(degrees[nodes])
        node_at[slot_of, spot_of] = given[: len(nodes)]
        indices, weights = np.empty(indptr[-1], np.uint32), np.empty(indptr[-1], np.float32)
        join(slot_of, spot_of, indices, weights)
        return cls(nodes, indptr, indices, weights)

    def scalings(self, amounts: Array) -> Array:
        """The x for which x = amounts / (weights @ x + e^-100). An edge carries its weight times the x of both ends.

        Most of a tissue settles early, so a round visits only the nodes that moved in the last, and their neighbours.
        Those that are left are ever slower, and gain from ever more overshoot.
        """
        indptr, amounts, x = self.indptr.view(np.uint64), amounts.astype(float), np.ones(len(amounts))
        unsettled, is_listed = np.arange(len(x), dtype=np.uint32), np.zeros(len(x), bool)
        for n_sweeps in range(_SWEEPS_PER_ROUND, _MOST_SWEEPS + 1, _SWEEPS_PER_ROUND):
            overshoot = max(_LEAST_OVERSHOOT, 1 - _DAMPING / n_sweeps)
            _round(indptr, self.indices, self.weights, amounts, x, unsettled, overshoot, is_listed)
            if len(unsettled := np.flatnonzero(is_listed).astype(np.uint32)) == 0:
                break
            is_listed[unsettled] = False
        return x


@kernel
def _join(
    node_at: Array,
    partner_starts: Array,
    partners: Array,
    neighbour_starts: Array,
    neighbours: Array,
    affinities: Array,
    slot_of: Array,
    spot_of: Array,
    indices: Array,
    weights: Array,
) -> Array:
    """Count each node's edges, and list them if there is room."""
    degrees, end, one = np.zeros(len(slot_of), np.int64), np.uint64(0), np.uint64(1)
    for node in range(len(slot_of)):
        slot, spot, start = np.uint64(slot_of[node]), np.uint64(spot_of[node]), end
        for link in range(partner_starts[slot], partner_starts[slot + one]):
            for near in range(neighbour_starts[spot], neighbour_starts[spot + one]):
                other = node_at[partners[link], neighbours[near]]
                if end < len(indices):
                    indices[end], weights[end] = other, affinities[near]
                end += np.uint64(other >= 0)
        degrees[node] = end - start
    return degrees


@kernel
def _round(
    indptr: Array,
    indices: Array,
    weights: Array,
    amounts: Array,
    x: Array,
    nodes: Array,
    overshoot: float,
    is_listed: Array,
) -> None:
    """Sweep over `nodes`, and then list those that have moved, with their neighbours."""
    before = np.empty(len(nodes))
    for at, node in enumerate(nodes):
        before[at] = x[node]
    for _ in range(_SWEEPS_PER_ROUND):
        for node in nodes:
            total = _UNMATCHED
            for edge in range(indptr[node], indptr[node + np.uint64(1)]):
                total += weights[edge] * x[indices[edge]]
            amount, carried = amounts[node], x[node] * total
            larger = max(amount, carried)
            # Overshooting in this form always raises the dual objective, and crosses its long slopes far sooner.
            x[node] = amount * (larger + overshoot * (amount - carried)) / (total * larger)
    for at, node in enumerate(nodes):
        if abs(x[node] - before[at]) > _TOLERANCE * before[at]:
            is_listed[node] = True
            for edge in range(indptr[node], indptr[node + np.uint64(1)]):
                is_listed[indices[edge]] = True
