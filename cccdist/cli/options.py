"""Options that several commands share. A command passes its options, by name, to the Python function of its name."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

Decorator = Callable[[Any], Any]


def option(name: str, metavar: str, help: str, default: Any = None, **settings: Any) -> Decorator:  # noqa: A002
    """Its type is that of its default; without one, it is text."""
    given = {} if default is None else {"default": default, "show_default": True}
    return click.option(*name.split(), metavar=metavar, help=help, **given, **settings)


def flag(name: str, help: str) -> Decorator:  # noqa: A002
    return click.option(name, is_flag=True, help=help)


def repeated(name: str, metavar: str, help: str, **settings: Any) -> Decorator:  # noqa: A002
    return option(name, metavar, help, multiple=True, callback=_list_or_none, **settings)


def arguments(name: str, help: str, *, required: bool = True) -> Decorator:  # noqa: A002
    return click.argument(name, nargs=-1, required=required, help=help, callback=_list_or_none)


def together(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda inner, decorate: decorate(inner), reversed(decorators), function)


def _list_or_none(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str] | None:
    return list(values) or None


CELL_TYPE_HELP = "The column of obs that holds the cell types."

data = arguments("data", ".h5ad, Zarr, 10x .h5 or mtx folder, or a text file of counts. Several are one atlas.")
cell_type = option("--cell-type", "COL", CELL_TYPE_HELP, required=True)
out = option("--out", "DIR", "The result folder.", required=True)
db = option(
    "--db",
    "DB",
    "cellphonedb-v4, cellphonedb-v5, liana:NAME, a CellPhoneDB zip or folder, a folder of CellChatDB tables, or a "
    "table with ligand and receptor columns.",
    "cellphonedb-v4",
)
scores = option(
    "--scores",
    "NAME,...",
    "{mean,median,q75,q90}_{min,avg}_{arithmetic,geometric}; by default all 16. Any quantile may stand first, and a "
    "name that stops early, such as q95, means all that begin with it.",
)
min_fraction = option("--min-fraction", "X", "A gene must be expressed in more than this share of a type's cells.", 0.1)
filters = together(
    min_fraction, option("--min-cells", "N", "Smaller types are not tested; their cells stay in the null.", 10)
)
pairs = option("--pairs", "FILE", "Report only these: a table of source and target, ligand and receptor, or both.")
microenvs = option("--microenvs", "FILE", "CellPhoneDB's file: report only types that share a microenvironment.")

layer = option("--layer", "NAME", "The layer to read instead of X; raw for .raw.")
values = option("--values", "KIND", "counts, normalized or log. Counts and logs are recognised without it.")
labels = option("--labels", "FILE", "A table whose columns are added to obs, joined by barcode.")
where = option("--where", "EXPR", "Keep the cells that match a pandas expression on obs.")
reading = together(layer, values, labels, where)

workers = option("--workers", "N", "Local threads; by default one for each core.", type=int)
memory = option("--memory", "SIZE", "A budget such as 8GB: the job is sized to it, or refused.")
scheduler = option("--scheduler", "ADDRESS", "A Dask scheduler to run on; by default DASK_SCHEDULER_ADDRESS, if set.")
seed = option("--seed", "N", "Seeds the commands that draw random numbers.", 0)
overwrite = flag("--overwrite", "Replace what cccdist wrote to --out before.")
quiet = flag("--quiet", "Print no progress and no summary.")
running = together(workers, memory, scheduler, seed, overwrite, quiet)
