"""Which genes were measured in which cells. A gene that an input lacks is unknown there, not zero."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cccdist.arrays import Array
from cccdist.io.labels import CellCodes, Labels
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
            origins = {name: origin * n_groups for name, origin in (source.origin_codes or {}).items()}
            codes.append(replace(groups, offset=len(measured) * n_groups, origin_offsets=origins))
            measured.extend(source.measured_genes(genes, n_genes))
        return cls(codes, np.array(measured), n_groups)

    @property
    def n_codes(self) -> int:
        return len(self.measured) * self.n_groups

    def count_measured(self, sizes: Array) -> Array:
        """int64[groups, genes], from the cells that have each code."""
        # In floats, which are exact here and which BLAS multiplies.
        return (sizes.reshape(-1, self.n_groups).T.astype(float) @ self.measured).astype(np.int64)
