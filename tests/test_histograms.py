"""Ragged histograms against dense ones."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cccdist.sketch.ragged import BIN_BITS, Histograms

N_HISTOGRAMS, N_BINS = 4, 1 << BIN_BITS
BINS = st.sampled_from([0, 1, 63, 64, 65, 127, 128, N_BINS - 1]) | st.integers(0, N_BINS - 1)
KEYS = st.lists(st.builds(lambda histogram, number: histogram * N_BINS + number, st.integers(0, 3), BINS))


def of(keys):
    return Histograms.with_room(N_HISTOGRAMS, 0).plus_keys(np.array(keys, np.uint64))


def assert_holds(histograms, keys):
    distinct, counts = np.unique(np.array(keys, int), return_counts=True)
    assert histograms.n_bins.tolist() == np.bincount(distinct // N_BINS, minlength=N_HISTOGRAMS).tolist()
    assert (histograms.bins.tolist(), histograms.counts.tolist()) == ((distinct % N_BINS).tolist(), counts.tolist())


@given(KEYS, KEYS)
def test_adding_and_taking_away(some, others):
    both = of(some).plus(of(others))
    assert_holds(both, some + others)
    assert_holds(of(some).plus_keys(np.array(others, np.uint64)), some + others)
    assert_holds(both.plus(of(others)._replace(counts=-of(others).counts)), some)
