"""Small tables that people type or save: databases, pairs, microenvironments."""

import csv
import io
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from cccdist.errors import InputError, listing
from cccdist.io.paths import PathLike, as_path

Table: TypeAlias = PathLike | pd.DataFrame
Headings: TypeAlias = Mapping[str, Sequence[str]]
"""Our name for each column that we read, and the other headings that it may have."""

_SEPARATORS = "\t,;| "
_MOST_TITLE_ROWS = 20
_MOST_BYTES = 256 << 20


def read_table(
    table: Table,
    headings: Headings,
    *,
    needs: Sequence[Sequence[str]],
    unheaded: Callable[[list[str]], Sequence[str] | None] | None = None,
) -> pd.DataFrame:
    """The columns of `headings` as stripped text, indexed by line number.

    The header is the first row that has every column of one entry of `needs`; it also settles the
    separator. Without one, `unheaded` may name the columns from the look of the first row.
    """
    if isinstance(table, pd.DataFrame):
        cells = table.astype(object).where(table.notna(), "").to_numpy().tolist()
        rows = [(line, [str(cell).strip() for cell in row]) for line, row in enumerate([table.columns, *cells])]
        readings = [rows]
    else:
        text = read_text(as_path(table))
        readings = (_split(text, separator, table) for separator in _SEPARATORS)  # type: ignore[assignment]

    first_rows = []
    for rows in readings:
        for at, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
            columns = _recognise(cells, headings)
            if any(set(needed) <= set(columns) for needed in needs):
                return _body(rows[at + 1 :], columns, name_of(table))
        first_rows.append(rows)
    for rows in filter(None, first_rows):
        if unheaded and (named := unheaded(rows[0][1])):
            return _body(rows, list(named), name_of(table))
    seen = max((rows[0][1] for rows in first_rows[:3] if rows), key=len, default=[])
    expected = ", or ".join(" and ".join(needed) for needed in needs)
    raise InputError(f"{name_of(table)} needs a header with the columns {expected}. Its first row: {listing(seen)}.")


def name_of(table: Table) -> str:
    return "the table" if isinstance(table, pd.DataFrame) else str(table)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is larger than {_MOST_BYTES >> 20} MB, the limit for a table.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or 'it is not there'}.") from error


def _split(text: str, separator: str, name: object) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"cannot read line {reader.line_num} of {name}: {error}. Is a quote left open?") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _recognise(cells: list[str], headings: Headings) -> list[str]:
    """Our name for each cell of a header, or "". Of two headings for one column, the earlier listed wins."""
    folded = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
    columns = [""] * len(cells)
    for name, others in headings.items():
        if heading := next((heading for heading in (name, *others) if heading in folded), None):
            columns[folded.index(heading)] = name
    return columns


def _body(rows: list[tuple[int, list[str]]], columns: list[str], name: str) -> pd.DataFrame:
    rows = [(line, cells) for line, cells in rows if any(cells)]
    # R's write.table starts each row with its name, and gives that column no heading.
    if rows and all(len(cells) == len(columns) + 1 for _, cells in rows) and any(cells[-1] for _, cells in rows):
        columns = ["", *columns]
    for line, cells in rows:
        if any(cells[len(columns) :]):
            raise InputError(
                f"line {line} of {name} has {len(cells)} fields for {len(columns)} columns. "
                "Put quotes around a value that holds the separator."
            )
    return pd.DataFrame(
        {
            column: [cells[at] if at < len(cells) else "" for _, cells in rows]
            for at, column in enumerate(columns)
            if column
        },
        index=[line for line, _ in rows],
        dtype=object,
    )
