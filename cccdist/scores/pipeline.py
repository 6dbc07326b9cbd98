"""From a sketch to the `interactions` table: tasks over cell types, then over their pairs."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from cccdist.arrays import Array, offsets_of
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor, defer
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.results import Part
from cccdist.scores.combinations import Combinations
from cccdist.scores.definitions import ScoreSet
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.kernels.tails import combine_scores, pair_p_values
from cccdist.scores.pool import Pool
from cccdist.scores.sides import TypeNulls, type_nulls
from cccdist.scores.table import Describer, Destination, Tested


class InteractionTable(NamedTuple):
    parts: list[Part]
    n_tests: int
    n_significant: int


def interaction_table(
    sketch: xr.Dataset, combinations: Combinations, describer: Describer, destination: Destination, executor: Executor
) -> InteractionTable:
    used, scores = combinations.used_sides(), describer.scores
    pool = Pool.of(sketch, combinations.sides.genes_of(used.any(axis=0)))
    build, expression = partial(type_nulls, pool, combinations.sides, scores), combinations.expression
    nulls = defer(build, expression.values.swapaxes(0, 1), expression.n_measured, used)

    batches, test = combinations.batches(), partial(_test_part, combinations, scores, destination)
    saved = Saved.as_(Tested, "pairs", destination.prefix)
    tested = executor.map("Testing pairs of cell types", test, range(len(batches)), batches, given=nulls, saved=saved)
    q_values = q_values_by_part(tested, combinations.n_tests)
    write = partial(destination.write, describer)
    parts = executor.map("Writing the table", write, range(len(tested)), tested, q_values)
    return InteractionTable(parts, combinations.n_tests, count_significant(q_values))


def q_values_by_part(tested: Sequence[Tested], n_tests: int) -> list[Array]:
    q_values = benjamini_hochberg(np.concatenate([part.p_value for part in tested]), n_tests)
    return np.split(q_values, np.cumsum([len(part.p_value) for part in tested])[:-1])


def count_significant(q_values: Sequence[Array]) -> int:
    return sum(int(np.count_nonzero(part < FDR_LEVEL)) for part in q_values)


def _test_part(
    combinations: Combinations,
    scores: ScoreSet,
    destination: Destination,
    nulls: list[TypeNulls],
    number: int,
    type_pairs: Array,
) -> Tested:
    by_target = np.argsort(type_pairs[:, 1], kind="stable")  # A part has few sources.
    return destination.hold(number, score_pairs(combinations, scores, nulls, type_pairs, by_target))


def score_pairs(
    combinations: Combinations, scores: ScoreSet, nulls: list[TypeNulls], type_pairs: Array, order: Array
) -> Tested:
    """The pairs are tested in `order`, which should keep nulls in the processor's cache. It changes no result."""
    chosen, n_scores = scores.as_array(), len(scores.scores)
    between = [combinations.between(source, target) for source, target in type_pairs]
    n_rows = np.array([len(rows) for rows in between], np.int64)
    numbers = np.empty((2 * n_scores + 1, n_rows.sum()))
    sources, targets = type_pairs.T
    starts = offsets_of(n_rows)
    for at in order:
        source, target, rows, start = sources[at], targets[at], between[at], starts[at]
        sender, receiver = tuple(nulls[source]), tuple(nulls[target])
        pair_p_values(combinations.sides.parts[rows], chosen, sender, receiver, source == target, numbers, start)  # type: ignore[arg-type]
    combined = combine_scores(numbers[:n_scores], numbers[n_scores:-1])
    interactions = np.concatenate([np.zeros(0, int), *between]).astype(np.int32)
    return Tested(type_pairs, n_rows, interactions, numbers, *combined)
