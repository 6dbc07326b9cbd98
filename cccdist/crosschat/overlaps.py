"""The supports of ligands, receptors and their unions, and the cells that every two share."""

from dataclasses import dataclass
from functools import partial
from operator import add
from typing import Any

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.crosschat.pairs import Pairs
from cccdist.crosschat.space import Space
from cccdist.engine.executor import Executor
from cccdist.engine.memory import require_memory
from cccdist.jit import count_bits, kernel
from cccdist.sketch.supports import WORD

_WORDS_PER_TILE, _MOST_TASKS = 128, 8
# The counts of several tasks, and the flags that are made of them.
_BYTES_PER_OVERLAP = 32


@dataclass(frozen=True, eq=False)
class Family:
    """Supports, each the union of two columns of `bits`, uint64[words, columns]. Mostly the two are one."""

    names: list[str]
    bits: Array
    columns: Array
    """int64[2, supports]."""

    def sizes(self) -> Array:
        tiles = (self._tile(words) for words in even_slices(len(self.bits), _WORDS_PER_TILE))
        return sum(np.bitwise_count(tile).sum(axis=0, dtype=np.int64) for tile in tiles)  # type: ignore[return-value]

    def take(self, some: Array) -> "Family":
        return Family([self.names[at] for at in some], self.bits, self.columns[:, some])

    def shared(self, executor: Executor) -> Array:
        """int32[supports, supports], filled in and above the diagonal."""
        n = len(self.names)
        require_memory(_BYTES_PER_OVERLAP * n * n, executor.memory, f"comparing {n:,} supports", "Raise --min-cells.")
        spans = even_slices(len(self.bits), max(_WORDS_PER_TILE, -(-len(self.bits) // _MOST_TASKS)))
        parts = [Family(self.names, self.bits[span], self.columns) for span in spans]
        return executor.reduce("Comparing supports", Family._count, parts, combine=add)

    def _count(self) -> Array:
        counts = np.zeros((len(self.names),) * 2, np.int32)
        for words in even_slices(len(self.bits), _WORDS_PER_TILE):
            _add_shared(self._tile(words).T.copy(), counts)
        return counts

    def _tile(self, words: slice) -> Array:
        return self.bits[words, self.columns[0]] | self.bits[words, self.columns[1]]


def families(bits: Array, pairs: Pairs, min_cells: int) -> dict[str, Family]:
    """From the supports of all sides."""
    every = Family(pairs.names, bits, np.tile(np.arange(len(pairs.sides)), (2, 1)))
    united, names = _unions(pairs, every.sizes() > min_cells)
    return {
        "ligand": every.take(np.unique(pairs.ligands)),
        "receptor": every.take(np.unique(pairs.receptors)),
        "union": Family(names, bits, np.array([pairs.ligands[united], pairs.receptors[united]])),
    }


def spatial_families(amounts: Any, pairs: Pairs, min_cells: int, space: Space) -> dict[str, Family]:
    """A spot stays in a support only if a partner is within reach. `amounts` is CSC [spots, sides]."""
    n_words = -(-amounts.shape[0] // WORD)
    own, near = np.zeros((2, len(pairs.sides), n_words), np.uint64)
    pack = partial(_pack, n_words)
    for side, spots in enumerate(np.split(amounts.indices, amounts.indptr[1:-1])):
        own[side], near[side] = pack(np.bincount(spots) > 0), pack(space.near(spots))

    def family(names: list[str], rows: Array) -> Family:
        return Family(names, rows.T, np.tile(np.arange(len(names)), (2, 1)))

    found = {}
    for kind, sides, partners in (
        ("ligand", pairs.ligands, pairs.receptors),
        ("receptor", pairs.receptors, pairs.ligands),
    ):
        used = np.unique(sides)
        rows = [own[side] & np.bitwise_or.reduce(near[partners[sides == side]]) for side in used]
        found[kind] = family([pairs.names[side] for side in used], np.array(rows))
    united, names = _unions(pairs, np.diff(amounts.indptr) > min_cells)
    ligands, receptors = pairs.ligands[united], pairs.receptors[united]
    return found | {"union": family(names, own[ligands] & near[receptors] | own[receptors] & near[ligands])}


def _unions(pairs: Pairs, is_expressed: Array) -> tuple[Array, list[str]]:
    """One pair for each two sides, and its name. A pair with a silent side would only repeat the other's support."""
    first = np.unique(np.sort([pairs.ligands, pairs.receptors], axis=0), axis=1, return_index=True)[1]
    united = first[is_expressed[pairs.ligands[first]] & is_expressed[pairs.receptors[first]]]
    return united, list(map(pairs.name_of, united))


def _pack(n_words: int, flags: Array) -> Array:
    packed = np.packbits(flags)
    return np.pad(packed, (0, 8 * n_words - len(packed))).view(np.uint64)


@kernel
def _add_shared(rows: Array, counts: Array) -> None:
    for i in range(len(rows)):
        for j in range(i, len(rows)):
            total = np.uint64(0)
            for word in range(rows.shape[1]):
                total += count_bits(rows[i, word] & rows[j, word])
            counts[i, j] += np.int32(total)
