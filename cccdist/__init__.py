"""Permutation-free cell-cell communication for single-cell atlases of any size."""

from typing import TYPE_CHECKING

from cccdist.errors import DataWarning, InputError
from cccdist.lazy import lazy_exports

if TYPE_CHECKING:
    from cccdist import deploy, reference
    from cccdist.io.results import Result, load
    from cccdist.prepare.ingest import ingest
    from cccdist.prepare.inspect import inspect
    from cccdist.scores.explain import explain
    from cccdist.scores.markers import markers
    from cccdist.scores.run import run
    from cccdist.simulation.atlas import simulate
    from cccdist.simulation.demo import demo

__version__ = "0.1.0"
__all__ = [
    "DataWarning",
    "InputError",
    "Result",
    "demo",
    "deploy",
    "explain",
    "ingest",
    "inspect",
    "load",
    "markers",
    "reference",
    "run",
    "simulate",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "Result": "io.results:Result",
        "demo": "simulation.demo:demo",
        "deploy": "deploy",
        "explain": "scores.explain:explain",
        "ingest": "prepare.ingest:ingest",
        "inspect": "prepare.inspect:inspect",
        "load": "io.results:load",
        "markers": "scores.markers:markers",
        "reference": "reference",
        "run": "scores.run:run",
        "simulate": "simulation.atlas:simulate",
    },
)


def __dir__() -> list[str]:
    return __all__
