"""Choose a gene's instruments among the SNPs of its cis window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from cccdist.arrays import Array, offsets_of
from cccdist.mr.preprocessing import Sample, independent_rows, squares

_FAMILY_LEVEL = 0.05
_MOST_R2 = 0.1
_SURELY_INDEPENDENT = 4  # So few SNPs with so little correlation cannot be collinear.
# Far above the rounding of float32 dosages.
_EXPLAINED = 1e-4


class Rule(NamedTuple):
    robust: bool
    """Adjust for the outcome, demand significance, and clump. Otherwise the strongest SNPs are taken."""
    most: int
    falls_back: bool
    """Take the lead SNP if none is significant."""


class Request(NamedTuple):
    """One gene in one sample: the residuals of its expression, and of some outcomes: [outcomes, donors]."""

    sample: Sample
    exposure: Array
    outcomes: Array


class Choice(NamedTuple):
    snps: list[int]
    p_values: list[float]
    lead_p_value: float


@dataclass(frozen=True, eq=False)
class Window:
    snps: Array
    """The positions, among those given, of the SNPs that are common enough and no copies of others."""
    dosages: Array
    """Theirs, centred, with the mean for missing ones: [snps, donors]."""

    @classmethod
    def of(cls, dosages: Array, min_maf: float = 0) -> "Window":
        """dosages: [snps, donors], NaN where missing. It is changed."""
        means = centre_dosages(dosages)
        spreads = np.sqrt(squares(dosages))
        usable = spreads > 1e-5 * np.abs(means)
        if min_maf:
            usable &= np.minimum(means, 2 - means) >= 2 * min_maf - 1e-9
        snps = np.flatnonzero(usable)
        snps = snps[_first_copies((dosages @ _probes(dosages.shape[1]).T)[snps] / spreads[snps, None])]
        return cls(snps, dosages if len(snps) == len(dosages) else dosages[snps])

    @cached_property
    def _squared(self) -> Array:
        return self.dosages**2

    def choose(self, requests: Sequence[Request], rule: Rule) -> list[Choice]:
        """A choice for each outcome of each request. All go through the window in one matrix product."""
        parts = [np.vstack([each.sample.basis, each.exposure, each.outcomes]) for each in requests]
        starts = offsets_of([len(part) for part in parts])
        padded = np.zeros((starts[-1], self.dosages.shape[1]), self.dosages.dtype)
        members = np.zeros((len(requests), self.dosages.shape[1]), self.dosages.dtype)
        for at, (request, part) in enumerate(zip(requests, parts, strict=True)):
            padded[starts[at] : starts[at + 1], request.sample.donors], members[at, request.sample.donors] = part, 1
        products, totals = np.split((padded @ self.dosages.T).astype(float), starts[1:-1]), members @ self._squared.T
        choices = []
        for request, own, total in zip(requests, products, totals, strict=True):
            left = total - squares(own[: len(request.sample.basis)].T)
            r2, n_free = _partial_r2(request, own, total, left, rule.robust)
            choices += self._pick(request.sample, r2, left, n_free, rule)
        return choices

    def _pick(self, sample: Sample, r2: Array, left: Array, n_free: int, rule: Rule) -> list[Choice]:
        """left: each SNP's sum of squares that the covariates leave."""
        leads = r2.max(axis=1, initial=-1)
        n_tested = max(int(np.count_nonzero(r2[0] >= 0)), 1)
        critical = stdtrit(n_free, _FAMILY_LEVEL / 2 / n_tested) ** 2
        least = critical / (critical + n_free) if rule.robust else 0
        choices = []
        for own, lead, lead_p in zip(r2, leads.tolist(), _p_values(leads, n_free).tolist(), strict=True):
            chosen: list[int] = []
            if lead >= least:
                passing = np.flatnonzero(own >= least)
                ranked = passing[np.argsort(-own[passing], kind="stable")]
                chosen = (
                    self._clump(sample, ranked, left, rule.most)
                    if rule.robust
                    else self._top(sample, ranked, rule.most)
                )
            elif lead >= 0 and rule.falls_back:
                chosen = [int(own.argmax())]
            choices.append(Choice(chosen, _p_values(own[chosen], n_free).tolist() if chosen else [], lead_p))
        return choices

    def _clump(self, sample: Sample, ranked: Array, left: Array, most: int) -> list[int]:
        chosen: list[int] = []
        lead = np.zeros(self.dosages.shape[1], self.dosages.dtype)
        while len(ranked) and len(chosen) < most:
            chosen.append(int(ranked[0]))
            # The lead's residuals are orthogonal to the covariates, so the others need not be made so.
            lead[sample.donors], ranked = sample.residuals(self.dosages[ranked[:1]])[0], ranked[1:]
            ranked = ranked[(self.dosages[ranked] @ lead) ** 2 <= _MOST_R2 * (len(sample.donors) - 1) * left[ranked]]
        return self._top(sample, np.array(chosen), most) if len(chosen) > _SURELY_INDEPENDENT else chosen

    def _top(self, sample: Sample, ranked: Array, most: int) -> list[int]:
        """The first SNPs that are no combinations of those before them."""
        chosen: list[int] = []
        basis = sample.basis
        while len(ranked) and len(chosen) < most:
            next_few, ranked = np.split(ranked, [most - len(chosen)])
            kept, basis = independent_rows(sample.of_cohort(self.dosages[next_few]), basis)
            chosen += next_few[kept].tolist()
        return chosen


def centre_dosages(dosages: Array) -> Array:
    """Subtract each SNP's mean in place, set missing genotypes to it, and return the means."""
    means = dosages.mean(axis=1, dtype=float)
    if (partial := np.flatnonzero(np.isnan(means))).size:
        some = dosages[partial]
        missing = np.isnan(some)
        some[missing] = 0
        means[partial] = some.sum(axis=1, dtype=float) / np.maximum(some.shape[1] - missing.sum(axis=1), 1)
        dosages[partial] = np.where(missing, means[partial, None], some)
    dosages -= means.astype(dosages.dtype)[:, None]
    return means


def _partial_r2(
    request: Request, products: Array, totals: Array, left: Array, given_outcome: bool
) -> tuple[Array, int]:
    """[outcomes, snps], -1 for SNPs that the covariates explain; and the degrees of freedom.

    Given the outcome, a SNP's chance association with the exposure says nothing of that with the outcome. So the
    SNPs that win do not bring the confounding with them.
    """
    k, n = len(request.sample.basis), len(request.sample.donors)
    with_x, with_y = products[k] / (n - 1) ** 0.5, products[k + 1 :] / (n - 1) ** 0.5
    variances = np.broadcast_to(left, with_y.shape)
    if given_outcome:
        xy = (request.outcomes @ request.exposure)[:, None] / (n - 1)
        with_x, variances = with_x - xy * with_y, (left - with_y**2) * (1 - xy**2)
    r2 = np.minimum(with_x**2 / np.where(variances > 1e-9 * totals, variances, np.inf), 1 - 1e-12)
    r2[:, left <= _EXPLAINED * totals] = -1
    return r2, n - k - 1 - given_outcome


def _p_values(r2: Array, n_free: int) -> Array:
    return 2 * stdtr(n_free, -np.sqrt(n_free * np.where(r2 < 0, np.nan, r2) / (1 - r2)))


@lru_cache(maxsize=1)
def _probes(n_donors: int) -> Array:
    return np.random.default_rng(0).standard_normal((3, n_donors), np.float32)


def _first_copies(signatures: Array) -> Array:
    """The rows that no earlier row equals, up to sign and rounding. Copies would each count as a test."""
    if len(signatures) == 0:
        return np.zeros(0, int)
    order = np.abs(signatures[:, 0]).argsort()
    steps = np.abs(np.diff(np.abs(signatures[order]), axis=0)).max(axis=1)
    return np.sort(np.minimum.reduceat(order, np.flatnonzero(np.concatenate([[True], steps > 1e-4]))))
