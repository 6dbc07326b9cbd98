"""`cccdist markers`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cccdist.arrays import Array, even_slices
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import open_executor
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.genes import ABSENT, distinct_genes
from cccdist.io.labels import Labels, read_labels
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.results import named, result_writer, text_column
from cccdist.io.sources import Data
from cccdist.io.tables import Table
from cccdist.scores.definitions import ScoreSet
from cccdist.scores.expression import Expression, Filter
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.genes import gene_tests
from cccdist.sketch.atlas import Atlas, open_atlas
from cccdist.sketch.budget import fit_sketch, fixed_memory, sketch_memory
from cccdist.sketch.histograms import sketch_atlas

# Histograms of all genes can outgrow memory, so the genes are split over as many scans as keep them below this.
_LARGEST_SKETCH = 4e9
_MOST_SCANS = 200


def markers(
    data: Data,
    *,
    cell_type: str,
    out: PathLike | None = None,
    scores: str | Sequence[str] | None = None,
    min_fraction: float = 0.1,
    min_cells: int = 10,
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
    """Test every gene in every cell type against the label permutation; the result has the table `markers`.

    Options are those of `run`. Of a score, only the summary matters here: "mean,q90" is enough.
    """
    job = fingerprint("markers", locals())
    chosen, rules = ScoreSet.parse(scores), Filter(min_cells, min_fraction)
    with (
        result_writer(out, ["markers"], overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
        open_atlas(data, executor, layer=layer, values=values, labels=labels) as atlas,
    ):
        cells = read_labels(atlas.sources, cell_type, where)
        rules.require_types(cells, cell_type)
        genes = distinct_genes(atlas.gene_names)
        gene_of_column = atlas.gene_positions(genes)
        batches = [
            _test_genes(atlas, cells, genes, batch, gene_of_column, chosen, rules)
            for batch in _gene_batches(atlas, len(cells.names), len(genes))
        ]
        columns = {name: np.concatenate([part[name] for part, _ in batches]) for name in batches[0][0]}
        order = np.lexsort([columns["gene"], columns["cell_type"]])
        table: dict[str, Any] = {name: column[order] for name, column in columns.items()}
        n_tests = sum(count for _, count in batches)
        table["q_value"] = benjamini_hochberg(table["p_value"], n_tests)
        n_significant = np.count_nonzero(table["q_value"] < FDR_LEVEL)
        table["cell_type"] = text_column(cells.names, table["cell_type"])
        table["gene"] = text_column(genes, table["gene"])
        record = {
            "options": {
                "cell_type": cell_type,
                "scores": [summary.name for summary in chosen.chosen_summaries],
                "min_fraction": min_fraction,
                "min_cells": min_cells,
                "labels": named(labels),
                "where": where,
                "seed": seed,
            },
            "inputs": atlas.describe(),
            **cells.describe(),
            "tests": {"measured": n_tests, "tested": len(order), "significant": n_significant},
            "left_out": rules.cells_left_out(cells),
        }
        return writer.finish("markers", {"markers": [writer.tables.write("markers", table)]}, record)


def _gene_batches(atlas: Atlas, n_types: int, n_genes: int) -> list[slice]:
    room = max(min(_LARGEST_SKETCH, 0.9 * (atlas.executor.memory - fixed_memory(atlas, 1))), 1)
    n_scans = min(math.ceil(sketch_memory(atlas, n_types, n_genes) / room), _MOST_SCANS)
    size = math.ceil(n_genes / n_scans)
    fit_sketch(atlas, n_types, size)
    return even_slices(n_genes, size)


def _test_genes(
    atlas: Atlas,
    labels: Labels,
    genes: list[str],
    batch: slice,
    gene_of_column: list[Array],
    chosen: ScoreSet,
    rules: Filter,
) -> tuple[dict[str, Array], int]:
    """The table's columns for a batch of genes, and the number of tests that they stand for."""
    in_batch = [np.where((batch.start <= at) & (at < batch.stop), at - batch.start, ABSENT) for at in gene_of_column]
    sketch = sketch_atlas(atlas, labels, genes[batch], in_batch)
    expression = Expression.of(sketch, chosen.summaries, rules)
    tests = gene_tests(sketch, expression, chosen.chosen_summaries, atlas.executor)
    score, p_value = tests.combined()
    at = tests.cell_type, tests.gene
    columns = {
        "cell_type": tests.cell_type,
        "gene": tests.gene + batch.start,
        "n_cells": expression.n_measured[at],
        "mean": expression.mean[at],
        "fraction": expression.fraction[at],
        "score": score,
        "z_score": tests.z_score,
        "p_value": p_value,
        "q_value": p_value,  # Holds the column's place until all batches are in.
    }
    for summary, scores, p_values in zip(chosen.chosen_summaries, tests.scores, tests.p_values, strict=True):
        columns |= {f"score_{summary.name}": scores, f"p_{summary.name}": p_values}
    return columns, int(expression.testable.sum())
