"""Collective optimal transport of ligands to the receptors near them."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

from cccdist.arrays import Array, offsets_of, weighted_slices
from cccdist.crosschat.sinkhorn import Network
from cccdist.engine.executor import Executor
from cccdist.engine.memory import require_memory
from cccdist.errors import InputError

_ENTROPY = 0.1
_N_FORMS = 4
_BYTES_PER_TASK = 16 << 20
_EDGES_PER_PRODUCT = 1 << 21
_BYTES_PER_EDGE, _BYTES_PER_NODE, _BYTES_PER_SPOT = 16, 96, 4

# The pairs that compete, the amount that counts as 1, and how many of the four forms pose this problem.
_Problem = tuple[tuple[int, ...], float, int]


@dataclass(frozen=True, eq=False)
class _Tissue:
    amounts: Any
    ligands: Array
    receptors: Array
    affinity: Any
    groups: Any


def transport(amounts: Any, ligands: Array, receptors: Array, distances: Any, groups: Any, executor: Executor) -> Any:
    """The mass that each pair carries from each group of spots to each: CSR [pairs, source * groups + target].

    amounts: CSC [spots, species], without stored zeros. ligands, receptors: each pair's two species.
    distances: symmetric CSR [spots, spots], which stores those within reach, zeros too. groups: CSR [spots, groups].
    """
    if len(ligands) == 0:
        return csr_array((0, groups.shape[1] ** 2))
    distinct, position = np.unique(np.column_stack([ligands, receptors]), axis=0, return_inverse=True)
    order = reverse_cuthill_mckee(distances, symmetric_mode=True)  # Puts neighbours near each other in memory.
    affinity, amounts = distances[order][:, order], amounts[order]
    affinity.data = np.exp(-affinity.data / (affinity.data.max() or 1) / _ENTROPY).astype(np.float32)
    amounts.sort_indices()
    tissue = _Tissue(amounts, distinct[:, 0], distinct[:, 1], affinity, groups[order])
    problems = _problems(tissue)
    sizes = _sizes(tissue, problems)
    job = f"transport between {amounts.shape[0]:,} spots with {distances.nnz / amounts.shape[0]:,.0f} neighbours each"
    require_memory(sizes.max(), executor.memory, job, "Lower --radius, or take one section at a time with --where.")
    if sizes.max() >= _BYTES_PER_NODE << 32:
        raise InputError(f"{job} has too many unknowns. Take one section at a time with --where.")
    largest = np.cumsum(np.sort(sizes)[::-1])
    executor.limit_workers(
        max(1, int(np.searchsorted(largest, executor.memory))) if largest[-1] > executor.memory else executor.workers
    )
    batches = [problems[part] for part in weighted_slices(offsets_of(sizes), _BYTES_PER_TASK)]
    return executor.reduce("Transporting ligands", partial(_solve, tissue), batches, combine=add)[position.ravel()]


def _problems(tissue: _Tissue) -> list[_Problem]:
    """All species at once, each ligand, each receptor and each pair. The first falls into unconnected parts."""
    ligands, receptors, totals = tissue.ligands, tissue.receptors, tissue.amounts.sum(axis=0, dtype=float)

    def larger_total(pairs: Any) -> float:
        return float(max(totals[np.unique(side[pairs])].sum() for side in (ligands, receptors))) or 1.0

    def split(keys: Array) -> list[Array]:
        order = np.argsort(keys, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)

    n = len(totals)
    links = csr_array((np.ones(len(ligands)), (ligands, n + receptors)), shape=(2 * n, 2 * n))
    whole = larger_total(slice(None))
    posed = Counter((tuple(pairs), whole) for pairs in split(connected_components(links, directed=False)[1][ligands]))
    for keys in (ligands, receptors, np.arange(len(ligands))):
        posed.update((tuple(pairs), larger_total(pairs)) for pairs in split(keys))
    return [(pairs, total, count) for (pairs, total), count in posed.items()]


def _sizes(tissue: _Tissue, problems: list[_Problem]) -> Array:
    """The bytes that each problem takes."""
    amounts, n_spots = tissue.amounts, tissue.amounts.shape[0]
    edges, n_nodes = np.zeros(len(tissue.ligands), np.int64), np.diff(amounts.indptr)

    def spots(species: int) -> Array:
        return amounts.indices[amounts.indptr[species] : amounts.indptr[species + 1]]

    for ligand in np.unique(tissue.ligands):
        n_near = np.bincount(tissue.affinity[spots(ligand)].indices, minlength=n_spots)
        for pair in np.flatnonzero(tissue.ligands == ligand):
            edges[pair] = n_near[spots(tissue.receptors[pair])].sum()
    sizes = []
    for pairs, _, _ in problems:
        species = np.concatenate([np.unique(side[list(pairs)]) for side in (tissue.ligands, tissue.receptors)])
        per_species = _BYTES_PER_NODE * n_nodes[species].astype(np.int64) + _BYTES_PER_SPOT * n_spots
        sizes.append(_BYTES_PER_EDGE * edges[list(pairs)].sum() + per_species.sum())
    return np.array(sizes)


def _solve(tissue: _Tissue, problems: list[_Problem]) -> Any:
    """A slot is a species on one side of one problem, and a node is a slot at a spot. Ligands' slots come first."""
    pairs = np.concatenate([each[0] for each in problems])
    owner = np.repeat(np.arange(len(problems)), [len(each[0]) for each in problems])
    totals, counts = np.array([each[1:] for each in problems]).T
    sides = [
        np.column_stack([np.full(len(pairs), at), owner, species[pairs]])
        for at, species in enumerate((tissue.ligands, tissue.receptors))
    ]
    slots, ends = np.unique(np.vstack(sides), axis=0, return_inverse=True)
    ends = ends.reshape(2, -1)
    links = csr_array((np.tile(pairs, 2), (ends.ravel(), ends[::-1].ravel())), shape=(len(slots), len(slots)))

    present, n_sending = tissue.amounts[:, slots[:, 2]], ends[0].max() + 1
    slot_of = np.repeat(np.arange(len(slots)), np.diff(present.indptr))
    network = Network.of(slot_of, present.indices.astype(np.int64), present.indptr[n_sending], links, tissue.affinity)
    nodes, indptr, indices, weights = network
    slot_of = slot_of[nodes]
    scalings = network.scalings(present.data[nodes] / totals[slots[slot_of, 1]])

    n_groups, n_senders = tissue.groups.shape[1], np.count_nonzero(slot_of < n_sending)
    members = tissue.groups[present.indices[nodes]]
    repeats = np.diff(members.indptr)
    columns = np.repeat(slot_of * n_groups, repeats) + members.indices
    members = csr_array(
        (np.repeat(scalings, repeats), columns, members.indptr), shape=(len(nodes), len(slots) * n_groups)
    )
    mass = csr_array((len(tissue.ligands), n_groups**2))
    for rows in weighted_slices(indptr[: n_senders + 1], _EDGES_PER_PRODUCT):
        first, last = indptr[rows.start], indptr[rows.stop]
        arrays = weights[first:last], indices[first:last], indptr[rows.start : rows.stop + 1] - first
        flows = (
            members[rows].T.tocsr() @ (csr_array(arrays, shape=(rows.stop - rows.start, len(nodes))) @ members)
        ).tocoo()
        if flows.nnz:
            (sender, source), (receiver, target) = (divmod(each.astype(np.int64), n_groups) for each in flows.coords)
            shares = (totals * counts / _N_FORMS)[slots[sender, 1]]
            mass += csr_array(
                (flows.data * shares, (links[sender, receiver], source * n_groups + target)), shape=mass.shape
            )
    return mass
