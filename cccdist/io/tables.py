"""Small tables that people type or save: databases, pairs, microenvironments."""

import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TypeAlias

import pandas as pd
from isal import igzip

from cccdist.errors import InputError, listing
from cccdist.io.paths import PathLike, as_path
from cccdist.io.stores import InflateError

Table: TypeAlias = PathLike | pd.DataFrame
Headings: TypeAlias = Mapping[str, Sequence[str]]
"""Our name for each column that we read, and the other headings that it may have."""
Rows: TypeAlias = list[tuple[int, list[str]]]

TOTALS = "total", "totals", "sum", "grand_total"
FENCE = "```"
_NOTHING = {"", ".", "na", "n/a", "#n/a", "nan", "<na>", "null"}
_SEPARATORS = "\t,;| "
MOST_TITLE_ROWS = 20
_INVISIBLE = str.maketrans("\xa0\u2009\u202f", "   ", "\u200b\ufeff\x00")
BLOCK_BYTES = 16 << 20
_MOST_BYTES = 256 << 20
_MOST_LINES_IN_A_CELL = 100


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
    first_rows = []
    for separator, rows in _readings(table):
        for at, (_, cells) in enumerate(rows[:MOST_TITLE_ROWS]):
            columns = _recognise(cells, headings)
            if any(set(needed) <= set(columns) for needed in needs):
                # Files that were joined repeat their header.
                return _body([row for row in rows[at + 1 :] if row[1] != cells], columns, separator, name_of(table))
        first_rows.append((separator, rows))
    for separator, rows in first_rows:
        if rows and unheaded and (named := unheaded(rows[0][1])):
            return _body(rows, list(named), separator, name_of(table))
    seen = max((rows[0][1] for _, rows in first_rows[:3] if rows), key=len, default=[])
    expected = ", or ".join(" and ".join(needed) for needed in needs)
    raise InputError(f"{name_of(table)} needs a header with the columns {expected}. Its first row: {listing(seen)}.")


def _readings(table: Table) -> Iterator[tuple[str, Rows]]:
    """The rows under each separator in turn."""
    if (frame := in_memory(table)) is None:
        text = read_text(as_path(table))
        yield from ((separator, split_rows(text, separator, table)) for separator in _SEPARATORS)
    else:
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
        yield "", [(line, [str(cell).strip() for cell in row]) for line, row in enumerate([frame.columns, *cells])]


def name_of(table: Table) -> str:
    return "the table" if isinstance(table, pd.DataFrame | pd.Series) else str(table)


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file of text, unpacked if its name ends in .gz. A failure to read or decode it names the file."""
    try:
        with path.open("rb") as file:
            yield igzip.open(file) if path.suffix.casefold() == ".gz" else file
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except FileNotFoundError as error:
        raise InputError(f"cannot read {path}: it is not there.") from error
    except (EOFError, igzip.BadGzipFile, InflateError) as error:
        raise InputError(f"cannot unpack {path}: {error}. It is damaged or unfinished; copy it again.") from error
    except (IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def line_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """The rest of a large file in blocks of whole lines, cut outside quotes."""
    while block := file.read(BLOCK_BYTES):
        lines = [block, file.readline()]
        n_quotes = sum(line.count(b'"') for line in lines)
        while n_quotes % 2 and len(lines) < _MOST_LINES_IN_A_CELL:
            lines.append(file.readline())
            n_quotes += lines[-1].count(b'"')
        yield b"".join(lines)


@contextmanager
def open_lines(path: Path, encoding: str = "utf-8-sig") -> Iterator[IO[str]]:
    """Lines keep their ends, of whichever kind."""
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding, newline="") as lines:
        yield lines


def in_memory(table: Table) -> pd.DataFrame | None:
    """The table, unless it is text."""
    if isinstance(table, pd.DataFrame | pd.Series):
        return pd.DataFrame(table)
    if (path := as_path(table)).suffix.casefold() not in (".parquet", ".pq"):
        return None
    try:
        return pd.read_parquet(str(path), dtype_backend="pyarrow")
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path}: {str(error).rstrip('.') if path.exists() else 'it is not there'}."
        ) from error


def read_text(path: Path) -> str:
    with open_bytes(path) as file:
        data = file.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise InputError(f"{path} is larger than {_MOST_BYTES >> 20} MB, the limit for a table.")
        return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()


def split_rows(text: str, separator: str, name: object) -> Rows:
    """The rows that are neither blank nor a Markdown fence, each with the number of its last line."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, list(map(as_it_looks, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"cannot read line {reader.line_num} of {name}: {error}. Is a quote left open?") from error
    return [(line, cells) for line, cells in rows if any(cells) and not cells[0].startswith(FENCE)]


def as_it_looks(text: str) -> str:
    """One spelling for texts that differ invisibly, as after a paste from a web page or a trip through macOS.

    >>> as_it_looks("T\\xa0cell\\u200b ")
    'T cell'
    """
    if text.isascii():
        return text.replace("\x00", "").strip()
    return unicodedata.normalize("NFC", text.translate(_INVISIBLE)).strip()


def fold_name(name: str) -> str:
    """The same for names that a reader takes for one: in any letter case or width, with or without a last period."""
    return unicodedata.normalize("NFKC", as_it_looks(name)).casefold().removesuffix(".")


def is_missing(text: str | None) -> bool:
    return text is None or text.casefold() in _NOTHING


def speller(known: Collection[str]) -> Callable[[str], str]:
    """A function from a typed name to the one known name that looks like it in any letter case, or else to itself.

    >>> list(map(speller(["T cell", "B", "b"]), ["t CELL", "b", "NK"]))
    ['T cell', 'b', 'NK']
    """
    alike: dict[str, list[str]] = {}
    for name in known:
        alike.setdefault(fold_name(name), []).append(name)
    only = {folded: names[0] for folded, names in alike.items() if len(names) == 1}
    return lambda name: only.get(fold_name(name), name)


def spelled_alike(names: Sequence[str]) -> list[str]:
    """Names that look alike, all as most of them are spelled, or else as the first.

    >>> spelled_alike(["wnt", "CCL", "WNT", "Ccl.", "WNT"])
    ['WNT', 'CCL', 'WNT', 'CCL', 'WNT']
    """
    usual = {fold_name(name): name for name, _ in reversed(Counter(names).most_common())}
    return [usual[fold_name(name)] for name in names]


def swallowed_row(separator: str, width: int) -> str:
    """A pattern for a value that an open quote has made of the rows after it."""
    return rf"\n([^\n]*{re.escape(separator)}){{{width - 1}}}|\n$"


def fold_heading(heading: str) -> str:
    """
    >>> fold_heading(" Cell.Type ")
    'cell_type'
    """
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def _recognise(cells: list[str], headings: Headings) -> list[str]:
    """Our name for each cell of a header, or "". Of two headings for one column, the earlier listed wins."""
    folded = list(map(fold_heading, cells))
    columns = [""] * len(cells)
    for name, others in headings.items():
        if heading := next((heading for heading in (name, *others) if heading in folded), None):
            columns[folded.index(heading)] = name
    return columns


def _body(rows: Rows, columns: list[str], separator: str, name: str) -> pd.DataFrame:
    rows = [(line, cells) for line, cells in rows if any(cells)]
    # R's write.table starts each row with its name, and gives that column no heading.
    if rows and all(len(cells) == len(columns) + 1 for _, cells in rows) and any(cells[-1] for _, cells in rows):
        columns = ["", *columns]
    for line, cells in rows:
        if separator and any(
            "\n" in cell and re.search(swallowed_row(separator, len(columns)), cell) for cell in cells
        ):
            raise InputError(
                f"a quote is left open in {name}, and takes in the rows up to line {line}. Close or remove it."
            )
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
