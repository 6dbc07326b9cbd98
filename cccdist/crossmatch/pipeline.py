"""`cccdist xmatch`."""

from typing import Any

import numpy as np
import pandas as pd

from cccdist.crossmatch.design import read_design
from cccdist.crossmatch.distances import Metric, checked_metric, metric_name
from cccdist.crossmatch.features import Features
from cccdist.crossmatch.gene_lists import Genes, read_genes
from cccdist.crossmatch.outcomes import write_tables
from cccdist.crossmatch.pairing import Pairing
from cccdist.crossmatch.schedule import Schedule
from cccdist.crossmatch.tables import is_table, table_source
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import open_executor
from cccdist.errors import InputError
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.results import result_writer
from cccdist.io.sources import NO_LAYER, Data
from cccdist.io.tables import Table
from cccdist.sketch.atlas import open_atlas

_DEFAULT_K = 100


def xmatch(
    data: "Data | pd.DataFrame",
    *,
    group: str,
    control: str | int | None = None,
    out: PathLike | None = None,
    k: int = _DEFAULT_K,
    full: bool = False,
    metric: Metric = "sqeuclidean",
    within: str | None = None,
    obsm: str | None = None,
    genes: Genes | None = None,
    gene_set: str | None = None,
    rank: bool = False,
    min_cells: int = 2,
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
    """Test whether groups of cells differ in distribution; the result's tables are `tests` and `matches`.

    Options that are not listed here are those of `cccdist.run`.

    Args:
        data: As for `run`, or a table or DataFrame with a row for each cell, whose numeric columns are the features.
        group: The column that holds the groups.
        control: The group that each other one is tested against. Without it, each is tested against the rest.
        k: A cell may be paired with its k - 1 nearest, and with those that have it among theirs.
        full: Let any two cells be paired. Memory grows with the square of the cells.
        metric: The name of one of SciPy's, or a symmetric function of two cells' features.
        within: A column, such as the cell type, in each of whose levels the groups are tested separately.
        obsm: Take the features from this entry of `obsm`.
        genes: Take only these features: names, a file that lists them, or a GMT file.
        gene_set: The set to take from a GMT file that has several.
        rank: Replace each feature by its ranks among the cells of a test.
        min_cells: A test needs this many cells on each side.
        values: "counts" are normalised and logged, "normalized" logged, and "log" used as given, whatever they are.
        seed: Decides between matchings that are equally good.

    >>> import cccdist
    >>> table = pd.DataFrame({"dose": ["none"] * 50 + ["high"] * 50, "size": np.linspace(0, 1, 100)})
    >>> tests = cccdist.xmatch(table, group="dose", control="none").tests
    >>> int(tests["cross_matches"][0]), bool(tests["p_value"][0] < 1e-12)
    (0, True)
    """
    job = fingerprint("xmatch", locals())
    if full and k != _DEFAULT_K:
        raise InputError(f"-k {k} and --full ask for different graphs. Pass one of them.")
    if obsm is not None and any(each is not None for each in (genes, layer, values)):
        raise InputError("--obsm takes an embedding as it is, so it cannot go with --genes, --layer or --values.")
    pairing = Pairing(None if full else k, checked_metric(metric), rank, seed)
    gene_names = read_genes(genes, gene_set)
    with (
        result_writer(out, ("tests", "matches"), overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
    ):
        items: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
        tabular = [at for at, item in enumerate(items) if is_table(item, has_labels=labels is not None)]
        if tabular and layer is not None:
            raise InputError(f"--layer is {layer!r}, but a table has no layers. Leave it out.")
        label_columns = [group] if within is None else [group, within]
        for at in tabular:
            items[at] = table_source(items[at], label_columns, gene_names)
        layer = layer if obsm is None else NO_LAYER
        with open_atlas(items, executor, layer=layer, values=values, labels=labels, check_values=False) as atlas:
            design = read_design(atlas.sources, group, control, within, where, min_cells)
            features = (
                Features.of_matrix(atlas, values, gene_names) if obsm is None else Features.of_embedding(atlas, obsm)
            )
            schedule = Schedule.fit(design, features, pairing, executor)
            tables, tests = write_tables(schedule.matchings(executor), design, atlas.sources, writer.tables)
        record = {
            "options": {
                "group": group,
                "control": design.control,
                "within": within,
                "k": pairing.k,
                "full": full,
                "metric": metric_name(pairing.metric),
                "obsm": obsm,
                "genes": gene_names,
                "gene_set": gene_set,
                "rank": rank,
                "min_cells": min_cells,
                "where": where,
                "seed": seed,
            },
            "inputs": atlas.describe([each.kind for each in features.values]),
            "n_cells": design.labels.sizes.sum(),
            "n_features": features.width,
            "feature_columns": atlas.gene_names[0].symbols if tabular else None,
            "estimated_memory": schedule.estimated_memory,
            "tests": {"tested": len(tests), "significant": np.count_nonzero(tests["q_value"] < FDR_LEVEL)},
            "left_out": design.left_out | {"genes_not_in_data": features.not_found},
        }
        return writer.finish("xmatch", tables, record)
