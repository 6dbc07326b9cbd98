"""Reference panels: build, merge or import one, and test a query against it."""

from typing import TYPE_CHECKING

from cccdist.lazy import lazy_exports

if TYPE_CHECKING:
    from cccdist.reference.building import build
    from cccdist.reference.catalogue import list_panels as list  # noqa: A004
    from cccdist.reference.catalogue import load, show
    from cccdist.reference.importing import import_
    from cccdist.reference.merging import merge
    from cccdist.reference.querying import query

__all__ = ["build", "import_", "list", "load", "merge", "query", "show"]

__getattr__ = lazy_exports(
    __name__,
    {
        "build": "building:build",
        "import": "importing:import_",
        "import_": "importing:import_",
        "list": "catalogue:list_panels",
        "load": "catalogue:load",
        "merge": "merging:merge",
        "query": "querying:query",
        "show": "catalogue:show",
    },
)
