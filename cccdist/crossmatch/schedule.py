"""Fit the matchings into memory, and share them out."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from cccdist.crossmatch.design import Design, Pool
from cccdist.crossmatch.features import Features
from cccdist.crossmatch.matching import Pairs
from cccdist.crossmatch.pairing import BYTES_PER_THREAD, Pairing
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor
from cccdist.engine.memory import as_size, require_memory
from cccdist.neighbours.points import METRICS

_BYTES_OF_PROCESS = 350_000_000
_BYTES_PER_ATLAS_ROW = 24
# Small tests are read together up to this size, so that the matrix is scanned only a few times.
_BATCH_BYTES = 1_000_000_000
_MOST_MATCHED = 5_000_000


@dataclass(frozen=True, eq=False)
class Schedule:
    design: Design
    features: Features
    pairing: Pairing
    batches: list[list[Pool]]
    """Pools whose cells are in memory at once."""
    estimated_memory: int

    @classmethod
    def fit(cls, design: Design, features: Features, pairing: Pairing, executor: Executor) -> "Schedule":
        """Refuse a job whose largest test cannot fit, and give up threads for one that barely does."""
        largest = max(design.pools, key=lambda pool: pool.n_cells)
        n, per_cell = largest.n_cells, features.peak_bytes_per_cell
        copies = 3 if pairing.rank else 0 if pairing.metric in METRICS else 1
        copied = copies * n * features.bytes_per_cell
        fixed = _BYTES_OF_PROCESS + _BYTES_PER_ATLAS_ROW * len(design.codes)
        per_test = pairing.memory(n) + copied
        least = fixed + n * per_cell + per_test + BYTES_PER_THREAD
        graph = "The full graph" if pairing.is_full(n) else f"The graph of {pairing.k:,} neighbours"
        remedy = (
            f"{graph} takes {as_size(pairing.memory(n))} and the features {as_size(n * per_cell + copied)}. Use "
            f"{'-k 100' if pairing.is_full(n) else 'a smaller -k'}, fewer features (--obsm, --genes), fewer cells in "
            "a test (--within, --where), or more --memory."
        )
        require_memory(least, executor.memory, design.title(largest), remedy)

        room = n * per_cell + min(_BATCH_BYTES, (executor.memory - least) / 2)
        batches, n_held = _batches(design, room / max(per_cell, 1))
        held = fixed + n_held * per_cell
        n_tests = max(map(len, batches))

        def needed(n_threads: int) -> float:
            return held + min(n_threads, n_tests) * per_test + n_threads * BYTES_PER_THREAD

        executor.limit_workers(max(n for n in range(1, executor.workers + 1) if n == 1 or needed(n) <= executor.memory))
        return cls(design, features, pairing, batches, int(needed(executor.workers)))

    def matchings(self, executor: Executor) -> Iterator[tuple[Pool, Pairs]]:
        """Each pool's pairs, as rows of the atlas."""
        for batch in self.batches:
            for pool, (left, right, distances) in zip(batch, self._match(batch, executor), strict=True):
                rows = self.design.rows_of(pool)
                yield pool, Pairs(rows[left], rows[right], distances)

    def _match(self, batch: list[Pool], executor: Executor) -> list[Pairs]:
        rows = self.design.rows_of(*batch)
        pairs = partial(self.pairing.pairs, self.features.load(rows, self.design.labels.codes))
        # Time goes with the square of the cells. A test that would keep the other threads waiting gets them all.
        share = sum(pool.n_cells**2 for pool in batch) / max(2, executor.n_threads)
        chosen = [np.searchsorted(rows, self.design.rows_of(pool)).astype(np.int32) for pool in batch]
        found = {at: pairs(chosen[at], executor, pool) for at, pool in enumerate(batch) if pool.n_cells**2 > share}
        if small := [at for at in range(len(batch)) if at not in found]:
            saved = Saved.as_(Pairs, batch, small)
            found |= zip(small, executor.map("Matching", pairs, [chosen[at] for at in small], saved=saved), strict=True)
        return [found[at] for at in range(len(batch))]


def _batches(design: Design, most_cells: float) -> tuple[list[list[Pool]], int]:
    """Runs of pools, and the most cells in one. A control that pools share counts once."""
    batches: list[list[Pool]] = [[]]
    codes: set[int] = set()
    n_cells = n_most = n_matched = 0
    for pool in design.pools:
        n_new = sum(int(design.labels.sizes[code]) for code in pool.codes if code not in codes)
        if batches[-1] and (n_cells + n_new > most_cells or n_matched > _MOST_MATCHED):
            batches.append([])
            codes, n_cells, n_matched, n_new = set(), 0, 0, pool.n_cells
        batches[-1].append(pool)
        codes.update(pool.codes)
        n_cells, n_matched = n_cells + n_new, n_matched + pool.n_cells
        n_most = max(n_most, n_cells)
    return batches, n_most
