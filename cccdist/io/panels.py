"""Reference panels on disk: an xarray dataset in a Zarr store. docs/formats.md describes it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import xarray as xr

from cccdist.arrays import Array
from cccdist.errors import InputError
from cccdist.io.datasets import dataset
from cccdist.io.output import Output, claim_output
from cccdist.io.paths import PathLike, as_path
from cccdist.io.records import require_format, signature
from cccdist.io.stores import RECORD_ATTRIBUTE, open_store, require_chunks
from cccdist.io.zarr_writer import ZarrWriter, store_seal

PANEL_FORMAT = 1
TOP_RANK = 49
RANK_SUM_UNITS = 2
HISTOGRAM_UNITS = 1 << 24

DIMENSIONS = {
    "n_cells": ("cell_type",),
    "n_measured": ("cell_type", "gene"),
    "n_expressing": ("cell_type", "gene"),
    "rank_sum": ("cell_type", "gene"),
    "rank_histogram": ("gene", "rank"),
    "housekeeping_mean": ("housekeeping",),
}
_SEAL = store_seal("panel")
_COORDINATES = "cell_type", "gene", "rank", "housekeeping"


def new_panel(arrays: Mapping[str, Array], record: Mapping[str, Any], **coordinates: Sequence[str]) -> xr.Dataset:
    variables = {name: (DIMENSIONS[name], array) for name, array in arrays.items()}
    signed = signature("panel", PANEL_FORMAT) | dict(record)
    return dataset(variables, {**coordinates, "rank": np.arange(1, TOP_RANK + 1)}, {RECORD_ATTRIBUTE: signed})


def record_of(panel: xr.Dataset) -> dict[str, Any]:
    if RECORD_ATTRIBUTE not in panel.attrs or "rank_sum" not in panel:
        raise InputError("this xarray dataset is not a panel of cccdist.")
    return panel.attrs[RECORD_ATTRIBUTE]


def read_panel(path: PathLike) -> xr.Dataset:
    path = as_path(path)
    record = _SEAL.read(path / _SEAL.file_name)
    if record is None:
        cause = "has no zarr.json of cccdist: it is unfinished, or no panel" if path.exists() else "does not exist"
        raise InputError(f"the panel {path} {cause}. `cccdist reference build` makes one.")
    require_format(path, record, "panel", PANEL_FORMAT)
    with open_store(path) as root:
        arrays = {}
        for name in sorted({file.partition("/")[0] for file in record.pop("files")} - {"rank"}):
            require_chunks(root[name])
            arrays[name] = root[name][...]
    coordinates = {name: arrays.pop(name).tolist() for name in _COORDINATES if name in arrays}
    return new_panel({name: arrays[name] for name in DIMENSIONS if name in arrays}, record, **coordinates)


@contextmanager
def panel_output(out: PathLike | None, *, overwrite: bool, job: str | None = None) -> Iterator[Output | None]:
    if out is None:
        yield None
    else:
        with claim_output(out, _SEAL, overwrite=overwrite, names={*DIMENSIONS, *_COORDINATES}, job=job) as output:
            yield output


def save_panel(panel: xr.Dataset, output: Output | None) -> xr.Dataset:
    if output is not None:
        store = ZarrWriter(output.staging.new)
        for name, variable in panel.variables.items():
            store.write(str(name), variable.values, dimension_names=variable.dims)
        store.seal(record_of(panel) | {"files": output.staged_files()})
        output.publish()
    return panel
