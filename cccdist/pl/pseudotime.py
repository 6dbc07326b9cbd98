"""Plots over pseudotime."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cccdist.errors import InputError, suggestion
from cccdist.io.criteria import FDR_LEVEL
from cccdist.pl import style
from cccdist.pl.rows import PAIR, Stored, in_turns, opened, row_labels, strongest

_CANDIDATES = 5_000
_NO_TREND = "No window tested any interaction."


def pseudotime_curves(
    result: Stored, *, top: int = 7, lineage: str | None = None, ax: Axes | None = None, **only: Any
) -> Axes:
    """The smoothed scores of the `top` trends of a lineage, by default the first. `only` selects among `trends`."""
    trends, axis = _best_trends(result, top, lineage, only)
    if trends.empty:
        return style.nothing_to_show(ax, _NO_TREND)
    texts = _labels(trends)
    ax = style.new_axes(ax, 5.5 + style.room_for(texts), max(3.6, 0.2 * len(texts)))
    lines = [
        ax.plot(row.curve_pseudotime, row.curve, marker="o" if len(row.curve) < 20 else "", ms=3, **look)[0]
        for row, look in zip(trends.itertuples(), cycle(style.LINES))
    ]
    ax.set_ylim(bottom=0)
    style.caption(ax, "Strongest trends", axis, "Smoothed score")
    style.legend(ax, lines, texts)
    return ax


def pseudotime_heatmap(
    result: Stored, *, top: int = 40, lineage: str | None = None, ax: Axes | None = None, **only: Any
) -> Axes:
    """The `top` trends of a lineage in the order of their peaks, each as a share of its own peak."""
    trends, axis = _best_trends(result, top, lineage, only)
    if trends.empty:
        return style.nothing_to_show(ax, _NO_TREND)
    trends = trends.sort_values(["peak", "onset"], kind="stable")
    texts, curves = _labels(trends), np.stack(trends["curve"])
    ax = style.new_axes(ax, 5.5 + style.room_for(texts), max(style.room_for_lines(len(texts)) * 1.15, 1.5) + 0.9)
    shares = curves / np.maximum(curves.max(axis=1, keepdims=True), 1e-30)
    times = np.asarray(trends["curve_pseudotime"].iloc[0])
    edges = (
        np.r_[times[0], (times[1:] + times[:-1]) / 2, times[-1]]
        if np.ptp(times)
        else times[0] + np.linspace(-0.5, 0.5, len(times) + 1)
    )
    mesh = ax.pcolormesh(
        edges, np.arange(len(texts) + 1) - 0.5, shares, cmap="viridis", vmin=0, vmax=1, rasterized=True
    )
    style.name_ticks(ax, "y", texts)
    style.caption(ax, "Strongest trends, in the order of their peaks", axis)
    style.colour_bar(ax, mesh, "share of the peak")
    return ax


def _best_trends(result: Stored, top: int, lineage: str | None, only: dict[str, Any]) -> tuple[pd.DataFrame, str]:
    result = opened(result, "windows")
    known = list(result.manifest["lineages"])
    if (lineage := lineage or known[0]) not in known:
        raise InputError(f"lineage {lineage!r} is not in this result. {suggestion(lineage, known)}")
    trends = strongest(result.select("trends", lineage=lineage, **only), _CANDIDATES, table="trends").to_pandas()
    if (is_found := trends["q_value"] < FDR_LEVEL).any() and not only:
        trends = trends[is_found]
    # An interaction has the same curve with every partner, but for a factor.
    axis = "Pseudotime" if lineage.casefold() == "pseudotime" else f"Pseudotime ({style.label(lineage)})"
    return in_turns(trends, PAIR).head(top), axis


def _labels(trends: pd.DataFrame) -> list[str]:
    return [text + " n.s." * (not q < FDR_LEVEL) for text, q in zip(row_labels(trends), trends["q_value"], strict=True)]
