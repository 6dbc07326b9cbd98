import anndata
import hypothesis
import pytest
from helpers import run, write_h5ad

import cccdist

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
anndata.settings.allow_write_nullable_strings = True


@pytest.fixture(scope="session")
def _atlas():
    return cccdist.simulate(n_cells=400, n_types=3, n_genes=12_000, type_spread=0.5, seed=1)[:, :1_400].copy()


@pytest.fixture
def atlas(_atlas):
    """Raw counts: 400 cells in 3 types, with every gene of the bundled human database."""
    return _atlas.copy()


@pytest.fixture(scope="session")
def clean(_atlas):
    """The table that every other form of `atlas` must give."""
    return run(_atlas).interactions


@pytest.fixture(scope="session")
def atlas_file(_atlas, tmp_path_factory):
    return write_h5ad(_atlas, tmp_path_factory.mktemp("atlas") / "atlas.h5ad")


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even a small matrix into many tasks, blocks, strips and chunks."""
    for name, value in {
        "io.matrices.BLOCK_VALUES": 700,
        "io.strips.BLOCK_VALUES": 700,
        "io.strips._STRIP_VALUES": 5_000,
        "io.atlas_store.CHUNK_VALUES": 1_000,
        "prepare.ingest.CHUNK_VALUES": 1_000,
        "sketch.scan._TASK_VALUES": (3_000, 6_000),
        "sketch.histograms._BUFFERED_KEYS": 500,
    }.items():
        monkeypatch.setattr(f"cccdist.{name}", value)
