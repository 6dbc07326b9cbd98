"""`--where`: a pandas expression over the `obs` of all inputs."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress

import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import DataWarning, InputError, listing, suggestion
from cccdist.io.frames import Frame, join_columns

_QUOTED_OR_NAME = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`|(\w+)""")
_MOST_LABELS = 10_000
_TEXT, _NUMBERS = {"string"}, {"integer", "floating", "boolean"}


def evaluate(frames: Sequence[Frame], where: str) -> Array:
    """bool[the cells of all frames], of which some are true."""
    named = dict.fromkeys(filter(None, map("".join, _QUOTED_OR_NAME.findall(where))))
    columns = {name: join_columns([each.column(name) for each in frames]) for name in named if _in_all(name, frames)}
    table = pd.DataFrame(columns, index=pd.RangeIndex(sum(each.n_rows for each in frames)))
    if "index" in named:
        table.index = pd.Index(join_columns([each.column(each.index_name) for each in frames]))
    comparisons = list(_comparisons(where, list(columns)))
    for name, value in comparisons:
        _require_same_kind(where, name, columns[name], value)
    try:
        matches = table.eval(where, engine="python", local_dict={}, global_dict={})
    except Exception as error:  # A user's expression can fail in any way that Python code can.
        shared = [name for name in frames[0].columns if _in_all(name, frames)]
        raise InputError(
            f"cannot evaluate --where {where!r}: {error}. Columns in obs: {listing(shared, most=20)}. "
            "Quote text values, as in \"tissue == 'lung'\", and put names with spaces or dots in backticks."
        ) from error
    if not isinstance(matches, pd.Series) or pd.api.types.infer_dtype(matches.astype(object).head(1000)) != "boolean":
        raise InputError(f"--where {where!r} must be true or false for each cell, as in \"tissue == 'lung'\".")
    kept = matches.astype("boolean").fillna(False).to_numpy(bool)
    typos = " ".join(filter(None, (_typo(name, columns[name], value) for name, value in comparisons)))
    if not kept.any():
        raise InputError(f"no cells are left: --where {where!r} matches none. {typos}".strip())
    if typos:
        warnings.warn(f"--where may be mistyped. {typos}", DataWarning, stacklevel=2)
    return kept


def _in_all(name: str, frames: Sequence[Frame]) -> bool:
    return all(name in each.columns for each in frames)


def _comparisons(where: str, names: list[str]) -> Iterator[tuple[str, object]]:
    """Each column that is compared with a constant, or a list of them, and those."""
    alias = {name: f"_{at}" for at, name in enumerate(names)}
    name_of = {each: name for name, each in alias.items()}
    python = _QUOTED_OR_NAME.sub(lambda found: alias.get(found[1] or found[2], found[0]), where)
    with suppress(SyntaxError, ValueError):  # pandas will say what is wrong.
        for node in ast.walk(ast.parse(python.strip())):
            if isinstance(node, ast.Compare):
                column, other = sorted([node.left, node.comparators[0]], key=lambda each: type(each) is not ast.Name)
                items = other.elts if isinstance(other, ast.List | ast.Tuple) else [other]
                if name := name_of.get(ast.unparse(column)):
                    yield from ((name, each.value) for each in items if isinstance(each, ast.Constant))


def _require_same_kind(where: str, name: str, column: pd.Series, value: object) -> None:
    """No text equals a number, so `leiden != 3` would keep cluster "3"."""
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    kind = pd.api.types.infer_dtype(values)
    if (kind in _TEXT and isinstance(value, int | float)) or (kind in _NUMBERS and isinstance(value, str) and value):
        holds, remedy = "no text", "Leave out the quotes"
        if kind in _TEXT:
            holds, remedy = "text", "Put the value in quotes, or store the column as plain numbers"
        examples = listing(map(repr, column.dropna().head(1000).drop_duplicates().head(3).tolist()))
        raise InputError(
            f"--where {where!r} compares column {name!r} with {value!r}, but it holds {holds}: {examples}. {remedy}."
        )


def _typo(name: str, column: pd.Series, value: object) -> str:
    """`cell_type != 'Platelets'` keeps every Platelet. A label that is like none here may be meant for other data."""
    if not isinstance(value, str) or len(labels := column.dropna().unique()) > _MOST_LABELS or value in list(labels):
        return ""
    hint = suggestion(value, map(str, labels))
    return f"No cell has the {name} {value!r}. {hint}" if hint.endswith("?") else ""
