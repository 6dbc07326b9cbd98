"""Open HDF5 files and Zarr stores, and read their arrays quickly and without trusting them."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from cccdist.arrays import Array
from cccdist.errors import InputError

ATLAS_ATTRIBUTE = "cccdist"
ATLAS_FORMAT = 1

# Zarr leaves out chunks that hold only zeros, so a lost chunk cannot be told from an empty one except by
# how likely that many zeros are. These are the most that we believe in, by number of dimensions.
_BELIEVABLE_ZEROS = {1: 8, 2: 20_000}


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """The root group of an .h5ad file or a Zarr store. A failure to read it names the file."""
    try:
        if path.is_dir():
            import zarr

            # Consolidated metadata goes stale when a store is edited in place.
            yield zarr.open_group(path, mode="r", use_consolidated=False)
        else:
            import h5py

            # Reads are whole chunks, so HDF5's chunk cache would only add a copy.
            with h5py.File(path, "r", rdcc_nbytes=0) as file:
                yield file
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, ValueError, isal_zlib.error) as error:
        raise damaged(path, str(error)) from error


def damaged(name: object, reason: str) -> InputError:
    return InputError(
        f"cannot read {name}: {reason.rstrip('.')}. It is damaged, unfinished, or not an AnnData "
        ".h5ad file or Zarr store; copy or write it again."
    )


def is_group(node: Any) -> bool:
    return not hasattr(node, "dtype")


def _is_zarr(array: Any) -> bool:
    return hasattr(array, "store_path")


def missing_chunks(array: Any) -> list[tuple[slice, ...]]:
    """The regions of a Zarr array that no file backs, and that would therefore read as zeros."""
    if not _is_zarr(array):
        return []
    folder = Path(array.store.root, array.path)
    sizes = array.shards or array.chunks
    grid = [range(math.ceil(length / size)) for length, size in zip(array.shape, sizes, strict=True)]
    missing = [
        tuple(slice(i * size, min((i + 1) * size, n)) for i, size, n in zip(at, sizes, array.shape, strict=True))
        for at in itertools.product(*grid)
        if not (folder / array.metadata.encode_chunk_key(at)).exists()
    ]
    if missing and ATLAS_ATTRIBUTE in array.attrs:  # `ingest` writes every chunk, empty or not.
        raise lost_chunk(array)
    return missing


def lost_chunk(array: Any) -> InputError:
    return damaged(array.store.root, f"a chunk of {array.path} is missing")


def require_chunks(array: Any) -> None:
    """Refuse an array of a matrix that has lost a chunk."""
    for region in missing_chunks(array):
        if math.prod(part.stop - part.start for part in region) > _BELIEVABLE_ZEROS[array.ndim]:
            raise lost_chunk(array)


def chunk_shape(array: Any) -> tuple[int, ...]:
    """The smallest piece of `array` that can be read without decoding more."""
    if _is_zarr(array):
        return array.chunks
    return array.chunks if getattr(array, "compression", None) else (1,) * array.ndim


class ForwardReader:
    """Reads successive ranges of a 1-D array, decoding each chunk once and reusing one buffer."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._buffer = np.empty(0, array.dtype.newbyteorder("="))
        self._start = self._stop = 0
        (self.chunk,) = chunk_shape(array)

    def read(self, start: int, stop: int) -> Array:
        """`array[start:stop]`, valid until the next call."""
        if isinstance(self._array, np.ndarray):
            return self._array[start:stop]
        if stop > self._stop:
            kept = self._buffer[start - self._start : self._stop - self._start]
            self._start = start if len(kept) else start - start % self.chunk
            self._stop = min(stop + -stop % self.chunk, self._array.shape[0])
            size = self._stop - self._start
            if size > len(self._buffer):
                self._buffer = np.empty(size + size // 8, self._buffer.dtype)
            self._buffer[: len(kept)] = kept
            _read_into(self._array, self._start + len(kept), self._buffer[len(kept) : size])
        return self._buffer[start - self._start : stop - self._start]


def _read_into(array: Any, start: int, out: Array) -> None:
    wanted = slice(start, start + len(out))
    if _is_zarr(array):
        from zarr.buffer.cpu import NDBuffer

        array.get_basic_selection(wanted, out=NDBuffer.from_numpy_array(out))
    elif array.compression == "gzip" and not array.fletcher32 and array.scaleoffset is None:
        (chunk,) = array.chunks
        for at in range(0, len(out), chunk):
            out[at : at + chunk] = _inflate_chunk(array, start + at)[: len(out) - at]
    else:
        array.read_direct(out, wanted)


def _inflate_chunk(dataset: Any, start: int) -> Array:
    # h5py would inflate under its global lock, one thread at a time, and with a slower zlib.
    skipped_filters, compressed = dataset.id.read_direct_chunk((start,))
    if skipped_filters:
        return dataset[start : start + dataset.chunks[0]]
    size = dataset.dtype.itemsize
    raw = np.frombuffer(isal_zlib.decompress(compressed, bufsize=size * dataset.chunks[0]), np.uint8)
    if dataset.shuffle:
        raw = np.stack(list(raw.reshape(size, -1)), axis=1).ravel()
    return raw.view(dataset.dtype)
