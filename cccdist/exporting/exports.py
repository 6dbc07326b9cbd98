"""`cccdist export`."""

import json
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import pandas as pd
import pyarrow as pa

from cccdist.errors import DataWarning, InputError, listing, suggestion
from cccdist.exporting import cellphonedb, fastccc
from cccdist.exporting.annotations import Annotations
from cccdist.exporting.grid import Grid
from cccdist.exporting.sheets import Long, Sheet
from cccdist.io.criteria import Names
from cccdist.io.guards import folder_names
from cccdist.io.loading import MANIFEST, Result, load
from cccdist.io.output import Seal, claim_output
from cccdist.io.paths import PathLike, as_path, make_folder, whole_file
from cccdist.io.records import signature
from cccdist.io.scverse import liana_batches, suits_liana, without_zero_p

FORMATS = "cellphonedb", "liana", "fastccc", "csv"
SPREADSHEET_ROWS = 1_048_575
_SEAL = Seal("export", MANIFEST.file_name)
_SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_OTHER_FILES = ".xlsx", ".xls", ".gz", ".zip", ".parquet", ".h5ad", ".rds"


class Export(Mapping[str, pd.DataFrame]):
    """The tables of an export by file name, each made when it is asked for, and the `paths` that were written."""

    def __init__(self, sheets: Mapping[str, Sheet], paths: list[Path]) -> None:
        self._sheets, self.paths = sheets, paths

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self._sheets[name].frame()

    def __iter__(self) -> Iterator[str]:
        return iter(self._sheets)

    def __len__(self) -> int:
        return len(self._sheets)

    def __repr__(self) -> str:
        return f"<Export of {listing(self)}>"


def export(
    result: Result | PathLike,
    *,
    format: str,  # noqa: A002
    out: PathLike | None = None,
    source: Names = None,
    target: Names = None,
    gene: Names = None,
    pathway: Names = None,
    significant: bool = False,
    db: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Export:
    """Write a result as another tool would have, or as CSV that is safe to open in a spreadsheet.

    Args:
        result: A result or its folder.
        format: "cellphonedb", "liana", "fastccc" or "csv".
        out: A folder. A name that ends in .csv, .tsv or .txt is one file, which holds the main table.
        source, target, gene, pathway, significant: Only these rows, as for `Result.select`.
        db: For "cellphonedb", the release that annotates the interactions; by default the run's.
        overwrite: Replace an earlier export in `out`.
        quiet: For the command line; the function prints nothing.

    >>> import cccdist
    >>> result = cccdist.run(cccdist.simulate(n_cells=300, n_types=2), cell_type="cell_type", scores="mean", quiet=True)
    >>> list(cccdist.export(result, format="cellphonedb")["statistical_analysis_means.txt"])[12:15]
    ['classification', 'Type 1|Type 1', 'Type 1|Type 2']
    """
    if (name := format.casefold()) not in FORMATS:
        raise InputError(f"there is no --format {format!r}. {suggestion(name, FORMATS)}")
    result = load(result, source=source, target=target, gene=gene, pathway=pathway, significant=significant)
    if name not in (possible := formats_for(result)):
        raise InputError(
            f"a result of {result.manifest['command']} has no {name} form, which needs {_NEEDS[name]}. "
            f"Use --format {' or '.join(possible)}."
        )
    sheets = _sheets(result, name, db)
    if out is None:
        return Export(sheets, [])
    if (path := as_path(out)).suffix.casefold() in _SEPARATORS and not path.is_dir():
        if name != "csv" and len(sheets) > 1:
            raise InputError(f"--format {name} writes {len(sheets)} files, and --out {path} names one. Name a folder.")
        main = next(iter(sheets))
        _write_file(sheets[main], path, overwrite)
        return Export({main: sheets[main]}, [path])
    if path.suffix.casefold() in _OTHER_FILES and not path.is_dir():
        raise InputError(
            f"--out {path} names a kind of file that is not written. Name a .csv or .tsv file, "
            "which spreadsheets open, or a folder."
        )
    with claim_output(path, _SEAL, overwrite=overwrite, names={each.split("/")[0] for each in sheets}) as output:
        for file_name, sheet in sheets.items():
            _write(sheet, output.staging.new / file_name, output.staging.scratch)
        record = {"format": name, "of": result.manifest["command"], "only": result.criteria}
        seal = signature(_SEAL.kind, 1) | record | {"files": output.staged_files()}
        (output.staging.new / _SEAL.file_name).write_text(json.dumps(seal, indent=2) + "\n")
        output.publish()
    return Export(sheets, [path / file_name for file_name in sheets])


_NEEDS = {
    "cellphonedb": "the mean of every gene in every cell type and a p-value for each pair of types, as run has",
    "fastccc": "the tables of run or of reference query",
    "liana": "a sender, a receiver, a ligand and a receptor in each row",
}


def formats_for(result: Result) -> list[str]:
    command = result.manifest["command"]
    suits = {
        "cellphonedb": command == "run",
        "liana": suits_liana(result.schema(result.main_table).names),
        "fastccc": command in ("run", "reference query"),
    }
    return [name for name in FORMATS if suits.get(name, True)]


def _sheets(result: Result, name: str, db: PathLike | None) -> dict[str, Sheet]:
    """By file name, the main table first."""
    if name == "csv":
        tables = [result.main_table, *(each for each in result if each != result.main_table)]
        return {f"{each}.csv": Long(partial(_rows, result, each), for_spreadsheets=True) for each in tables}
    if name == "liana":
        return {"liana.csv": Long(partial(liana_batches, result))}
    if result.manifest["command"] == "reference query":
        return fastccc.of_query(result)
    if name == "fastccc":
        return _by_level(result, fastccc.of_run)
    annotations, p_column = Annotations.for_result(result, db), cellphonedb.p_column(result)
    return _by_level(result, lambda _, grid: cellphonedb.sheets(grid, annotations, p_column))


def _rows(result: Result, table: str) -> Iterator[pa.Table]:
    return map(without_zero_p, result.batches(table))


def _by_level(result: Result, make: Callable[[Result, Grid], dict[str, Sheet]]) -> dict[str, Sheet]:
    """These formats know one data set, so each level of --split-by gets a folder."""
    if "splits" not in result.manifest:
        return make(result, Grid(result, {}))
    column = result.manifest["splits"]["column"]
    levels = sorted(
        {each for batch in result.batches("interactions", [column]) for each in batch[0].unique().to_pylist()}
    )
    return {
        f"{folder}/{name}": sheet
        for level, folder in folder_names(levels).items()
        for name, sheet in make(result.select(filters=[(column, "==", level)]), Grid(result, {column: level})).items()
    }


def _write(sheet: Sheet, path: Path, scratch: Path) -> None:
    with whole_file(path, scratch) as file:
        n_rows = sheet.write(file, _SEPARATORS[path.suffix.casefold()])
    if n_rows > SPREADSHEET_ROWS and isinstance(sheet, Long) and sheet.for_spreadsheets:
        warnings.warn(
            f"{path.name} has {n_rows:,} rows, and a spreadsheet shows {SPREADSHEET_ROWS:,}. "
            "--significant, --source, --target, --gene and --pathway choose fewer.",
            DataWarning,
            stacklevel=2,
        )


def _write_file(sheet: Sheet, path: Path, overwrite: bool) -> None:
    if path.exists():
        if not overwrite:
            raise InputError(f"--out {path} exists. Choose another name, or pass --overwrite.")
        if not _has_header_of(sheet, path):
            raise InputError(
                f"--overwrite replaces only what cccdist wrote, and {path} does not begin as this export does. "
                "Move it, or choose another --out."
            )
    try:
        make_folder(path.parent)
    except OSError as error:
        raise InputError(f"cannot write to --out {path}: {error.strerror}.") from error
    _write(sheet, path, path.parent)


def _has_header_of(sheet: Sheet, path: Path) -> bool:
    if not isinstance(sheet, Long):
        return False
    header = BytesIO()
    empty = next(iter(sheet.batches())).slice(0, 0)
    replace(sheet, batches=lambda: [empty]).write(header, _SEPARATORS[path.suffix.casefold()])
    with path.open("rb") as file:
        return file.read(header.tell()) == header.getvalue()
