"""Time `cccdist run` beside FastCCC and LIANA, as whole processes."""

import sys
from tempfile import TemporaryDirectory

from harness import CCCDIST, PEERS, Bench, compare, measure, step_times

FASTCCC, LIANA = PEERS
WRITE_PAIRS = """
import sys, cccdist
table = cccdist.load(sys.argv[1])["database"][["ligand_complex", "receptor_complex"]].drop_duplicates()
table.to_csv(sys.argv[2], header=["ligand", "receptor"], index=False)
"""


def main() -> None:
    bench = Bench.from_command_line(__doc__, ["start", "W5k", "W100k", "one-score", "C1M"])
    run = "run", "--cell-type", "cell_type", "--db", bench.db
    bench.cccdist(*run, bench.workload("W5k.h5ad"), repeats=1)  # Warms the compile cache.

    if bench.wants("start"):
        print(f"--help: {measure(*CCCDIST, '--help', repeats=5)}")
        with TemporaryDirectory() as empty:
            first = bench.cccdist(*run, bench.workload("W5k.h5ad"), repeats=1, NUMBA_CACHE_DIR=empty)
        print(f"W5k, first run, compilation included: {first}", flush=True)

    for name in filter(bench.wants, ["W5k", "W100k"]):
        ours = bench.cccdist(*run, bench.workload(f"{name}.h5ad"), repeats=21)  # A shared machine's speed drifts.
        peer = bench.peer("fastccc_run.py", "all", bench.workload(f"{name}.h5ad"), bench.db_folder())
        compare(f"{name}, 16 scores", ours, FASTCCC, peer)

    if bench.wants("one-score"):
        title, data, pairs = "W100k, CellPhoneDB's score", bench.workload("W100k.h5ad"), bench.work / "pairs.csv"
        ours = bench.cccdist(*run, data, "--scores", "mean_min_arithmetic")
        measure(sys.executable, "-c", WRITE_PAIRS, bench.work / "out", pairs)
        compare(title, ours, FASTCCC, bench.peer("fastccc_run.py", "one", data, bench.db_folder()))
        compare(title, ours, LIANA, bench.peer("liana_run.py", bench.workload("W100k.h5ad"), pairs))

    if bench.wants("C1M"):
        store = bench.workload("C1M.zarr")
        bench.cccdist(*run, store, repeats=1)  # Compiles the kernels for the store's types.
        print(f"C1M, 16 scores: {bench.cccdist(*run, store, repeats=3)}")
        floor, scan = step_times("read", store), step_times("scan", bench.db, store)
        for clock, unit in enumerate(["CPU s", "s wall"]):
            print(f"  scan {scan[clock]:.1f}, read {floor[clock]:.1f} {unit}: {scan[clock] / floor[clock]:.1f}x")


if __name__ == "__main__":
    main()
