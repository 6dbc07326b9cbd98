"""`cccdist hierarchy`."""

import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from cccdist.arrays import as_list
from cccdist.crosschat.cells import Kept
from cccdist.crosschat.levels import Levels
from cccdist.crosschat.pairs import Pairs
from cccdist.crosschat.search import Search
from cccdist.crosschat.similarity import similarity_tables
from cccdist.crosschat.space import Space, check_spatial_options
from cccdist.crosschat.specificity import specificity_tables
from cccdist.crosschat.strengths import Ends, strength_tables
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import open_executor
from cccdist.errors import DataWarning, InputError
from cccdist.io.databases import DEFAULT_DATABASE
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.results import named, result_writer
from cccdist.io.sources import Data, Source
from cccdist.io.tables import Table
from cccdist.scores.expression import Filter
from cccdist.sketch.atlas import open_atlas

_TABLES = (
    *("interactions", "pathways", "clusters", "parents", "specific_pairs", "markers"),
    *("groups", "similarity", "scales", "scale_distances", "positions"),
)
NO_STRUCTURE = "no structure was found: no partition of the cells is stable and differs in expression beyond noise."
_BYTES_PER_CELL = 1_500


def hierarchy(
    data: Data,
    *,
    out: PathLike | None = None,
    db: Table = DEFAULT_DATABASE,
    genes: str = "all",
    levels: str | Sequence[str] | None = None,
    spatial: str | None = None,
    radius: float | None = None,
    section: str | None = None,
    spatial_weight: float = 0.5,
    neighbours: int = 15,
    far_weight: float = 0.05,
    scales: int = 100,
    runs: int = 20,
    walk: str = "linear",
    min_fraction: float = 0.1,
    groups: int = 3,
    layer: str | None = None,
    values: str | None = None,
    labels: Table | None = None,
    where: str | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    quiet: bool = False,
) -> Result:
    """Cluster cells at every stable scale, and measure communication between the clusters of all levels.

    Args:
        genes: What to cluster by: "all", "ligands" or "receptors".
        levels: Columns of `obs` to take as the levels, instead of clustering.
        spatial: The key in `obsm` of the coordinates, or columns of `obs` such as "x,y".
        radius: How far ligands travel, in the units of the coordinates; by default to the first ring of neighbours.
        section: The column of `obs` that tells tissue sections apart; by default each input is one.
        spatial_weight: How much position counts beside expression in clustering.
        neighbours: For each cell, in the graph.
        far_weight: Of the links between distant cells that group well-parted types; 0 for none.
        scales: Markov times, from 0.1 to 10,000.
        runs: Of Louvain's search, at each time.
        walk: "linear", or "exact" for exp(-tL), on up to 5,000 cells.
        min_fraction: A strength is reported if every subunit is expressed in more than this share of its cluster.
        groups: Into which pairs, and pathways, are sorted by similarity.

    The other arguments are those of `run`.

    >>> import cccdist
    >>> result = cccdist.hierarchy(cccdist.simulate(n_cells=200, n_types=2, type_spread=0.5), runs=2)
    >>> result.parents["cluster"].tolist()
    ['L1-1', 'L1-2']
    """
    job = fingerprint("hierarchy", locals() | {"genes": None, "gene_set": genes})  # Here `genes` names no file.
    search = Search(genes, neighbours, scales, runs, walk, far_weight, spatial_weight, seed)
    check_spatial_options(spatial, radius, section)
    Filter(1, min_fraction)
    if groups < 1:
        raise InputError(f"--groups is {groups}; it must be at least 1.")
    with (
        result_writer(out, _TABLES, overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
    ):
        with open_atlas(data, executor, layer=layer, values=values, labels=labels) as atlas:
            given = _level_columns(levels, atlas.sources[0])
            kept = Kept.of(atlas.sources, where, given, section)
            if given:
                kept.require(2, "to compare clusters")
                given.sort(key=lambda column: len(kept.labels[column][0]))
            else:
                search.require_cells(kept)
            pairs = Pairs.of(atlas, kept, db)
            pairs.require_room(atlas, kept, _BYTES_PER_CELL)
            space = Space.of(kept, spatial, section, radius, executor.memory) if spatial else None
            found, columns = (Levels.given(kept, given), {}) if given else search.levels(atlas, kept, pairs, space)
            logs, names = pairs.read(atlas, kept), kept.name_columns()
        if len(found) == 0:
            warnings.warn(f"{NO_STRUCTURE} So there are no levels and no specific pairs.", DataWarning, stacklevel=2)

        columns |= {"clusters": names | found.cell_columns(), "parents": found.cluster_columns()}
        if space:
            columns["positions"] = names | space.columns()
        tested, specific = specificity_tables(logs, pairs, found, executor)
        ends = Ends.of(logs, pairs, found, min_fraction)
        columns |= tested | similarity_tables(pairs, found, ends, specific, groups, seed)
        tables = strength_tables(logs, pairs, found, ends, space, writer.tables, executor)
        tables |= {name: [writer.tables.write(name, columns[name])] for name in _TABLES if name in columns}

        record = {
            "options": {
                **asdict(search),
                "levels": given or None,
                "spatial": spatial,
                "radius": space.radius if space else None,
                "section": section,
                "min_fraction": min_fraction,
                "groups": groups,
                "labels": named(labels),
                "where": where,
            },
            **pairs.describe(atlas, kept),
            "levels": [_describe_level(found, at, given, space) for at in range(len(found))],
        }
        return writer.finish("hierarchy", tables, record)


def _level_columns(levels: str | Sequence[str] | None, source: Source) -> list[str]:
    """A comma parts columns, unless it is in a column's name."""
    parts = ([name] if name in source.obs.columns else name.split(",") for name in as_list(levels))
    return list(dict.fromkeys(name if name in source.obs.columns else name.strip() for each in parts for name in each))


def _describe_level(levels: Levels, at: int, given: list[str], space: Space | None) -> dict[str, Any]:
    return {
        "level": at + 1,
        "n_clusters": len(levels.level_names[at]),
        **({"column": given[at]} if given else {"time": np.float64(levels.times[at])}),
        **({"coherence": space.coherence(levels.labels[at])} if space else {}),
    }
