"""Plots as images inside the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib.style
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.layout_engine import ConstrainedLayoutEngine

from cccdist import pl
from cccdist.io.loading import Result
from cccdist.pl.style import FittedFigure
from cccdist.reporting.kinds import Kind

_PIXELS_PER_INCH = 100
_MOST_LINEAGES = 6
_ROOM = 5_000_000
"""Bytes that the pictures of a page may take together."""
# The browser draws the text, in fonts that have every script. Without a salt, each file would get other ids.
_SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "cccdist"}


class Picture(NamedTuple):
    name: str
    title: str
    width: int
    height: int
    data: str
    """SVG in base 64; empty if it is too large for the page."""


def pictures(result: Result, kind: Kind) -> list[Picture]:
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawn = [_draw(result, name, options) for name in kind.plots.split() for options in _variants(result, name)]
    while sum(sizes := [len(each.data) for each in drawn]) > _ROOM:
        largest = sizes.index(max(sizes))
        drawn[largest] = drawn[largest]._replace(data="")
    return drawn


def _variants(result: Result, name: str) -> Iterator[dict[str, Any]]:
    if name.startswith("pseudotime"):
        yield from ({"lineage": each} for each in list(result.manifest["lineages"])[:_MOST_LINEAGES])
    elif name == "spatial_map":
        yield from ({"level": each["level"]} for each in result.manifest["levels"] if "coherence" in each)
    elif name == "similarity":
        yield from ({"kind": each} for each in result.groups["kind"].unique())
    elif name == "merged_trees":
        yield from ({"side": each} for each in result.merged["side"].unique())
    else:
        yield {}


def _draw(result: Result, name: str, options: dict[str, Any]) -> Picture:
    figure, file = FittedFigure(dpi=72), io.BytesIO()
    ax = getattr(pl, name)(result, ax=figure.add_subplot(), **options)
    # A figure that has the layout as its own is drawn twice when it is saved.
    FigureCanvasSVG(figure)
    ConstrainedLayoutEngine().execute(figure)
    figure.savefig(file, format="svg", dpi=120, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    data = base64.b64encode(file.getvalue()).decode()
    width, height = (round(inches * _PIXELS_PER_INCH) for inches in figure.get_size_inches())
    return Picture(name, ax.get_title("left") or name, width, height, data)
