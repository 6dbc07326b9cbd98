"""Cells of the CELLxGENE Census as one more input, streamed from its TileDB-SOMA arrays."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array, even_slices
from cccdist.errors import InputError, missing_extra
from cccdist.io.frames import FrameInMemory
from cccdist.io.matrices import BLOCK_VALUES, Block, Matrix, side_by_side
from cccdist.io.sources import ORIGIN_COLUMN, Source

# The Census's own default is 1 GB for each column of each read.
_TILEDB_SETTINGS = {"soma.init_buffer_bytes": 64 << 20}


@dataclass(frozen=True)
class Census:
    version: str | None
    uri: str | None
    """A copy of the Census, instead of a published `version`."""
    organism: str

    @contextmanager
    def open(self) -> Iterator[Any]:
        try:
            import cellxgene_census
            from tiledbsoma import SOMAError
        except ImportError as error:
            raise missing_extra("reading the Census", "census") from error
        try:
            with cellxgene_census.open_soma(
                census_version=self.version, uri=self.uri, tiledb_config=_TILEDB_SETTINGS
            ) as census:
                yield census
        except InputError:
            raise
        except (OSError, KeyError, RuntimeError, ValueError, SOMAError) as error:
            raise InputError(f"cannot read {self}: {error}") from error

    def experiment(self, opened: Any) -> Any:
        return opened["census_data"][self.organism.casefold().replace(" ", "_")]

    def __str__(self) -> str:
        return f"the Census {self.version or 'copy'}"


@dataclass(frozen=True, eq=False)
class CensusMatrix(Matrix):
    cell_ids: Array
    """Rising, from `first_row` on."""
    first_row: int = 0
    layout = "soma"

    def for_task(self, rows: slice) -> "CensusMatrix":
        return replace(self, cell_ids=self.cell_ids[rows], first_row=rows.start)

    def blocks(self, rows: slice) -> Iterator[Block]:
        from scipy.sparse import coo_array

        # Large blocks, since each is a round of requests to an object store.
        height = self._rows_holding(8 * BLOCK_VALUES)
        with self.place.open() as opened:
            counts = self.place.experiment(opened).ms["RNA"].X["raw"]  # type: ignore[attr-defined]
            for part in even_slices(rows.stop - rows.start, height):
                band = slice(rows.start + part.start, rows.start + part.stop)
                ids = self.cell_ids[band.start - self.first_row : band.stop - self.first_row]
                table = counts.read(coords=(ids,)).tables().concat()
                cells, genes, data = (table[name].to_numpy() for name in ("soma_dim_0", "soma_dim_1", "soma_data"))
                block = coo_array((data, (np.searchsorted(ids, cells), genes)), shape=(len(ids), self.shape[1]))
                yield side_by_side(band, [block.tocsr()])


def census_source(census: Census, cell_filter: str, label_column: str) -> Source:
    """The primary cells that match a SOMA filter. The Census marks exactly one copy of each cell as primary."""
    with census.open() as opened:
        experiment = census.experiment(opened)
        if label_column not in experiment.obs.keys():  # noqa: SIM118
            raise InputError(f"{census} has no column {label_column!r}. It has: {', '.join(experiment.obs.keys())}.")
        columns = list(dict.fromkeys(["soma_joinid", "dataset_id", "nnz", label_column]))
        obs = _table(experiment.obs, value_filter=f"({cell_filter}) and is_primary_data == True", column_names=columns)
        if obs.empty:
            raise InputError(f"no primary cell of {census} matches the filter {cell_filter!r}.")
        genes = experiment.ms["RNA"]
        var = _table(genes.var, column_names=["soma_joinid", "feature_id", "feature_name"])
        datasets = _table(opened["census_info"]["datasets"], column_names=["soma_joinid", "dataset_id"])
        origins = obs["dataset_id"].astype("category").cat.remove_unused_categories()
        measured = _measured(genes, datasets.set_index("dataset_id")["soma_joinid"][origins.cat.categories], len(var))

    matrix = CensusMatrix(census, (len(obs), len(var)), int(obs["nnz"].sum()), obs["soma_joinid"].to_numpy())
    return Source(
        name=str(census),
        path=None,
        layer="X",
        matrix=matrix,
        obs=FrameInMemory(pd.DataFrame({label_column: obs[label_column], ORIGIN_COLUMN: origins})),
        var=FrameInMemory(var.set_index("feature_id")[["feature_name"]]),
        others={},
        embeddings={},
        measured=measured,
        given_kind="counts",  # Some data sets of the Census hold counts that are not whole numbers.
    )


def _table(frame: Any, **options: Any) -> pd.DataFrame:
    return frame.read(**options).concat().to_pandas().sort_values("soma_joinid", ignore_index=True)


def _measured(genes: Any, dataset_numbers: pd.Series, n_genes: int) -> pd.DataFrame:
    """Genes by data sets."""
    numbers = dataset_numbers.to_numpy()
    present = genes["feature_dataset_presence_matrix"].read(coords=(numbers,)).tables().concat()
    flags = np.zeros((n_genes, len(numbers)), bool)
    at = present["soma_dim_1"].to_numpy(), pd.Index(numbers).get_indexer(present["soma_dim_0"].to_numpy())
    flags[at] = present["soma_data"].to_numpy()
    return pd.DataFrame(flags, columns=list(dataset_numbers.index))
