"""`cccdist windows`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from cccdist.arrays import as_list
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import Executor, open_executor
from cccdist.errors import InputError
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.databases import DEFAULT_DATABASE
from cccdist.io.labels import read_labels
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.results import Part, TableWriter, named, result_writer
from cccdist.io.sources import Data
from cccdist.io.tables import Table
from cccdist.pseudotime.layout import Layout
from cccdist.pseudotime.lineages import WINDOW, Lineage, read_lineages, window_columns, with_segments
from cccdist.pseudotime.sliding import Run, Slider, envelope
from cccdist.pseudotime.trends import lineage_trends, trend_columns
from cccdist.pseudotime.variation import variation_along
from cccdist.scores.definitions import ScoreSet
from cccdist.scores.expression import Expression, Filter
from cccdist.scores.pipeline import count_significant, q_values_by_part
from cccdist.scores.selection import Pairs
from cccdist.scores.study import Study, database_for, sketch_database_genes
from cccdist.scores.table import Destination
from cccdist.sketch.atlas import open_atlas
from cccdist.sketch.slicing import SketchSlicer

_TABLES = "interactions", "windows", "trends"


def windows(
    data: Data,
    *,
    cell_type: str,
    pseudotime: str | Sequence[str],
    out: PathLike | None = None,
    size: int | None = None,
    width: float | None = None,
    step: float | None = None,
    lineage: str | Sequence[str] | None = None,
    db: Table = DEFAULT_DATABASE,
    scores: str | Sequence[str] | None = None,
    min_fraction: float = 0.1,
    min_cells: int = 10,
    pairs: Pairs | None = None,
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
    """Test sliding windows of a lineage against the other cell types: tables `interactions`, `windows` and `trends`.

    Args:
        pseudotime: The column of `obs` that orders the cells, NaN off the lineage; or one for each lineage.
        size: The cells in a window.
        width: Instead of `size`, a window's extent in pseudotime.
        step: From one window to the next, in the unit of `size` or `width`; by default a tenth of it.
        lineage: The cell types of the lineage; by default all that have a cell with a pseudotime.
        pairs: As in `run`; the window's cells are the type "window".

    The other arguments are those of `run`.

    >>> import cccdist, numpy as np
    >>> atlas = cccdist.simulate(n_cells=500, n_types=3)
    >>> atlas.obs["time"] = np.where(atlas.obs["cell_type"] == "Type 1", np.arange(500), np.nan)
    >>> result = cccdist.windows(atlas, cell_type="cell_type", pseudotime="time", size=40, step=20)
    >>> sorted(set(result.interactions["source"]))
    ['Type 2', 'Type 3', 'window']
    """
    job = fingerprint("windows", locals())
    chosen, rules = ScoreSet.parse(scores), Filter(min_cells, min_fraction)
    layout, columns, members = Layout.of(size, width, step, min_cells), as_list(pseudotime), as_list(lineage)
    with (
        result_writer(out, _TABLES, overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
    ):
        with open_atlas(data, executor, layer=layer, values=values, labels=labels) as atlas:
            types = read_labels(atlas.sources, cell_type, where)
            lineages = read_lineages(atlas.sources, types, columns, members, layout)
            _require_a_testable_window(lineages, min_cells, int(types.sizes.sum()))
            database = database_for(atlas, db)
            study = Study.of(replace(types, names=[*types.names, WINDOW]), database, rules, pairs)
            groups, places = with_segments(types, lineages)
            slicer = SketchSlicer(sketch_database_genes(atlas, groups, database))

        by_type = slicer.take(slice(0, len(types.names)))
        expression = Expression.of(by_type, chosen.summaries, rules)
        screens = []
        for each, segments in zip(lineages, map(slicer.take, places), strict=True):
            partners = expression.take(each.partners)
            slider = Slider(study, chosen, each.name, each.partners, partners, expression.n_measured.sum(axis=0))
            screens.append(_Screen(each, segments, slider, slider.runs(each, segments, executor)))
        tables, counts = _test(screens, by_type, writer.tables, executor)

        record = {
            "options": {
                "cell_type": cell_type,
                "pseudotime": columns,
                "size": layout.size,
                "width": layout.width,
                "step": layout.step,
                "lineage": [str(name) for name in members],
                "scores": chosen.names,
                "min_fraction": min_fraction,
                "min_cells": min_cells,
                "pairs": named(pairs),
                "labels": named(labels),
                "where": where,
                "seed": seed,
            },
            "inputs": atlas.describe(),
            "database": database.describe(),
            **types.describe(),
            "lineages": {each.name: each.describe(types.names) for each in lineages},
            **counts,
            "left_out": {
                **rules.cells_left_out(types),
                "windows_with_too_few_cells": sum(
                    np.count_nonzero(each.windows.sizes < min_cells) for each in lineages
                ),
                **study.genes_left_out(expression.n_measured, types.sizes),
            },
        }
        return writer.finish("windows", tables, record)


class _Screen(NamedTuple):
    lineage: Lineage
    segments: xr.Dataset
    slider: Slider
    runs: list[Run]


def _require_a_testable_window(lineages: Sequence[Lineage], min_cells: int, n_cells: int) -> None:
    for lineage in lineages:
        sizes = lineage.windows.sizes
        if sizes.max() < min_cells:
            raise InputError(
                f"the largest window of {lineage.name!r} has {sizes.max()} cells, and --min-cells is {min_cells}. "
                "Raise --width."
            )
        if sizes.min() == n_cells:
            raise InputError(f"a window holds all {n_cells:,} cells, which leaves none to compare it with. Narrow it.")


def _test(
    screens: list[_Screen], by_type: xr.Dataset, writer: TableWriter, executor: Executor
) -> tuple[dict[str, list[Part]], dict[str, Any]]:
    """The tables, and their counts for the manifest. One false discovery rate covers all windows of all lineages."""
    study, scores = screens[0].slider.study, screens[0].slider.scores
    counted = [each for screen in screens for each in executor.map("Counting tests", screen.slider.count, screen.runs)]
    n_rows, n_tests = map(int, np.sum(counted, axis=0))
    whole = Destination.of(n_rows, scores, writer, executor)
    destinations = [replace(whole, prefix=(at,)) for at in range(len(screens))]
    tested = [
        screen.slider.test(screen.runs, by_type, destination, executor)
        for screen, destination in zip(screens, destinations, strict=True)
    ]
    all_q_values = q_values_by_part([part for parts in tested for part in parts], n_tests)

    tables: dict[str, list[Part]] = {name: [] for name in _TABLES}
    trends, n_combinations = [], 0
    shown = np.unique(np.concatenate([np.unique(screen.lineage.types) for screen in screens]))
    for (lineage, segments, slider, runs), destination, parts in zip(screens, destinations, tested, strict=True):
        q_values = all_q_values[len(tables["interactions"]) :][: len(parts)]
        write = partial(slider.write, destination)
        tables["interactions"] += executor.map("Writing the table", write, range(len(runs)), runs, parts, q_values)
        tables["windows"].append(
            writer.write("windows", window_columns(lineage, study.types, shown), part=destination.prefix)
        )
        anywhere = envelope(runs)
        variation = variation_along(lineage, segments, np.flatnonzero(anywhere.expressed))
        trends.append(lineage_trends(lineage, slider, runs, parts, q_values, variation))
        n_combinations += slider.combinations(anywhere).n_tests
    columns = trend_columns(trends, n_combinations, study)
    tables["trends"].append(writer.write("trends", columns))
    n_trends = np.count_nonzero(columns["q_value"] < FDR_LEVEL)
    return tables, {
        "tests": {"measured": n_tests, "tested": n_rows, "significant": count_significant(all_q_values)},
        "trends": {"measured": n_combinations, "tested": len(columns["rank"]), "significant": n_trends},
    }
