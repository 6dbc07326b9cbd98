"""How much memory a job may use."""

import psutil
from dask.utils import parse_bytes

from cccdist.errors import InputError


def memory_budget(size: str | int | None) -> int:
    """Bytes from a size such as "8GB"; by default, the machine's memory."""
    if size is None:
        return psutil.virtual_memory().total
    try:
        return parse_bytes(size)
    except ValueError as error:
        raise InputError(f"--memory {size} is not a size. Write it like 8GB or 500MB.") from error


def require_memory(needed: float, budget: int, job: str, remedy: str) -> None:
    if needed > budget:
        raise InputError(
            f"{job} needs about {as_size(needed)} of memory, and the budget is {as_size(budget)}. {remedy}"
        )


def as_size(n_bytes: float) -> str:
    """
    >>> as_size(1_340_000_000), as_size(52_000_000)
    ('1.3 GB', '52 MB')
    """
    return f"{n_bytes / 1e9:.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"
