"""Export functions that are imported on first use, so that `cccdist --help` does not wait for numba."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_exports(package: str, places: Mapping[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. A place is "module:function", or "module" to export the module itself."""

    def find(name: str) -> Any:
        if name not in places:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module_name, _, attribute = places[name].partition(":")
        module = import_module(f"{package}.{module_name}")
        return getattr(module, attribute) if attribute else module

    return find
