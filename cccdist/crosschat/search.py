"""Find the levels of an atlas: components, graph, scan of scales, choice."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.crosschat.cells import Kept
from cccdist.crosschat.embedding import LEAST_EXPRESSING, Projection, directions, neighbour_graph, variable_genes
from cccdist.crosschat.levels import Levels
from cccdist.crosschat.louvain import Graph
from cccdist.crosschat.pairs import Pairs
from cccdist.crosschat.scales import are_correlated, block_curve, choose_levels, robust_times
from cccdist.crosschat.space import Space
from cccdist.crosschat.stability import MOST_EXACT_CELLS, scan_times
from cccdist.errors import InputError, listing
from cccdist.io.genes import ABSENT, distinct_genes
from cccdist.sketch.atlas import Atlas
from cccdist.sketch.rows import gather_rows

MOST_CELLS = 2_000_000
_GENE_SETS, _WALKS = ("all", "ligands", "receptors"), ("linear", "exact")
_CELLS_WITH_ALL_GENES, _CELLS_TO_FIT, _CELLS_PER_BATCH = 5_000, 20_000, 25_000
_RANGES = {
    "neighbours": (3, 200),
    "scales": (20, 1_000),
    "runs": (2, 1_000),
    "far_weight": (0, 1),
    "spatial_weight": (0, 100),
}


@dataclass(frozen=True)
class Search:
    genes: str
    neighbours: int
    scales: int
    runs: int
    walk: str
    far_weight: float
    spatial_weight: float
    seed: int

    def __post_init__(self) -> None:
        for name, known in (("genes", _GENE_SETS), ("walk", _WALKS)):
            if getattr(self, name) not in known:
                raise InputError(f"--{name} is {getattr(self, name)!r}; it must be one of {listing(known)}.")
        for name, (least, most) in _RANGES.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"--{name.replace('_', '-')} is {value}; it must be from {least} to {most:,}.")
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}; it must be 0 or more.")

    def require_cells(self, kept: Kept) -> None:
        kept.require(2 * (self.neighbours + 1), f"for two clusters with --neighbours {self.neighbours}")
        most = MOST_EXACT_CELLS if self.walk == "exact" else MOST_CELLS
        if len(kept) > most:
            remedy = "Use --walk linear." if self.walk == "exact" else "Keep fewer with --where, or give --levels."
            raise InputError(f"there are {len(kept):,} cells; --walk {self.walk} takes at most {most:,}. {remedy}")

    def levels(self, atlas: Atlas, kept: Kept, pairs: Pairs, space: Space | None) -> tuple[Levels, dict[str, Any]]:
        """With the columns of the tables `scales` and `scale_distances`."""
        components, depths, has_signal = self._components(atlas, kept, pairs)
        features = directions(components)
        if space:
            features = np.hstack([features, self.spatial_weight * space.scaled()], dtype=np.float32)
        graph = Graph.of(neighbour_graph(features, self.neighbours, self.far_weight, self.seed, atlas.executor))
        scan = scan_times(graph, atlas.executor, self.scales, self.runs, self.seed, exact=self.walk == "exact")
        curve = block_curve(scan)
        candidates = robust_times(scan, curve) if has_signal else []
        chosen, partitions = choose_levels(scan, candidates, components, depths)
        level = np.ma.masked_all(len(curve), int)
        level[chosen] = np.arange(1, len(chosen) + 1)
        tables = {
            "scales": {
                "time": scan.times,
                "n_clusters": scan.partitions.max(axis=1).astype(int)[scan.best] + 1,
                "stability": scan.stability,
                "nvi_within": scan.within,
                "nvi_block": curve,
                "level": level,
            },
            "scale_distances": {
                "time": np.repeat(scan.times, len(curve)),
                "other_time": np.tile(scan.times, len(curve)),
                "nvi": scan.between.ravel(),
            },
        }
        return Levels.found(partitions, scan.times[chosen]), tables

    def _components(self, atlas: Atlas, kept: Kept, pairs: Pairs) -> tuple[Array, Array, bool]:
        """Each cell's components, the log of the number of their genes that it expresses, and `are_correlated`."""
        if self.genes == "all":
            n_genes = len(names := distinct_genes(atlas.gene_names))
            columns = atlas.gene_positions(names)
            candidates = np.flatnonzero(kept.measured(columns, n_genes))
        else:
            n_genes, columns = len(pairs.genes), pairs.gene_of_column
            candidates = np.unique(pairs.subunits[getattr(pairs, self.genes)])

        def read(cells: Array | slice, genes: Array) -> Any:
            position = np.full(n_genes + 1, ABSENT, np.int32)
            position[genes] = np.arange(len(genes))
            return gather_rows(atlas, kept.codes(cells), [position[each] for each in columns], len(genes))

        sample = np.sort(np.random.default_rng([self.seed, 5]).permutation(len(kept))[:_CELLS_TO_FIT])
        batches = (read(sample[some], candidates) for some in even_slices(len(sample), _CELLS_WITH_ALL_GENES))
        genes = candidates[variable_genes(batches)]
        if len(genes) < 2:
            raise InputError(
                f"fewer than 2 of the {len(candidates):,} genes of --genes {self.genes} vary and are expressed in "
                f"{LEAST_EXPRESSING} cells, so there is nothing to cluster by. Use more genes, or give --levels."
            )
        projection = Projection.fit(read(sample, genes))
        batches = (read(cells, genes) for cells in even_slices(len(kept), _CELLS_PER_BATCH))
        parts = [(projection.apply(logs), np.log1p(np.diff(logs.indptr))) for logs in batches]
        components, depths = map(np.concatenate, zip(*parts, strict=True))
        return components, depths, are_correlated(components[sample], depths[sample], len(genes))
