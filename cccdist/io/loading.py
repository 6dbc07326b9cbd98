"""Open a result: its manifest, and its tables when they are asked for."""

import copy
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cccdist.arrays import as_list
from cccdist.errors import InputError, suggestion
from cccdist.io.output import Seal
from cccdist.io.paths import PathLike, as_path, files_below, is_remote
from cccdist.io.records import require_format

if TYPE_CHECKING:
    from cccdist.io.criteria import Names

RESULT_FORMAT = 1
MANIFEST = Seal("result", "manifest.json")
ROWS_PER_BATCH = 200_000
_MAIN_TABLES = "interactions", "markers", "triplets", "tests"
_RANKINGS = "trends", "specific_pairs"
"""Tables that rank the main one's combinations, and so follow its selection."""


class Result(Mapping[str, pd.DataFrame]):
    """The tables of a command, as `result["interactions"]` or `result.interactions`, and its `manifest`."""

    def __init__(self, manifest: dict[str, Any], folder: Path | None, parts: Mapping[str, list[pa.Table]]) -> None:
        self.manifest = manifest
        self.folder = folder
        self._parts = dict(parts)
        self._frames: dict[str, pd.DataFrame] = {}
        self._criteria: list[tuple[str, Any, str]] = []

    @property
    def main_table(self) -> str:
        return next(name for name in (*_MAIN_TABLES, *self) if name in self)

    @property
    def criteria(self) -> list[str]:
        """What `select` has asked for, in words."""
        return list(dict.fromkeys(words for _, _, words in self._criteria))

    def select(
        self,
        table: str | None = None,
        /,
        *,
        source: "Names" = None,
        target: "Names" = None,
        gene: "Names" = None,
        pathway: "Names" = None,
        significant: bool = False,
        filters: Any = None,
        **columns: Any,
    ) -> "Result":
        """The same result with fewer rows in one table, by default the main one and its ranking. Nothing is read yet.

        Args:
            source, target, pathway: A name or several.
            gene: Genes, of which a row must have one on either side, alone or in a complex.
            significant: Only rows with q < 0.05, or those that the command calls `significant` or `selected`.
            filters: As for `pandas.read_parquet`, such as `[("score", ">", 1)]`.
            columns: A value or several for any other column, such as `window=3`.
        """
        from cccdist.io.criteria import criteria

        named = {"source": source, "target": target, "gene": gene, "pathway": pathway, "significant": significant}
        wanted = named | {"filters": filters, **columns}
        asked = {table or self.main_table: wanted} | {
            name: named for name in _RANKINGS if table is None and name in self
        }
        found = [(name, *each) for name, its in asked.items() for each in criteria(name, self.schema(name), its)]
        for side in ("source", "target", "cell_type"):
            if wanted.get(side) is not None:
                self._require_values(table or self.main_table, side, [str(name) for name in as_list(wanted[side])])
        for kind, names in (("gene", gene), ("pathway", pathway)):
            if names is not None and "database" in self:
                self._require_one_in_database(kind, [str(name) for name in as_list(names)])
        chosen = self.whole()
        chosen._criteria = self._criteria + found
        return chosen

    def whole(self) -> "Result":
        """The result as it was before `select`."""
        other = copy.copy(self)
        other._frames, other._criteria = {}, []
        return other

    def to_uns(self, adata: Any, key: str = "cccdist") -> None:
        """Put the main table in `adata.uns[key]`, with LIANA's columns, and the rest in `adata.uns[key + "_info"]`."""
        from cccdist.io.scverse import put_in_uns

        put_in_uns(self, adata, key)

    def read(self, name: str, *, columns: Sequence[str] | None = None, filters: Any = None) -> pd.DataFrame:
        """Part of a table that is too large to open whole, with the arguments of `pandas.read_parquet`."""
        chosen = self.select(name, filters=filters) if filters else self
        return pa.concat_tables(chosen.batches(name, columns)).to_pandas()

    def batches(self, name: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """A table of any size, in order, as one or more Arrow tables that fit in memory."""
        schema = self.schema(name)
        columns = schema.names if columns is None else list(columns)
        for column in set(columns) - set(schema.names):
            raise InputError(f"the table {name} has no column {column!r}. {suggestion(column, schema.names)}")
        conditions = [expression for table, expression, _ in self._criteria if table == name]
        waiting: list[pa.Table] = []
        n_rows = 0
        for piece in self._pieces(name, columns, reduce(operator.and_, conditions) if conditions else None):
            if n_rows >= ROWS_PER_BATCH:
                yield pa.concat_tables(waiting)
                waiting, n_rows = [], 0
            waiting.append(piece)
            n_rows += piece.num_rows
        yield pa.concat_tables(waiting)

    def schema(self, name: str) -> pa.Schema:
        if name not in self:
            raise InputError(
                f"this result of {self.manifest['command']} has no table {name!r}. {suggestion(name, self)}"
            )
        if name in self._parts:
            return _with_plain_text(self._parts[name][0].schema)
        with _reading(self._files(name)[0]) as file:
            return _with_plain_text(pq.read_schema(file))

    def _pieces(self, name: str, columns: list[str], condition: Any) -> Iterator[pa.Table]:
        for part in self._parts.get(name, ()):
            part = part.select(columns) if condition is None else part
            part = part.cast(_with_plain_text(part.schema))
            yield part if condition is None else part.filter(condition).select(columns)
        for path in [] if name in self._parts else self._files(name):
            with _reading(path) as file:
                part = pq.read_table(file, columns=columns, filters=condition)
            yield part.cast(_with_plain_text(part.schema))

    def _files(self, name: str) -> list[Path]:
        names = [each for each in self.manifest["files"] if each.split("/")[0] == f"{name}.parquet"]
        return [self.folder / each for each in sorted(names)] if self.folder else []

    def _require_values(self, table: str, column: str, names: list[str]) -> None:
        """A mistyped cell type would look like one that does not communicate."""
        known = set(self.manifest.get("cell_types", ()))
        if not known.issuperset(names):
            for batch in self.whole().batches(table, [column]):
                known.update(map(str, batch[column].unique().to_pylist()))
        for name in set(names) - known:
            raise InputError(f"{column} {name!r} is not in this result. {suggestion(name, sorted(known))}")

    def _require_one_in_database(self, kind: str, names: list[str]) -> None:
        """One is enough, since users' lists of genes hold many that are neither ligands nor receptors."""
        database = self["database"]
        if kind == "gene":
            known = set("_".join([*database["ligand_complex"], *database["receptor_complex"]]).split("_"))
            is_known = {gene.casefold() for gene in known}.issuperset
            is_found = any(is_known(name.casefold().split("_")) for name in names)
        else:
            known = set(database["pathway"].dropna())
            is_found = not known.isdisjoint(names)
            if names and not known:
                raise InputError("this result's database names no pathways. Run with one that does: cellphonedb-v5.")
        if names and not is_found:
            raise InputError(
                f"{kind} {names[0]!r} is not in this result's database. {suggestion(names[0], sorted(known))}"
            )

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self:
            raise KeyError(name)
        if name not in self._frames:
            self._frames[name] = self.read(name)
        return self._frames[name]

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in self.__dict__.get("manifest", {}).get("tables", ()):
            raise AttributeError(name)
        return self[name]

    def __contains__(self, name: object) -> bool:
        return name in self.manifest["tables"]

    def __iter__(self) -> Iterator[str]:
        return iter(self.manifest["tables"])

    def __len__(self) -> int:
        return len(self.manifest["tables"])

    def __repr__(self) -> str:
        tables = ", ".join(f"{name} ({n_rows:,} rows)" for name, n_rows in self.manifest["tables"].items())
        only = f"; of these, only where {' and '.join(self.criteria)}" if self._criteria else ""
        return f"<Result of {self.manifest['command']}: {tables}{only}>"


def load(folder: PathLike | Result, *, adata: Any = None, key: str = "cccdist", **only: Any) -> Result:
    """Open a result folder. Its tables are read when they are first asked for.

    Args:
        adata: An AnnData whose `uns[key]` receives the result, as from `Result.to_uns`.
        only: The arguments of `Result.select`, such as `source="NK", significant=True`.
    """
    result = folder if isinstance(folder, Result) else _open(as_path(folder))
    result = result.select(**only) if only else result
    if adata is not None:
        result.to_uns(adata, key)
    return result


def _open(folder: Path) -> Result:
    manifest = MANIFEST.read(folder / MANIFEST.file_name)
    if manifest is None:
        if folder.suffix == ".parquet" and (folder.parent / MANIFEST.file_name).exists():
            raise InputError(f"{folder} is one table of a result. Give the result's folder, {folder.parent}.")
        cause = "has no manifest.json of cccdist, so its run did not finish" if folder.is_dir() else "is no folder"
        raise InputError(f"{folder} is not a finished result: it {cause}.")
    require_format(folder, manifest, "result", RESULT_FORMAT)
    sizes = {name: size for name, (size, _) in files_below(folder).items()}
    for name, size in manifest["files"].items():
        if sizes.get(name) != size:
            raise InputError(f"{folder / name} is missing or has changed since it was written. Run the job again.")
    return Result(manifest, folder, {})


@contextmanager
def _reading(path: Path) -> Iterator[Any]:
    # Arrow reads a local file of its own without the interpreter's lock.
    with path.open("rb") if is_remote(path) else pa.OSFile(str(path)) as file:
        try:
            yield file
        except (pa.ArrowInvalid, OSError) as error:
            raise InputError(f"cannot read {path}: {str(error).splitlines()[0]} Run the job again.") from error


def _with_plain_text(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        [field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field for field in schema]
    )
