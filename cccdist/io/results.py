"""Result folders: Parquet tables and the manifest that seals them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from cccdist.arrays import Array
from cccdist.errors import InputError
from cccdist.io.output import Output, Seal, Staging, claim_output
from cccdist.io.paths import PathLike, as_path, files_below, whole_file
from cccdist.io.records import require_format, signature

RESULT_FORMAT = 1
MANIFEST = Seal("result", "manifest.json")


class Result(Mapping[str, pd.DataFrame]):
    """The tables of a command, as `result["interactions"]` or `result.interactions`, and its `manifest`."""

    def __init__(self, manifest: dict[str, Any], folder: Path | None, parts: Mapping[str, list[pa.Table]]) -> None:
        self.manifest = manifest
        self.folder = folder
        self._parts = dict(parts)
        self._frames: dict[str, pd.DataFrame] = {}

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name not in self._frames:
            if name not in self.manifest["tables"]:
                raise KeyError(name)
            if name in self._parts:
                table = pa.concat_tables(self._parts.pop(name))
                self._frames[name] = table.cast(_with_plain_text(table.schema)).to_pandas()
            else:
                self._frames[name] = self.read(name)
        return self._frames[name]

    def read(self, name: str, *, columns: Sequence[str] | None = None, filters: Any = None) -> pd.DataFrame:
        """Part of a table that is too large to open whole, with the arguments of `pandas.read_parquet`."""
        if self.folder is None:
            table = pa.Table.from_pandas(self[name])
            table = table.filter(pq.filters_to_expression(filters)) if filters else table
            return table.select(columns or table.column_names).to_pandas()
        return pd.read_parquet(str(self.folder / f"{name}.parquet"), columns=columns, filters=filters)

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
        return f"<Result of {self.manifest['command']}: {tables}>"


def load(folder: PathLike) -> Result:
    """Open a result folder. Its tables are read when they are first asked for."""
    folder = as_path(folder)
    manifest = MANIFEST.read(folder / MANIFEST.file_name)
    if manifest is None:
        cause = "has no manifest.json of cccdist, so its run did not finish" if folder.is_dir() else "is no folder"
        raise InputError(f"{folder} is not a finished result: it {cause}.")
    require_format(folder, manifest, "result", RESULT_FORMAT)
    sizes = {name: size for name, (size, _) in files_below(folder).items()}
    for name, size in manifest["files"].items():
        if sizes.get(name) != size:
            raise InputError(f"{folder / name} is missing or has changed since it was written. Run the job again.")
    return Result(manifest, folder, {})


@dataclass(frozen=True, eq=False)
class Part:
    """Some rows of a table: written, held in memory, or both."""

    n_rows: int
    table: pa.Table | None


@dataclass(frozen=True)
class TableWriter:
    """What a task needs to store rows. Without a staging folder they stay in memory."""

    staging: Staging | None

    def write(self, name: str, columns: Mapping[str, Any], *, part: int | None = None, keep: bool = True) -> Part:
        """Store a table, or one numbered part of it. With `keep`, the result holds it in memory too."""
        table = pa.table(dict(columns))
        if self.staging is not None:
            path = self.staging.new / (f"{name}.parquet" if part is None else f"{name}.parquet/part-{part:06d}.parquet")
            text = [field.name for field in table.schema if not pa.types.is_floating(field.type)]
            with whole_file(path, self.staging.scratch) as file:
                # Without Arrow's own schema, dictionary columns open as plain text, not as categories.
                pq.write_table(table, file, use_dictionary=text, write_statistics=text, store_schema=False)
        return Part(table.num_rows, table if keep or self.staging is None else None)


@dataclass(frozen=True)
class ResultWriter:
    output: Output | None

    @property
    def tables(self) -> TableWriter:
        return TableWriter(self.output.staging if self.output else None)

    def finish(self, command: str, tables: Mapping[str, Sequence[Part]], record: Mapping[str, Any]) -> Result:
        manifest = {
            **signature("result", RESULT_FORMAT),
            "command": command,
            **record,
            "tables": {name: sum(part.n_rows for part in parts) for name, parts in tables.items()},
            "files": self.output.staged_files() if self.output else {},
        }
        text = json.dumps(manifest, indent=2, ensure_ascii=False, default=np.generic.item)
        if self.output is not None:
            (self.output.staging.new / MANIFEST.file_name).write_text(text + "\n", encoding="utf-8")
            self.output.publish()
        held = {
            name: [part.table for part in parts]
            for name, parts in tables.items()
            if all(part.table is not None for part in parts)
        }
        return Result(json.loads(text), self.output.folder if self.output else None, held)


@contextmanager
def result_writer(
    out: PathLike | None, tables: Sequence[str], *, overwrite: bool, job: str | None = None
) -> Iterator[ResultWriter]:
    if out is None:
        yield ResultWriter(None)
    else:
        with claim_output(
            out, MANIFEST, overwrite=overwrite, names={f"{name}.parquet" for name in tables}, job=job
        ) as output:
            yield ResultWriter(output)


def text_column(names: Sequence[str | None], codes: Array | None = None) -> pa.Array:
    """`names[codes]`, without a copy of the text for each row."""
    encoded = pa.array(names, pa.string()).dictionary_encode()
    return encoded if codes is None else encoded.take(codes)


def _with_plain_text(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        [field.with_type(pa.large_string()) if pa.types.is_dictionary(field.type) else field for field in schema]
    )
