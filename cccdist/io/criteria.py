"""Which rows of a result's table are wanted, as an expression that Arrow applies while it reads."""

import operator
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from cccdist.arrays import as_list
from cccdist.errors import InputError, listing, suggestion

FDR_LEVEL = 0.05
Names: TypeAlias = str | Sequence[str] | None
GENE_COLUMNS = "ligand_complex", "receptor_complex", "ligand", "receptor", "gene"


def significance(columns: Sequence[str]) -> tuple[pc.Expression, str] | None:
    """The rows that count as findings in a table with these columns, and the rule in words."""
    if "q_value" in columns:
        return pc.field("q_value") < FDR_LEVEL, f"q < {FDR_LEVEL}"
    return next(((pc.field(flag), flag) for flag in ("significant", "selected") if flag in columns), None)


def criteria(table: str, schema: pa.Schema, wanted: Mapping[str, Any]) -> list[tuple[pc.Expression, str]]:
    """Each of `Result.select`'s arguments as an expression, and in words."""
    found = []
    for name, value in wanted.items():
        if value is None or (name == "significant" and not value):
            continue
        try:
            found.append(_criterion(table, schema, name, value))
            schema.empty_table().filter(found[-1][0])
        except InputError:
            raise
        except (pa.ArrowException, TypeError, ValueError) as error:
            cause = str(error).splitlines()[0][:120]
            raise InputError(f"{name}={value!r} does not fit the table {table}: {cause}") from error
    return found


def _criterion(table: str, schema: pa.Schema, name: str, value: Any) -> tuple[pc.Expression, str]:
    if name == "filters":
        return pq.filters_to_expression(value), str(value)
    if name == "significant":
        if (rule := significance(schema.names)) is None:
            raise InputError(f"the table {table} holds no test, so none of its rows is significant. Leave that out.")
        return rule
    values = as_list(value)
    words = f"{name} is {listing(values)}"
    if name == "gene" and (columns := [each for each in GENE_COLUMNS if each in schema.names]):
        pattern = f"(^|_)({'|'.join(re.escape(str(gene)) for gene in values)})(_|$)"
        matches = (pc.match_substring_regex(pc.field(each), pattern, ignore_case=True) for each in columns)
        return reduce(operator.or_, matches), words
    if name not in schema.names:
        raise InputError(
            f"the table {table} has no column {name!r} to choose rows by. {suggestion(name, schema.names)}"
        )
    kind = schema.field(name).type
    if is_text(kind):  # Labels are text even where they look like numbers.
        values = [str(each) for each in values]
    return pc.field(name).isin(pa.array(values).cast(kind)), words


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)
