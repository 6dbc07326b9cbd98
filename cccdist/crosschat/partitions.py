"""How much partitions of the same cells agree."""

import math

import numpy as np
from scipy.sparse import csr_array

from cccdist.arrays import Array
from cccdist.jit import kernel


def variation(partitions: Array, sizes: Array) -> Array:
    """The normalised variation of information between every two rows of labels, whose nodes hold `sizes` cells.

    >>> variation(np.array([[0, 0, 1, 1], [1, 1, 0, 0], [0, 1, 0, 1]], np.uint32), np.ones(4))[0].round(9)
    array([0., 0., 1.])
    """
    joint, shares = np.zeros((len(partitions), len(partitions))), sizes / sizes.sum()
    for at, labels in enumerate(partitions):
        order = np.argsort(labels, kind="stable").astype(np.uint32)
        ends = np.cumsum(np.bincount(labels))
        joint[at, at:] = joint[at:, at] = _joint_entropies(order, ends, partitions[at:], shares[order])
    own = np.diag(joint)
    apart = 2 * joint - own[:, None] - own
    return np.divide(apart, joint, out=np.zeros_like(joint), where=apart > 1e-10)


def overlaps(first: Array, second: Array) -> Array:
    """The cells that each cluster of one partition shares with each of another."""
    return csr_array((np.ones(len(first)), (first, second))).toarray()


def adjusted_rand(first: Array, second: Array) -> float:
    """
    >>> round(adjusted_rand(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2])), 3)
    0.571
    """
    joint = first.astype(np.int64) * (int(second.max()) + 1) + second
    sizes = (np.unique(labels, return_counts=True)[1].astype(float) for labels in (joint, first, second))
    both, in_first, in_second = ((each * (each - 1)).sum() for each in sizes)
    chance = in_first * in_second / (len(first) * (len(first) - 1))
    most = (in_first + in_second) / 2
    return float((both - chance) / (most - chance)) if most > chance else 1.0


@kernel
def _joint_entropies(order: Array, ends: Array, partitions: Array, shares: Array) -> Array:
    """With each row of `partitions`, of the partition whose clusters are the runs of `order` up to `ends`."""
    entropies, cell, seen = np.zeros(len(partitions)), np.zeros(len(order)), np.zeros(len(order) + 1, np.uint32)
    for row in range(len(partitions)):
        labels, start = partitions[row], 0
        for end in ends:
            n_seen = np.uint64(0)
            for at in range(start, end):
                label = labels[order[at]]
                seen[n_seen] = label
                n_seen += np.uint64(cell[label] == 0)
                cell[label] += shares[at]
            for label in seen[:n_seen]:
                entropies[row] -= cell[label] * math.log(cell[label])
                cell[label] = 0
            start = end
    return entropies
