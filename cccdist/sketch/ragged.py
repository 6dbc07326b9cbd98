"""Ragged histograms, and the kernels that make, add and sum them."""

from typing import NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import count_bits, inlined_kernel, kernel

BIN_BITS = 13
_ONE, _WORD_BITS, _IN_WORD = np.uint64(1), np.uint64(6), np.uint64(63)
_Arrays = tuple[Array, Array, Array]


class Histograms(NamedTuple):
    """Histogram i is the next `n_bins[i]` entries, by rising bin. `bins` is uint16, and the others are uint32."""

    n_bins: Array
    bins: Array
    counts: Array

    @classmethod
    def with_room(cls, n_histograms: int, n_entries: int) -> "Histograms":
        return cls(np.zeros(n_histograms, np.uint32), np.empty(n_entries, np.uint16), np.zeros(n_entries, np.uint32))

    def plus(self, other: "Histograms") -> "Histograms":
        """Entries that cancel are dropped."""
        return self._plus(other) if len(self.bins) else other

    def plus_keys(self, keys: Array) -> "Histograms":
        """With one more cell for each uint64 `histogram << BIN_BITS | bin`."""
        n_keys, bins = np.zeros(len(self.n_bins), np.uint32), np.empty(len(keys), np.uint16)
        _list_bins(keys, n_keys, bins)
        return self._plus((n_keys, bins, np.ones(1, np.uint32)))

    def _plus(self, other: _Arrays) -> "Histograms":
        total = self.with_room(len(self.n_bins), len(self.bins) + len(other[1]))
        n_words = (int(max(self.bins.max(initial=0), other[1].max(initial=0))) >> int(_WORD_BITS)) + 1
        n_entries = _add(self[:], other[:], n_words, total[:])
        # In place, where a slice would keep the unused room alive and a copy would double the peak.
        total.bins.resize(n_entries, refcheck=False)
        total.counts.resize(n_entries, refcheck=False)
        return total


@kernel
def _list_bins(keys: Array, n_keys: Array, bins: Array) -> None:
    """A counting sort by histogram alone. n_keys: zeros."""
    for key in keys:
        n_keys[key >> np.uint64(BIN_BITS)] += 1
    places, place = np.empty(len(n_keys), np.uint32), 0
    for histogram in range(len(n_keys)):
        places[histogram] = place
        place += n_keys[histogram]
    for key in keys:
        owner = key >> np.uint64(BIN_BITS)
        bins[places[owner]] = key & np.uint64((1 << BIN_BITS) - 1)
        places[owner] += 1


@inlined_kernel
def _mark(marks: Array, number: np.uint64) -> None:
    marks[number >> _WORD_BITS] |= _ONE << (number & _IN_WORD)


@inlined_kernel
def _entry_of(marks: Array, firsts: Array, number: np.uint64) -> np.uint64:
    word = number >> _WORD_BITS
    return firsts[word] + count_bits(marks[word] & ((_ONE << (number & _IN_WORD)) - _ONE))


@kernel
def _add(left: _Arrays, right: _Arrays, n_words: int, out: _Arrays) -> int:
    """Fill `out`, whose counts are zeros, and count its entries. All bins are below 64 * `n_words`.

    On the right, bins may repeat in any order, and one count may serve them all.
    A bin's entry is its rank among the bits of the bins in use. Unlike the steps of a merge, no rank waits for another.
    """
    left_n, left_bins, left_counts = left
    right_n, right_bins, right_counts = right
    out_n, out_bins, out_counts = out
    marks, firsts = np.zeros(n_words, np.uint64), np.empty(n_words, np.uint64)
    stride = np.uint64(len(right_counts) > 1)
    left_end = right_end = end = np.uint64(0)
    for histogram in range(len(out_n)):
        if left_n[histogram] | right_n[histogram] == 0:
            continue
        left_start, right_start, start = left_end, right_end, end
        left_end, right_end = left_start + left_n[histogram], right_start + right_n[histogram]
        for at in range(left_start, left_end):
            _mark(marks, np.uint64(left_bins[at]))
        for at in range(right_start, right_end):
            _mark(marks, np.uint64(right_bins[at]))
        for word in range(len(marks)):
            firsts[word] = end
            end += count_bits(marks[word])

        for at in range(left_start, left_end):
            entry = _entry_of(marks, firsts, np.uint64(left_bins[at]))
            out_bins[entry], out_counts[entry] = left_bins[at], left_counts[at]
        any_cancelled = False
        for at in range(right_start, right_end):
            entry = _entry_of(marks, firsts, np.uint64(right_bins[at]))
            count = np.uint32(out_counts[entry] + right_counts[at * stride])
            out_bins[entry], out_counts[entry] = right_bins[at], count
            any_cancelled |= count == 0
        for word in range(len(marks)):
            marks[word] = 0

        if any_cancelled:
            stop, end = end, start
            for at in range(start, stop):
                count = out_counts[at]
                out_counts[at] = 0
                out_bins[end], out_counts[end] = out_bins[at], count
                end += np.uint64(count != 0)
        out_n[histogram] = end - start
    return int(end)


@kernel
def histogram_totals(n_bins: Array, counts: Array) -> Array:
    """int64: the cells in each ragged histogram."""
    totals = np.zeros(len(n_bins), np.int64)
    start = 0
    for histogram in range(len(n_bins)):
        for count in counts[start : start + n_bins[histogram]]:
            totals[histogram] += count
        start += n_bins[histogram]
    return totals


@kernel
def power_sums(n_bins: Array, bins: Array, counts: Array, value_of_bin: Array) -> Array:
    """float64[2, histograms]: the sum of the values in each ragged histogram, and that of their squares."""
    sums = np.zeros((2, len(n_bins)))
    entry = np.uint64(0)
    for histogram in range(len(n_bins)):
        total = squares = 0.0
        for _ in range(n_bins[histogram]):
            value = value_of_bin[bins[entry]]
            total, squares, entry = (
                total + counts[entry] * value,
                squares + counts[entry] * value**2,
                entry + np.uint64(1),
            )
        sums[0, histogram], sums[1, histogram] = total, squares
    return sums
