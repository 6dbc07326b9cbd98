"""Find named genes among a matrix's columns, however the file spells them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import InputError
from cccdist.io.frames import Frame

ABSENT = -1

_ENSEMBL = re.compile(r"(ENS[A-Z]*G\d{6,})(?:\.\d+)?")
_COPY_NUMBER = re.compile(r"[-.]\d{1,2}$")
_SYMBOL_COLUMNS = (
    *("feature_name", "gene_symbols", "gene_symbol", "symbol", "gene_name", "gene_names", "hgnc_symbol"),
    *("mgi_symbol", "gene_short_name", "external_gene_name", "features", "gene", "genes", "name"),
)
_ID_COLUMNS = ("feature_id", "gene_ids", "gene_id", "ensembl_id", "ensembl_gene_id", "ensembl", "id")
# Genes that CellPhoneDB knows by a symbol that has since been retired.
_FORMER_SYMBOLS = {
    "CCN3": "NOV",
    "CCN6": "WISP3",
    "CMKLR2": "GPR1",
    "GPR15LG": "C10orf99",
    "PRXL2B": "FAM213B",
    "TAFA1": "FAM19A1",
    "TAFA4": "FAM19A4",
    "TAFA5": "FAM19A5",
}


@dataclass(frozen=True)
class GeneNames:
    """What each column of a matrix is called."""

    symbols: tuple[str, ...]
    """A column that has no symbol keeps its id."""
    ensembl: tuple[str, ...]
    """Without version; empty where unknown, and where the file is keyed by symbol."""
    description: str

    @classmethod
    def of_symbols(cls, symbols: Sequence[str]) -> "GeneNames":
        return cls(tuple(symbols), ("",) * len(symbols), "symbols")

    @cached_property
    def species(self) -> str:
        prefixes = pd.Series([name.rstrip("0123456789") for name in self.ensembl[:2000] if name]).mode()
        if len(prefixes):
            return {"ENSG": "human", "ENSMUSG": "mouse"}.get(prefixes[0], "unknown")
        if 2 * sum(symbol.isupper() for symbol in self.symbols) > len(self.symbols):
            return "human"
        capitalised = sum(symbol[:1].isupper() for symbol in self.symbols)
        return "mouse" if 2 * capitalised > len(self.symbols) else "unknown"


def read_gene_names(var: Frame) -> GeneNames:
    index = _texts(var, var.index_name)
    by_folded = {name.casefold(): name for name in var.columns}
    if _mostly(_ensembl_ids(index)):
        ids, description = _ensembl_ids(index), "Ensembl ids"
    elif _mostly([name.isdigit() for name in index]):
        candidates = (_ensembl_ids(_texts(var, by_folded[name])) for name in _ID_COLUMNS if name in by_folded)
        ids, description = next(filter(_mostly, candidates), [""] * len(index)), "numbers"
    else:
        return GeneNames.of_symbols(index)

    given = [""] * len(index)
    for name in (by_folded[name] for name in _SYMBOL_COLUMNS if name in by_folded):
        if not _mostly(_ensembl_ids(texts := _texts(var, name))):
            given, description = texts, f"{description}, with symbols in var[{name!r}]"
            break
    symbols = [
        # CELLxGENE writes a repeated symbol as SYMBOL_ID, and the id where there is no symbol.
        symbol.removesuffix(f"_{gene_id}").removeprefix(gene_id) or _human_symbols().get(gene_id, gene_id or key)
        for symbol, gene_id, key in zip(given, ids, index, strict=True)
    ]
    return GeneNames(tuple(symbols), tuple(ids), description)


def match_genes(names: GeneNames, genes: Sequence[str], gene_of_id: Mapping[str, str] | None = None) -> Array:
    """For each column, its position in `genes`, or ABSENT. Several columns may be one gene."""
    position = {gene: at for at, gene in enumerate(genes)}
    spellings = {_as_r_writes(gene): at for gene, at in position.items() if "-" in gene}
    for current, former in _FORMER_SYMBOLS.items():
        if (at := position.get(current, position.get(former))) is not None:
            spellings |= {current: at, former: at}
    spellings |= position
    present = set(names.symbols)

    def find(symbol: str, gene_id: str) -> int:
        if symbol in spellings:
            return spellings[symbol]
        if gene_id:
            known_as = (gene_of_id or {}).get(gene_id) or _human_symbols().get(gene_id, "")
            return spellings.get(known_as, ABSENT)
        base = _unnumbered(symbol)
        return spellings[base] if base in spellings and base in present else ABSENT

    return np.array(list(map(find, names.symbols, names.ensembl)), np.int32)


def distinct_genes(all_names: Sequence[GeneNames]) -> list[str]:
    """Every gene of some input, sorted, under one spelling each. A numbered second column is no gene of its own."""
    return one_spelling_each({symbol for names in set(all_names) for symbol in _without_copies(names)})


def one_spelling_each(symbols: set[str]) -> list[str]:
    """
    >>> one_spelling_each({"HLA.A", "H2.K1", "H2-K1", "AL627309.1"})
    ['AL627309.1', 'H2-K1', 'HLA-A']
    """
    if any("." in symbol for symbol in symbols):
        symbols = symbols | {known for known in _known_symbols() if "-" in known and _as_r_writes(known) in symbols}
    return sorted(symbols - {_as_r_writes(symbol) for symbol in symbols if "-" in symbol})


def _without_copies(names: GeneNames) -> set[str]:
    """Only of known genes: the features `CD45` and `CD45.1` of a table are two."""
    present = set(names.symbols)
    return present - {
        symbol
        for symbol, gene_id in zip(names.symbols, names.ensembl, strict=True)
        if not gene_id
        and (base := _unnumbered(symbol)) != symbol
        and base in present
        and base.upper() in _known_symbols()
        and symbol.upper().replace(".", "-") not in _known_symbols()
    }


def _unnumbered(symbol: str) -> str:
    """scanpy and R number the second column of one symbol: CCL3-1, CCL3.1."""
    return _COPY_NUMBER.sub("", symbol) if "-" in symbol or "." in symbol else symbol


def one_species(species_by_name: Mapping[str, str]) -> str:
    """The species that some inputs or panels share."""
    examples = {species: name for name, species in species_by_name.items() if species != "unknown"}
    if len(examples) > 1:
        found = "; ".join(f"{name} is {species}" for species, name in examples.items())
        raise InputError(f"these are of different species: {found}. Use data of one species.")
    return next(iter(examples), "unknown")


def _as_r_writes(symbol: str) -> str:
    return symbol.replace("-", ".")


def _texts(var: Frame, column: str) -> list[str]:
    return [str(value).strip() for value in var.column(column).to_numpy(object, na_value="")]


def _ensembl_ids(names: list[str]) -> list[str]:
    return [found[1] if name[:3] == "ENS" and (found := _ENSEMBL.fullmatch(name)) else "" for name in names]


def _mostly(flags: Sequence[object]) -> bool:
    return 2 * sum(map(bool, flags)) > len(flags)


@cache
def _human_symbols() -> dict[str, str]:
    with (files("cccdist.io") / "data/ensembl_human.csv.gz").open("rb") as file:
        table = pd.read_csv(file, compression="gzip", dtype=object, keep_default_na=False)
    return dict(zip(table["ensembl"], table["symbol"], strict=True))


@cache
def _known_symbols() -> frozenset[str]:
    return frozenset(_human_symbols().values())


@cache
def housekeeping_genes() -> list[str]:
    return (files("cccdist.io") / "data/housekeeping.txt").read_text(encoding="utf-8").split()
