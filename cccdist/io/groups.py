"""Cell types crossed with other columns of `obs`, such as donors and conditions."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cccdist.arrays import Array
from cccdist.errors import DataWarning, InputError, listing
from cccdist.io.labels import LEFT_OUT, Labels, read_labels
from cccdist.io.sources import Source

MOST_SAMPLES = 100_000


@dataclass(frozen=True, eq=False)
class Groups:
    """The combinations of labels that have cells, ordered by the other columns and last by cell type."""

    labels: Labels
    """One label for each group: what a scan takes."""
    types: Labels
    """The cell types, with the sizes that they have within the groups."""
    type_of: Array
    levels: dict[str, list[str]]
    """For each of the other columns, its labels in text order."""
    level_of: dict[str, Array]
    """For each of the other columns, each group's position in `levels`."""
    n_without: dict[str, int]
    """For each of the other columns, the cells that are left out for lack of a label there, and nowhere before."""

    def sum_by_type(self, by_group: Array) -> Array:
        return np.array([by_group[self.type_of == at].sum(axis=0) for at in range(len(self.types.names))])

    def left_out(self) -> dict[str, Any]:
        return self.types.left_out() | {"cells_without": self.n_without}


def read_groups(
    sources: Sequence[Source], cell_type: str, others: Mapping[str, str], where: str | None = None
) -> Groups:
    """`others` maps options to the columns that they name, as in {"--donor": "patient"}."""
    columns = [*others.values(), cell_type]
    if len(set(columns)) < len(columns):
        raise InputError(f"{listing([*others, '--cell-type'])} must name different columns, not {listing(columns)}.")
    types = read_labels(sources, cell_type, where)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* is_primary_data |--where", DataWarning)  # Given once already.
        read = [read_labels(sources, name, where, option=option, most=MOST_SAMPLES) for option, name in others.items()]
    names = [each.names for each in (*read, types)]
    shape = [len(each) for each in names]
    code_of = {
        column: {name: code * math.prod(shape[at + 1 :]) for code, name in enumerate(names[at])}
        for at, column in enumerate(columns)
    }

    sizes: Counter[int] = Counter()
    n_without = dict.fromkeys(others.values(), 0)
    for codes in types.codes:
        sums = replace(codes, code_of={cell_type: code_of[cell_type]}).sums()
        for column in others.values():
            own = replace(codes, code_of={column: code_of[column]}).sums()
            n_without[column] += int(np.count_nonzero((own == LEFT_OUT) & (sums != LEFT_OUT)))
            sums = np.where((own == LEFT_OUT) | (sums == LEFT_OUT), LEFT_OUT, sums + own)
        found, counts = np.unique(sums[sums != LEFT_OUT], return_counts=True)
        sizes.update(dict(zip(found.tolist(), counts.tolist(), strict=True)))
    if not sizes:
        raise InputError(f"no cells are left: none has a label in each of the columns {listing(columns)}.")

    combinations, group_sizes = np.array(sorted(sizes.items())).T
    *level_of, type_of = np.array(np.unravel_index(combinations, shape))
    return Groups(
        labels=replace(
            types,
            names=[str(number) for number in range(len(combinations))],
            codes=[replace(codes, code_of=code_of, combinations=combinations) for codes in types.codes],
            sizes=group_sizes,
        ),
        types=replace(types, sizes=np.bincount(type_of, group_sizes, shape[-1]).astype(np.int64)),
        type_of=type_of,
        levels=dict(zip(others.values(), names, strict=False)),
        level_of=dict(zip(others.values(), level_of, strict=True)),
        n_without=n_without,
    )
