"""Test the windows of one lineage, a run of neighbours in each task."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import xarray as xr

from cccdist.arrays import Array, even_slices
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor, defer
from cccdist.io.results import Part, text_column
from cccdist.pseudotime.lineages import WINDOW, Lineage
from cccdist.scores.combinations import Combinations
from cccdist.scores.definitions import ScoreSet
from cccdist.scores.expression import Expression
from cccdist.scores.pipeline import score_pairs
from cccdist.scores.pool import Pool
from cccdist.scores.sides import TypeNulls, side_values, type_nulls
from cccdist.scores.study import Study
from cccdist.scores.table import Describer, Destination, Tested
from cccdist.sketch.slicing import SketchSlicer

_TYPE_PAIRS_PER_RUN = 1_000
_MOST_WINDOWS_PER_RUN = 64


class Run(NamedTuple):
    """Neighbouring windows."""

    first: int
    expression: Expression


@dataclass(frozen=True, eq=False)
class Slider:
    """In its tests, the cell types are the lineage's partners and then the windows of a run."""

    study: Study
    """Its last cell type is WINDOW."""
    scores: ScoreSet
    lineage_name: str
    partners: Array
    partner_expression: Expression
    pool_sizes: Array

    def runs(self, lineage: Lineage, segments: xr.Dataset, executor: Executor) -> list[Run]:
        firsts, ends = lineage.segments(lineage.windows)
        length = int(np.clip(_TYPE_PAIRS_PER_RUN // (2 * len(self.partners) + 1), 1, _MOST_WINDOWS_PER_RUN))
        slicer, parts = SketchSlicer(segments), even_slices(len(firsts), length)
        covered = [slice(firsts[part.start], ends[part.stop - 1]) for part in parts]
        ranges = [(firsts[part] - own.start, ends[part] - own.start) for part, own in zip(parts, covered, strict=True)]
        expressions = executor.map("Sliding windows", self._slide, map(slicer.take, covered), ranges)
        return [Run(part.start, each) for part, each in zip(parts, expressions, strict=True)]

    def _slide(self, segments: xr.Dataset, ranges: tuple[Array, Array]) -> Expression:
        windows = SketchSlicer(segments).slide(*ranges)
        return Expression.of(windows, self.scores.summaries, self.study.rules, self.pool_sizes)

    def combinations(self, windows: Expression) -> Combinations:
        is_window = np.arange(len(self.partners) + len(windows.n_measured)) >= len(self.partners)
        types = np.concatenate([self.partners, np.full(len(windows.n_measured), len(self.study.types) - 1)])
        allowed = (is_window[:, None] != is_window) | np.diag(is_window)
        expression = Expression.join([self.partner_expression, windows])
        return Combinations(
            self.study.sides, self.study.selection.among(types, allowed), expression, expression.expressed
        )

    def count(self, run: Run) -> tuple[int, int]:
        """Its rows, and the tests that they stand for."""
        combinations = self.combinations(run.expression)
        return int(combinations.n_rows.sum()), combinations.n_tests

    def test(self, runs: list[Run], by_type: xr.Dataset, destination: Destination, executor: Executor) -> list[Tested]:
        """`by_type` is the sketch of all labelled cells, which every null is drawn from."""
        usual = self.combinations(envelope(runs))
        used, expression = usual.used_sides(), usual.expression
        pool = Pool.of(by_type, self.study.sides.genes_of(used.any(axis=0)))
        used[-1] &= self.study.sides.minimum(self.study.rules.testable(expression.n_measured[-1], self.pool_sizes))
        build = partial(type_nulls, pool, self.study.sides, self.scores)
        nulls = defer(build, expression.values.swapaxes(0, 1), expression.n_measured, used)
        test, saved = (
            partial(self._test_run, pool, expression.n_measured[-1], destination),
            Saved.as_(Tested, "windows", destination.prefix),
        )
        return executor.map("Testing windows", test, range(len(runs)), runs, given=nulls, saved=saved)

    def _test_run(
        self, pool: Pool, usual_sizes: Array, destination: Destination, given: list[TypeNulls], number: int, run: Run
    ) -> Tested:
        *nulls, usual = given
        combinations, sides = self.combinations(run.expression), self.study.sides
        for values, sizes in zip(run.expression.values.swapaxes(0, 1), run.expression.n_measured, strict=True):
            if np.array_equal(sizes, usual_sizes):
                nulls.append(usual._replace(observed=side_values(sides, values)))
            else:
                nulls.append(type_nulls(pool, sides, self.scores, values, sizes, combinations.used_by(len(nulls))))
        type_pairs = np.argwhere(combinations.n_rows)
        by_window = type_pairs[np.argsort(type_pairs.max(axis=1), kind="stable")]
        by_partner = np.lexsort([by_window[:, 0] < by_window[:, 1], by_window.min(axis=1)])  # Windows share nulls.
        return destination.hold(number, score_pairs(combinations, self.scores, nulls, by_window, by_partner))

    def write(self, destination: Destination, number: int, run: Run, tested: Tested, q_value: Array) -> Part:
        n_windows, study = len(run.expression.n_measured), self.study
        types = [*(study.types[at] for at in self.partners), *[WINDOW] * n_windows]
        leading = {
            "lineage": text_column([self.lineage_name] * len(types)),
            "window": pa.array(np.arange(-len(self.partners), n_windows) + run.first),
        }
        expression = Expression.join([self.partner_expression, run.expression])
        describer = Describer(self.scores, study.sides, study.texts, types, expression, leading)
        return destination.write(describer, number, tested, q_value)


def envelope(runs: list[Run]) -> Expression:
    """A window of the commonest size that expresses all that any window does, so that its nulls serve them all."""
    sizes = Counter(
        row.tobytes() for run in runs for row in run.expression.n_measured[run.expression.testable.any(axis=1)]
    )
    first = runs[0].expression.take(np.array([0]))
    usual = np.frombuffer(sizes.most_common(1)[0][0], np.int64)[None].copy() if sizes else first.n_measured
    testable = np.any([run.expression.testable.any(axis=0) for run in runs], axis=0)
    expressed = np.any([run.expression.expressed.any(axis=0) for run in runs], axis=0)
    return replace(
        first,
        values=np.max([run.expression.values.max(axis=1) for run in runs], axis=0)[:, None],
        n_measured=usual,
        testable=testable[None],
        expressed=expressed[None],
    )
