"""What the plots share: colours that the colour-blind can tell apart, and sizes that follow the labels."""

import cmath
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation, Transform

# Okabe and Ito's palette, without its yellow, which is faint on white.
BLUE, VERMILION, GREEN, SKY, BLACK = "#0072B2", "#D55E00", "#009E73", "#56B4E9", "#000000"
COLOURS = BLUE, VERMILION, GREEN, "#E69F00", SKY, "#CC79A7", BLACK
LINES: list[dict[str, Any]] = [
    {"color": colour, "linestyle": dashes} for dashes in ("-", "--", ":") for colour in COLOURS
]
GREY, FAINT = "#999999", "#E6E6E6"
SEQUENTIAL, DIVERGING = "viridis_r", "RdBu_r"
FONT = 8
"""Points."""
LONGEST_LABEL = 64
_LINES_ON_A_SCREEN = 50
BESIDE_POINT: dict[str, Any] = {
    "textcoords": "offset points",
    "va": "center",
    "fontsize": FONT,
    "bbox": {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 0.5},
}
"""For `annotate`: a name that stays legible where lines pass behind it."""
_INCHES_PER_LETTER = 0.6 * FONT / 72
_INCHES_PER_LINE = 1.45 * FONT / 72


class FittedFigure(Figure):
    """A figure outside pyplot that takes the size which the plot on it asks for."""


def new_axes(ax: Axes | None, width: float, height: float) -> Axes:
    """The caller's axes as they are, or new ones in a figure of that many inches."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(width, height), layout="constrained").add_subplot()
    elif isinstance(ax.figure, FittedFigure):
        ax.figure.set_size_inches(width, height)
    ax.tick_params(labelsize=FONT)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(name: object, longest: int = LONGEST_LABEL) -> str:
    return labels([name], longest)[0]


def labels(names: Iterable[object], longest: int = LONGEST_LABEL) -> list[str]:
    """Users' text as matplotlib must get it: on one line, no formula, and short. Distinct names stay distinct.

    >>> labels(["CD4-positive, alpha-beta T cell", "CD8-positive, alpha-beta T cell", "$1"], longest=20)
    ['CD4-posit…eta T cell', 'CD8-posit…eta T cell', '\\\\$1']
    >>> labels(["a very long CD4 name that goes on", "a very long CD8 name that goes on"], longest=20)
    ['a very l…g CD4 name…', 'a very l…g CD8 name…']
    """
    # SVG cannot hold control characters.
    whole = [" ".join(re.sub(r"[\x00-\x1f]", " ", str(name)).split()) for name in names]
    short = {text: _cut_middle(text, longest) for text in whole}
    alike: dict[str, list[str]] = {}
    for text, shown in short.items():
        alike.setdefault(shown, []).append(text)
    for group in (each for each in alike.values() if len(each) > 1):
        start = max(len(os.path.commonprefix(group)) - longest // 5, 0)  # noqa: RUF071
        head = longest // 2 - 2
        short |= {text: f"{text[:head]}…{text[start : start + longest - head - 2]}…" for text in group}
    counts = Counter(short.values())
    return [(short[text] if counts[short[text]] == 1 else text).replace("$", r"\$") for text in whole]


def _cut_middle(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: (longest - 1) // 2]}…{text[-(longest // 2) :]}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def room_for(texts: Iterable[str]) -> float:
    """Inches that the longest text takes along its line."""
    return _INCHES_PER_LETTER * max(map(len, texts), default=0)


def room_for_lines(n_lines: int) -> float:
    """Inches in which that many tick labels do not touch."""
    return _INCHES_PER_LINE * n_lines


def name_ticks(ax: Axes, axis: Literal["x", "y"], texts: Sequence[str]) -> None:
    """One tick for each of `labels`' texts, at 0, 1, ...; the first is at the left or on top."""
    last = max(len(texts), 1) - 0.5
    if axis == "x":
        ax.set_xticks(range(len(texts)), texts, rotation=90)
        ax.set_xlim(-0.5, last)
    else:
        ax.set_yticks(range(len(texts)), texts)
        ax.set_ylim(last, -0.5)
        if len(texts) > _LINES_ON_A_SCREEN:  # The reader starts at the top, and must see the other axis there.
            ax.xaxis.tick_top()
            ax.xaxis.set_label_position("top")


def caption(ax: Axes, title: str, x: str = "", y: str = "") -> None:
    ax.set_title(title, fontsize=FONT + 2, loc="left")
    ax.set_xlabel(x, fontsize=FONT + 1)
    ax.set_ylabel(y, fontsize=FONT + 1)


def colour_bar(ax: Axes, mappable: ScalarMappable, title: str, *, counts: bool = False) -> None:
    """At the top right, and of one size however large the plot is."""
    bar = ax.figure.colorbar(mappable, cax=ax.inset_axes((0.15, -1.3, 0.12, 1.3), transform=_inches_from_corner(ax)))
    bar.set_label(title, fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT)
    if counts:
        bar.locator = MaxNLocator(5, integer=True)


def legend(ax: Axes, handles: Sequence[Any], texts: Sequence[str], **options: Any) -> None:
    """To the right of the axes, where it hides nothing."""
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    ax.legend(handles, texts, frameon=False, fontsize=FONT, title_fontsize=FONT, **(place | options))


def legend_below_bar(ax: Axes, handles: Sequence[Any], texts: Sequence[str], title: str) -> None:
    legend(ax, handles, texts, title=title, bbox_to_anchor=(0, -1.4), bbox_transform=_inches_from_corner(ax))


def _inches_from_corner(ax: Axes) -> Transform:
    return ax.figure.dpi_scale_trans + ScaledTranslation(1, 1, ax.transAxes)  # type: ignore[arg-type]


def number_points(ax: Axes, x: Iterable[float], y: Iterable[float]) -> None:
    """1, 2, ... beside the points, each on a line in another direction, since the best points often lie together."""
    line = {"arrowstyle": "-", "linewidth": 0.4, "shrinkA": 0, "shrinkB": 1}
    for at, point in enumerate(zip(x, y, strict=True)):
        away = cmath.rect(13, 2.4 * at)
        place: dict[str, Any] = {"xytext": (away.real, away.imag), "textcoords": "offset points", "ha": "center"}
        ax.annotate(str(at + 1), point, va="center", fontsize=FONT - 1, arrowprops=line, **place)
    ax.margins(0.08)


def key(colour: str, marker: str = "o", size: float = 6, **options: Any) -> Line2D:
    """A marker for a legend."""
    return Line2D([], [], color=colour, marker=marker, markersize=size, **{"linestyle": "", **options})


def nothing_to_show(ax: Axes | None, why: str) -> Axes:
    ax = new_axes(ax, 5, 1)
    ax.set_axis_off()
    ax.text(0.5, 0.5, why, ha="center", va="center", color=GREY, fontsize=FONT + 2, transform=ax.transAxes)
    return ax
