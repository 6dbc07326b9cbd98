"""The part of a panel that a query needs: some genes, in types that may be merged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from cccdist.arrays import Array
from cccdist.io.genes import ABSENT, GeneNames, match_genes
from cccdist.io.panels import RANK_SUM_UNITS


@dataclass(frozen=True, eq=False)
class Profile:
    """The first three are [cell type, gene]; a gene that the panel lacks was measured in no cell."""

    n_measured: Array
    n_expressing: Array
    rank_sum: Array
    histogram: Array
    """[gene, rank], over all cells."""

    @classmethod
    def of(cls, panel: xr.Dataset, genes: Sequence[str], *, any_case: bool = False) -> "Profile":
        symbols = [symbol.upper() if any_case else symbol for symbol in panel["gene"].values]
        gene_of_column = match_genes(GeneNames.of_symbols(symbols), genes)
        columns = np.flatnonzero(gene_of_column != ABSENT)
        # Ranks cannot be added as counts can, so of two columns for one gene the more expressed stands for it.
        columns = columns[np.argsort(panel["n_expressing"].values[:, columns].sum(axis=0), kind="stable")]
        column_of_gene = np.full(len(genes), ABSENT)
        for column in columns:
            column_of_gene[gene_of_column[column]] = column
        present = column_of_gene != ABSENT
        n_measured, n_expressing, rank_sum = (
            panel[name].values[:, column_of_gene].astype(np.int64) * present
            for name in ("n_measured", "n_expressing", "rank_sum")
        )
        histogram = panel["rank_histogram"].values[column_of_gene] * present[:, None]
        return cls(n_measured, n_expressing, rank_sum / RANK_SUM_UNITS, histogram)

    def merged(self, matches: Array) -> "Profile":
        """With one type for each row of bool[new type, type]: the cells of those flagged, taken together."""
        sums = {
            name: matches.astype(float) @ getattr(self, name) for name in ("n_measured", "n_expressing", "rank_sum")
        }
        return replace(
            self,
            n_measured=sums["n_measured"].astype(np.int64),
            n_expressing=sums["n_expressing"].astype(np.int64),
            rank_sum=sums["rank_sum"],
        )

    @property
    def mean(self) -> Array:
        return self.rank_sum / np.maximum(self.n_measured, 1)

    @property
    def fraction(self) -> Array:
        return self.n_expressing / np.maximum(self.n_measured, 1)
