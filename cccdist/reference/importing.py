"""`cccdist reference import`: FastCCC's published panels in our form."""

from pathlib import Path

import numpy as np
import xarray as xr

from cccdist.errors import InputError
from cccdist.io.databases import Database, read_databases
from cccdist.io.fastccc import FastcccPanel, read_fastccc_panel
from cccdist.io.genes import GeneNames
from cccdist.io.panels import HISTOGRAM_UNITS, RANK_SUM_UNITS, TOP_RANK, new_panel, panel_output, save_panel
from cccdist.io.paths import PathLike, as_path

PUBLISHED_DATABASE = "cellphonedb-v5"
_THEIR_MIN_GENES = 50


def import_(
    folder: PathLike,
    *,
    db: PathLike = PUBLISHED_DATABASE,
    out: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> xr.Dataset:
    """Convert a folder of FastCCC's. `db` is the CellPhoneDB release that it was built with, which names its genes."""
    folder = as_path(folder)
    with panel_output(out, overwrite=overwrite) as output:
        theirs, database = read_fastccc_panel(folder), read_databases(db)[0]
        try:
            _require_same_ids(theirs, database, folder)
            panel = _convert(theirs, database, folder)
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"the files of {folder} do not fit together as a FastCCC panel ({error!r}).") from error
        return save_panel(panel, output)


def _require_same_ids(theirs: FastcccPanel, database: Database, folder: Path) -> None:
    """Every release numbers its proteins anew, so the wrong one would give every gene another's values."""
    ours = {row.interaction_id: (set(row.ligand), set(row.receptor)) for row in database.interactions.itertuples()}
    for name, *sides in theirs.interactions[["multidata_1_id", "multidata_2_id"]].itertuples():
        if ours.get(name) != tuple(database.members_of_id.get(str(side)) for side in sides):
            raise InputError(
                f"{folder} was built with {theirs.config['LRI_database']}, whose ids are not those of "
                f"{database.name}. Pass that CellPhoneDB release with --db."
            )


def _convert(theirs: FastcccPanel, database: Database, folder: Path) -> xr.Dataset:
    id_of_gene = {min(database.members_of_id[str(number)]): number for number in theirs.pooled}
    genes, types = sorted(id_of_gene), sorted(map(str, theirs.means.index))
    ids = [id_of_gene[gene] for gene in genes]
    sizes = np.array([theirs.config["celltype"][name] for name in types], np.int64)
    means, fractions = (
        table.set_axis(table.index.astype(str)).loc[types, ids].to_numpy(float)
        for table in (theirs.means, theirs.fractions)
    )
    pooled = np.array([np.pad(theirs.pooled[number]["expr_dist"], (0, TOP_RANK))[1 : TOP_RANK + 1] for number in ids])
    housekeeping = theirs.housekeeping.groupby(level=0).max()
    arrays = {
        "n_cells": sizes,
        "n_measured": np.repeat(sizes[:, None], len(genes), axis=1).astype(np.uint32),
        "n_expressing": np.rint(fractions * sizes[:, None]).astype(np.uint32),
        "rank_sum": RANK_SUM_UNITS * np.rint(means * sizes[:, None]).astype(np.int64),
        "rank_histogram": HISTOGRAM_UNITS * np.rint(pooled * sizes.sum()).astype(np.int64),
        "housekeeping_mean": housekeeping.to_numpy(float),
    }
    record = {
        "name": theirs.config["reference_name"],
        "origin": "imported",
        "species": GeneNames.of_symbols(genes).species,
        "min_genes": _THEIR_MIN_GENES,
        "inputs": [{"name": f"FastCCC's panel {folder.resolve().name}", "database": theirs.config["LRI_database"]}],
        "left_out": {},
    }
    return new_panel(arrays, record, cell_type=types, gene=genes, housekeeping=housekeeping.index.tolist())
