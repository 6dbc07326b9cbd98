"""`cccdist compare`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from cccdist.arrays import Array, as_list
from cccdist.conditions.contrasts import Contrast
from cccdist.conditions.levels import Levels, Moments
from cccdist.conditions.models import Design
from cccdist.conditions.samples import CELLS_ARE_NOT_REPLICATES, Samples, read_covariates
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import Executor, open_executor
from cccdist.errors import InputError, listing
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.databases import DEFAULT_DATABASE
from cccdist.io.groups import Groups, read_groups
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.results import Part, named, result_writer, text_column
from cccdist.io.sources import Data
from cccdist.io.tables import Table
from cccdist.scores.expression import Filter
from cccdist.scores.selection import Pairs
from cccdist.scores.study import Study, database_for, sketch_database_genes
from cccdist.sketch.atlas import open_atlas

_TABLES = "interactions", "levels", "samples"


def compare(
    data: Data,
    *,
    cell_type: str,
    condition: str,
    control: str,
    donor: str,
    out: PathLike | None = None,
    covariate: str | Sequence[str] | None = None,
    db: Table = DEFAULT_DATABASE,
    min_fraction: float = 0.1,
    min_cells: int = 10,
    min_donors: int = 3,
    pairs: Pairs | None = None,
    microenvs: Table | None = None,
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
    """Test each condition against the control, with donors as the replicates; the main table is `interactions`.

    Args:
        condition: The column of `obs` that holds the conditions.
        control: The condition that every other is compared with.
        donor: The column of `obs` that holds the donors. One that is in both conditions is compared with itself.
        covariate: Columns of `obs` to adjust for, each with one value for a donor in a condition.
        min_fraction: A subunit's shares of expressing cells in the two conditions must add up to more than this.
        min_cells: A donor with fewer cells of a type in a condition is missing there.
        min_donors: What each condition needs for a test.

    The other arguments are those of `run`.

    >>> import cccdist, numpy as np
    >>> atlas = cccdist.simulate(n_cells=800, n_types=2)
    >>> atlas.obs["donor"], atlas.obs["dose"] = np.arange(800) // 200, np.arange(800) % 2
    >>> result = cccdist.compare(atlas, cell_type="cell_type", condition="dose", control="0", donor="donor")
    >>> int(result.interactions["n_paired"].max())
    4
    """
    job = fingerprint("compare", locals())
    rules, columns = Filter(min_cells, min_fraction), as_list(covariate)
    if min_donors < 2:
        raise InputError(f"--min-donors is {min_donors}; it must be at least 2. {CELLS_ARE_NOT_REPLICATES}")
    with (
        result_writer(out, _TABLES, overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
    ):
        with open_atlas(data, executor, layer=layer, values=values, labels=labels) as atlas:
            groups = read_groups(atlas.sources, cell_type, {"--condition": condition, "--donor": donor}, where)
            rules.require_types(groups.types, cell_type)
            samples = Samples.of(groups, control, min_donors)
            covariates, kinds = read_covariates(atlas.sources, groups, samples, columns)
            designs = {
                case: _design(groups, samples, case, covariates, columns, rules, min_donors) for case in samples.cases
            }
            database = database_for(atlas, db)
            study = Study.of(groups.types, database, rules, pairs, microenvs)
            moments = Moments.of(sketch_database_genes(atlas, groups.labels, database))

        tables: dict[str, list[Part]] = {name: [] for name in _TABLES}
        n_significant, untested = 0, {}
        for case, (members, design) in designs.items():
            levels = _levels_by_type(moments, groups, samples, members, design, study, executor)
            contrast = Contrast(samples.conditions[case], study, design, levels)
            table = contrast.columns(fitted := contrast.fit(executor))
            tables["interactions"].append(writer.tables.write("interactions", table, part=case))
            tables["levels"] += [
                writer.tables.write(
                    "levels", _level_columns(contrast, at, samples, members), part=(case, at), keep=False
                )
                for at in range(len(levels))
            ]
            n_significant += int(np.count_nonzero(table["q_value"] < FDR_LEVEL))
            untested[contrast.name] = fitted.n_untested.sum()
        tables["samples"].append(writer.tables.write("samples", _sample_columns(groups, samples, min_cells)))

        n_tests = sum(part.n_rows for part in tables["interactions"])
        record = {
            "options": {
                "cell_type": cell_type,
                "condition": condition,
                "control": samples.conditions[samples.control],
                "donor": donor,
                "covariate": kinds,
                "min_fraction": min_fraction,
                "min_cells": min_cells,
                "min_donors": min_donors,
                "pairs": named(pairs),
                "microenvs": named(microenvs),
                "labels": named(labels),
                "where": where,
                "seed": seed,
            },
            "inputs": atlas.describe(),
            "database": database.describe(),
            **groups.types.describe(),
            "donors": samples.describe(),
            "tests": {"measured": n_tests, "tested": n_tests, "significant": n_significant},
            "left_out": {
                **rules.cells_left_out(groups.types),
                **groups.left_out(),
                "cells_in_too_small_samples": groups.labels.sizes[groups.labels.sizes < min_cells].sum(),
                "combinations_with_too_few_donors": untested,
                **study.genes_left_out(groups.sum_by_type(moments.n_measured), groups.types.sizes),
            },
        }
        return writer.finish("compare", tables, record)


def _design(
    groups: Groups, samples: Samples, case: int, covariates: Array, columns: list[str], rules: Filter, min_donors: int
) -> tuple[Array, Design]:
    """The samples of a contrast, and their design. Refused if no cell type could be tested."""
    members = np.flatnonzero(np.isin(samples.condition_of, [samples.control, case]))
    design = Design(samples.donor_of[members], samples.condition_of[members] == case, covariates[members], min_donors)
    both = f"{samples.conditions[case]!r} and {samples.conditions[samples.control]!r}"
    if design.plan(np.ones(len(members), bool)) is None:
        raise InputError(
            f"the covariates ({listing(columns)}) cannot be told from the difference between {both}, or have as many "
            "terms as there are donors. Leave out those that follow the condition."
            if columns
            else f"too few donors: {both} need {min_donors} donors in both, or {min_donors} each that are not in the "
            f"other. {CELLS_ARE_NOT_REPLICATES}"
        )
    enough = np.zeros((len(groups.types.names), len(samples.donor_of)), bool)
    enough[groups.type_of, samples.sample_of_group] = groups.labels.sizes >= rules.min_cells
    if not any(design.plan(usable) for usable in enough[:, members]):
        raise InputError(
            f"too few donors: no cell type has the {rules.min_cells} cells of --min-cells in enough donors of {both}; "
            f"each needs {min_donors}, and more with covariates. {CELLS_ARE_NOT_REPLICATES} Use coarser cell types, or "
            "lower --min-cells."
        )
    return members, design


def _levels_by_type(
    moments: Moments, groups: Groups, samples: Samples, members: Array, design: Design, study: Study, executor: Executor
) -> list[Levels]:
    included = np.isin(samples.sample_of_group, members)
    by_type = [np.flatnonzero(included & (groups.type_of == at)) for at in range(len(study.types))]
    places = [np.searchsorted(members, samples.sample_of_group[own]) for own in by_type]
    levels = partial(Levels.of, is_case=design.is_case, sides=study.sides, rules=study.rules)
    return executor.map("Summing up donors", levels, map(moments.take, by_type), places)


def _level_columns(contrast: Contrast, cell_type: int, samples: Samples, members: Array) -> dict[str, Any]:
    levels, study = contrast.levels[cell_type], contrast.study
    side, sample = np.nonzero(~np.isnan(levels.level))
    return {
        "contrast": text_column([contrast.name], np.zeros(len(side), int)),
        "cell_type": text_column(study.types, np.full(len(side), cell_type)),
        "complex": text_column(study.side_names, np.flatnonzero(levels.place_of_side >= 0)[side]),
        "condition": text_column(samples.conditions, samples.condition_of[members[sample]]),
        "donor": text_column(samples.donors, samples.donor_of[members[sample]]),
        "level": levels.level[side, sample],
    }


def _sample_columns(groups: Groups, samples: Samples, min_cells: int) -> dict[str, Any]:
    return {
        "condition": text_column(samples.conditions, samples.condition_of[samples.sample_of_group]),
        "donor": text_column(samples.donors, samples.donor_of[samples.sample_of_group]),
        "cell_type": text_column(groups.types.names, groups.type_of),
        "n_cells": groups.labels.sizes,
        "enough_cells": groups.labels.sizes >= min_cells,
    }
