"""What CellPhoneDB's files say of an interaction beyond its genes, from the database: a result does not store it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import BytesIO

import pandas as pd

from cccdist.errors import DataWarning, InputError
from cccdist.io.databases import open_release
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike

_TABLES = "interaction", "multidata", "protein", "gene"
_COLUMNS = [
    *("name_a", "name_b", "is_complex_a", "is_complex_b", "receptor_a", "receptor_b"),
    *("secreted", "is_integrin", "annotation_strategy", "directionality"),
]


@dataclass(frozen=True, eq=False)
class Annotations:
    interactions: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=_COLUMNS))
    """By CellPhoneDB's id."""
    proteins: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Each gene's UniProt id and protein."""

    @classmethod
    def for_result(cls, result: Result, db: PathLike | None) -> "Annotations":
        """From `db`, or else from the database of the run, if that was a release of CellPhoneDB with its ids."""
        if db is not None:
            return cls.read(db)
        if not result["database"]["interaction_id"].str.startswith("CPI-").any():
            return cls()
        try:
            return cls.read(result.manifest["database"]["name"])
        except InputError as error:
            warnings.warn(f"{error} Without it, complexes are named by their genes.", DataWarning, stacklevel=2)
            return cls()

    @classmethod
    def read(cls, db: PathLike) -> "Annotations":
        try:
            with open_release(db) as folder:
                contents = [(folder / f"{name}_table.csv").read_bytes() for name in _TABLES]
            pairs, sides, proteins, genes = map(pd.read_csv, map(BytesIO, contents))
            sides = sides.set_index("id_multidata")
            a, b = (sides.loc[pairs[f"multidata_{n}_id"]].set_axis(pairs.index) for n in (1, 2))
            for name in ("name", "is_complex", "receptor"):
                pairs = pairs.assign(**{f"{name}_a": a[name], f"{name}_b": b[name]})
            pairs = pairs.assign(secreted=a["secreted"] | b["secreted"], is_integrin=a["integrin"] | b["integrin"])
            genes = genes.drop(columns="protein_name", errors="ignore").merge(
                proteins, left_on="protein_id", right_on="id_protein"
            )
            named = zip(sides["name"][genes["protein_multidata_id"]], genes["protein_name"], strict=True)
            return cls(
                pairs.drop_duplicates("id_cp_interaction").set_index("id_cp_interaction").reindex(columns=_COLUMNS),
                dict(zip(genes["hgnc_symbol"].fillna(genes["gene_name"]), named, strict=True)),
            )
        except (OSError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"cannot read CellPhoneDB's tables from {db} ({error}). Pass its zip or folder with --db."
            ) from error

    def of(self, interactions: pd.DataFrame) -> pd.DataFrame:
        """Rows of a result's `database` with their annotations. What the genes alone cannot tell stays empty."""
        table = interactions.rename(columns={"interaction_id": "id_cp_interaction", "pathway": "classification"})
        table = table.astype({"id_cp_interaction": object}).join(
            self.interactions.astype(object), on="id_cp_interaction"
        )
        is_known = table["name_a"].notna()
        for side, genes in (("a", table["ligand_complex"]), ("b", table["receptor_complex"])):
            for name, guess in (("name", genes), ("is_complex", genes.str.contains("_")), ("receptor", side == "b")):
                table[f"{name}_{side}"] = table[f"{name}_{side}"].where(is_known, guess)
        return table.astype({f"{name}_{side}": bool for name in ("is_complex", "receptor") for side in "ab"})
