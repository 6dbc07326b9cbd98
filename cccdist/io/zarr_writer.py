"""Write Zarr stores whose damage can be told: with checksums, and with every chunk present."""

import math
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from cccdist.arrays import Array
from cccdist.io.output import Seal
from cccdist.io.paths import for_zarr
from cccdist.io.stores import RECORD_ATTRIBUTE

EVERY_CHUNK = {"write_empty_chunks": True}
_CHUNK_ITEMS = 1 << 18


def store_seal(kind: str) -> Seal:
    """The root's metadata: no Zarr reader opens the store without it."""
    return Seal(kind, "zarr.json", ("attributes", RECORD_ATTRIBUTE))


class ZarrWriter:
    def __init__(self, folder: Path, attributes: dict[str, Any] | None = None) -> None:
        self.folder = folder
        # What an interrupted job wrote stays, for those who can resume from it; all else is written over.
        self.root = zarr.open_group(**for_zarr(folder), mode="a", zarr_format=3, use_consolidated=False)
        self.root.attrs.put(attributes or {})

    def group(self, key: str, attributes: dict[str, Any] | None = None) -> Any:
        return self.root.create_group(key, attributes=attributes, overwrite=True)

    def create(self, key: str, shape: Sequence[int], dtype: Any, chunk: int = _CHUNK_ITEMS, **options: Any) -> Any:
        # LZ4 with byte shuffle decodes three times as fast as zstd, in a store that is a quarter larger.
        codec = BloscCodec(cname="lz4", clevel=5, shuffle="noshuffle" if dtype is str else "shuffle")
        rows = max(1, min(shape[0], chunk // max(math.prod(shape[1:]), 1)))
        return self.root.create_array(
            key,
            shape=tuple(shape),
            dtype=dtype,
            chunks=(rows, *(max(size, 1) for size in shape[1:])),
            compressors=[codec, Crc32cCodec()],
            config=EVERY_CHUNK,
            overwrite=True,
            attributes=self.array_attributes(dtype),
            **options,
        )

    def array_attributes(self, dtype: Any) -> dict[str, Any]:
        return {RECORD_ATTRIBUTE: "every chunk"}

    def write_rows(self, key: str, shape: Sequence[int], dtype: Any, pieces: Iterable[Array]) -> None:
        array, start = self.create(key, shape, dtype), 0
        for piece in pieces:
            array[start : start + len(piece)] = piece
            start += len(piece)

    def write(self, key: str, values: Array, **options: Any) -> None:
        self.create(key, values.shape, str if values.dtype == object else values.dtype, **options)[...] = values

    def seal(self, record: dict[str, Any]) -> None:
        self.root.attrs[RECORD_ATTRIBUTE] = record
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # That consolidated metadata is not yet in Zarr's specification.
            zarr.consolidate_metadata(self.root.store)
