"""Tables with a row for each donor and columns of any names: one triplet's variables, or covariates."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.errors import InputError, listing
from cccdist.io.columns import Columns, read_columns
from cccdist.io.labels import label_text
from cccdist.io.tables import Table, fold_heading, fold_name, is_missing, name_of

MOST_COVARIATES = 500
_MOST_VARIABLES = 50_000
_NO_CALL = -9  # As PLINK marks a missing genotype.
_DONOR_HEADINGS = "donor", "donor_id", "iid", "individual", "individual_id", "sample", "sample_id", "subject", "id"
_NUMBERED = re.compile(r"([ghv])(?:_?\d+)?")


@dataclass(frozen=True, eq=False)
class Variables:
    names: list[str]
    values: Array
    """[columns, donors], NaN where missing."""


def read_variables(table: Table) -> tuple[dict[str, Variables], list[str]]:
    """The columns X, Z, Y, G1.., H1.. and V1.., under "xzy", "g", "h" and "v"; and the headings of the others."""
    columns = read_columns(table, ("x", "z", "y"), _MOST_VARIABLES)
    groups: dict[str, list[int]] = {letter: [] for letter in "xzyghv"}
    others = []
    for at, heading in enumerate(columns.headings):
        found = _NUMBERED.fullmatch(folded := fold_heading(heading))
        if (key := found[1] if found else folded) in groups:
            groups[key].append(at)
        elif folded not in ("", *_DONOR_HEADINGS):
            others.append(heading)
    for letter in "xzygh":
        if not groups[letter] or (letter in "xzy" and groups[letter][1:]):
            raise InputError(
                f"{name_of(table)} needs one column each of X (ligand), Z (receptor) and Y (pathway), and the SNPs "
                f"G1.. and H1.. of the first two. It has {len(groups[letter])} of {letter.upper()}, among: "
                f"{listing(filter(None, columns.headings))}."
            )
    groups["xzy"] = [groups.pop(letter)[0] for letter in "xzy"]
    variables = {key: _variables(columns, own, name_of(table), may_be_text=key == "v") for key, own in groups.items()}
    for key in "gh":
        _mark_missing_calls(variables[key].values)
    return variables, others


def _mark_missing_calls(snps: Array) -> None:
    for snp in np.flatnonzero((snps == _NO_CALL).any(axis=1)):
        called = np.where(snps[snp] == _NO_CALL, np.nan, snps[snp])
        if not ((called < 0) | (called > 2)).any():
            snps[snp] = called


def read_covariates(table: Table, donor: str) -> tuple[list[str], Variables]:
    """The donors' ids, and their covariates. A column of text becomes an indicator for each level but the first."""
    headings = fold_heading(donor), *_DONOR_HEADINGS
    columns = read_columns(table, headings)
    folded = list(map(fold_heading, columns.headings))
    key = next((folded.index(heading) for heading in headings if heading in folded), 0)
    if isinstance(table, pd.DataFrame) and isinstance(table.index, pd.RangeIndex) and key == 0 and folded[1:]:
        key = 1  # The first column, and not the row numbers.
    ids = _texts(columns.values[key])
    if (repeated := ids[ids.duplicated() & (ids != "")]).size:
        raise InputError(
            f"{name_of(table)} has several rows for the donors {listing(repeated.unique())}. It needs one row for "
            f"each, with the donor's id in a column {donor!r} or in the first."
        )
    # PLINK puts a family id before the donor's.
    others = [at for at, heading in enumerate(folded) if at != key and heading not in ("", "fid")]
    return ids.tolist(), _variables(columns, others, name_of(table), may_be_text=True)


def _variables(columns: Columns, chosen: list[int], name: str, *, may_be_text: bool) -> Variables:
    names, rows = [], []
    for at in chosen:
        heading, numbers = columns.headings[at], columns.numbers(at, name)
        title = f"column {heading!r} of {name}"
        if numbers is not None:
            if (infinite := np.isinf(numbers)).any():
                raise InputError(
                    f"{title} is infinite in data row {infinite.argmax() + 1:,}. Write NA if it is missing."
                )
            names.append(heading)
            # A covariate without any value is left out as a constant, and does not cost every donor.
            rows.append(np.zeros(len(numbers)) if may_be_text and np.isnan(numbers).all() else numbers)
        elif may_be_text:
            indicators = _indicators(_texts(columns.values[at]), title)
            names += [f"{heading}={level}" for level in indicators]
            rows += indicators.values()
        else:
            raise InputError(f"{title} holds {listing(_texts(columns.values[at]).unique(), 3)}; it must hold numbers.")
        if may_be_text and len(rows) > MOST_COVARIATES:
            raise InputError(
                f"{name} has more than {MOST_COVARIATES} covariates, the limit. Each level of a text is one."
            )
    return Variables(names, np.array(rows, float).reshape(len(rows), len(columns.values[0])))


def _indicators(texts: pd.Series, title: str) -> dict[str, Array]:
    folded = texts.map(fold_name)
    codes, levels = pd.factorize(folded.mask(folded.map(is_missing)), sort=True)
    if len(levels) > min(MOST_COVARIATES, max(2, len(texts) // 2)):
        raise InputError(f"{title} has {len(levels):,} different texts, too many for a covariate. Remove it.")
    first = int(len(levels) > 1)
    return {levels[code]: np.where(codes < 0, np.nan, codes == code) for code in range(first, len(levels))}


def _texts(values: Any) -> pd.Series:
    return pd.Series(["" if value is None else label_text(value).strip() for value in values.to_pylist()], dtype=object)
