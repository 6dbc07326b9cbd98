"""Numbers as people and spreadsheets spell them, in Arrow arrays of text."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|(?i:inf|infinity))$"
_NO_NUMBER = r"^(?i:n/?a|nan|null|<na>|#n/a|#div/0!|#value!|#num!|\.)$"
_LIKE_A_NUMBER = r"^[-+(]?[\d.,' ]*\d[.,]?([eE][-+]?\d+)?[-)%]?$"
_DECIMAL_COMMA = r"^-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{1,3}(\.\d{3})+,\d+)$"
_LIKE_A_NAME = r"^-?\d+\.\d*[1-9]0+$|^\d+[eE]\d+$"
_HEAD_ROWS = 200


def plainly(texts: Any) -> Any:
    """With ASCII digits and signs, and null for each way to say that there is no number."""
    if pc.all(pc.string_is_ascii(texts)).as_py() is False:
        texts = pc.replace_substring(pc.utf8_normalize(texts, "NFKC"), "\N{MINUS SIGN}", "-")
    return pc.if_else(pc.match_substring_regex(texts, _NO_NUMBER), None, texts)


def uses_decimal_commas(columns: Sequence[Any]) -> bool:
    """Whether some number near the top of a table has a comma that cannot group thousands."""
    return any_match(
        pa.chunked_array([chunk for each in columns for chunk in each[:_HEAD_ROWS].chunks]), _DECIMAL_COMMA
    )


def look_like_numbers(texts: Any) -> bool:
    """Whether most do, so that the others are mistyped numbers and not words."""
    return bool((pc.mean(pc.match_substring_regex(texts, f"{_NUMBER}|{_LIKE_A_NUMBER}")).as_py() or 0) > 0.5)


def first_unclear(texts: Any, has_decimal_commas: bool) -> int | None:
    """The position of a text that is no number, or of one whose mark may group thousands.

    >>> [first_unclear(pa.array(each), False) for each in (["1,5", "2"], ["2", "1,500"], ["939", "3.224"], ["1", "x"])]
    [None, 1, 1, 1]
    >>> [first_unclear(pa.array(["2.069", "3.224"]), commas) for commas in (False, True)]
    [None, 0]
    """
    unclear = pc.invert(pc.match_substring_regex(_with_points(texts), _NUMBER))
    if not pc.any(unclear).as_py() and _may_group_thousands(texts, has_decimal_commas):
        unclear = pc.match_substring_regex(texts, "[.,]")
    return at if (at := pc.index(unclear, True).as_py()) >= 0 else None


def as_floats(texts: Any) -> Any:
    """Of texts of which none is unclear."""
    return _with_points(texts).cast(pa.float64())


def spelled_as_names(texts: Any) -> list[str]:
    """Those that, as a label, say more than their number: subcluster 1.10, or well 2E1.

    >>> spelled_as_names(pa.array(["1.10", "1.2", "2.0", "2E1", "1e+05"]))
    ['1.10', '2E1']
    """
    return texts.filter(pc.match_substring_regex(texts, _LIKE_A_NAME)).to_pylist()


def _with_points(texts: Any) -> Any:
    return pc.replace_substring(texts, ",", ".")


def _may_group_thousands(texts: Any, has_decimal_commas: bool) -> bool:
    if any_match(texts, ","):
        return all_match(texts, r"^[^,]*$|^-?[1-9]\d{0,2},\d{3}$") and not has_decimal_commas
    return may_be_grouped(texts) and (has_decimal_commas or any_match(texts, r"^\d{3}$"))


def may_be_grouped(texts: Any) -> bool:
    """Whether all could be whole numbers with a point between thousands."""
    pattern = r"^-?\d{1,3}$|^-?[1-9]\d{0,2}\.\d{3}$"
    return not any(pc.all(pc.match_substring_regex(part, pattern)).as_py() is False for part in (texts[:16], texts))


def all_match(texts: Any, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(texts, pattern)).as_py())


def any_match(texts: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())
