"""Rank each cell's values into bins, and add the ranks up."""

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import kernel
from cccdist.sketch.kernels import gather_row, gathering_scratch

# A total holds the count of expressing cells above this bit, and twice their sum of ranks below it.
COUNT_BIT = 35
MOST_CELLS_OF_A_TYPE = 2**28 - 1
# Values this close are one value that rounding has split, as when two columns of logs are added.
_TIE = 1 + 4e-7


@kernel
def rank_range(first: int, last: int, n_values: int, top_rank: int) -> tuple[int, int]:
    """The ranks low + 1 .. high of the tie at positions first .. last of a cell's sorted values.

    Edge j is the quantile at position j (n - 1) / (top_rank - 1), so positions alone say which side it is on.
    """
    if n_values == 1:
        return 0, top_rank
    high = (top_rank - 1) * last // (n_values - 1) + 1
    edges_below = -(-(top_rank - 1) * first // (n_values - 1))
    return min(edges_below, high - 1), high


@kernel
def _is_rising(columns: Array) -> bool:
    falls, later = 0, columns[1:]
    for at in range(len(later)):
        falls += later[at] <= columns[at]
    return falls == 0


@kernel
def _tally(bits: Array, shift: int, keys: Array, counts: Array, slots: Array, distinct: Array) -> int:
    """Count equal values in a hash table, since a cell has a thousand values and a few dozen distinct ones.

    Writes each value's slot to `slots`, and (bits << 32 | slot) of each distinct one to `distinct`.
    """
    n_distinct, mask = 0, np.uint32(len(keys) - 1)
    for at in range(len(bits)):
        key = bits[at]
        slot = np.uint32(np.uint32(key * np.uint32(0x9E3779B1)) >> np.uint32(shift))
        while keys[slot] != key:
            if keys[slot] == 0:
                keys[slot], counts[slot] = key, 0
                distinct[n_distinct] = np.int64(key) << 32 | np.int64(slot)
                n_distinct += 1
            else:
                slot = np.uint32((slot + np.uint32(1)) & mask)
        counts[slot] += 1
        slots[at] = slot
    return n_distinct


@kernel
def _rank_ties(
    distinct: Array, keys: Array, counts: Array, n_values: int, steps: Array, units: int, ties: Array
) -> None:
    """For each slot, write to `ties` what its values add to a total and to `steps`; then empty the table."""
    top_rank, n_genes = steps.shape[0] - 1, steps.shape[1]
    values = keys.view(np.float32)
    distinct.sort()
    start = first = 0
    while start < len(distinct):
        stop, size = start, 0
        limit = values[distinct[start] & 0xFFFFFFFF] * _TIE
        while stop < len(distinct) and values[distinct[stop] & 0xFFFFFFFF] <= limit:
            size += counts[distinct[stop] & 0xFFFFFFFF]
            stop += 1
        low, high = rank_range(first, first + size - 1, n_values, top_rank)
        for entry in distinct[start:stop]:
            tie = ties[entry & 0xFFFFFFFF]
            tie[0], tie[1] = (1 << COUNT_BIT) + low + 1 + high, units // (high - low)
            tie[2], tie[3] = high * n_genes, low * n_genes
            keys[entry & 0xFFFFFFFF] = 0
        start, first = stop, first + size


@kernel
def add_ranks(
    block: tuple[Array, Array, Array],
    are_logs: bool,
    codes: Array,
    first_column: Array,
    has_repeats: bool,
    min_genes: int,
    units: int,
    sums: tuple[Array, Array, Array],
) -> None:
    """Add the rows of a CSR block that express at least `min_genes` genes to `sums`, all int64:

    kept[codes]: cells. totals[groups, genes]: see COUNT_BIT; a row's group is its code modulo groups.
    steps[ranks + 1, genes]: a tie spreads `units` evenly over its ranks, by a step up at the highest and a step
    down below the lowest. A gene is the `first_column` that holds it; `has_repeats` says that some have several.
    """
    indptr, indices, data = block
    kept, totals, steps = sums
    scratch = gathering_scratch(indptr, first_column)
    room, shift = len(scratch[0]), 28
    while 1 << (32 - shift) < 2 * room:
        shift -= 1
    keys, counts = np.zeros(1 << (32 - shift), np.uint32), np.empty(1 << (32 - shift), np.int32)
    ties, distinct = np.empty((len(keys), 4), np.int64), np.empty(room, np.int64)
    genes, slots, values = np.empty(room, np.uint32), np.empty(room, np.uint32), np.empty(room, np.float32)
    stored, flat_steps = np.zeros(totals.shape[1]), steps.ravel()
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        columns, row_values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        if has_repeats or not _is_rising(columns):
            n_values = gather_row(columns, row_values, first_column, are_logs, scratch, stored, genes)
            for at in range(n_values):
                values[at], stored[genes[at]] = stored[genes[at]], 0
        else:
            filled = np.uint64(0)
            for at in range(len(columns)):
                genes[filled], values[filled] = columns[at], row_values[at]
                filled += np.uint64(row_values[at] > 0)
            n_values = np.int64(filled)  # type: ignore[assignment]
        if n_values < min_genes:
            continue

        kept[codes[row]] += 1
        n_distinct = _tally(values[:n_values].view(np.uint32), shift, keys, counts, slots, distinct)
        _rank_ties(distinct[:n_distinct], keys, counts, n_values, steps, units, ties)
        group_totals = totals[codes[row] % len(totals)]
        # Most values are in the lowest tie, which has no step down; the others are listed without a branch.
        n_higher = np.uint64(0)
        for at in range(n_values):
            gene, slot = genes[at], slots[at]
            group_totals[gene] += ties[slot, 0]
            flat_steps[np.uint64(ties[slot, 2]) + gene] += ties[slot, 1]
            genes[n_higher], slots[n_higher] = gene, slot
            n_higher += np.uint64(ties[slot, 3] > 0)
        for at in range(np.int64(n_higher)):
            flat_steps[np.uint64(ties[slots[at], 3]) + genes[at]] -= ties[slots[at], 1]
