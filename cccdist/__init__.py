"""Permutation-free cell-cell communication for single-cell atlases of any size."""

from typing import TYPE_CHECKING

from cccdist.errors import DataWarning, InputError
from cccdist.lazy import lazy_exports

if TYPE_CHECKING:
    from cccdist import deploy, mr, pl, reference
    from cccdist.conditions.comparing import compare
    from cccdist.crosschat.forests import trees
    from cccdist.crosschat.hierarchies import hierarchy
    from cccdist.crossmatch.pipeline import xmatch
    from cccdist.exporting.exports import export
    from cccdist.io.loading import Result, load
    from cccdist.prepare.ingest import ingest
    from cccdist.prepare.inspect import inspect
    from cccdist.pseudotime.screen import windows
    from cccdist.reporting.page import report
    from cccdist.scores.explain import explain
    from cccdist.scores.markers import markers
    from cccdist.scores.run import run
    from cccdist.simulation.atlas import simulate
    from cccdist.simulation.demo import demo

__version__ = "0.3.0"
__all__ = [
    "DataWarning",
    "InputError",
    "Result",
    "compare",
    "demo",
    "deploy",
    "explain",
    "export",
    "hierarchy",
    "ingest",
    "inspect",
    "load",
    "markers",
    "mr",
    "pl",
    "reference",
    "report",
    "run",
    "simulate",
    "trees",
    "windows",
    "xmatch",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Result": "io.loading:Result",
        "compare": "conditions.comparing:compare",
        "demo": "simulation.demo:demo",
        "deploy": "deploy",
        "explain": "scores.explain:explain",
        "export": "exporting.exports:export",
        "hierarchy": "crosschat.hierarchies:hierarchy",
        "ingest": "prepare.ingest:ingest",
        "inspect": "prepare.inspect:inspect",
        "load": "io.loading:load",
        "markers": "scores.markers:markers",
        "mr": "mr",
        "pl": "pl",
        "reference": "reference",
        "report": "reporting.page:report",
        "run": "scores.run:run",
        "simulate": "simulation.atlas:simulate",
        "trees": "crosschat.forests:trees",
        "windows": "pseudotime.screen:windows",
        "xmatch": "crossmatch.pipeline:xmatch",
    },
)


def __dir__() -> list[str]:
    return __all__
