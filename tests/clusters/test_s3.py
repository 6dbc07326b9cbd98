"""From and to a real S3 server, SeaweedFS."""

import json
import signal
import subprocess

import pytest
from helpers import assert_identical, cli, run, write_zarr
from processes import (
    LOOPBACK,
    assert_same_panel,
    assert_same_result,
    free_port,
    is_listening,
    process,
    scheduler,
    slowly,
    wait_until,
    worker,
)

import cccdist
from cccdist import InputError
from cccdist.io.results import result_writer

KEY, SECRET = "test-key-id", "test-secret-value"


@pytest.fixture(scope="module")
def bucket(tmp_path_factory, _atlas, atlas_file):
    import s3fs

    folder = tmp_path_factory.mktemp("seaweed")
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    options = (
        f"-dir={folder}",
        f"-s3.config={folder}/identities.json",
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=100",
        "-volume.max=100",
    )
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with (
        process("weed", "server", "-s3", f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", *options, **quiet),
        pytest.MonkeyPatch.context() as patch,
    ):
        settings = {
            "ACCESS_KEY_ID": KEY,
            "SECRET_ACCESS_KEY": SECRET,
            "ENDPOINT_URL": f"http://{LOOPBACK}:8333",
            "EC2_METADATA_DISABLED": "true",
        }
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        patch.setenv("no_proxy", LOOPBACK)
        wait_until(lambda: is_listening(8333))
        files = s3fs.S3FileSystem(use_listings_cache=False)
        files.mkdir("data")
        files.put(str(atlas_file), "data/atlas.h5ad")
        files.put(str(write_zarr(_atlas, folder / "a.zarr", chunks=(20_000,))), "data/theirs.zarr", recursive=True)
        yield files


@pytest.mark.servers
def test_inputs_panels_and_results(bucket, clean, clean_panel):
    cccdist.ingest("s3://data/atlas.h5ad", out="s3://data/ours.zarr")
    for name in ("atlas.h5ad", "theirs.zarr", "ours.zarr"):
        run(f"s3://data/{name}", out="s3://data/result", overwrite=True)
        assert_same_result("s3://data/result", clean)
    cccdist.reference.build("s3://data/ours.zarr", cell_type="cell_type", out="s3://data/panel.zarr")
    assert_same_panel("s3://data/panel.zarr", clean_panel)
    query = cccdist.reference.query("s3://data/ours.zarr", panel="s3://data/panel.zarr", cell_type="cell_type")
    assert query.manifest["calls"]["both"] > 0
    assert not [name for name in bucket.find("data") if "/.cccdist" in name]
    for name in ("result/manifest.json", "ours.zarr/zarr.json", "panel.zarr/zarr.json"):
        assert not any(word.encode() in bucket.cat(f"data/{name}") for word in (KEY, SECRET))

    bucket.rm("data/ours.zarr/X/data/c/0")
    with pytest.raises(InputError, match="chunk of X/data is missing"):
        run("s3://data/ours.zarr")


@pytest.mark.servers
def test_workers_read_and_write_the_bucket(bucket, clean, clean_panel):
    port = free_port()
    address = f"tcp://{LOOPBACK}:{port}"
    options = "s3://data/theirs.zarr", "--cell-type", "cell_type", "--scheduler", address, "--out"
    with scheduler(port), worker(address), worker(address):
        assert slowly("run", *options, "s3://data/by-workers").returncode == 0
        assert slowly("reference", "build", *options, "s3://data/by-workers.zarr").returncode == 0
    assert_same_result("s3://data/by-workers", clean)
    assert_same_panel("s3://data/by-workers.zarr", clean_panel)


@pytest.mark.servers
@pytest.mark.parametrize("point", ["sketch.values:row_totals:20", "io.output:move_file:3"])
def test_kill_9_and_the_same_command(bucket, clean, point):
    out = f"s3://data/killed-{point[-1]}"
    command = "run", "s3://data/atlas.h5ad", "--cell-type", "cell_type", "--out", out
    assert slowly(*command, KILL_AT=point).returncode == -signal.SIGKILL
    with pytest.raises(InputError, match="not a finished result"):
        cccdist.load(out)
    assert ("resuming" in slowly(*command).stderr) == ("row_totals" in point)
    assert_same_result(out, clean)


@pytest.mark.servers
def test_the_prefix_is_guarded(bucket, atlas, clean, monkeypatch, tmp_path):
    bucket.pipe("data/guarded/notes.txt", b"mine")
    with pytest.raises(InputError, match="not empty"):
        run(atlas, out="s3://data/guarded")
    with result_writer("s3://data/guarded", [], overwrite=True), pytest.raises(InputError, match="another run"):
        run(atlas, out="s3://data/guarded", overwrite=True)
    assert_identical(run(atlas, out="s3://data/guarded", overwrite=True), clean)
    assert bucket.cat("data/guarded/notes.txt") == b"mine"

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret-value")
    for data, out in (("s3://data/atlas.h5ad", tmp_path), ("s3://data/atlas.h5ad", "s3://data/denied")):
        refused = cli("run", data, "--cell-type", "cell_type", "--out", out)
        assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
        assert "secret-value" not in refused.stderr


@pytest.mark.parametrize("url", ["s3://id:hunter2@data/a.zarr", "s3://data/a.h5ad?X-Amz-Signature=hunter2"])
def test_credentials_in_an_address_are_refused_unseen(atlas, url):
    for options in ({"data": url}, {"data": atlas, "out": url}, {"data": atlas, "db": url}):
        with pytest.raises(InputError, match="credentials") as refusal:
            run(**options)
        assert "hunter2" not in str(refusal.value)
