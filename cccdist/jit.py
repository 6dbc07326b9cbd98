"""numba's options, set once."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile serially and without the GIL: Dask's threads are the only parallelism."""
    return _compile(function)


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums are exact in any order, so that they may be vectorised."""
    return _compile(function, fastmath={"reassoc", "nsz"})


def borrowing_kernel(function: Function) -> Function:
    """A kernel that counts no references to arrays. It must make none, and call no kernel that returns one."""
    return _compile(function, _nrt=False)


def inlined_kernel(function: Function) -> Function:
    """Becomes part of its caller, so that a borrowing one may take a view from it."""
    return _compile(function, inline="always")


STACK_ITEMS = 32


@intrinsic  # type: ignore[untyped-decorator]
def on_stack(_: Any, dtype: Any) -> Any:
    """A pointer to scratch until the calling kernel returns. Overlapping no array, it lets loops vectorise."""

    def allocate(context: Any, builder: Any, *_: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(dtype.instance_type), size=STACK_ITEMS)

    return numba.types.CPointer(dtype.instance_type)(dtype), allocate


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, word: Any) -> Any:
    """The ones in a uint64."""
    return numba.uint64(word), lambda _, builder, __, words: builder.ctpop(words[0])


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache on disk, without first importing all that a compilation would need: a tenth of a small run."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _compile(function: Function, **options: Any) -> Function:
    options = {"fastmath": False, "_nrt": True} | options  # Unless stated, these are taken from the first caller.
    compiled = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)  # noqa: TID251
    compiled._cache = _Cache(function)
    return compiled
