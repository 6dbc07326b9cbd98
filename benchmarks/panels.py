"""Time `cccdist reference` beside FastCCC, and both scans on 16 million cells.

The query needs query.h5ad, a published FastCCC folder `panel` and map.json in the work folder.
"""

import os
import shutil
from pathlib import Path

from harness import PEERS, Bench, compare, step_times

FASTCCC = PEERS[0]
COPIES = 16


def linked_copies(store: Path) -> list[Path]:
    copies = [store.parent / "C16M" / f"{number}.zarr" for number in range(COPIES)]
    shutil.rmtree(copies[0].parent, ignore_errors=True)
    return [shutil.copytree(store, copy, copy_function=os.link) for copy in copies]


def main() -> None:
    bench = Bench.from_command_line(__doc__, ["build", "query", "C16M"])
    build = "reference", "build", "--cell-type", "cell_type"

    if bench.wants("build"):
        ours = bench.cccdist(*build, bench.workload("C100k.h5ad"))
        peer = bench.peer("fastccc_reference.py", "build", bench.workload("C100k.h5ad"), bench.db_folder())
        compare("Build from C100k", ours, FASTCCC, peer)

    data, panel, type_map = (bench.work / name for name in ("query.h5ad", "panel", "map.json"))
    if bench.wants("query") and panel.exists():
        options = "--panel", panel, "--map", type_map, "--db", bench.db, "--cell-type", "cell_type"
        ours = bench.cccdist("reference", "query", data, *options)
        peer = bench.peer("fastccc_reference.py", "query", data, bench.db_folder(), panel, type_map)
        compare("First query, import included", ours, FASTCCC, peer)

    if bench.wants("C16M"):
        store = bench.workload("C1M.zarr")
        stores = linked_copies(store)
        one, all_copies = bench.cccdist(*build, store, repeats=3), bench.cccdist(*build, *stores, repeats=1)
        cpu, wall = step_times("read", *stores, repeats=1)
        print(f"Build from C1M: {one}; {1e6 / one.wall:,.0f} cells a second")
        print(f"Build from C16M: {all_copies}; {COPIES * 1e6 / all_copies.wall:,.0f} cells a second")
        print(
            f"  read: {cpu:.0f} CPU s, {wall:.0f} s wall; {all_copies.cpu / cpu:.1f}x and {all_copies.wall / wall:.1f}x"
        )
        run = "run", "--cell-type", "cell_type", "--db", bench.db
        print(f"run on C16M: {bench.cccdist(*run, *stores, repeats=1)}", flush=True)
        shutil.rmtree(stores[0].parent)


if __name__ == "__main__":
    main()
