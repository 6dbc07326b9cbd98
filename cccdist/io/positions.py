"""Where genes start, from a GTF or GFF3 file or from a table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from unicodedata import normalize

import numpy as np
import pandas as pd

from cccdist.errors import InputError, listing
from cccdist.io.frames import FrameInMemory
from cccdist.io.genes import GeneNames, match_genes, read_gene_names
from cccdist.io.paths import as_path
from cccdist.io.tables import Table, is_missing, name_of, open_bytes, read_table

_HEADINGS = {
    "gene": ("symbol", "gene_name", "gene_symbol", "hgnc_symbol", "mgi_symbol", "external_gene_name", "name"),
    "gene_id": ("ensembl_gene_id", "ensembl_id", "ensembl", "gene_stable_id", "geneid", "phenotype_id"),
    "chromosome": ("chr", "chrom", "chromosome_name", "chromosome_scaffold_name", "seqname", "seqnames", "contig"),
    "tss": ("transcription_start_site", "transcription_start_site_tss", "position", "pos"),
    "start": ("start_position", "gene_start", "gene_start_bp", "txstart", "chromstart", "left"),
    "end": ("end_position", "gene_end", "gene_end_bp", "txend", "chromend", "stop", "right"),
    "strand": (),
}
_NEEDS = [(gene, "chromosome", place) for gene in ("gene", "gene_id") for place in ("tss", "start")]
_NAME = re.compile(r'(?:^|;)\s*(?:gene_name|Name|gene)[ =]"?([^";]+)')
_ID = re.compile(r'(?:^|;)\s*gene_id[ =]"?([^";]+)')
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d\d?)?")
# As a spreadsheet saves a long number from a narrow column. R's 1e+05, in lower case, is exact.
_ROUNDED = r"\d([.,]\d{1,2})?E\+0?[5-9]"
_STRANDS = {
    "+": 1,
    "1": 1,
    "plus": 1,
    "forward": 1,
    "-": -1,
    "-1": -1,
    "minus": -1,
    "reverse": -1,
    "*": 0,
    "?": 0,
    "0": 0,
}
_CHROMOSOME_ALIASES = {"23": "X", "24": "Y", "25": "X", "XY": "X", "PAR1": "X", "PAR2": "X", "26": "MT", "M": "MT"}


def chromosome_name(text: str) -> str:
    """
    >>> chromosome_name("chr1"), chromosome_name("01"), chromosome_name("chrx"), chromosome_name("10.0")
    ('1', '1', 'X', '10')
    """
    return _plain(text.strip().upper().removeprefix("CHR")).lstrip("0")


def _plain(text: str) -> str:
    """A whole number in digits alone, however a spreadsheet saved it. Other text stays.

    >>> list(map(_plain, ["1.7E+01", "17,0", "\N{MINUS SIGN}1.0", "2L", "1.5"]))
    ['17', '17', '-1', '2L', '1.5']
    """
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", normalize("NFKC", text))
    is_whole = _NUMBER.fullmatch(text) and (number := float(text.replace(",", "."))).is_integer()
    return str(int(number)) if is_whole else text


def chromosome_among(text: str, known: Sequence[str]) -> str:
    """Which of the `known` chromosomes a genotype file means. PLINK may number the human X as 23."""
    name = chromosome_name(text)
    if name in known:
        return name
    meant = _CHROMOSOME_ALIASES.get(name, name)
    return next((each for each in known if _CHROMOSOME_ALIASES.get(each, each) == meant), name)


def read_positions(table: Table, genes: Sequence[str], gene_of_id: Mapping[str, str]) -> pd.DataFrame:
    """`chromosome`, `first` and `last` of the genes that are found, indexed by their positions in `genes`.

    Both are the transcription start. Where the strand is not given, they are the gene's two ends.
    """
    suffixes = [] if isinstance(table, pd.DataFrame) else [each.casefold() for each in as_path(table).suffixes[-2:]]
    if {".gtf", ".gff", ".gff3"} & set(suffixes):
        rows = _read_annotation(as_path(table))
    else:
        rows = read_table(table, _HEADINGS, needs=_NEEDS, unheaded=_bed_columns)
    rows = rows.reindex(columns=list(_HEADINGS), fill_value="")
    ids, symbols = (read_gene_names(FrameInMemory(pd.DataFrame(index=rows[key]))) for key in ("gene_id", "gene"))
    names = GeneNames(
        tuple(symbol or of_id for symbol, of_id in zip(symbols.symbols, ids.symbols, strict=True)),
        tuple(gene_id or of_symbol for gene_id, of_symbol in zip(ids.ensembl, symbols.ensembl, strict=True)),
        "",
    )
    rows = rows.assign(gene=match_genes(names, genes, gene_of_id), chromosome=rows["chromosome"].map(chromosome_name))
    rows = rows[(rows["gene"] >= 0) & ~rows["chromosome"].map(is_missing).astype(bool)]
    if rows.empty:
        raise InputError(
            f"{name_of(table)} places none of the ligands and receptors, such as {listing(genes, 3)}. Its genes: "
            f"{listing(names.symbols, 3)}. Pass the annotation of the data's species with --genes."
        )
    return _starts(rows, name_of(table))


def _starts(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    start = rows["tss"].where(rows["tss"] != "", rows["start"])
    end = rows["end"].where((rows["end"] != "") & (rows["tss"] == ""), start)
    rows = rows.assign(start=_positions(start, name), end=_positions(end, name), length=rows["chromosome"].str.len())
    rows = rows.assign(strand=_strands(rows["strand"], name))
    # A gene may be listed again on a patch, or on Y, and once for each transcript.
    rows = rows.sort_values(["length", "chromosome"], kind="stable")
    rows = rows[rows["chromosome"] == rows.groupby("gene")["chromosome"].transform("first")]
    rows = rows.assign(low=rows[["start", "end"]].min(axis=1), high=rows[["start", "end"]].max(axis=1))
    genes = rows.groupby("gene").agg({"chromosome": "first", "low": "min", "high": "max", "strand": "first"})
    forward, reverse = genes["strand"] > 0, genes["strand"] < 0
    first, last = genes["high"].where(reverse, genes["low"]), genes["low"].where(forward, genes["high"])
    return pd.DataFrame({"chromosome": genes["chromosome"], "first": first, "last": last})


def _strands(texts: pd.Series, name: str) -> pd.Series:
    """1, -1, or 0 where it is not known."""
    strands = texts.map(lambda text: 0 if is_missing(text) else _STRANDS.get(_plain(text.lstrip("'")).casefold()))
    if (bad := texts[strands.isna()]).size:
        raise InputError(f"line {bad.index[0]} of {name} has the strand {bad.iloc[0]!r}; it must be +, -, 1 or -1.")
    return strands


def _positions(texts: pd.Series, name: str) -> pd.Series:
    if (bad := texts[texts.str.fullmatch(_ROUNDED)]).size:
        raise InputError(
            f"line {bad.index[0]} of {name} has the position {bad.iloc[0]!r}, which a spreadsheet has rounded. "
            "Format the column as whole numbers, and save it again."
        )
    grouped = texts.str.fullmatch(r"\d{1,3}([,. '\xa0]\d{3})+")
    numbers = pd.to_numeric(
        texts.map(_plain).where(~grouped, texts.str.replace(r"\D", "", regex=True)), errors="coerce"
    )
    if (bad := texts[~((numbers >= 0) & (numbers % 1 == 0))]).size:
        raise InputError(f"line {bad.index[0]} of {name} has the position {bad.iloc[0]!r}; it must be a whole number.")
    return numbers.astype(np.int64)


def _bed_columns(cells: list[str]) -> list[str] | None:
    if len(cells) >= 4 and cells[1].isdigit() and cells[2].isdigit():
        return ["chromosome", "start", "end", "gene", "", "strand", *[""] * len(cells)][: len(cells)]
    return None


def _read_annotation(path: Path) -> pd.DataFrame:
    """The lines of genes; in files without them, those of transcripts or else exons."""
    for feature in (b"\tgene\t", b"\ttranscript\t", b"\texon\t"):
        with open_bytes(path) as file:
            found = {
                number: line.decode().rstrip().split("\t") for number, line in enumerate(file, 1) if feature in line
            }
        rows = {
            number: (_attribute(_NAME, fields[8]), _attribute(_ID, fields[8]), fields[0], *fields[3:5], fields[6])
            for number, fields in found.items()
            if len(fields) >= 9 and not fields[0].startswith("#")
        }
        if rows:
            columns = ["gene", "gene_id", "chromosome", "start", "end", "strand"]
            return pd.DataFrame(list(rows.values()), list(rows), columns, dtype=object)
    raise InputError(f"{path} has no line of a gene, transcript or exon. A GTF file has nine fields between tabs.")


def _attribute(pattern: re.Pattern[str], attributes: str) -> str:
    return found[1] if (found := pattern.search(attributes)) else ""
