"""Time one step over Zarr stores, imports left out: read STORE... or scan DB STORE..."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import zarr

from cccdist.engine.executor import Executor
from cccdist.io.databases import load_database
from cccdist.io.labels import read_labels
from cccdist.sketch.atlas import open_atlas
from cccdist.sketch.histograms import sketch_atlas


def read(*stores: str) -> None:
    """The floor: decode every chunk of the matrix, with as many threads, and do nothing with it."""
    arrays = [zarr.open_array(f"{store}/X/{name}", mode="r") for store in stores for name in ("data", "indices")]
    with ThreadPoolExecutor(Executor().workers) as pool:
        for array in arrays:
            sum(pool.map(lambda chunk, array=array: array.blocks[chunk].size, range(array.nchunks)))


def scan(db: str, *stores: str) -> None:
    with open_atlas(stores, Executor(quiet=True), layer=None, values=None) as atlas:
        database = load_database(db, atlas.gene_names_by_input)
        labels = read_labels(atlas.sources, "cell_type")
        sketch_atlas(atlas, labels, database.genes, atlas.gene_positions(database.genes))


if __name__ == "__main__":
    cpu, wall = time.process_time(), time.perf_counter()
    {"read": read, "scan": scan}[sys.argv[1]](*sys.argv[2:])
    print(time.process_time() - cpu, time.perf_counter() - wall)
