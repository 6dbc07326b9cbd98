"""Ligand-receptor databases of every kind, as one table."""

import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from importlib.resources import as_file, files
from pathlib import Path
from typing import Any

import pandas as pd

from cccdist.errors import InputError, listing
from cccdist.io.downloads import download
from cccdist.io.genes import ABSENT, GeneNames, match_genes
from cccdist.io.paths import PathLike, as_path
from cccdist.io.tables import Table, as_it_looks, is_missing, name_of, read_table, spelled_alike

DEFAULT_DATABASE = "cellphonedb-v4"
MOST_INTERACTIONS = 200_000
_V5 = "cellphonedb-v5"
_INTERACTIONS, _ZIP = "interaction_table.csv", "cellphonedb.zip"
_V5_PATH = "ventolab/cellphonedb-data/v5.0.0/cellphonedb.zip"
V5_SHA256 = "b726745421b6c8f091f9b464e1d20fc676908d18a6669a969eb08877f6dff07f"

PAIR_HEADINGS = {
    "ligand": ("ligand_complex", "ligands"),
    "receptor": ("receptor_complex", "receptors"),
    "interaction_id": ("id_cp_interaction", "interaction_name"),
}


@dataclass(frozen=True, eq=False)
class Database:
    name: str
    interactions: pd.DataFrame
    """`interaction_id`, `ligand`, `receptor` (tuples of subunits) and `pathway`."""
    gene_of_id: Mapping[str, str] = field(default_factory=dict)
    """By Ensembl id."""
    members_of_id: Mapping[str, set[str]] = field(default_factory=dict)
    """The genes of each of CellPhoneDB's multidata ids."""

    @cached_property
    def genes(self) -> list[str]:
        sides = [*self.interactions["ligand"], *self.interactions["receptor"]]
        return sorted({gene for side in sides for gene in side})

    def found_in(self, all_names: Sequence[GeneNames]) -> list[str]:
        positions = {at for names in set(all_names) for at in match_genes(names, self.genes, self.gene_of_id).tolist()}
        return [self.genes[at] for at in sorted(positions - {ABSENT})]

    def count_whole(self, genes: Sequence[str]) -> int:
        """The interactions that have all their subunits among `genes`."""
        present = set(genes)
        return sum(map(present.issuperset, self.interactions["ligand"] + self.interactions["receptor"]))

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "n_interactions": len(self.interactions), "n_genes": len(self.genes)}


def load_database(db: Table, inputs: Mapping[str, GeneNames]) -> Database:
    """The database that `db` names; of one with several species, the species that fits the inputs' genes."""
    candidates = read_databases(db)
    all_names = list(inputs.values())
    best = max(candidates, key=lambda each: len(each.found_in(all_names))) if candidates[1:] else candidates[0]
    for names, input_name in {names: name for name, names in inputs.items()}.items():
        _require_coverage(best, input_name, names)
    return best


def read_databases(db: Table) -> list[Database]:
    if isinstance(db, pd.DataFrame):
        return [_from_table(db, "the database table")]
    name = os.fspath(db)
    if name.casefold() == DEFAULT_DATABASE:
        return [bundled_database(species) for species in ("human", "mouse")]
    if name.casefold() == _V5:
        return [_from_release(_V5)]
    if name.casefold().startswith("liana:"):
        return [_from_liana(name.partition(":")[2])]
    path = as_path(name)
    if not path.exists():
        raise InputError(
            f"--db {name} is not a file, a folder or a known name (cellphonedb-v4, cellphonedb-v5, liana:NAME)."
        )
    if path.is_dir():
        return _from_folder(path)
    if path.suffix.casefold() == ".zip":
        return [_from_release(path)]
    return [_from_table(path, name)]


def bundled_database(species: str) -> Database:
    with as_file(files("cccdist.io") / f"data/cellphonedb_v4_{species}.csv") as path:
        return _from_table(path, f"{DEFAULT_DATABASE} ({species})")


def subunits(side: str) -> tuple[str, ...]:
    """
    >>> subunits("ITGA4_ITGB1")
    ('ITGA4', 'ITGB1')
    """
    return tuple(dict.fromkeys(filter(None, map(as_it_looks, side.split("_")))))


def _require_coverage(database: Database, input_name: str, names: GeneNames) -> None:
    n_found = len(database.found_in([names]))
    folded = {symbol.casefold() for symbol in names.symbols}
    n_in_other_case = sum(gene.casefold() in folded for gene in database.genes)
    coverage = f"{n_found:,} of the {len(database.genes):,} genes of {database.name} are in {input_name}"
    examples = f"Its genes: {listing(names.symbols, 3)}. The database's: {listing(database.genes, 3)}."
    # A few symbols, such as C3, are spelled alike in humans and mice, so coverage is seldom zero.
    if n_in_other_case > 2 * n_found:
        raise InputError(
            f"{coverage}, but {n_in_other_case:,} would be in another letter case: the database is for another "
            f"species (the data looks {names.species}). {examples} Pass a database of the data's species with --db."
        )
    if n_found == 0:
        remedy = "Pass a database for these genes with --db"
        if any(names.ensembl) and names.species != "human":
            remedy = "Only human Ensembl ids are translated: put symbols in var['feature_name']"
        raise InputError(f"no database gene was found: {coverage}. {examples} {remedy}.")


def _assemble(name: str, ids: Any, ligands: Any, receptors: Any, pathways: Any, **extras: Any) -> Database:
    table = pd.DataFrame(
        {
            "interaction_id": [
                f"{'_'.join(ligand)}:{'_'.join(receptor)}" if is_missing(given) else given
                for given, ligand, receptor in zip(ids, ligands, receptors, strict=True)
            ],
            "ligand": list(ligands),
            "receptor": list(receptors),
            "pathway": [None if is_missing(each) else each for each in spelled_alike(list(map(as_it_looks, pathways)))],
        },
        dtype=object,
    ).drop_duplicates(["interaction_id", "ligand", "receptor"], ignore_index=True)
    if not 0 < len(table) <= MOST_INTERACTIONS:
        raise InputError(f"{name} has {len(table):,} interactions; there must be from 1 to {MOST_INTERACTIONS:,}.")
    repeated = table["interaction_id"][table["interaction_id"].duplicated()]
    if len(repeated):
        raise InputError(f"{name} gives one interaction_id to different pairs: {listing(repeated.unique())}.")
    return Database(name, table, **extras)


def _from_table(table: Table, name: str, complexes: Mapping[str, tuple[str, ...]] | None = None) -> Database:
    headings = {**PAIR_HEADINGS, "pathway": ("pathway_name", "classification")}
    rows = read_table(table, headings, needs=[("ligand", "receptor")])
    sides = {}
    for column in ("ligand", "receptor"):
        sides[column] = [(complexes or {}).get(side) or subunits(side) for side in rows[column]]
        if () in sides[column]:
            raise InputError(f"line {rows.index[sides[column].index(())]} of {name_of(table)} has no {column}.")
    ids, pathways = (rows.get(column, [""] * len(rows)) for column in ("interaction_id", "pathway"))
    return _assemble(name, ids, sides["ligand"], sides["receptor"], pathways)


def _from_liana(resource: str) -> Database:
    try:
        from liana.resource import select_resource, show_resources
    except ImportError as error:
        raise InputError(f"--db liana:{resource} needs the liana package: pip install liana.") from error
    if resource.casefold() not in (known := list(show_resources())):
        raise InputError(f"liana has no resource {resource!r}. It has: {listing(sorted(known), most=30)}.")
    return _from_table(select_resource(resource), f"liana:{resource}")


def download_cellphonedb_v5() -> Path:
    return download(_V5_PATH, V5_SHA256, "cellphonedb_v5.0.0.zip", "Get it yourself and pass its path with --db.")


@contextmanager
def open_release(db: PathLike) -> Iterator[Path | zipfile.Path]:
    """The folder of CellPhoneDB's tables, on the disk or in its zip."""
    path = download_cellphonedb_v5() if str(db).casefold() == _V5 else as_path(db)
    if (path / _INTERACTIONS).exists():
        yield path
        return
    path = path / _ZIP if path.is_dir() else path
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            found = [name for name in archive.namelist() if Path(name).name == _INTERACTIONS]
            if len(found) != 1:
                raise InputError(f"{path} must hold one {_INTERACTIONS}, as a CellPhoneDB zip does.")
            yield zipfile.Path(archive, found[0].removesuffix(_INTERACTIONS))
    except zipfile.BadZipFile as error:
        raise InputError(f"cannot read {path}: {error}. Download it again.") from error


def _from_release(db: PathLike) -> Database:
    with open_release(db) as folder:
        return _from_cellphonedb(folder, str(db))


def _from_folder(folder: Path) -> list[Database]:
    if (folder / _INTERACTIONS).exists():
        return [_from_release(folder)]
    if (folder / _ZIP).exists():
        return [_from_release(folder / _ZIP)]
    found = []
    for path in sorted(folder.glob("*interaction*.csv")):
        complexes = path.with_name(path.name.replace("interaction", "complex"))
        if complexes.exists():
            found.append(_from_table(path, str(path), _cellchat_complexes(complexes)))
    if not found:
        raise InputError(
            f"{folder} holds neither CellPhoneDB's tables (interaction_table.csv and others) nor CellChatDB's "
            "(interaction*.csv with complex*.csv)."
        )
    return found


def _cellchat_complexes(path: Path) -> dict[str, tuple[str, ...]]:
    from cccdist.io.columns import read_columns

    table = read_columns(path, {"subunit_1"})
    members = [
        each.to_pylist()
        for heading, each in zip(table.headings, table.values, strict=True)
        if "subunit" in heading.casefold()
    ]
    if not members:
        raise InputError(f"{path} needs the columns subunit_1, subunit_2 and so on. It has: {listing(table.headings)}.")
    rows = zip(table.values[0].to_pylist(), *members, strict=True)
    return {name: tuple(gene for gene in genes if not is_missing(gene)) for name, *genes in rows}


def _from_cellphonedb(folder: Path | zipfile.Path, name: str) -> Database:
    def read(table: str, *columns: str) -> pd.DataFrame:
        return _read_published(folder / f"{table}_table.csv", name, columns)

    genes = read("gene", "protein_id", "hgnc_symbol", "gene_name", "ensembl")
    genes["symbol"] = genes["hgnc_symbol"].where(genes["hgnc_symbol"] != "", genes["gene_name"])
    symbol_of = dict(zip(genes["protein_id"][::-1], genes["symbol"][::-1], strict=True))
    proteins = read("protein", "id_protein", "protein_multidata_id")
    # A protein without a gene keeps a name that no matrix has, so that its interactions count as not measured.
    members = {
        side: {symbol_of.get(protein, f"protein{protein}")}
        for protein, side in zip(proteins["id_protein"], proteins["protein_multidata_id"], strict=True)
    }
    composition = read("complex_composition", "complex_multidata_id", "protein_multidata_id")
    pairs = read("interaction", "id_cp_interaction", "multidata_1_id", "multidata_2_id")
    try:
        for side, protein in zip(composition["complex_multidata_id"], composition["protein_multidata_id"], strict=True):
            members.setdefault(side, set()).update(members[protein])
        ligands, receptors = ([tuple(sorted(members[side])) for side in pairs[f"multidata_{n}_id"]] for n in (1, 2))
    except KeyError as error:
        raise InputError(f"{name} refers to multidata id {error}, which is no protein and no complex.") from error
    return _assemble(
        name,
        pairs["id_cp_interaction"],
        ligands,
        receptors,
        pairs.get("classification", [""] * len(pairs)),
        gene_of_id=dict(zip(genes["ensembl"], genes["symbol"], strict=True)),
        members_of_id=members,
    )


def _read_published(path: Path | zipfile.Path, name: str, columns: Sequence[str]) -> pd.DataFrame:
    """A table that a database's makers wrote, and whose form is therefore fixed."""
    try:
        with path.open("rb") as file:
            table = pd.read_csv(file, dtype=object, keep_default_na=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path.name} of {name}: {error}") from error
    if missing := [column for column in columns if column not in table]:
        raise InputError(f"{path.name} of {name} lacks the columns {listing(missing)}.")
    return table
