"""Carry a panel's values to a query's depth, and measure how far the two still differ: both on housekeeping genes."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from cccdist.arrays import Array
from cccdist.errors import InputError
from cccdist.io.genes import housekeeping_genes
from cccdist.io.panels import TOP_RANK
from cccdist.reference.curves import UNCHANGED, Curve
from cccdist.reference.profiles import Profile

ALIGNMENTS = "depth", "none"
LEAST_K = 3.0
FEWEST_HOUSEKEEPING_GENES = 100
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Alignment:
    method: str
    curve: Curve
    """Of all cells."""
    type_curves: dict[int, Curve]
    """Of single query types, where the panel has their housekeeping genes."""
    estimated_k: float
    n_genes: int
    depth_ratio: float

    @classmethod
    def fit(cls, method: str, panel: xr.Dataset, query: xr.Dataset, matches: Array) -> "Alignment":
        genes = sorted({gene.upper() for gene in housekeeping_genes()})
        asked, type_curves = Profile.of(query, genes, any_case=True), {}
        if "housekeeping_mean" in panel:  # Imported panels have these genes pooled only.
            names = map(str.upper, panel["housekeeping"].values)
            given = dict(zip(names, panel["housekeeping_mean"].values, strict=True))
            theirs, ours = np.array([given.get(gene, np.nan) for gene in genes]), _pooled(asked, asked.n_measured)
        elif method == "depth" and matches.any():
            # Like with like: types differ in depth, so a query of small cells would pass for a shallow one.
            known = Profile.of(panel, genes, any_case=True).merged(matches)
            weights = asked.n_measured * (known.n_measured > 0)
            theirs, ours = _pooled(known, weights), _pooled(asked, weights)
            for at, (x, y, usable) in enumerate(zip(known.mean, asked.mean, weights > 0, strict=True)):
                if _n_expressed(x[usable], y[usable]) >= FEWEST_HOUSEKEEPING_GENES:
                    type_curves[at] = Curve.fit(x[usable], y[usable])
        else:
            known = Profile.of(panel, genes, any_case=True)
            theirs, ours = _pooled(known, known.n_measured), _pooled(asked, asked.n_measured)

        if (n_expressed := _n_expressed(theirs, ours)) < FEWEST_HOUSEKEEPING_GENES:
            raise InputError(
                f"the query and the panel both express only {n_expressed} housekeeping genes, and comparing them "
                f"takes {FEWEST_HOUSEKEEPING_GENES}. Use matrices with all genes, not only variable ones (--layer)."
            )
        usable = ~np.isnan(theirs + ours)
        theirs, ours = theirs[usable], ours[usable]
        curve = Curve.fit(theirs, ours) if method == "depth" else UNCHANGED
        k = _estimate_k(curve.carry(theirs), ours)
        return cls(method, curve, type_curves, k, len(ours), ours.sum() / theirs.sum())

    @property
    def k(self) -> float:
        return max(self.estimated_k, LEAST_K)

    def interval(self, values: Array) -> tuple[Array, Array]:
        return np.maximum(values * (1 - _Z / self.k), 0), values * (1 + _Z / self.k)

    def expected_means(self, matched: Profile, query: Profile) -> tuple[Array, Array, Array]:
        """[cell type, gene]: the query's mean and its bounds, if only depth and protocol set it apart."""
        expected, *bounds = carried = self.curve.carry_with_bounds(matched.mean)
        for (at, curve), means in zip(self.type_curves.items(), matched.mean[list(self.type_curves)], strict=True):
            carried[:, at] = curve.carry_with_bounds(means)
        if self.method == "depth":
            # Ligands and receptors come in larger bursts than housekeeping genes, so small types vary more.
            typical_rank = np.minimum(matched.rank_sum / np.maximum(matched.n_expressing, 1) + TOP_RANK / 10, TOP_RANK)
            cells = 1 / np.maximum(query.n_measured, 1) + 1 / np.maximum(matched.n_measured, 1)
            for bound, sign in zip(bounds, (-1, 1), strict=True):
                chance = _Z * np.sqrt(bound * np.maximum(typical_rank - bound, 0) * cells)
                bound[:] = np.maximum(expected + sign * np.hypot(bound - expected, chance), 0)
        # k alone is too narrow for rare transcripts, whose capture differs most between protocols.
        low, high = self.interval(expected)
        return expected, np.minimum(low, bounds[0]), np.maximum(high, bounds[1])

    def describe(self) -> dict[str, object]:
        return {
            "k": self.k,
            "k_estimated": self.estimated_k,
            "housekeeping_genes": self.n_genes,
            "housekeeping_ratio": self.depth_ratio,
        }


def _pooled(profile: Profile, weights: Array) -> Array:
    """Each gene's weighted mean over types; NaN without weight."""
    total = weights.sum(axis=0)
    return (profile.mean * weights).sum(axis=0) / np.where(total > 0, total, np.nan)


def _n_expressed(theirs: Array, ours: Array) -> int:
    return int(np.count_nonzero((theirs > 0) & (ours > 0)))


def _estimate_k(theirs: Array, ours: Array) -> float:
    """How many times a value is its own error, averaged over windows of the panel's means."""
    windows = ((start <= theirs) & (theirs < start + 5) for start in range(30))
    ratios = [
        theirs[inside].mean() / max(np.sqrt(np.mean((ours[inside] - theirs[inside]) ** 2)), 1e-6)
        for inside in windows
        if inside.any()
    ]
    return float(np.mean(ratios)) if ratios else LEAST_K
