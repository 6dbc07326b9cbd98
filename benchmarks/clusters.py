"""Time two commands on worker processes, and size the task graphs of large atlases."""

import pickle  # noqa: TID251
import resource
import shutil
import sys
import time

from harness import Bench, measure


def scaling(bench: Bench) -> None:
    from distributed import LocalCluster

    data = bench.workload("C1M.zarr"), "--cell-type", "cell_type"
    commands = {"run": ("run", *data, "--db", bench.db), "reference build": ("reference", "build", *data)}

    def wall(*command: object) -> float:
        bench.workload("C1M.zarr")
        return bench.cccdist(*command, repeats=3).wall

    walls = {name: {"two threads": wall(*command, "--workers", 2)} for name, command in commands.items()}
    for title, n_workers in (("one worker", 1), ("two workers", 2)):
        loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with LocalCluster(n_workers=n_workers, threads_per_worker=1, **loopback) as cluster:
            for name, command in commands.items():
                walls[name][title] = wall(*command, "--scheduler", cluster.scheduler_address)
    for name, each in walls.items():
        print(f"{name} on C1M:", ", ".join(f"{title} {seconds:.1f} s" for title, seconds in each.items()))
        print(f"  two workers against one: {each['one worker'] / each['two workers']:.2f}x")
        print(f"  two workers against two threads: {each['two workers'] / each['two threads'] - 1:+.0%}", flush=True)


def plan(db: str, out: str, *stores: str) -> None:
    """Run a job up to the moment at which its scan would start."""
    import cccdist
    from cccdist.engine.executor import Executor

    def report(executor: Executor, title: str, step: object, keys: object) -> None:
        size, peak = len(pickle.dumps(step.tasks)), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{len(step.tasks):,} tasks, {size / 1e6:.1f} MB, planned in {time.perf_counter() - start:.1f} s", end="")
        print(f" with {peak / 1e6:.2f} GB", end="")
        raise SystemExit

    Executor._run, run, start = report, cccdist.run, time.perf_counter()
    run(stores, cell_type="cell_type", db=db, out=out)


def graphs(bench: Bench) -> None:
    store, links = bench.workload("C1M.zarr"), bench.work / "links"
    for millions in (1, 16, 160):
        links.mkdir()
        for number in range(millions):
            (links / f"{number}.zarr").symlink_to(store)
        cost = measure(sys.executable, __file__, "plan", bench.db, links / "out", *sorted(links.iterdir()))
        print(f"{millions} million cells: {cost.output}", flush=True)
        shutil.rmtree(links)


if __name__ == "__main__":
    if sys.argv[1:2] == ["plan"]:
        plan(*sys.argv[2:])
    benchmark = Bench.from_command_line(__doc__, ["scaling", "graphs"])
    for part in (scaling, graphs):
        if benchmark.wants(part.__name__):
            part(benchmark)
