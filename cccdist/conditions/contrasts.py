"""One condition against the control, for every combination of source, target and interaction."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from cccdist.arrays import Array, even_slices
from cccdist.conditions.levels import Levels
from cccdist.conditions.models import Design, Fit, Plan
from cccdist.conditions.moderation import moderate, pool_estimates
from cccdist.engine.checkpoints import Saved
from cccdist.engine.executor import Executor
from cccdist.io.results import text_column
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.kernels.distribution import SMALLEST_P
from cccdist.scores.study import Study

_TYPE_PAIRS_PER_TASK = 250
# A side drives a change that it makes this share of.
_DRIVING_SHARE = 0.75
_COUNTS = "source", "target", "interaction", "n_control", "n_case", "n_paired"
_SHARES = "ligand_fraction_control", "ligand_fraction_case", "receptor_fraction_control", "receptor_fraction_case"


class Fitted(NamedTuple):
    """The last axis is the rows, but for `n_untested`."""

    counts: Array
    """As `_COUNTS` names them."""
    reported: Array
    fractions: Array
    scores: Array
    """Their mean in the control, and in the case."""
    fits: Array
    """[paired or unpaired, field of `Fit`, row]; NaN without that model."""
    n_untested: Array
    """Numbers, which add up to that of the reported combinations that are expressed, but not in enough donors."""

    @classmethod
    def empty(cls, n_untested: int = 0) -> "Fitted":
        counts, fits = np.zeros((len(_COUNTS), 0), np.int64), np.zeros((2, len(Fit._fields), 0))
        return cls(
            counts, np.zeros(0, bool), np.zeros((len(_SHARES), 0)), np.zeros((2, 0)), fits, np.array([n_untested])
        )

    @classmethod
    def join(cls, parts: list["Fitted"]) -> "Fitted":
        return cls(*(np.concatenate(field, axis=-1) for field in zip(cls.empty(), *parts, strict=True)))


@dataclass(frozen=True, eq=False)
class Contrast:
    name: str
    study: Study
    design: Design
    levels: list[Levels]
    """By cell type."""

    def fit(self, executor: Executor) -> Fitted:
        """All combinations, reported or not: they share a prior, and `--pairs` must change no p-value."""
        type_pairs = np.argwhere(np.ones_like(self.study.selection.type_pairs))
        batches = [type_pairs[part] for part in even_slices(len(type_pairs), _TYPE_PAIRS_PER_TASK)]
        saved = Saved.as_(Fitted, "contrast", self.name)
        return Fitted.join(executor.map("Fitting models", partial(Contrast._fit_batch, self), batches, saved=saved))

    def _fit_batch(self, type_pairs: Array) -> Fitted:
        plans: dict[bytes, Plan | None] = {}
        return Fitted.join([part for source, target in type_pairs for part in self._fit_pair(source, target, plans)])

    def _fit_pair(self, source: int, target: int, plans: dict[bytes, Plan | None]) -> Iterator[Fitted]:
        sides, sender, receiver = self.study.sides, self.levels[source], self.levels[target]
        ligands, receptors = sender.place_of_side[sides.ligands], receiver.place_of_side[sides.receptors]
        chosen = np.flatnonzero((ligands >= 0) & (receptors >= 0))
        reported = self.study.selection.asked(source, target) & self.study.selection.type_pairs[source, target]
        usable = ~np.isnan(sender.level[ligands[chosen]] + receiver.level[receptors[chosen]])
        # Only inputs that measured different genes make the usable samples differ between interactions.
        for pattern in usable[:1] if (usable == usable[:1]).all() else np.unique(usable, axis=0):
            rows = chosen[(usable == pattern).all(axis=1)]
            if (key := pattern.tobytes()) not in plans:
                plans[key] = self.design.plan(pattern)
            if (plan := plans[key]) is None:
                yield Fitted.empty(reported[rows].sum())
                continue
            ligand, receptor = sender.level[ligands[rows]], receiver.level[receptors[rows]]
            noise = (sender.noise[ligands[rows]] + receiver.noise[receptors[rows]]) / 4
            fits = np.full((2, len(Fit._fields), len(rows)), np.nan)
            for kind, model in plan.models.items():
                fits[kind] = model.fit(ligand, receptor, noise)
            counts = np.array(
                np.broadcast_arrays(source, target, rows, len(plan.control), len(plan.case), plan.n_paired)
            )
            fractions = np.hstack([sender.fraction[ligands[rows]], receiver.fraction[receptors[rows]]]).T
            scores = np.array([(ligand + receptor)[:, arm].mean(axis=1) / 2 for arm in (plan.control, plan.case)])
            yield Fitted(counts, reported[rows], fractions, scores, fits, rows[:0])

    def columns(self, fitted: Fitted) -> dict[str, Any]:
        variances, dfs = _moderated(fitted)[..., fitted.reported]
        fitted = Fitted._make([*(field[..., fitted.reported] for field in fitted[:-1]), fitted.n_untested])
        counts, study = dict(zip(_COUNTS, fitted.counts, strict=True)), self.study
        fit = Fit(*fitted.fits.swapaxes(0, 1))
        weights, (variance, df) = pool_estimates(variances * fit.unscaled, dfs)
        ligand, receptor = (np.nansum(weights * each, axis=0) for each in (fit.ligand_effect, fit.receptor_effect))
        effect, error = (ligand + receptor) / 2, np.sqrt(variance)
        p_value = np.maximum(2 * special.stdtr(df, -abs(effect) / error), SMALLEST_P)
        margin = special.stdtrit(df, 0.975) * error
        drives = [side * effect > 2 * _DRIVING_SHARE * effect**2 for side in (ligand, receptor)]
        return {
            "contrast": text_column([self.name], np.zeros(len(effect), int)),
            "source": text_column(study.types, counts.pop("source")),
            "target": text_column(study.types, counts.pop("target")),
            **{name: column.take(counts["interaction"]) for name, column in study.texts.items()},
            **{name: column for name, column in counts.items() if name != "interaction"},
            "score_control": fitted.scores[0],
            "score_case": fitted.scores[1],
            "effect": effect,
            "effect_low": effect - margin,
            "effect_high": effect + margin,
            "t": effect / error,
            "df": df,
            "p_value": p_value,
            "q_value": benjamini_hochberg(p_value),
            "ligand_log2_fold_change": ligand,
            "receptor_log2_fold_change": receptor,
            "driver": text_column(["both", "ligand", "receptor"], drives[0] + 2 * drives[1]),
            **dict(zip(_SHARES, fitted.fractions, strict=True)),
        }


def _moderated(fitted: Fitted) -> Array:
    """[variance or degrees of freedom, paired or unpaired, row]."""
    fit = Fit(*fitted.fits.swapaxes(0, 1))
    moderated = np.full((2, *fit.df.shape), np.nan)
    # Donors differ by a factor, which the logarithm of 1 + mean passes on only where the mean is well above 0.
    visible = np.log(np.maximum(1 - 2 ** -fitted.scores.mean(axis=0), 1e-3))
    for kind, rows in enumerate(~np.isnan(fit.df)):
        predictors = np.column_stack([np.log(np.maximum(fit.noise[kind, rows], 1e-8)), visible[rows]])
        moderated[:, kind, rows] = moderate(fit.variance[kind, rows], fit.df[kind, rows], predictors)
    return moderated
