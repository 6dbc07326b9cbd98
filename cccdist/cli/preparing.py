"""The commands `demo`, `inspect` and `ingest`."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import flag, option
from cccdist.cli.summaries import report


@click.command()
@option("--out", "DIR", "The result folder; by default a new cccdist-demo.")
@o.together(o.workers, o.scheduler, o.seed, o.overwrite, o.quiet)
def demo(out: str | None, **options: Any) -> None:
    """Simulate an atlas with planted signals, and find them."""
    quiet = options["quiet"]
    report("Simulating an atlas and running it. The first run compiles the kernels, which takes about 20 s.", quiet)
    result = cccdist.demo(out=out or summaries.unused_folder("cccdist-demo"), **options)
    report(summaries.of_result(result), quiet)
    click.echo(summaries.of_demo(result))


@click.command()
@o.together(o.data, o.db, o.layer, o.values, o.labels)
@flag("--verify", "Read everything, and fail on damage or bad values.")
@o.together(o.workers, o.scheduler, o.quiet)
def inspect(**options: Any) -> None:
    """Describe an input, and what a run on it would need."""
    click.echo(summaries.of_inspection(cccdist.inspect(**options)))


@click.command()
@o.data
@option("--out", "ATLAS.zarr", "The store to write.", required=True)
@o.together(o.reading, o.workers, o.memory, o.scheduler, o.overwrite, o.quiet)
def ingest(**options: Any) -> None:
    """Join inputs into one Zarr store that scans fast."""
    report(summaries.of_store(cccdist.ingest(**options), options["out"]), options["quiet"])
