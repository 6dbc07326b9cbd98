"""The command line. It parses options, calls the Python API and prints; it computes nothing."""

import gc
import os
import sys
import warnings
from typing import Any

from cccdist.errors import DataWarning, InputError


def main() -> None:
    # Dask's threads are the parallelism; a BLAS pool would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The libraries make millions of objects that live to the end. Searching them for cycles, during their
    # import and again at exit, is a fifth of a small run.
    gc.set_threshold(2_000_000)
    show_warning = warnings.showwarning

    def show_plainly(message: Warning | str, category: type[Warning], *details: Any, **named: Any) -> None:
        if issubclass(category, DataWarning):
            sys.stderr.write(f"warning: {message}\n")
        else:
            show_warning(message, category, *details, **named)

    warnings.showwarning = show_plainly
    from cccdist.cli.app import app

    try:
        app(prog_name="cccdist")
    except InputError as error:
        sys.stderr.write(f"error: {error}\n")
        sys.exit(2)
    except OSError as error:  # A full disk or a lost mount is no fault of ours, and needs no traceback.
        sys.stderr.write(f"error: {error}\n")
        sys.exit(1)
    finally:
        gc.freeze()
