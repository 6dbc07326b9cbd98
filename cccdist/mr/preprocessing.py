"""From measurements to the variables that the model sees."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from cccdist.arrays import Array
from cccdist.errors import DataWarning, listing
from cccdist.mr import rank_kernels
from cccdist.mr.chains import Triplet

MIN_DONORS = 30
"""More than there are covariates and instruments."""
COLLINEAR = 1e-8
"""A column with no more than this share of its variance left is a combination of others."""


def average_ranks(rows: Array) -> Array:
    """
    >>> average_ranks(np.array([[5, 0, 0, 2]])).tolist()
    [[4.0, 1.5, 1.5, 3.0]]
    """
    rows = np.ascontiguousarray(rows, float)
    ranks = np.empty_like(rows)
    rank_kernels.average_ranks(rows, rows.argsort(axis=1), ranks)
    return ranks


def normal_scores(rows: Array) -> Array:
    """Each row's ranks as quantiles of the standard normal law."""
    n = rows.shape[1]
    return ndtri(np.arange(1, 2 * n) / (2 * n))[(2 * average_ranks(rows)).astype(np.intp) - 2]


def centred(rows: Array) -> Array:
    return rows - rows.mean(axis=1, keepdims=True, dtype=float)


def squares(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


def independent_rows(rows: Array, basis: Array) -> tuple[list[int], Array]:
    """The rows that neither an orthonormal `basis` nor earlier rows explain, and that basis extended by them."""
    rest = centred(rows)
    # Centring a constant leaves its rounding, which must not pass for variation.
    least = np.maximum(COLLINEAR * squares(rest), 1e-24 * squares(rows))
    rest -= rest @ basis.T @ basis
    gram, kept = rest @ rest.T, []
    mixing = np.eye(len(rows))
    for at in range(len(rows)):
        if gram[at, at] > least[at]:
            kept.append(at)
            shares = gram[at + 1 :, at, None] / gram[at, at]
            gram[at + 1 :] -= shares * gram[at]
            mixing[at + 1 :] -= shares * mixing[at]
    return kept, np.vstack([basis, mixing[kept] / np.sqrt(gram[kept, kept])[:, None] @ rest])


@dataclass(frozen=True, eq=False)
class Sample:
    """Some donors of a cohort, with their covariates."""

    donors: Array
    """Their positions in the cohort."""
    independent: list[int]
    """The covariates that vary among them, and are no combinations of others."""
    covariates: Array
    """Those, centred: [covariates, donors]."""
    basis: Array
    """Orthonormal rows that span those and a constant."""

    @classmethod
    def of(cls, covariates: Array, donors: Array) -> "Sample":
        own = covariates[:, donors]
        independent, basis = independent_rows(own, np.full((1, len(donors)), len(donors) ** -0.5))
        return cls(donors, independent, centred(own[independent]), basis)

    def of_cohort(self, rows: Array) -> Array:
        return (rows if rows.shape[1] == len(self.donors) else rows.take(self.donors, axis=1)).astype(float, copy=False)

    def residuals(self, rows: Array) -> Array:
        """Of the cohort's `rows`, what the covariates leave among these donors, with variance 1; zeros if nothing."""
        rest = centred(self.of_cohort(rows))
        least = COLLINEAR * squares(rest)
        rest -= rest @ self.basis.T @ self.basis
        left = squares(rest)
        rest *= np.sqrt((len(self.donors) - 1) / np.where(left > least, left, np.inf))[:, None]
        return rest

    def triplet(self, xzy: Array, g: Array, h: Array, *, robust: bool) -> Triplet:
        """From rows over the whole cohort: ligand, receptor and pathway, and the instruments of the first two."""
        rows = np.vstack([xzy, g, h])
        rows = self.residuals(rows) if robust else centred(self.of_cohort(rows))
        x, z, y = rows[:3]
        g, h = (_towards(exposure, snps) for exposure, snps in ((x, rows[3 : 3 + len(g)]), (z, rows[3 + len(g) :])))
        if robust:
            return Triplet(x, z, y, g, h, self.covariates[:0], len(self.covariates))
        return Triplet(x, z, y, g, h, self.covariates)


def warn_of_covariates(names: list[str], sample: Sample) -> list[str]:
    """The covariates that the sample does without."""
    dropped = [name for at, name in enumerate(names) if at not in sample.independent]
    if dropped:
        message = f"these covariates are constant or follow from the others, and are left out: {listing(dropped)}."
        warnings.warn(message, DataWarning, stacklevel=3)
    return dropped


def _towards(exposure: Array, snps: Array) -> Array:
    """Counts the allele that raises the exposure, so that the draws do not depend on which one a file counts."""
    return snps * np.where(snps @ exposure < 0, -1.0, 1.0)[:, None]
