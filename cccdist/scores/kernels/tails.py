"""From nulls to p-values: of a gene, of a ligand with a receptor, and of several scores combined."""

import math

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import borrowing_kernel, kernel
from cccdist.scores.kernels.distribution import (
    HEADER,
    MEAN,
    SD,
    SMALLEST_P,
    centre,
    grid_of,
    null_at,
    survival,
)
from cccdist.scores.kernels.joint import joint_tail

# Columns of a row of `parts`: the sides of an interaction. Where they have genes in common, also those genes
# and what is left of each side (-1 for nothing), with the number of genes in each of the three.
LIGAND, RECEPTOR, SHARED, LIGAND_REST, RECEPTOR_REST, N_SHARED, N_LIGAND_REST, N_RECEPTOR_REST = range(8)
# Columns of a row of `scores`.
SUMMARY, IS_AVERAGE, IS_GEOMETRIC = range(3)

Sides = tuple[Array, Array, Array]
"""A cell type's packed nulls, their offsets, and its observed values, both [summary, rule, side]."""


@kernel
def _bounded(p: float) -> float:
    return min(max(p, SMALLEST_P), 1.0)


@kernel
def single_p_values(packed: Array, offsets: Array, observed: Array) -> Array:
    p_values = np.ones(len(observed))
    for at in range(len(observed)):
        if observed[at] > 0:
            p_values[at] = _bounded(survival(null_at(packed, offsets[at]), observed[at]))
    return p_values


@kernel
def _point(null: Array, cell: int) -> tuple[float, float]:
    """Value and mass of a cell; cell -1 is the zero."""
    if cell < 0:
        return 0.0, max(1 - null[HEADER], 0.0)
    return centre(grid_of(null), cell), null[HEADER + cell] - null[HEADER + cell + 1]


@kernel
def _overlapping_tail(
    packed: Array, offsets: Array, parts: Array, average: bool, geometric: bool, score: float
) -> float:
    """The tail when both sides are in one cell type and have genes in common, which are then one variable."""
    shared = null_at(packed, offsets[parts[SHARED]])
    # The score is symmetric, so let the side that certainly has a rest be the one that is looked up.
    summed, looked_up = (LIGAND_REST, RECEPTOR_REST) if parts[RECEPTOR_REST] >= 0 else (RECEPTOR_REST, LIGAND_REST)
    if parts[looked_up] < 0:
        return survival(shared, score)
    n_shared, n_summed, n_looked_up = parts[N_SHARED], parts[summed + 3], parts[looked_up + 3]
    last = null_at(packed, offsets[parts[looked_up]])
    first = null_at(packed, offsets[parts[summed]]) if n_summed else shared
    tail = 0.0
    for shared_cell in range(-1, len(shared) - HEADER - 1):
        common, shared_mass = _point(shared, shared_cell)
        if shared_mass == 0:
            continue
        for cell in range(-1, len(first) - HEADER - 1 if n_summed else 0):
            rest, mass = _point(first, cell) if n_summed else (common, 1.0)
            side = (n_shared * common + n_summed * rest) / (n_shared + n_summed) if average else min(common, rest)
            if mass == 0 or side == 0:
                continue
            needed = score * score / side if geometric else 2 * score - side
            if average:
                needed = (needed * (n_shared + n_looked_up) - n_shared * common) / n_looked_up
                reached = 1.0 if needed <= 1e-12 and common > 0 else survival(last, needed)
            else:
                reached = survival(last, needed) if needed <= common * (1 + 1e-12) else 0.0
            tail += shared_mass * mass * reached
    return tail


@borrowing_kernel
def _pair_tail(
    parts: Array,
    sender: Sides,
    receiver: Sides,
    same_type: bool,
    summary: int,
    rule: int,
    geometric: bool,
    score: float,
) -> float:
    if same_type and parts[SHARED] >= 0:
        return _overlapping_tail(sender[0], sender[1][summary, rule], parts, rule == 1, geometric, score)
    ligand = null_at(sender[0], sender[1][summary, rule, parts[LIGAND]])
    receptor = null_at(receiver[0], receiver[1][summary, rule, parts[RECEPTOR]])
    return joint_tail(ligand, receptor, 0.0 if geometric else 0.5, score * score if geometric else score)


@borrowing_kernel
def _null_moments(parts: Array, sender: Sides, receiver: Sides, same_type: bool) -> tuple[float, float]:
    """Mean and standard deviation of the average of the two sides' means."""
    ligand, receptor = sender[1][0, 0, parts[LIGAND]], receiver[1][0, 0, parts[RECEPTOR]]
    sd_a, sd_b = sender[0][ligand + SD], receiver[0][receptor + SD]
    sd = sd_a + sd_b if same_type and parts[LIGAND] == parts[RECEPTOR] else math.hypot(sd_a, sd_b)
    return (sender[0][ligand + MEAN] + receiver[0][receptor + MEAN]) / 2, sd / 2


@borrowing_kernel
def pair_p_values(
    parts: Array, scores: Array, sender: Sides, receiver: Sides, same_type: bool, numbers: Array, start: int
) -> None:
    """Score and test some interactions between two cell types.

    parts: int64[rows, 8]. scores: int64[K, 3]. numbers: float64[2K + 1, any], which gets K scores,
    K p-values and z in its columns from `start`.
    """
    _, sender_offsets, ligands = sender
    _, receiver_offsets, receptors = receiver
    n_scores, out = len(scores), numbers[:, start:]
    for row in range(len(parts)):
        ligand, receptor = parts[row, LIGAND], parts[row, RECEPTOR]
        # Between single genes both rules for a complex give one test.
        no_complex = sender_offsets[0, 0, ligand] == sender_offsets[0, 1, ligand]
        no_complex &= receiver_offsets[0, 0, receptor] == receiver_offsets[0, 1, receptor]
        for at in range(n_scores):
            summary, rule, geometric = scores[at, SUMMARY], scores[at, IS_AVERAGE], scores[at, IS_GEOMETRIC]
            a, b = ligands[summary, rule, ligand], receptors[summary, rule, receptor]
            score, p = 0.0, 1.0
            if a > 0 and b > 0:
                score, p = math.sqrt(a * b) if geometric else (a + b) / 2, -1.0
                for earlier in range(max(at - 2, 0), at if no_complex else 0):
                    if scores[earlier, SUMMARY] == summary and scores[earlier, IS_GEOMETRIC] == geometric:
                        p = out[n_scores + earlier, row]
            if p < 0:
                p = _pair_tail(parts[row], sender, receiver, same_type, summary, rule, geometric == 1, score)
            out[at, row], out[n_scores + at, row] = score, _bounded(p)

        mean, sd = _null_moments(parts[row], sender, receiver, same_type)
        excess = (ligands[0, 0, ligand] + receptors[0, 0, receptor]) / 2 - mean
        out[2 * n_scores, row] = excess / sd if sd > 0 else 0.0


@kernel
def pair_thresholds(parts: Array, sender: Sides, receiver: Sides, same_type: bool, level: float) -> Array:
    """float64[rows]: the score mean_min_arithmetic that the null exceeds with probability `level`."""
    thresholds = np.zeros(len(parts))
    for row in range(len(parts)):
        mean, sd = _null_moments(parts[row], sender, receiver, same_type)
        if _pair_tail(parts[row], sender, receiver, same_type, 0, 0, False, 1e-12) <= level:
            continue
        # Secant steps on the log of the tail, which is nearly straight, kept inside Cantelli's bound.
        low, high, score, slope = 0.0, mean + sd / math.sqrt(level), mean + 1.7 * sd, -2 / sd
        last_score = last_miss = 0.0
        for step in range(60):
            miss = math.log(_bounded(_pair_tail(parts[row], sender, receiver, same_type, 0, 0, False, score)) / level)
            low, high = (score, high) if miss > 0 else (low, score)
            if abs(miss) < 1e-4 or high - low < 1e-5 * sd:
                break
            if step > 0:
                slope = (miss - last_miss) / (score - last_score)
            last_score, last_miss, score = score, miss, score - miss / slope
            if step >= 8 or not low < score < high:
                score = (low + high) / 2
        thresholds[row] = score
    return thresholds


@kernel
def combine_scores(scores: Array, p_values: Array) -> tuple[Array, Array]:
    """The mean of K scores and the Cauchy combination of their p-values. Both are float64[K, rows]."""
    n_scores, n_rows = p_values.shape
    means, combined = np.zeros(n_rows), np.empty(n_rows)
    # Capped so that one uninformative score cannot veto the rest.
    cap = 1 - 1 / n_scores
    at_cap = 1 / math.tan(math.pi * cap)
    for row in range(n_rows):
        statistic = 0.0
        for at in range(n_scores):
            p = p_values[at, row]
            statistic += 1 / math.tan(math.pi * p) if p < cap else at_cap
            means[row] += scores[at, row]
        means[row] /= n_scores
        combined[row] = _bounded(math.atan2(n_scores, statistic) / math.pi) if n_scores > 1 else p_values[0, row]
    return means, combined
