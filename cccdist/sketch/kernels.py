"""Kernels of the scan. `indptr`, `indices` and `data` are those of `cccdist.io.matrices.Block`."""

import math

import numpy as np

from cccdist.arrays import Array
from cccdist.jit import kernel, summing_kernel
from cccdist.sketch.ragged import BIN_BITS

LIBRARY_SIZE = 1e4
LARGEST_LOG = 20  # log2(counts per million + 1) stays just below it.
BINS_PER_UNIT = 256
SUM_UNITS = 1 << 24  # Sums are integers in these units, which makes them exact in any order.
_REMEMBERED_COUNTS = 64


@summing_kernel
def row_totals(indptr: Array, data: Array) -> tuple[Array, Array]:
    """Each row's sum (float64) and whether all its values are whole numbers (bool)."""
    n_rows = len(indptr) - 1
    totals = np.empty(n_rows)
    whole = np.empty(n_rows, np.bool_)
    for row in range(n_rows):
        values = data[indptr[row] : indptr[row + 1]]
        total, fractions = np.float64(0), np.float32(0)
        for at in range(len(values)):
            value = np.float32(values[at])
            total += np.float64(value)
            fractions += value - np.floor(value)
        totals[row], whole[row] = total, fractions == 0
    return totals, whole


@kernel
def gathering_scratch(indptr: Array, gene_of_column: Array) -> tuple[Array, Array]:
    """For `gather_row`: uint32 longer than any row, and a flag for each column, small enough to stay in the cache."""
    longest, is_wanted = 0, np.empty(len(gene_of_column), np.uint8)
    for row in range(len(indptr) - 1):
        longest = max(longest, indptr[row + 1] - indptr[row])
    for column in range(len(is_wanted)):
        is_wanted[column] = gene_of_column[column] >= 0
    return np.empty(longest + 1, np.uint32), is_wanted


@kernel
def gather_row(
    columns: Array,
    values: Array,
    gene_of_column: Array,
    are_logs: bool,
    scratch: tuple[Array, Array],
    stored: Array,
    genes: Array,
) -> int:
    """List the wanted genes that a row expresses in `genes`, put their values in `stored`, and count them.

    stored: float64[genes], zeros; the caller clears it again.
    """
    # Without a branch: few columns are wanted, and no predictor can tell which.
    (wanted, is_wanted), n_wanted = scratch, np.uint64(0)
    for at in range(len(columns)):
        wanted[n_wanted] = at
        n_wanted += np.uint64(is_wanted[columns[at]])

    n_expressed = np.uint64(0)
    for at in wanted[:n_wanted]:
        value, gene = np.float64(values[at]), np.uint32(gene_of_column[columns[at]])
        if stored[gene] > 0:  # One gene on two columns: add them as counts.
            both = stored[gene] + value
            stored[gene] = math.log1p(math.expm1(stored[gene]) + math.expm1(value)) if are_logs else both
        elif value > 0:
            stored[gene], genes[n_expressed] = value, gene
            n_expressed += np.uint64(1)
    return int(n_expressed)


@kernel
def bin_values(
    indptr: Array,
    indices: Array,
    data: Array,
    scales: Array,
    codes: Array,
    gene_of_column: Array,
    sums: Array,
    keys: Array,
) -> int:
    """Add each wanted value to `sums`, write its (group, gene, bin) to `keys`, and count the keys.

    scales: float64[rows]; a value is log1p(scale * stored), or the stored one where the scale is 0.
    codes: int32[rows], the group modulo groups, or negative to skip a row.
    gene_of_column: int32[columns], negative to skip one.
    sums: int64[groups, genes]. keys: uint64, with room for every value of the block.
    """
    n_genes = sums.shape[1]
    scratch = gathering_scratch(indptr, gene_of_column)
    stored = np.zeros(n_genes)
    genes = np.empty(n_genes, np.uint32)
    logs = np.empty(_REMEMBERED_COUNTS, np.float32)
    n_keys = np.uint64(0)
    for row in range(len(codes)):
        group, scale = codes[row] % len(sums), scales[row]
        if codes[row] < 0:
            continue
        columns, values = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        n_expressed = gather_row(columns, values, gene_of_column, scale == 0, scratch, stored, genes)
        own_sums = sums[group]
        logs[:] = 0  # Most counts are small, so a row needs only a few logarithms.
        for at in range(n_expressed):
            gene = genes[at]
            value, stored[gene] = stored[gene], 0
            if scale:
                count = np.uint32(min(value, _REMEMBERED_COUNTS - 1))
                if count != value:
                    value = math.log1p(value * scale)
                else:
                    if logs[count] == 0:
                        logs[count] = math.log1p(value * scale)
                    value = logs[count]
            value = np.float64(np.float32(value))  # As a file of logs would hold it.
            own_sums[gene] += max(1, int(value * SUM_UNITS + 0.5))
            keys[n_keys] = (group * n_genes + gene) << BIN_BITS | max(1, int(value * BINS_PER_UNIT + 0.5))
            n_keys += np.uint64(1)
    return int(n_keys)
