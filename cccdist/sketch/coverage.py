"""Which genes were measured in which cells. A gene that an input lacks is unknown there, not zero."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cccdist.arrays import Array
from cccdist.io.labels import CellCodes, Labels
from cccdist.io.sources import ORIGIN_COLUMN
from cccdist.sketch.atlas import Atlas


@dataclass(frozen=True, eq=False)
class Coverage:
    """An origin is an input, or one of the data sets that an input joins."""

    codes: list[CellCodes]
    """For each source, how to find each cell's origin * n_groups + group."""
    measured: Array
    """bool[origins, genes]."""
    n_groups: int

    @classmethod
    def of(cls, atlas: Atlas, labels: Labels, n_genes: int, gene_of_column: Sequence[Array]) -> "Coverage":
        n_groups, codes = len(labels.names), []
        measured: list[Array] = []
        for source, groups, genes in zip(atlas.sources, labels.codes, gene_of_column, strict=True):
            code_of = dict(groups.code_of)
            if origins := source.origin_codes:
                scaled = {name: origin * n_groups for name, origin in origins.items()}
                own = code_of.get(ORIGIN_COLUMN)  # If the inputs are themselves the groups.
                code_of[ORIGIN_COLUMN] = scaled if own is None else {name: scaled[name] + own[name] for name in own}
            codes.append(replace(groups, code_of=code_of, offset=len(measured) * n_groups))
            for columns in source.measured_columns():
                measured.append(np.zeros(n_genes, bool))
                measured[-1][genes[columns & (genes >= 0)]] = True
        return cls(codes, np.array(measured), n_groups)

    @property
    def n_codes(self) -> int:
        return len(self.measured) * self.n_groups

    def count_measured(self, sizes: Array) -> Array:
        """int64[groups, genes], from the cells that have each code."""
        # In floats, which are exact here and which BLAS multiplies.
        return (sizes.reshape(-1, self.n_groups).T.astype(float) @ self.measured).astype(np.int64)
