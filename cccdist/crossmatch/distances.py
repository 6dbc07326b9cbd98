"""Distances between the cells of one test, by any of SciPy's metrics or by a function."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.crossmatch.ranks import ranks_of
from cccdist.errors import InputError, suggestion
from cccdist.neighbours.kernels import tie_key
from cccdist.neighbours.points import METRICS, Neighbours, Points

Metric: TypeAlias = str | Callable[[Array, Array], float]

BLOCK_DISTANCES = 1 << 21
MOST_MAHALANOBIS_FEATURES = 5_000
_OF_BOOLEANS = "dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"
_OF_NUMBERS = (
    *("braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "hamming", "jensenshannon"),
    *("mahalanobis", "minkowski", "seuclidean"),
)
_OTHER_NAMES = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}


def checked_metric(metric: Metric) -> Metric:
    if callable(metric):
        return metric
    name, known = str(metric).strip().casefold(), [*METRICS, *_OF_NUMBERS, *_OF_BOOLEANS]
    name = _OTHER_NAMES.get(name, name)
    if name not in known:
        from scipy.spatial.distance import cdist

        try:  # SciPy has short names too, and its releases add and drop metrics.
            cdist(np.eye(3, 2), np.eye(3, 2), name)
        except ValueError:
            raise InputError(f"--metric {metric!r} is not one of SciPy's. {suggestion(name, known)}") from None
    return name


def measured_points(features: Any, chosen: Array, metric: Metric, *, rank: bool) -> "Points | AnyPoints":
    """The `chosen` rows, in that order."""
    shift = np.zeros(features.shape[1])
    if rank:
        (features, shift), chosen = ranks_of(features[chosen]), np.arange(len(chosen))
    if isinstance(metric, str) and metric in METRICS and not (metric == "cosine" and shift.any()):
        points = Points.of(features, metric, chosen)
        if metric == "cosine" and not points.rows[3].all():
            raise _undefined(metric)
        return points
    return AnyPoints.of(features[chosen], shift, metric)


@dataclass(frozen=True, eq=False)
class AnyPoints:
    """What `Points` does, for metrics that have no matrix product. Only a block is dense at a time."""

    features: Any
    shift: Array
    metric: Metric
    options: Mapping[str, Array]

    @classmethod
    def of(cls, features: Any, shift: Array, metric: Metric) -> "AnyPoints":
        points = cls(features, shift, metric, {})
        if metric in ("seuclidean", "se", "s"):
            return cls(features, shift, metric, {"V": points._scatter(whole=False)})
        if metric in ("mahalanobis", "mahal", "mah"):
            return cls(features, shift, metric, {"VI": points._inverse_covariance()})
        return points

    def __len__(self) -> int:
        return self.features.shape[0]

    def ranges(self, k: int, n_workers: int) -> list[slice]:
        return even_slices(len(self), -(-len(self) // (8 * n_workers)))

    def nearest(self, k: int, queries: slice) -> Neighbours:
        n, parts = len(self), []
        for block in even_slices(queries.stop - queries.start, max(1, BLOCK_DISTANCES // n)):
            own = np.arange(queries.start, queries.stop)[block]
            others = (own[:, None] + np.arange(1, n)) % n  # Ties go to the cells that follow, as in `Points`.
            distances = self._finite(np.take_along_axis(self._between(slice(own[0], own[-1] + 1), 0), others, 1))
            keys = tie_key(distances)
            last = np.partition(keys, k - 1)[:, k - 1, None]
            nearer, tied = keys < last, keys == last
            kept = nearer | tied & (tied.cumsum(axis=1) <= k - nearer.sum(axis=1, keepdims=True))
            parts.append((others[kept].astype(np.int32).reshape(-1, k), distances[kept].reshape(-1, k)))
        return Neighbours(*map(np.concatenate, zip(*parts, strict=True)))

    def to_later(self, queries: slice) -> Array:
        distances = self._between(queries, queries.start)
        return self._finite(distances[~np.tri(len(distances), len(self) - queries.start, dtype=np.bool_)])

    def _between(self, queries: slice, first: int) -> Array:
        """From some rows to all from `first` on."""
        from scipy.spatial.distance import cdist

        distances = np.empty((queries.stop - queries.start, len(self) - first))
        for rows in self._tiles(len(distances)):
            ours = self._dense(rows, queries.start)
            for columns in self._tiles(len(self) - first):
                distances[rows, columns] = cdist(ours, self._dense(columns, first), self.metric, **self.options)
        return distances

    def _tiles(self, n_rows: int) -> list[slice]:
        return even_slices(n_rows, max(1, BLOCK_DISTANCES // len(self.shift)))

    def _dense(self, rows: slice, offset: int = 0) -> Array:
        block = self.features[rows.start + offset : rows.stop + offset]
        block = (block if isinstance(block, np.ndarray) else block.toarray()) + self.shift
        return block != 0 if self.metric in _OF_BOOLEANS else block

    def _finite(self, distances: Array) -> Array:
        if not np.isfinite(distances).all():
            raise _undefined(self.metric)
        return distances

    def _scatter(self, *, whole: bool) -> Array:
        """The covariance matrix of all cells, or its diagonal. SciPy would take it from each block."""
        tiles, first = self._tiles(len(self)), self._dense(slice(0, 1))
        # From the first cell, so that a constant feature has no variance at all.
        mean = sum((self._dense(rows) - first).sum(axis=0) for rows in tiles) / len(self)
        centred = (self._dense(rows) - first - mean for rows in tiles)
        scatter = sum(each.T @ each if whole else (each**2).sum(axis=0) for each in centred) / (len(self) - 1)
        return np.asarray(scatter) if whole else np.where(scatter > 0, scatter, 1)

    def _inverse_covariance(self) -> Array:
        width, most = len(self.shift), min(len(self) - 2, MOST_MAHALANOBIS_FEATURES)
        if width > most:
            raise InputError(
                f"--metric mahalanobis takes at most {most:,} features for a test of {len(self):,} cells, and there "
                f"are {width:,}. Pass fewer with --genes or --obsm, or use another metric."
            )
        scales = np.sqrt(self._scatter(whole=False))
        products = np.outer(scales, scales)  # Correlations are inverted, so that no feature's unit hides another.
        return np.linalg.pinv(self._scatter(whole=True) / products, rtol=1e-12, hermitian=True) / products


def metric_name(metric: Metric) -> str:
    return metric if isinstance(metric, str) else f"the function {getattr(metric, '__name__', type(metric).__name__)}"


def _undefined(metric: Metric) -> InputError:
    return InputError(
        f"the metric ({metric_name(metric)}) gives no finite distance for some cells, as happens when a cell's "
        "features are all zero, all equal or negative. Leave those out with --where, or use another --metric."
    )
