"""Permutation-free cell-cell communication for single-cell atlases of any size."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from cccdist.errors import DataWarning, InputError

if TYPE_CHECKING:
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
    "explain",
    "ingest",
    "inspect",
    "load",
    "markers",
    "run",
    "simulate",
]

# Imported on first use, so that `cccdist --help` does not wait for numba and pandas.
_MODULE_OF = {
    "Result": "io.results",
    "demo": "simulation.demo",
    "explain": "scores.explain",
    "ingest": "prepare.ingest",
    "inspect": "prepare.inspect",
    "load": "io.results",
    "markers": "scores.markers",
    "run": "scores.run",
    "simulate": "simulation.atlas",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'cccdist' has no attribute {name!r}")
    return getattr(import_module(f"cccdist.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
