"""What differs: a query from its panel, a condition from the control, and one group of cells from another."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cccdist.io.criteria import FDR_LEVEL
from cccdist.pl import style
from cccdist.pl.rows import (
    PAIR,
    SIDES,
    Stored,
    in_turns,
    joined,
    minus_log10,
    opened,
    row_labels,
    strongest,
)

_VOLCANO = ["effect", "p_value", "q_value"]
_TREND_LOOKS = {
    "up": (style.VERMILION, "^"),
    "down": (style.BLUE, "v"),
    "both": (style.BLACK, "o"),
    "neither": (style.GREY, "s"),
}


def against_reference(result: Stored, *, top: int = 15, ax: Axes | None = None, **only: Any) -> Axes:
    """The query's ligand and receptor beside the panel's intervals, for the `top` rows that are most up and most down.

    If the rows are chosen with `trend`, or none is up or down, those of each other trend are shown too.
    """
    result = opened(result, "reference query", **only).select(in_reference=True)
    numbers = [
        f"{side}_{each}" for side in ("ligand", "receptor") for each in ("mean", "reference_mean", "low", "high")
    ]
    best = []
    for batch in result.batches("interactions", [*SIDES, *PAIR, "trend", *numbers]):
        rows = batch.to_pandas()
        shift = sum(rows[f"{side}_mean"] - rows[f"{side}_reference_mean"] for side in ("ligand", "receptor"))
        best.append(_most_shifted(rows.assign(shift=shift), top))
    rows = _most_shifted(pd.concat(best, ignore_index=True), top)
    if "trend" not in only and (changed := rows["trend"].isin(["up", "down"])).any():
        rows = rows[changed]
    if rows.empty:
        return style.nothing_to_show(ax, "No row has both its cell types in the panel.")
    rows = rows.sort_values(["trend", "shift"], ascending=False)
    texts = row_labels(rows)
    ax = style.new_axes(ax, style.room_for(texts) + 5.5, max(0.24 * len(rows), 1.4) + 1)
    for side, offset, shade in (("ligand", -0.18, "#BBBBBB"), ("receptor", 0.18, "#DDDDDD")):
        y = np.arange(len(rows)) + offset
        ax.hlines(y, rows[f"{side}_low"], rows[f"{side}_high"], shade, lw=5)
        ax.scatter(rows[f"{side}_reference_mean"], y, 25, "black", marker="|", lw=0.8, zorder=3)
        for trend, (colour, marker) in _TREND_LOOKS.items():
            at, fill = (rows["trend"] == trend).to_numpy(), colour if side == "ligand" else "white"
            ax.scatter(rows[f"{side}_mean"][at], y[at], 20, fill, marker=marker, ec=colour, zorder=4)
    style.name_ticks(ax, "y", texts)
    style.caption(ax, "The query against the panel", "Mean rank")
    keys = {trend: style.key(*look) for trend, look in _TREND_LOOKS.items() if (rows["trend"] == trend).any()}
    keys |= {"ligand (upper)": style.key("0.3"), "receptor (lower)": style.key("0.3", mfc="white")}
    keys["panel's mean\nand interval"] = style.key("#BBBBBB", "|", linestyle="-", lw=5, mec="black")
    style.legend(ax, list(keys.values()), list(keys))
    return ax


def _most_shifted(rows: pd.DataFrame, top: int) -> pd.DataFrame:
    """Of each trend. One gene that moved would fill the plot, so each interaction has a row before any has two."""
    size = (rows["shift"] * rows["trend"].map({"up": 1, "down": -1}).astype(float)).fillna(rows["shift"].abs())
    rows = rows.iloc[np.argsort(-size.to_numpy(), kind="stable")]
    return in_turns(rows, ["trend", *PAIR]).groupby("trend").head(top)


def volcano(result: Stored, *, top: int = 10, ax: Axes | None = None, **only: Any) -> Axes:
    """Effect against p-value, for a result of `compare`. The `top` significant rows are numbered and named."""
    result = opened(result, "compare", **only)
    dots = pd.concat(_distinct_dots(batch.to_pandas()) for batch in result.batches("interactions", _VOLCANO))
    if dots.empty:
        return style.nothing_to_show(ax, "No row was tested.")
    dots = dots.drop_duplicates()
    named = strongest(result.select(significant=True), top).to_pandas()
    texts = row_labels(named, ["contrast"])
    ax = style.new_axes(ax, 5.5 + max(style.room_for(texts), 1), 4.5)
    kinds = {
        f"q ≥ {FDR_LEVEL}": (~dots["is_found"], style.GREY, "."),
        "up": (dots["is_found"] & (dots["x"] > 0), *_TREND_LOOKS["up"]),
        "down": (dots["is_found"] & (dots["x"] <= 0), *_TREND_LOOKS["down"]),
    }
    for at, colour, marker in kinds.values():
        ax.scatter(dots["x"][at], dots["y"][at], 12, colour, marker=marker, lw=0, alpha=0.7, rasterized=at.sum() > 1000)
    ax.axvline(0, color=style.FAINT, linewidth=0.8, zorder=0)
    style.number_points(ax, named["effect"], minus_log10(named["p_value"]))
    style.caption(ax, "Changes from the control", "Effect (positive: higher than in the control)", "-log10 p")
    keys = [style.key(colour, marker) for _, colour, marker in kinds.values()] + [style.key("none")] * len(texts)
    style.legend(ax, keys, [*kinds, *(f"{at}  {text}" for at, text in enumerate(texts, 1))], handletextpad=0)
    return ax


def _distinct_dots(rows: pd.DataFrame) -> pd.DataFrame:
    """Millions of rows make few dots that the eye can tell apart."""
    rows = rows.dropna()
    dots = {
        "x": rows["effect"].round(3),
        "y": minus_log10(rows["p_value"]).round(2),
        "is_found": rows["q_value"] < FDR_LEVEL,
    }
    return pd.DataFrame(dots).drop_duplicates()


def cross_matches(result: Stored, *, top: int = 200, ax: Axes | None = None, **only: Any) -> Axes:
    """For each group of `xmatch`, how far it is from the control: 0 if they mix as by chance, and 1 if not at all."""
    result = opened(result, "xmatch", **only)
    tests = strongest(result.select(filters=[("p_value", ">=", 0)]), top).to_pandas()
    if tests.empty:
        return style.nothing_to_show(ax, "No group was tested.")
    tests = tests.sort_values("effect_ratio", ascending=False, kind="stable")
    texts = list(joined(tests, [name for name in ("within", "group") if name in tests], separator=": "))
    ax = style.new_axes(ax, style.room_for(texts) + 6.5, max(0.2 * len(tests), 0.8) + 1.1)
    is_found = tests["q_value"] < FDR_LEVEL
    ax.barh(range(len(tests)), tests["effect_ratio"], color=np.where(is_found, style.BLUE, style.GREY))
    for y, row in enumerate(tests.itertuples()):
        note = f" {row.cross_matches:,.0f} of {row.n_pairs:,.0f} pairs cross; log10 p = {row.log10_p:.1f}"
        inside: dict[str, Any] = {"ha": "right", "color": "white"} if row.effect_ratio > 0.55 else {}
        ax.text(row.effect_ratio, y, note + " ", va="center", fontsize=style.FONT - 1, **inside)
    ax.set_xlim(0, 1)
    style.name_ticks(ax, "y", texts)
    control = result.manifest["options"]["control"]
    title = f"Groups against {'the other cells' if control is None else style.label(control)}"
    cut = f" ({len(tests)} of {n_tests:,})" if (n_tests := len(result["tests"])) > len(tests) else ""
    style.caption(ax, title + cut, "Effect ratio (0: mixed as by chance; 1: no cross matches)")
    style.legend(
        ax, [style.key(each, "s") for each in (style.BLUE, style.GREY)], [f"q < {FDR_LEVEL}", f"q ≥ {FDR_LEVEL}"]
    )
    return ax
