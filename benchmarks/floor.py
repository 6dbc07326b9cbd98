"""What any program must do for a job: start the same libraries, read the matrix, and write tables or a store as large.

floor.py DATA [RESULT] prints the CPU seconds of the three. It is run after the command, whose tables it writes again.
"""

import gc
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

# As the command line starts.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.disable()

import dask.threaded  # noqa: E402, F401
import h5py  # noqa: E402
import numba  # noqa: E402, F401
import pandas  # noqa: E402, F401
import pyarrow.parquet as pq  # noqa: E402

VALUES_PER_READ = 1 << 22


def read(path: Path) -> None:
    if path.suffix == ".zarr":
        import zarr

        matrix = zarr.open_group(path, mode="r")["X"]
    else:
        matrix = h5py.File(path)["X"]
    for array in [matrix] if hasattr(matrix, "dtype") else [matrix["data"], matrix["indices"]]:
        rows = max(VALUES_PER_READ * array.shape[0] // array.size, 1)
        for start in range(0, array.shape[0], rows):
            array[start : start + rows]


def write(result: Path) -> float:
    seconds = 0.0
    with TemporaryDirectory(dir=result.parent) as folder:
        for file in filter(Path.is_file, result.rglob("*.parquet")):
            table = pq.read_table(file, use_threads=False)
            start = time.process_time()
            pq.write_table(
                table,
                Path(folder, "table"),
                use_dictionary=[each.name for each in table.schema if each.type == "string"],
            )
            seconds += time.process_time() - start
        if (result / "X/data").exists():
            seconds += sum(copy_array(result / "X" / name, Path(folder, name)) for name in ("data", "indices"))
    return seconds


def copy_array(source: Path, target: Path) -> float:
    """Zarr's own time to compress and write an array of a store."""
    import zarr

    array, seconds = zarr.open_array(source, mode="r"), 0.0
    copy = zarr.from_array(target, data=array, write_data=False)
    for first in range(0, array.shape[0], VALUES_PER_READ):
        values = array[first : first + VALUES_PER_READ]
        start = time.process_time()
        copy[first : first + len(values)] = values
        seconds += time.process_time() - start
    return seconds


if __name__ == "__main__":
    started = time.process_time()
    read(Path(sys.argv[1]))
    print(started, time.process_time() - started, write(Path(sys.argv[2])) if sys.argv[2:] else 0)
