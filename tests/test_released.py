"""What a release stored opens whole. Each archive holds a store of 60 simulated cells, and what was made from it.

From 0.2.0 on, `others` holds the results of examples.py for the remaining commands.
"""

import tarfile
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import cccdist


@pytest.mark.parametrize("archive", sorted(Path(__file__).parent.glob("released/*")), ids=lambda path: path.name)
def test_stores_panels_and_results_open(archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    options = {"cell_type": "cell_type", "quiet": True}
    assert cccdist.inspect("atlas.zarr", db="db.csv", verify=True)["verified"]
    xr.testing.assert_equal(cccdist.reference.load("panel.zarr"), cccdist.reference.build("atlas.zarr", **options))
    today = {
        "run": cccdist.run("atlas.zarr", db="db.csv", **options),
        "markers": cccdist.markers("atlas.zarr", scores="mean", **options),
        "query": cccdist.reference.query("atlas.zarr", panel="panel.zarr", db="db.csv", **options),
    }
    for name, result in today.items():
        stored = cccdist.load(name)
        assert list(stored) == list(result)
        for table in stored:
            pd.testing.assert_frame_equal(stored[table], result[table], rtol=1e-4)
        cccdist.report(name)
        cccdist.export(name, format="csv", out=f"{name}-csv")
    row = today["run"].interactions.iloc[0]
    sides = {"ligand": row["ligand_complex"], "receptor": row["receptor_complex"]}
    explained = cccdist.explain("run", source=row["source"], target=row["target"], **sides)
    assert f"{row['p_value']:.3g}" in str(explained)
    for form in ("cellphonedb", "liana", "fastccc"):
        cccdist.export("run", format=form, out=form)
    for folder in Path().glob("others/*"):
        stored = cccdist.load(folder)
        assert {table: len(stored[table]) for table in stored} == stored.manifest["tables"]
        cccdist.report(folder)
