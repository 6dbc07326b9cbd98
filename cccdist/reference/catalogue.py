"""Find a panel by its path or its published name: `cccdist reference list` and `show`."""

import hashlib
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from cccdist.errors import InputError, suggestion
from cccdist.io import databases
from cccdist.io.downloads import cache_folder, download
from cccdist.io.fastccc import FILES, is_fastccc_folder
from cccdist.io.panels import PANEL_FORMAT, read_panel, record_of
from cccdist.io.paths import PathLike, as_path
from cccdist.io.records import require_format
from cccdist.reference.importing import PUBLISHED_DATABASE, import_

Panel: TypeAlias = PathLike | xr.Dataset

TISSUES = (
    *("adipose", "blood", "bone_marrow", "breast", "cerebral_cortex", "colon", "eye", "heart", "kidney", "liver"),
    *("lung", "lymph_node", "midbrain", "prostate_gland", "skin", "small_intestine", "spleen", "stomach", "thymus"),
)
PUBLISHED_AT = "Svvord/FastCCC/bf98d34bc38cde38133d934f83e09dad8809e8b5/reference"
_PREFIX = "fastccc:"


def load(panel: Panel, *, db: Any = None) -> xr.Dataset:
    """A panel of ours, a folder of FastCCC's, or "fastccc:TISSUE", which is downloaded and imported once.

    FastCCC's panels need CellPhoneDB v5 to name their genes. It is downloaded, unless `db` is a copy of it.
    """
    if isinstance(panel, xr.Dataset):
        require_format("the panel", record_of(panel), "panel", PANEL_FORMAT)
        return panel
    if str(panel).casefold().startswith(_PREFIX):
        return _published(str(panel)[len(_PREFIX) :].casefold().replace(" ", "_").replace("-", "_"), db)
    path = as_path(panel)
    return import_(path, db=_naming_database(db)) if is_fastccc_folder(path) else read_panel(path)


def list_panels() -> pd.DataFrame:
    """The published panels, and where each is cached if it has been fetched."""
    cached = [str(path) if (path := _cached(tissue)).exists() else None for tissue in TISSUES]
    return pd.DataFrame({"panel": [_PREFIX + tissue for tissue in TISSUES], "cached": cached})


def show(panel: Panel) -> dict[str, Any]:
    """How a panel was made, its size, and its cell types with their cells."""
    opened = load(panel)
    return describe(opened) | {key: value for key, value in record_of(opened).items() if key != "files"}


def describe(panel: xr.Dataset) -> dict[str, Any]:
    sizes = panel["n_cells"].values.tolist()
    return {
        **{key: record_of(panel)[key] for key in ("name", "origin", "species")},
        "n_cells": sum(sizes),
        "n_genes": panel.sizes["gene"],
        "cell_types": dict(zip(panel["cell_type"].values.tolist(), sizes, strict=True)),
    }


def _cached(tissue: str) -> Path:
    return cache_folder() / "panels" / f"fastccc-{tissue}.zarr"


def _published(tissue: str, db: Any) -> xr.Dataset:
    if tissue not in TISSUES:
        raise InputError(
            f"FastCCC has no panel {tissue!r}. {suggestion(tissue, TISSUES)} See `cccdist reference list`."
        )
    cached = _cached(tissue)
    if not cached.exists():
        pinned = dict(map(str.split, (files("cccdist.io") / "data/fastccc_hashes.txt").read_text().splitlines()))
        remedy = "Get that folder yourself and pass its path with --panel."
        paths = [
            download(
                f"{PUBLISHED_AT}/{tissue}/{name}", pinned.get(f"{tissue}/{name}"), f"fastccc/{tissue}/{name}", remedy
            )
            for name in FILES
        ]
        cached.parent.mkdir(parents=True, exist_ok=True)
        # Imported aside and then renamed, so that runs that start together neither wait nor see half a panel.
        with TemporaryDirectory(dir=cached.parent) as aside:
            try:
                import_(paths[0].parent, db=_naming_database(db), out=Path(aside, "panel"))
            except InputError:
                for path in paths:  # Or a bad download without a pinned hash would be kept for ever.
                    path.unlink(missing_ok=True)
                raise
            try:
                Path(aside, "panel").rename(cached)
            except OSError:
                if not cached.exists():
                    raise
    return read_panel(cached)


def _naming_database(db: Any) -> PathLike:
    path = Path(db).expanduser() if isinstance(db, str | Path) else None
    if path and path.is_dir() and (path / "multidata_table.csv").exists():
        return path
    if (
        path
        and path.suffix == ".zip"
        and path.is_file()
        and hashlib.sha256(path.read_bytes()).hexdigest() == databases.V5_SHA256
    ):
        return path
    return PUBLISHED_DATABASE
