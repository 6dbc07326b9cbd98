"""What cccdist says when the input is at fault."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message gives the value, the constraint and the remedy."""


class DataWarning(UserWarning):
    """The job can run, but the data has a property that its owner should know of."""


def missing_extra(need: str, extra: str) -> InputError:
    # This very Python's pip: any other would look for cccdist in an index.
    install = f'{shlex.quote(sys.executable)} -m pip install "cccdist[{extra}]"'
    return InputError(f"{need} needs the extra `{extra}`: {install}")


def listing(names: Iterable[object], most: int = 8) -> str:
    """Name the first few items and count the rest.

    >>> listing("abcde", most=2)
    'a, b and 3 more'
    """
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most]) or "none"
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that points from a mistyped name to the known ones."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(name.casefold(), by_folded, n=1)
    return f"Did you mean {by_folded[close[0]]!r}?" if close else f"Known: {listing(by_folded.values())}."
