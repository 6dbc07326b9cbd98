"""How much memory a scan will take."""

from cccdist.engine.memory import require_memory
from cccdist.sketch.atlas import Atlas

_LIBRARIES = 350e6
_PER_WORKER = 120e6
_PER_CELL = 24
_PER_HISTOGRAM = 80
# Six bytes in the sketch, and as many again in each of the partial sketches that wait to be merged.
_PER_ENTRY = 24
# Few genes reach every bin in every type; this is a generous mean over a real tissue's.
_TYPICAL_BINS = 300


def sketch_memory(atlas: Atlas, n_groups: int, n_genes: int) -> float:
    """Bytes for the sketch itself, which stops growing with the number of cells once its bins are filled."""
    n_columns = max(source.matrix.shape[1] for source in atlas.sources)
    n_entries = min(atlas.n_values * n_genes / n_columns, n_groups * n_genes * _TYPICAL_BINS)
    return _PER_ENTRY * n_entries + _PER_HISTOGRAM * n_groups * n_genes


def fixed_memory(atlas: Atlas, workers: int | None = None) -> float:
    most_cells = max(source.matrix.shape[0] for source in atlas.sources)
    return _LIBRARIES + _PER_WORKER * (workers or atlas.executor.workers) + _PER_CELL * most_cells


def fit_to_budget(atlas: Atlas, shared: float, per_worker: float, job: str) -> None:
    """Run fewer threads at once if that makes the job fit; refuse it if one is too many."""
    executor, least = atlas.executor, fixed_memory(atlas, 1) + shared + per_worker
    require_memory(least, executor.memory, job, "Raise --memory, or lower the number of cell types.")
    executor.limit_workers(1 + int((executor.memory - least) // (_PER_WORKER + per_worker)))


def fit_sketch(atlas: Atlas, n_groups: int, n_genes: int) -> None:
    job = f"scanning {n_groups:,} groups of cells and {n_genes:,} genes"
    fit_to_budget(atlas, sketch_memory(atlas, n_groups, n_genes), 0, job)
