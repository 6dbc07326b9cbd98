"""From a sketch to the `interactions` table: tasks over cell types, then over their pairs."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from cccdist.arrays import Array, offsets_of, weighted_slices
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor, defer
from cccdist.engine.memory import require_memory
from cccdist.io.paths import whole_file
from cccdist.io.results import Part, TableWriter, text_column
from cccdist.scores.definitions import ScoreSet
from cccdist.scores.expression import Expression
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.kernels.tails import combine_scores, pair_p_values
from cccdist.scores.pool import Pool
from cccdist.scores.selection import Selection
from cccdist.scores.sides import Sides, TypeNulls, type_nulls

# Parts are cut by rows alone, never by the number of workers, so that their bytes do not depend on it.
_ROWS_PER_PART = 10_000, 30_000
_PARTS = 8
_LARGEST_TABLE_IN_MEMORY = 200e6


@dataclass(frozen=True, eq=False)
class Combinations:
    """The (source, target, interaction) triples to test."""

    types: list[str]
    interactions: pd.DataFrame
    sides: Sides
    selection: Selection
    expression: Expression
    passing: Array
    """bool[cell type, gene]: passes every filter."""

    @cached_property
    def _passing_sides(self) -> Array:
        return self.sides.minimum(self.passing)

    @cached_property
    def _sending(self) -> Array:
        return np.ascontiguousarray(self._passing_sides[:, self.sides.ligands])

    @cached_property
    def _receiving(self) -> Array:
        return np.ascontiguousarray(self._passing_sides[:, self.sides.receptors])

    def between(self, source: int, target: int) -> Array:
        return np.flatnonzero(self._sending[source] & self._receiving[target] & self.selection.asked(source, target))

    def count(self, genes: Array) -> Array:
        """int64[source, target]: the selected interactions all of whose genes are flagged in their type."""
        sides = self.sides.minimum(genes)
        sending, receiving = sides[:, self.sides.ligands], sides[:, self.sides.receptors]
        counts = (sending & self.selection.interactions).astype(np.float32) @ receiving.T.astype(np.float32)
        for (source, target), own in self.selection.by_type_pair.items():
            counts[source, target] = (sending[source] & receiving[target])[np.unique(own)].sum()
        return counts.astype(np.int64) * self.selection.type_pairs

    def used_sides(self) -> Array:
        """bool[cell type, side]: may take part in a test."""
        asked, pairs = self.selection.interactions, self.selection.type_pairs
        used = np.zeros_like(self._passing_sides)
        for cell_type, flags in enumerate(used):
            flags[self.sides.ligands[asked & self._receiving[pairs[cell_type]].any(axis=0)]] = True
            flags[self.sides.receptors[asked & self._sending[pairs[:, cell_type]].any(axis=0)]] = True
        return used & self._passing_sides


class _Tested(NamedTuple):
    """The rows of one part. `numbers` is the output of `pair_p_values`; it is empty if it waits in a file."""

    type_pairs: Array
    n_rows: Array
    interactions: Array
    numbers: Array
    score: Array
    p_value: Array


class InteractionTable(NamedTuple):
    parts: list[Part]
    n_tests: int
    n_significant: int


def interaction_table(
    sketch: xr.Dataset, combinations: Combinations, scores: ScoreSet, writer: TableWriter, executor: Executor
) -> InteractionTable:
    counts = combinations.count(combinations.passing)
    type_pairs, n_rows = np.argwhere(counts), int(counts.sum())
    size = n_rows * 8 * (2 * len(scores.scores) + 14)
    scratch = writer.staging.scratch if writer.staging and size > _LARGEST_TABLE_IN_MEMORY else None
    if writer.staging is None:
        require_memory(
            3 * size, executor.memory, f"a table of {n_rows:,} rows", "Pass `out` to have it written instead."
        )

    used = combinations.used_sides()
    pool = Pool.of(sketch, combinations.sides.genes_of(used.any(axis=0)))
    build, expression = partial(type_nulls, pool, combinations.sides, scores), combinations.expression
    nulls = defer(build, expression.values.swapaxes(0, 1), expression.n_measured, used)

    rows_per_part = int(np.clip(n_rows // _PARTS + 1, *_ROWS_PER_PART))
    batches = [type_pairs[part] for part in weighted_slices(offsets_of(counts[counts > 0]), rows_per_part)] or [
        type_pairs
    ]
    test = partial(_test_pairs, combinations, scores, scratch)
    tested = executor.map(
        "Testing pairs of cell types",
        test,
        range(len(batches)),
        batches,
        given=nulls,
        saved=Saved.as_(_Tested, "pairs"),
    )

    n_tests = int(combinations.count(expression.testable).sum())
    q_values = benjamini_hochberg(np.concatenate([part.p_value for part in tested]), n_tests)
    by_part = np.split(q_values, np.cumsum([len(part.p_value) for part in tested])[:-1])
    write = partial(_write_part, _Describer(combinations, scores), writer)
    parts = executor.map("Writing the table", write, range(len(tested)), tested, by_part)
    return InteractionTable(parts, n_tests, int(np.count_nonzero(q_values < 0.05)))


def _test_pairs(
    combinations: Combinations,
    scores: ScoreSet,
    scratch: Path | None,
    nulls: list[TypeNulls],
    number: int,
    type_pairs: Array,
) -> _Tested:
    chosen, n_scores = scores.as_array(), len(scores.scores)
    between = [combinations.between(source, target) for source, target in type_pairs]
    n_rows = np.array([len(rows) for rows in between], np.int64)
    numbers = np.empty((2 * n_scores + 1, n_rows.sum()))
    for (source, target), rows, start in zip(type_pairs, between, offsets_of(n_rows), strict=False):
        sender, receiver = tuple(nulls[source]), tuple(nulls[target])
        pair_p_values(combinations.sides.parts[rows], chosen, sender, receiver, source == target, numbers, start)  # type: ignore[arg-type]
    combined = combine_scores(numbers[:n_scores], numbers[n_scores:-1])
    interactions = np.concatenate([np.zeros(0, int), *between]).astype(np.int32)
    if scratch is None:
        return _Tested(type_pairs, n_rows, interactions, numbers, *combined)
    # q-values need every p-value, so no part can be written before the last is tested.
    with whole_file(scratch / f"{number}.npy", scratch) as file:
        np.save(file, numbers)
    return _Tested(type_pairs, n_rows, interactions, np.zeros(0), *combined)


class _Describer:
    """Adds what is known of each row without a test."""

    def __init__(self, combinations: Combinations, scores: ScoreSet) -> None:
        self._sides, self._score_names = combinations.sides, scores.names
        self._types = text_column(combinations.types)
        self._texts = interaction_texts(combinations.interactions)
        expression = combinations.expression
        self._n, self._mean, self._fraction = map(
            self._sides.minimum, (expression.n_measured, expression.mean, expression.fraction)
        )

    def columns(self, tested: _Tested, numbers: Array, q_value: Array) -> dict[str, Any]:
        source, target = np.repeat(tested.type_pairs, tested.n_rows, axis=0).T
        ligand = source, self._sides.ligands[tested.interactions]
        receptor = target, self._sides.receptors[tested.interactions]
        columns = {
            "source": self._types.take(source),
            "target": self._types.take(target),
            **{name: column.take(tested.interactions) for name, column in self._texts.items()},
            "n_source": self._n[ligand],
            "n_target": self._n[receptor],
            "ligand_mean": self._mean[ligand],
            "receptor_mean": self._mean[receptor],
            "ligand_fraction": self._fraction[ligand],
            "receptor_fraction": self._fraction[receptor],
            "score": tested.score,
            "z_score": numbers[-1],
            "p_value": tested.p_value,
            "q_value": q_value,
        }
        for at, name in enumerate(self._score_names):
            columns |= {f"score_{name}": numbers[at], f"p_{name}": numbers[len(self._score_names) + at]}
        return columns


def _write_part(describer: _Describer, writer: TableWriter, number: int, tested: _Tested, q_value: Array) -> Part:
    numbers = tested.numbers
    if (spilled := numbers.ndim == 1) and writer.staging:
        with (writer.staging.scratch / f"{number}.npy").open("rb") as file:
            numbers = np.load(file)
    return writer.write("interactions", describer.columns(tested, numbers, q_value), part=number, keep=not spilled)


def interaction_texts(interactions: pd.DataFrame) -> dict[str, Any]:
    return {
        "interaction_id": text_column(interactions["interaction_id"]),
        "ligand_complex": text_column(["_".join(side) for side in interactions["ligand"]]),
        "receptor_complex": text_column(["_".join(side) for side in interactions["receptor"]]),
        "pathway": text_column(interactions["pathway"]),
    }
