"""The scores and their names."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cccdist.arrays import Array
from cccdist.errors import InputError

RULES = "min", "avg"
PAIRINGS = "arithmetic", "geometric"
MOST_SUMMARIES = 20
DE_LEVEL = 0.05


class Summary(NamedTuple):
    """One number for a gene in a cell type: its mean (quantile -1), or an order statistic."""

    quantile: Fraction

    @property
    def name(self) -> str:
        return {-1: "mean", Fraction(1, 2): "median"}.get(self.quantile) or f"q{float(100 * self.quantile):g}"

    def rank_from_top(self, n: Any) -> Any:
        """Order statistic floor(q (n - 1)) + 1 of n, counted from the largest. Integers keep the floor exact."""
        return n - self.quantile.numerator * (n - 1) // self.quantile.denominator


MEAN = Summary(Fraction(-1))
DEFAULT_SUMMARIES = MEAN, *(Summary(Fraction(percent, 100)) for percent in (50, 75, 90))


class Score(NamedTuple):
    summary: Summary
    rule: int
    pairing: int

    @property
    def name(self) -> str:
        return f"{self.summary.name}_{RULES[self.rule]}_{PAIRINGS[self.pairing]}"


@dataclass(frozen=True)
class ScoreSet:
    """Some scores in a fixed order, so that the order in which they were asked for changes nothing."""

    scores: tuple[Score, ...]

    @classmethod
    def parse(cls, names: str | Sequence[str] | None) -> "ScoreSet":
        """A name that stops early stands for all that begin with it.

        >>> ScoreSet.parse("q95_min, mean_avg_geometric").names
        ['mean_avg_geometric', 'q95_min_arithmetic', 'q95_min_geometric']
        """
        if names is None:
            names = [summary.name for summary in DEFAULT_SUMMARIES]
        listed = ",".join([names] if isinstance(names, str) else names).split(",")
        chosen = cls(tuple(sorted({score for name in listed for score in _scores_named(name.strip())})))
        if len(chosen.summaries) > MOST_SUMMARIES:
            raise InputError(f"--scores has {len(chosen.summaries)} summaries; the limit is {MOST_SUMMARIES}.")
        return chosen

    @property
    def names(self) -> list[str]:
        return [score.name for score in self.scores]

    @property
    def chosen_summaries(self) -> list[Summary]:
        return sorted({score.summary for score in self.scores})

    @property
    def summaries(self) -> list[Summary]:
        """Those to compute. The mean is always the first, for `z_score`."""
        return sorted({MEAN, *self.chosen_summaries})

    def as_array(self) -> Array:
        summaries = self.summaries
        return np.array([(summaries.index(summary), rule, pairing) for summary, rule, pairing in self.scores])


def _scores_named(name: str) -> list[Score]:
    pattern = rf"(mean|median|q(\d{{1,3}}(?:\.\d{{1,3}})?))(?:_({'|'.join(RULES)})(?:_({'|'.join(PAIRINGS)}))?)?"
    found = re.fullmatch(pattern, name.casefold())
    if not found or Fraction(found[2] or 0) > 100:
        raise InputError(
            f"{name!r} is not a score. A score is {{mean,median,q75,q90}}_{{min,avg}}_{{arithmetic,geometric}}, "
            "such as mean_min_arithmetic; any quantile from q0 to q100 may stand first."
        )
    summary = MEAN if found[1] == "mean" else Summary(Fraction(found[2] or 50) / 100)
    rules = [RULES.index(found[3])] if found[3] else [0, 1]
    pairings = [PAIRINGS.index(found[4])] if found[4] else [0, 1]
    return [Score(summary, rule, pairing) for rule, pairing in itertools.product(rules, pairings)]
