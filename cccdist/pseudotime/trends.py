"""The table `trends`: one row for each combination that any window of a lineage tested."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from cccdist.arrays import Array
from cccdist.io.criteria import FDR_LEVEL
from cccdist.io.results import text_column
from cccdist.pseudotime.curves import landmarks, smooth
from cccdist.pseudotime.lineages import Lineage
from cccdist.pseudotime.sliding import Run, Slider
from cccdist.pseudotime.variation import Variation
from cccdist.scores.fdr import benjamini_hochberg
from cccdist.scores.sides import NOTHING
from cccdist.scores.study import Study
from cccdist.scores.table import Tested

_MOST_CURVE_POINTS = 200
_WIDTHS_PER_SPAN = 4


class _Rows(NamedTuple):
    """Sources and targets are positions among the partners, or the one after them for the window."""

    source: Array
    target: Array
    interaction: Array
    n_tested: Array
    n_significant: Array
    smallest_p: Array


def lineage_trends(
    lineage: Lineage,
    slider: Slider,
    runs: list[Run],
    tested: Sequence[Tested],
    q_values: Sequence[Array],
    variation: Variation,
) -> pd.DataFrame:
    """Cell types and interactions are still numbers, and there are no q-values yet."""
    study, sides, window = slider.study, slider.study.sides, len(slider.partners)
    rows = _gather(tested, q_values, window, len(sides.parts))
    # Rows whose sides in the window are the same have the same curve, but for a factor.
    own_sides = [
        np.where(cell_type == window, side[rows.interaction], NOTHING)
        for cell_type, side in ((rows.source, sides.ligands), (rows.target, sides.receptors))
    ]
    kinds, kind = np.unique(np.column_stack(own_sides), axis=0, return_inverse=True)
    genes = [sides.genes_of(pair[pair != NOTHING]) for pair in kinds]
    p_variation = np.array([min(len(each) * variation.p_value[each].min(), 1) for each in genes])[kind]
    p_specific = np.minimum(rows.smallest_p * len(lineage.windows.starts), 1)

    curves = _curves(lineage, study, runs, variation, kinds)
    partner_means = np.vstack([sides.minimum(slider.partner_expression.mean), np.ones(len(sides.subunits))])
    factors = np.sqrt(
        partner_means[rows.source, sides.ligands[rows.interaction]]
        * partner_means[rows.target, sides.receptors[rows.interaction]]
    )
    marks = pd.DataFrame([landmarks(curve) for curve in curves], columns=["onset", "peak", "end", "shape"]).iloc[kind]
    at = {name: marks[name].to_numpy(np.int64) for name in ("onset", "peak", "end")}
    times, types = lineage.mean_times, np.append(slider.partners, len(study.types) - 1)
    points = np.unique(np.linspace(0, len(times) - 1, _MOST_CURVE_POINTS).round().astype(int))
    return pd.DataFrame(
        {
            "lineage": lineage.name,
            "source": types[rows.source],
            "target": types[rows.target],
            "interaction": rows.interaction,
            "trend": marks["shape"].to_numpy(object),
            **{name: times[windows] for name, windows in at.items()},
            **{f"{name}_window": windows for name, windows in at.items()},
            "peak_score": factors * curves[kind, at["peak"]],
            "amplitude": factors * np.ptp(curves, axis=1)[kind],
            "n_windows": rows.n_tested,
            "n_significant": rows.n_significant,
            "p_variation": p_variation,
            "p_specific": p_specific,
            "p_value": np.maximum(p_variation, p_specific),
            "curve": list((factors[:, None] * curves[:, points][kind]).astype(np.float32)),
            "curve_pseudotime": [times[points]] * len(kind),
        }
    )


def _gather(tested: Sequence[Tested], q_values: Sequence[Array], window: int, n_interactions: int) -> _Rows:
    shape = 2, window + 1, n_interactions  # Whether the window receives from a partner; the other type.
    n_tested, n_significant, smallest_p = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.ones(shape)
    for part, q_value in zip(tested, q_values, strict=True):
        source, target = np.minimum(np.repeat(part.type_pairs, part.n_rows, axis=0), window).T
        at = np.ravel_multi_index(((source < window).astype(int), np.minimum(source, target), part.interactions), shape)
        np.add.at(n_tested.ravel(), at, 1)
        np.add.at(n_significant.ravel(), at[q_value < FDR_LEVEL], 1)
        np.minimum.at(smallest_p.ravel(), at, part.p_value)
    found = receives, other, interaction = np.nonzero(n_tested)
    source, target = np.where(receives, other, window), np.where(receives, window, other)
    return _Rows(source, target, interaction, n_tested[found], n_significant[found], smallest_p[found])


def _curves(lineage: Lineage, study: Study, runs: list[Run], variation: Variation, kinds: Array) -> Array:
    """[kind, window]: the square root of the product of the sides that lie in the window."""
    genes = study.sides.genes_of(kinds[kinds != NOTHING])
    means, sizes = (
        np.vstack([getattr(run.expression, name)[:, genes] for run in runs]) for name in ("mean", "n_measured")
    )
    windows = lineage.windows
    cells_per_step = max(windows.starts[-1] - windows.starts[0], 1) / max(len(means) - 1, 1)
    widths = np.minimum(variation.scale[genes] / _WIDTHS_PER_SPAN / cells_per_step, len(means))
    smoothed = smooth(means, sizes, widths)
    curves = np.ones((len(kinds), len(means)))
    for curve, pair in zip(curves, kinds, strict=True):
        for side in pair[pair != NOTHING]:
            curve *= np.sqrt(smoothed[:, np.searchsorted(genes, study.sides.genes_of([side]))].min(axis=1))
    return curves


def trend_columns(by_lineage: Sequence[pd.DataFrame], n_tests: int, study: Study) -> dict[str, Any]:
    """The trends of all lineages, strongest first."""
    trends = pd.concat(by_lineage).sort_values(["p_value", "amplitude"], ascending=[True, False], kind="stable")
    rows = {name: trends[name].to_numpy() for name in trends}
    q_value, interaction = benjamini_hochberg(rows["p_value"].astype(float), n_tests), rows.pop("interaction")
    curves = {
        name: pa.array(list(rows.pop(name)), pa.list_(kind))
        for name, kind in (("curve", pa.float32()), ("curve_pseudotime", pa.float64()))
    }
    return {
        "rank": np.arange(1, len(trends) + 1),
        "lineage": text_column(rows.pop("lineage")),
        "source": text_column(study.types, rows.pop("source")),
        "target": text_column(study.types, rows.pop("target")),
        **{name: column.take(interaction) for name, column in study.texts.items()},
        "trend": text_column(np.where(q_value < FDR_LEVEL, rows.pop("trend"), "none").tolist()),
        **rows,
        "q_value": q_value,
        **curves,
    }
