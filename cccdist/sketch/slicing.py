"""New sketches from the groups of one: some of them, or sums over a range that slides."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from cccdist.arrays import Array, offsets_of
from cccdist.io.datasets import dataset
from cccdist.sketch.ragged import Histograms

_ADDITIVE = "n_cells", "n_measured", "n_expressing", "value_sum"


class SketchSlicer:
    def __init__(self, sketch: xr.Dataset) -> None:
        self._sketch = sketch
        self._arrays = _arrays_of(sketch)
        self._starts = offsets_of(self._arrays["n_bins"].sum(axis=1, dtype=np.int64))

    def take(self, groups: slice) -> xr.Dataset:
        """Consecutive groups, without a copy."""
        entries = slice(self._starts[groups.start], self._starts[groups.stop])
        by_group = {name: self._arrays[name][groups] for name in (*_ADDITIVE, "n_bins")}
        return _like(self._sketch, by_group | {name: self._arrays[name][entries] for name in ("bin", "count")})

    def slide(self, firsts: Array, ends: Array) -> xr.Dataset:
        """Group i is the sum of the groups from `firsts[i]` up to `ends[i]`. Both rise."""
        n_bins, bins, counts = zip(*self._sliding_histograms(firsts, ends), strict=True)
        ragged = {"n_bins": np.stack(n_bins), "bin": np.concatenate(bins), "count": np.concatenate(counts)}
        return _like(self._sketch, {name: range_sums(self._arrays[name], firsts, ends) for name in _ADDITIVE} | ragged)

    def _sliding_histograms(self, firsts: Array, ends: Array) -> Iterator[Histograms]:
        total, last_first, last_end = self._sum(0, 0), 0, 0
        for first, end in zip(firsts.tolist(), ends.tolist(), strict=True):
            if end - first <= end - last_end + first - last_first:
                total = self._sum(first, end)
            else:
                leaving = self._sum(last_first, first)
                # Counts are unsigned, so adding their negatives wraps around to the difference.
                total = total.plus(self._sum(last_end, end).plus(leaving._replace(counts=-leaving.counts)))
            last_first, last_end = first, end
            yield total

    def _sum(self, first: int, end: int) -> Histograms:
        if first == end:
            return Histograms.with_room(self._sketch.sizes["gene"], 0)
        if end - first > 1:
            return self._sum(first, (first + end) // 2).plus(self._sum((first + end) // 2, end))
        entries = slice(self._starts[first], self._starts[end])
        return Histograms(self._arrays["n_bins"][first], self._arrays["bin"][entries], self._arrays["count"][entries])


def range_sums(by_group: Array, firsts: Array, ends: Array) -> Array:
    """
    >>> range_sums(np.array([1, 2, 4]), np.array([0, 1, 2]), np.array([2, 3, 2])).tolist()
    [3, 6, 0]
    """
    before = np.zeros((len(by_group) + 1, *by_group.shape[1:]), by_group.dtype)
    np.cumsum(by_group, axis=0, out=before[1:])
    return before[ends] - before[firsts]


def spread_groups(sketch: xr.Dataset, places: Array, n_groups: int) -> xr.Dataset:
    """The groups at the rising `places` among `n_groups`, the others of which have no cells."""
    arrays = _arrays_of(sketch)
    for name in (*_ADDITIVE, "n_bins"):
        given, arrays[name] = arrays[name], np.zeros((n_groups, *arrays[name].shape[1:]), arrays[name].dtype)
        arrays[name][places] = given
    return _like(sketch, arrays)


def _arrays_of(sketch: xr.Dataset) -> dict[str, Array]:
    return {str(name): sketch.variables[name].values for name in sketch.data_vars}


def _like(sketch: xr.Dataset, arrays: Mapping[str, Array]) -> xr.Dataset:
    return dataset({name: (sketch.variables[name].dims, array) for name, array in arrays.items()}, {}, sketch.attrs)
