"""The few rows and counts that a plot needs, from a table of any size."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cccdist.errors import InputError
from cccdist.io.criteria import significance
from cccdist.io.loading import Result, load
from cccdist.io.paths import PathLike
from cccdist.io.scverse import SMALLEST_P
from cccdist.pl.style import labels

Stored: TypeAlias = Result | PathLike
SIDES = ["source", "target"]
PAIR = ["ligand_complex", "receptor_complex"]
ARROW = " → "

# Of these, the columns that a table has put its strongest rows first.
_RANKING = {
    "rank": "ascending",
    "significant": "descending",
    "pip": "descending",
    "bayes_factor": "descending",
    "q_value": "ascending",
    "log10_p": "ascending",
    "p_value": "ascending",
    "query_p_value": "ascending",
    "z_score": "descending",
    "score": "descending",
    "strength": "descending",
}


def opened(result: Stored, *commands: str, **only: Any) -> Result:
    """`result`, which must be of one of `commands`, with the rows that `Result.select(**only)` keeps."""
    result = load(result)
    if (command := result.manifest["command"]) not in commands:
        raise InputError(f"this plot is for a result of {' or '.join(commands)}, and not of {command}.")
    return load(result, **only)


def columns_of(result: Result) -> list[str]:
    return result.schema(result.main_table).names


def layers_of(result: Result) -> list[str]:
    """The columns that tell apart the rows of one combination, such as its window or its level of --split-by."""
    if "splits" in result.manifest:
        return [result.manifest["splits"]["column"]]
    return [name for name in ("lineage", "window", "contrast", "level") if name in columns_of(result)]


def findings(result: Result) -> tuple[Result, str]:
    """The significant rows and what to call them; all rows if the table holds no test."""
    if (rule := significance(columns_of(result))) is None:
        return result, "interactions"
    words = rule[1]
    return result.select(significant=True), f"{words} interactions" if words.isalpha() else f"interactions at {words}"


def counts(result: Result, by: Sequence[str]) -> pd.DataFrame:
    """The rows of the main table for each value of the columns `by`, as the column `n`."""
    total = None
    for batch in result.batches(result.main_table, by):
        part = batch.group_by(by, use_threads=False).aggregate([([], "count_all")])
        if total is not None:
            summed = pa.concat_tables([total, part]).group_by(by, use_threads=False).aggregate([("count_all", "sum")])
            part = summed.rename_columns(part.column_names)
        total = part
    return pa.table(total).rename_columns({"count_all": "n"}).to_pandas()


def strongest(
    result: Result,
    n: int,
    *,
    table: str | None = None,
    columns: Sequence[str] | None = None,
    and_of_each: Sequence[Sequence[str]] = (),
) -> pa.Table:
    """The `n` strongest rows, strongest first; with them, the strongest of each value of each set of columns."""
    table = table or result.main_table
    names = result.schema(table).names
    order = [(name, way) for name, way in _RANKING.items() if name in names]
    wanted = None if columns is None else list(dict.fromkeys([*columns, *dict(order)]))
    best = None
    for batch in result.batches(table, wanted):
        both = batch if best is None else pa.concat_tables([best, batch])
        ranked = pc.sort_indices(both, order).to_numpy() if order else np.arange(both.num_rows)
        places = [np.arange(min(n, len(ranked))), *(first_of_each(both.select(by).take(ranked)) for by in and_of_each)]
        best = both.take(ranked[np.unique(np.concatenate(places))])
    return best


def first_of_each(keys: pa.Table) -> Any:
    """The number of the first row with each value."""
    numbered = keys.append_column("#", pa.array(np.arange(keys.num_rows)))
    return numbered.group_by(keys.column_names, use_threads=False).aggregate([("#", "min")])["#_min"].to_numpy()


def in_turns(rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """The first row of each group, then the second of each, and so on."""
    return rows.iloc[np.argsort(rows.groupby(by).cumcount().to_numpy(), kind="stable")]


def joined(frame: pd.DataFrame, columns: Sequence[str], longest: int = 48, separator: str = ARROW) -> pd.Series:
    """Labels such as "NK → B", with each name shortened on its own."""
    parts = zip(*(labels(frame[name], longest) for name in columns), strict=True)
    return pd.Series([separator.join(each) for each in parts], frame.index, dtype=object)


def row_labels(rows: pd.DataFrame, layers: Sequence[str] = ()) -> list[str]:
    """Such as "CCL5 → CCR1 (NK → B)"."""
    return list(joined(rows, PAIR, 24) + " (" + joined(rows, SIDES, 40) + ")" + layer_labels(rows, layers))


def layer_labels(rows: pd.DataFrame, layers: Sequence[str]) -> Any:
    """What to add to each row's label, where the rows differ in `layers`."""
    differing = [name for name in layers if rows[name].nunique() > 1]
    return ": " + joined(rows, differing, 20, ", ") if differing else ""


def cell_types(result: Result, seen: Sequence[str]) -> list[str]:
    """The types to show, in the result's order: those `seen`, and the other tested ones unless rows were selected."""
    manifest = result.manifest
    known = list(manifest.get("cell_types", ()))
    shown = set(seen)
    if not result.criteria and manifest["command"] in ("run", "reference query", "compare"):
        shown |= set(known) - set(manifest["left_out"].get("cell_types_with_too_few_cells", ()))
    return [name for name in known if name in shown] + sorted(shown - set(known))


def minus_log10(p_values: Any) -> Any:
    return -np.log10(np.maximum(np.asarray(p_values, float), SMALLEST_P))
