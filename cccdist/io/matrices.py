"""Cells-by-genes matrices of every layout, all read as blocks of CSR rows."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from cccdist.arrays import Array, even_slices, offsets_of, weighted_slices
from cccdist.errors import InputError
from cccdist.io.stores import ForwardReader, chunk_shape, damaged, is_group, open_store, require_chunks, store_of

BLOCK_VALUES = 1 << 20
SAMPLE_VALUES = 1 << 16
_MOST_DENSE_ENTRIES = 1 << 28


class Block(NamedTuple):
    """Consecutive rows as CSR arrays, valid until the next block is read.

    `indptr` is int64 and starts at 0; `indices` is uint32; `data` is uint16 or float32.
    """

    rows: slice
    indptr: Array
    indices: Array
    data: Array

    @classmethod
    def of(cls, rows: slice, indptr: Array, indices: Array, data: Array) -> "Block":
        # Few types keep the kernels quick to compile, and make float64 and float32 inputs agree.
        indices = indices.astype(np.int32, copy=False).view(np.uint32)
        if data.dtype != np.uint16:
            data = data.astype(np.float32, copy=False)
        return cls(rows, indptr.astype(np.int64) - int(indptr[0]), indices, np.ascontiguousarray(data))

    def to_scipy(self, n_columns: int) -> Any:
        from scipy.sparse import csr_array

        indptr = self.indptr.astype(np.int32 if self.indptr[-1] < 2**31 else np.int64)
        arrays = self.data, self.indices.view(np.int32), indptr
        return csr_array(arrays, shape=(len(indptr) - 1, n_columns))


class Place(Protocol):
    """Where a matrix lives. As text, it is the name that messages use."""

    def open(self) -> AbstractContextManager[Any]: ...


@dataclass(frozen=True)
class Stored:
    """A node of a file. Tasks carry this and open the file themselves: handles do not travel."""

    path: Path
    key: str

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open_store(self.path) as root:
            yield root[self.key]

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True, eq=False)
class InMemory:
    node: Any

    @contextmanager
    def open(self) -> Iterator[Any]:
        yield self.node

    def __str__(self) -> str:
        return "the AnnData"


@dataclass(frozen=True, eq=False)
class AsArray:
    """A data frame or a sparse matrix of `obsm`, which opens as a dense array."""

    place: Place

    @contextmanager
    def open(self) -> Iterator[Any]:
        from anndata.io import read_elem

        with self.place.open() as node:
            value = read_elem(node) if isinstance(self.place, Stored) else node
        if value.shape[0] * value.shape[-1] > _MOST_DENSE_ENTRIES:
            raise InputError(f"an entry of obsm in {self} is {value.shape}, too large to make dense. Reduce it first.")
        yield value.toarray() if hasattr(value, "toarray") else np.asarray(value)

    def __str__(self) -> str:
        return str(self.place)


@dataclass(frozen=True)
class Matrix:
    place: Place
    shape: tuple[int, int]
    n_values: int
    layout: ClassVar[str]

    def spans(self, n_values: int) -> list[slice]:
        """Row ranges that hold about `n_values` stored values each."""
        return even_slices(self.shape[0], self._rows_holding(n_values))

    def blocks(self, rows: slice) -> Iterator[Block]:
        raise NotImplementedError

    def for_task(self, rows: slice) -> "Matrix":
        """This matrix, with no more in it than reading `rows` takes."""
        return self

    def row_lengths(self, rows: slice) -> Array:
        return np.concatenate([np.diff(block.indptr) for block in self.blocks(rows)])

    def sample(self) -> Array:
        """The first values that are not zero: enough to tell counts from logs."""
        for block in self.blocks(slice(0, self.shape[0])):
            if block.data.any():
                return block.data[block.data != 0][:SAMPLE_VALUES]
        return np.zeros(0, np.float32)

    def _rows_holding(self, n_values: int) -> int:
        return max(1, n_values * self.shape[0] // max(self.n_values, 1))


@dataclass(frozen=True)
class CsrMatrix(Matrix):
    layout = "csr"

    def blocks(self, rows: slice) -> Iterator[Block]:
        with self.place.open() as node:
            indptr = self._indptr(node, rows)
            indices, data = ForwardReader(node["indices"]), ForwardReader(node["data"])
            for part in weighted_slices(indptr, BLOCK_VALUES + -BLOCK_VALUES % data.chunk):
                start, stop = int(indptr[part.start]), int(indptr[part.stop])
                block = Block.of(
                    slice(rows.start + part.start, rows.start + part.stop),
                    indptr[part.start : part.stop + 1],
                    indices.read(start, stop),
                    data.read(start, stop),
                )
                self._check_indices(block)
                yield block

    def row_lengths(self, rows: slice) -> Array:
        with self.place.open() as node:
            return np.diff(self._indptr(node, rows))

    def _indptr(self, node: Any, rows: slice) -> Array:
        indptr = np.asarray(node["indptr"][rows.start : rows.stop + 1], np.int64)
        if indptr[0] < 0 or indptr[-1] > self.n_values or (np.diff(indptr) < 0).any():
            raise damaged(self.place, "the matrix's indptr does not rise")
        return indptr

    def _check_indices(self, block: Block) -> None:
        if block.indices.max(initial=0) >= self.shape[1]:
            raise damaged(self.place, "the matrix's indices point outside it")
        # Indices that were never written read as a run of zeros. In memory, repeats are SciPy's to allow.
        if isinstance(self.place, Stored):
            starts = block.indptr[:-1][np.diff(block.indptr) >= 8]
            if not block.indices[starts[:, None] + np.arange(8)].any(axis=1).all():
                raise damaged(self.place, "the matrix's indices hold a run of zeros")


@dataclass(frozen=True)
class CscMatrix(Matrix):
    """Has no row blocks until `cccdist.sketch.turning` has turned it."""

    layout = "csc"

    @property
    def transposed(self) -> CsrMatrix:
        return CsrMatrix(self.place, self.shape[::-1], self.n_values)

    def sample(self) -> Array:
        return self.transposed.sample()


@dataclass(frozen=True)
class DenseMatrix(Matrix):
    layout = "dense"

    def spans(self, n_values: int) -> list[slice]:
        with self.place.open() as array:
            height = self._tile(array)[0]
        return even_slices(self.shape[0], height * max(1, self._rows_holding(n_values) // height))

    def blocks(self, rows: slice) -> Iterator[Block]:
        with self.place.open() as array:
            height, width = self._tile(array)
            for start in range(rows.start - rows.start % height, rows.stop, height):
                band = slice(max(start, rows.start), min(start + height, rows.stop))
                tiles = [_compress(array[band, columns]) for columns in even_slices(self.shape[1], width)]
                yield side_by_side(band, tiles)

    def _tile(self, array: Any) -> tuple[int, int]:
        """Whole chunks where memory allows, so that none is decoded twice."""
        chunk_rows, chunk_columns = chunk_shape(array)
        n_columns = self.shape[1]
        height = chunk_rows * max(1, 2 * BLOCK_VALUES // (chunk_rows * n_columns))
        height = max(1, min(height, _MOST_DENSE_ENTRIES // n_columns))
        return height, chunk_columns * max(1, 4 * BLOCK_VALUES // (height * chunk_columns))


@dataclass(frozen=True)
class LazyMatrix(Matrix):
    """A Dask array, with dense or sparse chunks, in an AnnData."""

    layout = "dask"

    def spans(self, n_values: int) -> list[slice]:
        with self.place.open() as array:
            return [slice(start, stop) for start, stop in pairwise(offsets_of(array.chunks[0]).tolist())]

    def blocks(self, rows: slice) -> Iterator[Block]:
        from scipy.sparse import csr_array

        with self.place.open() as array:
            for span in self.spans(0):
                band = slice(max(span.start, rows.start), min(span.stop, rows.stop))
                if band.start < band.stop:
                    yield side_by_side(band, [csr_array(array[band].compute(scheduler="sync"))])


def _compress(tile: Any) -> Any:
    # SciPy's own conversion goes through coordinates, and is many times slower.
    from cccdist.io.kernels import compress_rows

    tile = np.ascontiguousarray(tile, np.float32)
    indptr, indices, data = (
        np.zeros(len(tile) + 1, np.int64),
        np.empty(tile.size, np.uint32),
        np.empty(tile.size, np.float32),
    )
    n_values = compress_rows(tile, indptr, indices, data)
    return Block(slice(0, len(tile)), indptr, indices[:n_values], data[:n_values]).to_scipy(tile.shape[1])


def side_by_side(rows: slice, parts: list[Any]) -> Block:
    """One block from SciPy CSR arrays that hold successive columns of the same rows."""
    from scipy.sparse import hstack

    joined = hstack(parts, format="csr") if len(parts) > 1 else parts[0]
    return Block.of(rows, joined.indptr, joined.indices, joined.data)


def stored_matrix(place: Stored) -> Matrix:
    with place.open() as node:
        if not is_group(node):
            matrix = _dense(place, node)
            require_chunks(node)
            return matrix
        attributes = dict(node.attrs)
        layout = attributes.get("encoding-type") or attributes["h5sparse_format"]
        shape = attributes["shape"] if "shape" in attributes else attributes["h5sparse_shape"]
        arrays = {name: node[name] for name in ("data", "indices", "indptr")}
        for array in arrays.values():
            require_chunks(array)
        return sparse_matrix(place, arrays, "csc" in str(layout), shape)


def matrix_in_memory(x: Any) -> Matrix:
    if getattr(x, "backend", None) == "hdf5":
        return stored_matrix(Stored(Path(x.group.file.filename).absolute(), x.group.name))
    if getattr(x, "backend", None) == "zarr":
        return stored_matrix(Stored(store_of(x.group), x.group.path))
    if hasattr(x, "compute"):
        return LazyMatrix(InMemory(x), x.shape, x.shape[0] * x.shape[1])
    if hasattr(x, "indptr"):
        used = int(x.indptr[-1])
        arrays = {"data": x.data[:used], "indices": x.indices[:used], "indptr": x.indptr}
        return sparse_matrix(InMemory(arrays), arrays, x.format == "csc", x.shape)
    return _dense(InMemory(x), x)


def _dense(place: Place, array: Any) -> Matrix:
    _require_numbers(place, array)
    n_rows, n_columns = array.shape
    return DenseMatrix(place, (n_rows, n_columns), n_rows * n_columns)


def sparse_matrix(place: Place, arrays: Mapping[str, Any], by_column: bool, shape: Any) -> Matrix:
    _require_numbers(place, arrays["data"])
    indptr, n_values = arrays["indptr"], arrays["data"].shape[0]
    if (
        indptr.shape[0] != shape[int(by_column)] + 1
        or (indptr[0], indptr[-1]) != (0, n_values)
        or arrays["indices"].shape[0] != n_values
    ):
        raise damaged(place, "the matrix's data, indices and indptr do not fit together")
    return (CscMatrix if by_column else CsrMatrix)(place, (int(shape[0]), int(shape[1])), n_values)


def _require_numbers(place: Place, array: Any) -> None:
    if array.dtype.kind not in "biuf":
        raise InputError(f"the matrix of {place} holds {array.dtype}; it must hold integers or floats.")
