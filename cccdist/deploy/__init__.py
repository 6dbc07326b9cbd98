"""Start clusters for cccdist's commands."""

from typing import TYPE_CHECKING

from cccdist.lazy import lazy_exports

if TYPE_CHECKING:
    from cccdist.deploy.dask_job import kubernetes
    from cccdist.deploy.jobqueue import slurm

__all__ = ["kubernetes", "slurm"]

__getattr__ = lazy_exports(__name__, {"kubernetes": "dask_job:kubernetes", "slurm": "jobqueue:slurm"})
