"""The commands `report` and `export`."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import flag, option, repeated
from cccdist.errors import listing

_result = click.argument("result", metavar="DIR", help="A result folder.")
_selection = o.together(
    repeated("--source", "TYPE", "Only this sender. May be repeated."),
    repeated("--target", "TYPE", "Only this receiver. May be repeated."),
    repeated("--gene", "NAME", "Only rows with this gene. May be repeated."),
    repeated("--pathway", "NAME", "Only this pathway. May be repeated."),
    flag("--significant", "Only the significant rows."),
)


@click.command()
@_result
@option("--out", "FILE", "The page to write; by default DIR/report.html.")
@_selection
@flag("--overwrite", "Replace an earlier report at --out.")
@o.quiet
def report(**options: Any) -> None:
    """Write one offline HTML page about a result."""
    summaries.report(f"Report: {cccdist.report(**options)}", options["quiet"])


@click.command()
@_result
@option("--format", "NAME", "cellphonedb, liana, fastccc or csv.", required=True)
@option("--out", "PATH", "A folder; or, for the main table alone, a file that ends in .csv or .tsv.", required=True)
@_selection
@option("--db", "DB", "For cellphonedb: the release that annotates the rows; by default the run's.")
@o.together(o.overwrite, o.quiet)
def export(**options: Any) -> None:
    """Write a result in another tool's format, or as CSV."""
    written = cccdist.export(**options)
    where = written.paths[0] if len(written) == 1 else f"{listing(written)} in {options['out']}"
    summaries.report(f"Written: {where}", options["quiet"])
