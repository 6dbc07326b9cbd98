"""A result of `run` as the matrix that CellPhoneDB and FastCCC write: interactions by pairs of cell types."""

import warnings
from collections.abc import Callable, Iterable
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from cccdist.arrays import Array, offsets_of
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.guards import renamed, without_formula
from cccdist.io.loading import Result
from cccdist.io.scverse import SMALLEST_P

MOST_CELLS = 1_000_000_000
P_LEVEL = 0.05
"""At which both tools call a p-value significant, without correction."""
_KEY = ["source", "target", "interaction_id"]


def header_names(types: Iterable[str]) -> dict[str, str]:
    """Names that can stand on either side of "A|B", at which the tools split."""
    names = renamed(types, lambda name: without_formula(name.replace("|", "_")))
    if changed := [f"{old!r} as {new!r}" for old, new in names.items() if old != new]:
        warnings.warn(
            f"this format has no place for '|' in a cell type, nor a spreadsheet for a leading =, +, - or @. Written: "
            f"{listing(changed)}. Rename them alike in obs for tools that also take the AnnData.",
            DataWarning,
            stacklevel=2,
        )
    return names


class Grid:
    """Of one level of --split-by, if `level` names its column and value."""

    def __init__(self, result: Result, level: dict[str, str]) -> None:
        whole = result.whole()
        self._tested = _of_level(whole, "interactions", level)
        expression, database = _of_level(whole, "expression", level)["expression"], whole["database"]
        present = set(expression["cell_type"])
        self.types = [name for name in result.manifest["cell_types"] if name in present]
        self.names = header_names(self.types)
        self.means, self.fractions = (
            expression.pivot(index="gene", columns="cell_type", values=each)[self.types]
            for each in ("mean", "fraction")
        )
        genes = set(self.means.index)
        sides = (database["ligand_complex"] + "_" + database["receptor_complex"]).str.split("_")
        self._ids = pa.array(database["interaction_id"], pa.string())

        self._asked = self._keys(whole.batches("selection"))
        rows = (
            self._keys(_of_level(result, "interactions", level).batches("interactions", _KEY))
            if result.criteria
            else self._asked
        )
        is_shown = sides.map(genes.issuperset).to_numpy(bool) & self._among(
            rows[1], len(database), bool(result.criteria)
        )
        self._interactions = np.flatnonzero(is_shown)
        self._pairs = np.flatnonzero(self._among(rows[0], len(self.types) ** 2, bool(result.criteria)))
        self.interactions = database[is_shown].reset_index(drop=True)
        self.sources, self.targets = np.divmod(self._pairs, len(self.types))
        if len(self._pairs) * len(self._interactions) > MOST_CELLS:
            raise InputError(
                f"{len(self._interactions):,} interactions by {len(self._pairs):,} pairs of cell types are more than "
                f"the {MOST_CELLS:,} numbers that this format may hold. Choose with --source, or use --format csv."
            )

    @property
    def headers(self) -> list[str]:
        names = list(self.names.values())
        return [f"{names[source]}|{names[target]}" for source, target in zip(self.sources, self.targets, strict=True)]

    def matrix(self, column: str, fill: float, *, by_pair: bool = False) -> Callable[[slice], Array]:
        """Blocks of interactions (or of pairs) of a column; `fill` where filtered out, and NaN where not asked for."""
        n_rows, n_columns = (len(self._pairs), len(self._interactions))[:: 1 if by_pair else -1]

        def places(pair: Array, interaction: Array) -> tuple[Array, Array]:
            row, at = (_find(self._pairs, pair), _find(self._interactions, interaction))[:: 1 if by_pair else -1]
            is_shown = (row >= 0) & (at >= 0)
            return (row * n_columns + at)[is_shown], is_shown

        parts = []
        for batch in self._tested.batches("interactions", [*_KEY, column]):
            cells, is_shown = places(*self._keys([batch]))
            parts.append((cells, batch[column].to_numpy()[is_shown]))
        cells, values = map(np.concatenate, zip(*parts, strict=True))
        if column.startswith("p_"):
            values = np.maximum(values, SMALLEST_P)
        order = np.argsort(cells)
        cells, values = cells[order], values[order]
        # --pairs may name other interactions for each pair of types.
        asked = places(*self._asked)[0] if ((self._asked[0] >= 0) & (self._asked[1] >= 0)).any() else None

        def block(rows: slice) -> Array:
            start, stop = rows.start * n_columns, min(rows.stop, n_rows) * n_columns
            flat = np.full(stop - start, fill if asked is None else np.nan, float)
            if asked is not None:
                flat[asked[(start <= asked) & (asked < stop)] - start] = fill
            inside = slice(*np.searchsorted(cells, [start, stop]))
            flat[cells[inside] - start] = values[inside]
            return flat.reshape(min(rows.stop, n_rows) - rows.start, n_columns)

        return block

    def _keys(self, batches: Iterable[pa.Table]) -> tuple[Array, Array]:
        """Each row's pair of types and interaction, as numbers; -1 where it names none."""
        types, found = pa.array(self.types, pa.string()), []
        for batch in batches:
            source, target, interaction = (
                pc.index_in(batch[name], known).fill_null(-1).to_numpy().astype(np.int64)
                for name, known in zip(_KEY, (types, types, self._ids), strict=True)
            )
            found.append((np.where((source >= 0) & (target >= 0), source * len(types) + target, -1), interaction))
        return np.concatenate([pair for pair, _ in found]), np.concatenate([each for _, each in found])

    @staticmethod
    def _among(named: Array, n: int, is_limited: bool) -> Array:
        return np.isin(np.arange(n), named) if is_limited or (named >= 0).any() else np.ones(n, bool)


def lowest_subunit(by_gene: pd.DataFrame, sides: pd.Series) -> Array:
    """[side, cell type] of `Grid.means` or `Grid.fractions`. NaN where a subunit was not measured."""
    codes, distinct = pd.factorize(sides)
    subunits = [side.split("_") for side in distinct]
    values = by_gene.loc[list(chain.from_iterable(subunits))].to_numpy()
    return np.minimum.reduceat(values, offsets_of(list(map(len, subunits)))[:-1])[codes]


def _of_level(result: Result, table: str, level: dict[str, str]) -> Result:
    return result.select(table, filters=[(name, "==", value) for name, value in level.items()]) if level else result


def _find(ordered: Array, wanted: Array) -> Array:
    return pd.Index(ordered).get_indexer(wanted)
