"""Which times of a scan give levels."""

from itertools import pairwise

import numpy as np
from scipy.linalg import orth
from scipy.sparse import csr_array

from cccdist.arrays import Array
from cccdist.crosschat.partitions import adjusted_rand, overlaps
from cccdist.crosschat.stability import Scan

MOST_NVI = 0.1
_SAME_LEVEL, _SAME_CLUSTER = 0.95, 0.9
"""An adjusted Rand index, and a Jaccard index."""
_WINDOW = 0.15
"""As a share of the times."""
_LEAST_CONTRAST = 1.0
_NOISE_CONTRAST = 0.7
"""Halving normal noise explains 2 / pi of its variance."""
_DEPTH_POWERS = 3
_CHANCE_MARGIN = 2


def block_curve(scan: Scan) -> Array:
    """How much partitions change around each time. NaN once one cluster holds all cells.

    That last jump is the largest, and within the window it would hide the coarsest level.
    """
    is_split = scan.partitions.max(axis=1)[scan.best] > 0
    n, curve = int(np.flatnonzero(is_split).max(initial=-1)) + 1, np.full(len(scan.times), np.nan)
    if n > 1:
        blocks = (scan.between[:n, :n][max(at - 1, 0) : at + 2, max(at - 1, 0) : at + 2] for at in range(n))
        change = np.array([block.sum() / (block.size - len(block)) for block in blocks])
        reach = int(_WINDOW * len(curve)) // 2 + 1
        weights = np.maximum(reach - abs(np.arange(n) - np.arange(n)[:, None]), 0)
        curve[:n] = weights @ change / weights.sum(axis=1)
    return curve


def robust_times(scan: Scan, curve: Array) -> list[int]:
    """At the floor of each low basin of the curve, the time whose runs agree best; the longest time first.

    Last comes the finest basin's rim: subtypes part in quick succession, and make a slope rather than a basin.
    """
    curve = curve[~np.isnan(curve)].round(9)
    edges = [0, *(np.flatnonzero(np.diff(curve)) + 1).tolist(), len(curve)] if len(curve) else []
    padded, chosen = np.append(curve, np.inf), []
    for start, stop in pairwise(edges):
        # The scan's first time is no basin: it is only where we began to look.
        if start > 0 and padded[start - 1] > curve[start] < padded[stop] and curve[start] <= MOST_NVI:
            floor = np.arange(start - 1, min(stop + 1, len(curve)))
            chosen.append(int(floor[np.lexsort((abs(floor - (start + stop - 1) / 2), scan.within[floor]))[0]]))
    if chosen and len(above := np.flatnonzero(curve[: chosen[0]] > MOST_NVI)):
        chosen.insert(0, int(above[-1]) + 1)
    return chosen[::-1]


def choose_levels(scan: Scan, candidates: list[int], components: Array, depths: Array) -> tuple[Array, Array]:
    """Of some times, the longest first, those that make levels, and their partitions."""
    times, partitions = [], [np.zeros(len(components), np.uint32)]
    for time in candidates:
        coarser = partitions[-1]
        labels = _without_noise_cuts(components, depths, scan.partitions[scan.best[time]], coarser)
        is_new = labels.max() > coarser.max() and adjusted_rand(labels, coarser) < _SAME_LEVEL
        if is_new and _added_contrast(components, depths, labels, coarser) > _LEAST_CONTRAST:
            times.append(time)
            partitions.append(labels)
    levels = np.array(partitions)[1:]
    kept = _without_transitions(levels)
    return np.array(times, int)[kept], levels[kept]


def _without_noise_cuts(components: Array, depths: Array, labels: Array, coarser: Array) -> Array:
    """Join again the children of each coarser cluster if they differ only in depth, or as halves of noise do.

    Short times cut large types even where they are uniform, and one true split would carry those cuts into a level.
    Children count alike here, so that a rare one is not lost beside a large one.
    """
    parents, joined = overlaps(labels, coarser).argmax(axis=1), np.arange(labels.max() + 1)
    for parent in np.flatnonzero(np.bincount(parents) > 1):
        children, cells = np.flatnonzero(parents == parent), np.flatnonzero(parents[labels] == parent)
        rest = _without_depth(components[cells], depths[cells])
        means, within = _means_and_scatter(rest, np.searchsorted(children, labels[cells]))
        means -= means.mean(axis=0)
        if _contrast(len(cells) / len(children) * means.T @ means, within) <= _NOISE_CONTRAST:
            joined[children] = children[0]
    return np.unique(joined, return_inverse=True)[1].astype(np.uint32)[labels]


def _without_transitions(partitions: Array) -> list[int]:
    """Siblings never part at quite one time. A level on the way has only clusters of the levels on either side."""
    kept = [0] if len(partitions) else []
    for at in range(1, len(partitions)):
        around = partitions[[kept[-1], *range(at + 1, len(partitions))[:1]]]
        skipped = partitions[kept[-1] + 1 : at + 1]
        if len(around) < 2 or not all((_recur(own, around[0]) | _recur(own, around[1])).all() for own in skipped):
            kept.append(at)
    return kept


def _recur(labels: Array, others: Array) -> Array:
    """For each cluster, whether one of `others` is nearly the same."""
    shared = overlaps(labels, others)
    united = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
    return (shared >= _SAME_CLUSTER * united).any(axis=1)


def are_correlated(components: Array, depths: Array, n_genes: int) -> bool:
    """Whether some direction, depth aside, is wider than independent genes could make it.

    Among few genes or few cells, noise has stable clusters: the cells that happen to express the same genes.
    """
    rest, n_cells = _without_depth(components, depths), len(components)
    # The largest singular value of standard noise is sqrt(cells) + sqrt(genes), give or take less than 1.
    return bool(np.linalg.eigvalsh(rest.T @ rest)[-1] > (n_cells**0.5 + n_genes**0.5 + _CHANCE_MARGIN) ** 2)


def _without_depth(components: Array, depths: Array) -> Array:
    basis = orth(_powers(depths)).astype(components.dtype)
    return components - basis @ (basis.T @ components)


def _powers(depths: Array) -> Array:
    return np.vander((depths - depths.mean()) / (depths.std() or 1), _DEPTH_POWERS + 1)


def _added_contrast(components: Array, depths: Array, labels: Array, coarser: Array) -> float:
    """That of the variance which `labels` add to `coarser`.

    Noise has stable cuts too: along sequencing depth, through space, or along its widest direction. The first two
    are not counted here, and the last explains less variance than a direction of noise has.
    """
    values, n = np.hstack([components, _powers(depths)[:, :-1]], dtype=np.float32), components.shape[1]
    parts = np.unique(labels.astype(np.int64) * len(labels) + coarser, return_inverse=True)[1]
    between = _scatter_of_means(values, parts) - _scatter_of_means(values, coarser)
    within = _means_and_scatter(values, labels)[1]
    # The slope on depth is taken within clusters, so that types which differ in depth keep their other differences.
    adjust = np.vstack([np.eye(n), -np.linalg.lstsq(within[n:, n:], within[n:, :n], rcond=1e-6)[0]])
    return _contrast(adjust.T @ between @ adjust, adjust.T @ within @ adjust)


def _contrast(between: Array, within: Array) -> float:
    """The variance between clusters in their best direction, over that within them in a typical one."""
    return float(np.linalg.eigvalsh(between)[-1] / max(np.median(np.linalg.eigvalsh(within)), 1e-12))


def _means(values: Array, labels: Array) -> Array:
    members = csr_array((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))))
    return (members @ values) / np.bincount(labels)[:, None]


def _scatter_of_means(values: Array, labels: Array) -> Array:
    means = _means(values, labels)
    return means.T @ (np.bincount(labels)[:, None] * means)


def _means_and_scatter(values: Array, labels: Array) -> tuple[Array, Array]:
    """The latter is the sums of squares and products about the former."""
    means = _means(values, labels)
    rest = values - means.astype(values.dtype)[labels]
    return means, (rest.T @ rest).astype(float)
