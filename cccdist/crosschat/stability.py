"""Markov stability: the best partition of a graph at each of many times."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.crosschat.louvain import Graph, louvain, singletons
from cccdist.crosschat.partitions import variation
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor

TIMES = -1, 4
"""The powers of ten between which time runs."""
MOST_EXACT_CELLS = 5_000
_COARSEN_ABOVE = 6_000
_CLUMP_RESOLUTIONS = 100.0, 30.0, 10.0
_CLUMP_MARGIN = 20
"""Clumps serve the times whose resolution is at least this many times lower than theirs."""


class Scan(NamedTuple):
    times: Array
    partitions: Array
    """uint32[distinct partitions, cells]."""
    best: Array
    """For each time, its row of `partitions`."""
    stability: Array
    within: Array
    """For each time, the mean NVI between its runs."""
    between: Array
    """[times, times]: the NVI between their best partitions."""


class _Found(NamedTuple):
    labels: Array
    within: Array


@dataclass(frozen=True, eq=False)
class LinearWalk:
    """exp(-tL) taken as 1 - tL, which makes stability modularity at resolution 1/t."""

    graph: Graph

    def at(self, time: float) -> tuple[Graph, float]:
        return self.graph, 1 / time

    def stability(self, times: Array, labels: Array) -> Array:
        inside, by_chance = self.graph.terms(labels)
        return 1 - times * (1 - inside) - by_chance


@dataclass(frozen=True, eq=False)
class ExactWalk:
    """The flow between cells, diag(mass) exp(-tL), is modes @ diag(exp(-t rates)) @ modes.T."""

    graph: Graph
    rates: Array
    modes: Array

    @classmethod
    def of(cls, graph: Graph) -> "ExactWalk":
        root = np.sqrt(graph.mass)
        steps, vectors = np.linalg.eigh(graph.to_scipy().toarray() / root / root[:, None])
        return cls(graph, np.maximum(1 - steps, 0), vectors * root[:, None])

    def at(self, time: float) -> tuple[Graph, float]:
        alive = self.rates * time < 40
        faded = self.modes[:, alive] * np.exp(-self.rates[alive] * time / 2)
        flow, n = faded @ faded.T, len(faded)
        arrays = np.arange(n + 1) * n, np.tile(singletons(self.graph), n), np.maximum(flow, 1e-300).ravel()
        return Graph(*arrays, self.graph.mass), 1.0

    def stability(self, times: Array, labels: Array) -> Array:
        sums = np.zeros((labels.max() + 1, len(self.rates)))
        np.add.at(sums, labels, self.modes)
        return np.exp(-np.outer(times, self.rates)) @ (sums**2).sum(axis=0) - self.graph.terms(labels)[1]


@dataclass(frozen=True, eq=False)
class _Clumps:
    """Communities far finer than any that a search will look for, as the nodes of a smaller graph."""

    resolution: float
    graph: Graph
    sizes: Array
    clump_of: Array
    """For each node of the graph that they were found in."""

    @classmethod
    def of(cls, graph: Graph, sizes: Array, resolution: float, rng: np.random.Generator) -> "_Clumps":
        clump_of = louvain(graph, resolution, rng)
        return cls(resolution, graph.merged(clump_of), np.bincount(clump_of, sizes), clump_of)


def scan_times(graph: Graph, executor: Executor, n_times: int, n_runs: int, seed: int, *, exact: bool = False) -> Scan:
    times, sizes = np.logspace(*TIMES, n_times), np.ones(len(graph.mass))
    walk = ExactWalk.of(graph) if exact else LinearWalk(graph)
    # Another machine's rounding may give another graph, which must not resume from this one's partitions.
    scan = partial(executor.map, "Scanning scales", saved=Saved.as_(_Found, "scales", graph.indices, graph.weights))
    if len(sizes) <= _COARSEN_ABOVE:
        found = scan(partial(_search, walk, sizes, n_runs, seed), range(n_times), times)
        partitions = _distinct([each.labels for each in found])
    else:
        rng, (finest, *others) = np.random.default_rng([seed, 0]), _CLUMP_RESOLUTIONS
        fine = _Clumps.of(graph, sizes, finest, rng)
        coarser = [_Clumps.of(fine.graph, fine.sizes, resolution, rng) for resolution in others]
        found = scan(partial(_search_clumps, fine, coarser, n_runs, seed), range(n_times), times)
        partitions = _distinct([each.labels for each in found])
        best = _best(LinearWalk(fine.graph), times, partitions)[0]
        used = np.unique(best)
        middles = [np.exp(np.log(times[best == each]).mean()) for each in used]
        refine = partial(_refine, graph, fine.clump_of, seed)
        partitions = _distinct(executor.map("Refining clusters", refine, used, middles, partitions[used]))
    best, stability = _best(walk, times, partitions)
    used, best = np.unique(best, return_inverse=True)
    partitions = partitions[used]
    between = variation(partitions, sizes)[np.ix_(best, best)]
    return Scan(times, partitions, best, stability, np.array([each.within for each in found]), between)


def _search(walk: LinearWalk | ExactWalk, sizes: Array, n_runs: int, seed: int, number: int, time: float) -> _Found:
    (graph, resolution), rng = walk.at(time), np.random.default_rng([seed, 1, number])
    runs = np.array([louvain(graph, resolution, rng) for _ in range(n_runs)])
    quality = [inside - resolution * by_chance for inside, by_chance in map(graph.terms, runs)]
    return _Found(runs[np.argmax(quality)], np.array(variation(runs, sizes).mean()))


def _search_clumps(fine: _Clumps, coarser: list[_Clumps], n_runs: int, seed: int, number: int, time: float) -> _Found:
    """Search the coarsest clumps that serve the time, and give labels of the fine ones."""
    clumps = [fine, *(each for each in coarser if each.resolution * time >= _CLUMP_MARGIN)][-1]
    labels, within = _search(LinearWalk(clumps.graph), clumps.sizes, n_runs, seed, number, time)
    return _Found(
        labels if clumps is fine else _refine(fine.graph, clumps.clump_of, seed, number, time, labels), within
    )


def _refine(graph: Graph, clump_of: Array, seed: int, number: int, time: float, labels: Array) -> Array:
    return louvain(graph, 1 / time, np.random.default_rng([seed, 2, number]), labels[clump_of])


def _distinct(partitions: list[Array]) -> Array:
    """One cluster of all nodes, then the others. Equal partitions have equal labels: by their first nodes."""
    whole = np.zeros_like(partitions[0])
    return np.array(list({labels.tobytes(): labels for labels in [whole, *partitions]}.values()))


def _best(walk: LinearWalk | ExactWalk, times: Array, partitions: Array) -> tuple[Array, Array]:
    """Of all partitions, the most stable at each time, and its stability. The first wins a tie."""
    stability = np.array([walk.stability(times, labels) for labels in partitions])
    return stability.round(9).argmax(axis=0), stability.max(axis=0)
