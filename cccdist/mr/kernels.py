"""The collapsed Gibbs sampler. It sees the donors only through moments, and draws no random numbers itself.

A side's design is [1, Y, covariates, instruments], and its coefficients belong to the columns from 2 on. With u the
other side's fitted exposure, everything that a sweep needs is in the three matrices design' diag(u^k) design.
Symmetric matrices are packed by rows of their lower triangle.
"""

import math
from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import borrowing_kernel, kernel

VARIANCE_SHAPE, VARIANCE_SCALE = 3.0, 2.0
PRIOR_ODDS = 3.0
SPIKE = 1e-4
SWEEPS_PER_FLIP = 16
# What a sweep records. The means are those given the first stages, which vary less than the draws.
LOG_ODDS, INCLUDED, LOG_LIKELIHOOD, DRAWS, MEANS, N_RECORDED = 0, 1, 2, 3, 6, 9


class Side(NamedTuple):
    """The ligand or the receptor, with p coefficients and a design of p + 2 columns."""

    grams: Array
    """float64[3, p + 2, p + 2]: the lower triangles of design' diag(u^k) design. A sweep rewrites the last two."""
    cross: Array
    """float64[p]: each column times the exposure."""
    total: float
    """The exposure's sum of squares."""
    prior: float
    """The coefficients' prior precision, over the residual variance."""
    moments: Array
    """float32[rows, packed design]: a row for each packed pair of the other side's columns, or one for each donor."""
    other_design: Array
    """float64[donors, other side's p] if `moments` has a row for each donor; otherwise it has no rows."""


@kernel
def pair_products(columns: Array, out: Array) -> None:
    """out[packed pair, donor] from columns[column, donor]."""
    pair = 0
    for i in range(len(columns)):
        for j in range(i + 1):
            for donor in range(columns.shape[1]):
                out[pair, donor] = columns[i, donor] * columns[j, donor]
            pair += 1


@borrowing_kernel
def _combine(rows: Array, weights: Array, used: Array, n_used: int, out: Array) -> None:
    """The weighted sum of the rows `used`, four at a time, which saves loads and stores of `out`."""
    for at in range(rows.shape[1]):
        out[at] = 0
    for at in range(n_used, n_used + 3):
        used[at], weights[at] = 0, 0
    for start in range(0, n_used, 4):
        a, b, c, d = used[start], used[start + 1], used[start + 2], used[start + 3]
        wa, wb, wc, wd = weights[start], weights[start + 1], weights[start + 2], weights[start + 3]
        for at in range(rows.shape[1]):
            out[at] += (wa * rows[a, at] + wb * rows[b, at]) + (wc * rows[c, at] + wd * rows[d, at])


@borrowing_kernel
def _weigh(side: Side, other: Array, weights: Array, used: Array, packed: Array) -> None:
    """Bring a side's `grams` up to date with the other side's coefficients."""
    design, grams = side.other_design, side.grams
    for power in range(1, 3):
        n_used = len(design)
        for donor in range(len(design)):
            fitted = 0.0
            for j in range(len(other)):
                fitted += design[donor, j] * other[j]
            used[donor], weights[donor] = donor, fitted if power == 1 else fitted * fitted
        for i in range(0 if len(design) else len(other)):
            first = (i + 2) * (i + 3) // 2
            if power == 1:
                used[n_used], weights[n_used] = first, other[i]
                n_used += 1
            else:
                for j in range(i + 1):
                    used[n_used + j], weights[n_used + j] = first + j + 2, other[i] * other[j] * (1 if i == j else 2)
                n_used += i + 1
        _combine(side.moments, weights, used, n_used, packed)
        for i in range(grams.shape[1]):
            for j in range(i + 1):
                grams[power, i, j] = packed[np.uint64(i * (i + 1) // 2 + j)]


@borrowing_kernel
def _factor(matrix: Array, size: int) -> None:
    """Cholesky of a lower triangle in place, its diagonal inverted. Row `size` is a right side, and gets solved."""
    for j in range(size):
        value = matrix[j, j]
        for k in range(j):
            value -= matrix[j, k] * matrix[j, k]
        inverse = matrix[j, j] = 1 / math.sqrt(value)
        for below in range(size - j):
            i = np.uint64(j + 1 + below)
            value = matrix[i, j]
            for k in range(j):
                value -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = value * inverse


@borrowing_kernel
def _solve(factor: Array, size: int, spread: float, normals: Array, out: Array) -> None:
    """The mean of the normal law that `factor` describes, plus `spread` times a draw around it."""
    for i in range(size):
        out[i] = factor[size, i] + spread * normals[i]
    for i in range(size - 1, -1, -1):
        value = out[i] = out[i] * factor[i, i]
        for k in range(i):
            out[k] -= factor[i, k] * value


@borrowing_kernel
def _outcome_gram(grams: Array, own: Array, n_covariates: int, times: Array, out: Array) -> None:
    """The lower triangle for [1, V, Z*, X*, X*Z*, Y], from the ligand's `grams` and coefficients."""
    size = grams.shape[1]
    for k in range(3):  # times[k] = design' diag(Z*^k) X*
        for i in range(size):
            times[k, i] = 0.0
        for i in range(2, size):
            value = grams[k, i, i] * own[i - 2]
            for j in range(i):
                times[k, j] += grams[k, i, j] * own[i - 2]
            for j in range(i - 2):
                value += grams[k, i, j + 2] * own[j]
            times[k, i] += value
    z, x, xz, y = n_covariates + 1, n_covariates + 2, n_covariates + 3, n_covariates + 4
    for i in range(z):
        column = i + 1 if i else 0
        for j in range(i + 1):
            out[i, j] = grams[0, column, j + 1 if j else 0]
        out[z, i], out[y, i] = grams[1, column, 0], grams[0, column, 1] if i else grams[0, 1, 0]
        out[x, i], out[xz, i] = times[0, column], times[1, column]
    x_x = x_xz = xz_xz = 0.0
    for i in range(len(own)):
        x_x += times[0, i + 2] * own[i]
        x_xz += times[1, i + 2] * own[i]
        xz_xz += times[2, i + 2] * own[i]
    out[z, z], out[x, z], out[xz, z], out[y, z] = grams[2, 0, 0], times[1, 0], times[2, 0], grams[1, 1, 0]
    out[x, x], out[xz, x], out[y, x] = x_x, x_xz, times[0, 1]
    out[xz, xz], out[y, xz], out[y, y] = xz_xz, times[1, 1], grams[0, 1, 1]


@borrowing_kernel
def _factor_outcome(gram: Array, priors: Array, factor: Array) -> float:
    """Factor the posterior precision, and return the scale of the variance's inverse gamma law."""
    size = len(priors)
    for i in range(size + 1):
        for j in range(i + 1):
            factor[i, j] = gram[i, j]
    for i in range(size):
        factor[i, i] += priors[i]
    _factor(factor, size)
    rest = gram[size, size]
    for j in range(size):
        rest -= factor[size, j] ** 2
    return VARIANCE_SCALE + rest / 2


@borrowing_kernel
def _draw_outcome(
    gram: Array, priors: Array, n: float, noise: Array, spike: Array, slab: Array, beta: Array, record: Array
) -> float:
    """Draw the indicator with all else of the outcome integrated out, then the variance (returned) and `beta`."""
    size = len(beta)
    z, x, xz = size - 3, size - 2, size - 1
    spike_scale, slab_scale = _factor_outcome(gram, priors[0], spike), _factor_outcome(gram, priors[1], slab)
    # The two factors differ only in their last two columns.
    log_odds = math.log(PRIOR_ODDS * SPIKE * slab[x, x] * slab[xz, xz] / (spike[x, x] * spike[xz, xz]))
    log_odds += (VARIANCE_SHAPE + n / 2) * math.log(spike_scale / slab_scale)
    chance = 1 / (1 + math.exp(-log_odds))
    included = noise[size] < chance
    variance = (slab_scale if included else spike_scale) / noise[size + 1]
    record[LOG_ODDS], record[INCLUDED] = log_odds, included

    for factor, weight in ((spike, 1 - chance), (slab, chance)):
        joint = factor[size, xz] * factor[xz, xz]
        main = (factor[size, x] - factor[xz, x] * joint) * factor[x, x]
        record[MEANS] += weight * main
        record[MEANS + 1] += weight * joint
        record[MEANS + 2] += weight * (factor[size, z] - factor[xz, z] * joint - factor[x, z] * main) * factor[z, z]
    _solve(slab if included else spike, size, math.sqrt(variance), noise, beta)
    record[DRAWS], record[DRAWS + 1], record[DRAWS + 2] = beta[x], beta[xz], beta[z]
    squares = gram[size, size]
    for i in range(size):
        others = 0.0
        for j in range(i):
            others += beta[j] * gram[i, j]
        squares += beta[i] * (beta[i] * gram[i, i] + 2 * (others - gram[size, i]))
    record[LOG_LIKELIHOOD] = -(n * math.log(variance) + squares / variance) / 2
    return variance


@borrowing_kernel
def _first_stage(side: Side, own: Array) -> tuple[float, float]:
    """Its residual sum of squares, and the scale of its variance's inverse gamma law."""
    squares, penalty, grams = side.total, 0.0, side.grams
    for i in range(len(own)):
        others = 0.0
        for j in range(i):
            others += grams[0, i + 2, j + 2] * own[j]
        squares += own[i] * (own[i] * grams[0, i + 2, i + 2] + 2 * (others - side.cross[i]))
        penalty += side.prior * own[i] ** 2
    return squares, VARIANCE_SCALE + (squares + penalty) / 2


@kernel
def _log_posterior(
    ligand: Side, receptor: Side, of_x: Array, of_z: Array, priors: Array, n: float, work: Array, gram: Array
) -> float:
    """Of the first stages' coefficients, with all else integrated out. The ligand's `grams` must be up to date."""
    size, logs = priors.shape[1], np.empty(2)
    _outcome_gram(ligand.grams, of_x, size - 4, work, gram)
    for included in range(2):
        scale = _factor_outcome(gram, priors[included], work)
        logs[included] = math.log(PRIOR_ODDS * SPIKE) * included - (VARIANCE_SHAPE + n / 2) * math.log(scale)
        for j in range(size):
            logs[included] += math.log(work[j, j])
    total = np.logaddexp(logs[0], logs[1])
    total -= (VARIANCE_SHAPE + (n + len(of_x)) / 2) * math.log(_first_stage(ligand, of_x)[1])
    return total - (VARIANCE_SHAPE + (n + len(of_z)) / 2) * math.log(_first_stage(receptor, of_z)[1])


@borrowing_kernel
def _negate(values: Array) -> None:
    for at in range(len(values)):
        values[at] = -values[at]


@borrowing_kernel
def _draw_side(
    side: Side, beta: Array, is_ligand: np.bool_, variance: float, n: float, noise: Array, work: Array, own: Array
) -> float:
    """Draw a first stage's variance, then its coefficients `own` in one block. Returns its log likelihood."""
    size, grams = len(own), side.grams
    squares, scale = _first_stage(side, own)
    first, second = noise[size] / scale, 1 / variance

    # The outcome is linear in this exposure, with slope main + joint * u.
    main, of_u, joint = beta[-2 if is_ligand else -3], beta[-3 if is_ligand else -2], beta[-1]
    w0, w1, w2 = first + second * main * main, second * 2 * main * joint, second * joint * joint
    for i in range(size):
        row = i + 2
        for j in range(i + 1):
            work[i, j] = w0 * grams[0, row, j + 2] + w1 * grams[1, row, j + 2] + w2 * grams[2, row, j + 2]
        work[i, i] += first * side.prior
        left = main * (grams[0, row, 1] - beta[0] * grams[0, row, 0] - of_u * grams[1, row, 0])
        left += joint * (grams[1, row, 1] - beta[0] * grams[1, row, 0] - of_u * grams[2, row, 0])
        for j in range(len(beta) - 4):
            high, low = max(i, j) + 2, min(i, j) + 2
            left -= beta[j + 1] * (main * grams[0, high, low] + joint * grams[1, high, low])
        work[size, i] = first * side.cross[i] + second * left
    _factor(work, size)
    _solve(work, size, 1.0, noise, own)
    return (n * math.log(first) - squares * first) / 2


@kernel
def run_chain(
    ligand: Side, receptor: Side, priors: Array, n: float, state: Array, noise: Array, flips: Array, records: Array
) -> None:
    """One sweep for each row of `noise`, from and into `state`: the ligand's coefficients, then the receptor's.

    priors: [2, q], the precisions of the outcome's coefficients under the spike and the slab.
    noise: [sweeps, :]. For the outcome q normals, a uniform and a gamma; then for each side p normals and a gamma.
    flips: [sweeps // SWEEPS_PER_FLIP, 2], standard exponentials.
    records: zeros, [sweeps, N_RECORDED].
    """
    p, q = len(ligand.cross), priors.shape[1]
    most, n_rows = max(p, len(receptor.cross), q) + 2, max(len(ligand.moments), len(receptor.moments)) + 3
    weights, used = np.empty(n_rows, np.float32), np.empty(n_rows, np.uint32)
    packed, beta = np.empty(most * most, np.float32), np.empty(q)
    gram, work, slab = np.empty((most, most)), np.empty((most, most)), np.empty((most, most))
    of_x, of_z = state[:p], state[p:]
    for sweep in range(len(noise)):
        record, own_noise = records[sweep], noise[sweep]
        # Weak instruments predict the outcome as well with the opposite sign, and Gibbs steps never cross from that
        # mirror mode. So now and then Metropolis steps propose it, for the ligand and for the receptor.
        if (sweep + 1) % SWEEPS_PER_FLIP == 0:
            _weigh(ligand, of_z, weights, used, packed)
            current = _log_posterior(ligand, receptor, of_x, of_z, priors, n, work, gram)
            for side in range(2):
                of_snps = (of_z if side else of_x)[q - 4 :]
                _negate(of_snps)
                if side:
                    _weigh(ligand, of_z, weights, used, packed)
                proposed = _log_posterior(ligand, receptor, of_x, of_z, priors, n, work, gram)
                if current - proposed < flips[sweep // SWEEPS_PER_FLIP, side]:
                    current = proposed
                else:
                    _negate(of_snps)
        _weigh(ligand, of_z, weights, used, packed)
        _outcome_gram(ligand.grams, of_x, q - 4, work, gram)
        variance = _draw_outcome(gram, priors, n, own_noise, work, slab, beta, record)
        fit = _draw_side(ligand, beta, np.bool_(True), variance, n, own_noise[q + 2 :], work, of_x)
        _weigh(receptor, of_x, weights, used, packed)
        fit += _draw_side(receptor, beta, np.bool_(False), variance, n, own_noise[q + p + 3 :], work, of_z)
        record[LOG_LIKELIHOOD] += fit
