"""Time every command at three sizes, through the command line and Python, and `run` on inputs of many shapes.

Each line has CPU seconds beside their floor (floor.py). Python's figure is that of a second call in one process, on an
AnnData in memory where the command takes one; at the largest size, of the first call.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

from harness import CCCDIST, HERE, Bench, compare, measure

SIZES = "B3k", "B30k", "B300k"
FORMS = "gzip", "default", "csc", "dense", "60000genes", "5000values", "450types", "raretypes", "sorted", "10000pairs"
CALL = """
import functools, json, sys, time, anndata, cccdist
name, inputs, options, n_calls = json.loads(sys.argv[1])
function = functools.reduce(getattr, name.split(), cccdist)
inputs = [anndata.read_h5ad(each) if each.endswith(".h5ad") else each for each in inputs]
for _ in range(n_calls):
    start = time.process_time()
    function(*inputs, **options) if name != "reference merge" else function(inputs, **options)
print(f"\\n{time.process_time() - start}")
"""

Job = tuple[str, list[Path], dict[str, Any]]


def jobs(bench: Bench, size: str) -> dict[str, Job]:
    """In an order in which each finds what it needs. A job's `out` is the folder of its own name."""
    data, made = [bench.workload(f"{size}.h5ad")], bench.work / "survey"
    types, db = {"cell_type": "cell_type"}, {"db": bench.db}
    cells = int(size[1:-1]) * 1_000
    sliding = {"pseudotime": "lineage_time", "size": cells // 30, "labels": lineage_file(bench, data[0])}
    contrast = {"condition": "condition", "control": "control", "donor": "donor"}
    cohort = bench.workload(f"{size}-cohort")
    files = {name: cohort / f"{name}.csv" for name in ("genes", "covariates", "db")}
    files |= {"genotypes": cohort / "genotypes.bed", "gene_sets": cohort / "sets.gmt"}
    return {
        "inspect": ("inspect", data, db),
        "ingest": ("ingest", data, {}),
        "run": ("run", data, types | db),
        "split": ("run", data, types | db | {"split_by": "donor"}),
        "markers": ("markers", data, types),
        "windows": ("windows", data, types | db | sliding),
        "compare": ("compare", data, types | db | contrast | {"min_cells": 5}),
        "controls": ("reference build", data, types | {"where": "condition == 'control'"}),
        "cases": ("reference build", data, types | {"where": "condition == 'case'"}),
        "merge": ("reference merge", [made / "controls", made / "cases"], {}),
        "query": ("reference query", data, types | db | {"panel": made / "controls"}),
        "xmatch": (
            "xmatch",
            data,
            {
                "group": "condition",
                "control": "control",
                "within": "cell_type",
                "where": "donor in ['donor0', 'donor1']",
            },
        ),
        "mr-fit": ("mr fit", [cohort / "triplet.csv"], {}),
        "mr-screen": ("mr screen", [cohort / "cells.h5ad"], types | files | {"donor": "donor"}),
        "hierarchy": ("hierarchy", data, db),
        "trees": ("trees", data, db),
        "explain": ("explain", [made / "run"], {}),
        "report": ("report", [made / "run"], {}),
        "export": ("export", [made / "run"], {"format": "cellphonedb"}),
    }


def lineage_file(bench: Bench, data: Path) -> Path:
    """A label file that makes the three largest types a lineage."""
    import anndata

    obs, path = anndata.read_h5ad(data, backed="r").obs, bench.work / "survey/lineage.csv"
    inside = obs["cell_type"].isin(obs["cell_type"].value_counts().index[:3])
    obs["pseudotime"].where(inside).rename("lineage_time").rename_axis("barcode").to_csv(path)
    return path


def first_row(result: Path) -> dict[str, str]:
    import pandas as pd

    row = pd.read_parquet(result / "interactions.parquet").iloc[0]
    sides = {side: row[f"{side}_complex"] for side in ("ligand", "receptor")}
    return {"source": row["source"], "target": row["target"], **sides}


def survey(bench: Bench, title: str, name: str, job: Job, *, n_calls: int = 0) -> None:
    command, inputs, options = job
    for each in inputs:
        if each.parent == bench.work:
            bench.workload(each.name)  # Earlier jobs may have pushed it out of the page cache.
    out = bench.work / "survey" / (f"{name}.html" if name == "report" else name)
    if name == "explain":
        options = first_row(inputs[0])
    elif name != "inspect":
        options = options | {"out": out, "overwrite": True}
    flags = [f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}") for key, value in options.items()]
    cost = measure(*CCCDIST, *command.split(), *inputs, *flags)
    line = f"{title:28} {cost.cpu:7.2f} CPU s {cost.wall:7.2f} s wall {cost.gigabytes:5.2f} GB"
    if inputs[0].suffix in (".h5ad", ".zarr"):
        parts = [float(each) for each in measure(sys.executable, HERE / "floor.py", inputs[0], out).output.split()]
        line += f"; floor {' + '.join(f'{part:.2f}' for part in parts)}, {cost.cpu / sum(parts):4.1f}x"
    if command == "run":
        line += f"; {json.loads((out / 'manifest.json').read_text())['tables']['interactions']:,} rows"
    if n_calls:
        called = measure(sys.executable, "-c", CALL, json.dumps([command, inputs, options, n_calls], default=str))
        line += f"; Python {float(called.output.split()[-1]):.2f} CPU s"
    print(line, flush=True)


def main() -> None:
    bench = Bench.from_command_line(__doc__, ["warm", *SIZES, "shapes", "markers"])
    (bench.work / "survey").mkdir(exist_ok=True)
    if bench.wants("warm"):
        for name, job in jobs(bench, SIZES[0]).items():
            survey(bench, f"{name}, first run", name, job)
    for size in filter(bench.wants, SIZES):
        for name, job in jobs(bench, size).items():
            survey(bench, f"{name}, {size}", name, job, n_calls=1 if size == SIZES[-1] else 2)
    if bench.wants("shapes"):
        for form in FORMS:
            suffix = {"default": "zarr", "10000pairs": "csv"}.get(form, "h5ad")
            data, db = bench.workload(f"{SIZES[1]}-{form}.{suffix}"), bench.db
            if suffix == "csv":
                data, db = bench.workload(f"{SIZES[1]}.h5ad"), data
            survey(
                bench,
                f"run, {data.name if suffix != 'csv' else db.name}",
                "run",
                ("run", [data], {"cell_type": "cell_type", "db": db}),
            )
    if bench.wants("markers"):
        data = bench.workload(f"{SIZES[1]}.h5ad")
        ours = bench.cccdist("markers", data, "--cell-type", "cell_type", repeats=3)
        compare(f"markers, {SIZES[1]}", ours, "scanpy's Wilcoxon test", bench.peer("scanpy_markers.py", data))
    shutil.rmtree(bench.work / "survey")


if __name__ == "__main__":
    main()
