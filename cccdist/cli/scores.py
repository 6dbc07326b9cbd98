"""The commands `run`, `markers` and `explain`."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import flag, option
from cccdist.cli.summaries import report


@click.command()
@o.together(o.data, o.cell_type, o.out, o.db, o.scores, o.filters)
@option("--split-by", "COL", "Test each group of this column alone, with its own null.")
@o.together(o.pairs, o.microenvs)
@flag("--de-filter", "Keep only pairs whose genes are markers at p < 0.05.")
@o.together(o.reading, o.running)
def run(**options: Any) -> None:
    """Test ligand-receptor pairs between all cell types."""
    report(summaries.of_result(cccdist.run(**options)), options["quiet"])


@click.command()
@o.together(o.data, o.cell_type, o.out)
@option("--scores", "NAME,...", "Summaries to combine; by default mean,median,q75,q90.")
@o.together(o.filters, o.reading, o.running)
def markers(**options: Any) -> None:
    """Test every single gene in every cell type."""
    report(summaries.of_result(cccdist.markers(**options)), options["quiet"])


@click.command()
@click.argument("result", metavar="DIR", help="The result folder of a run.")
@option("--source", "TYPE", "The sending cell type.", required=True)
@option("--target", "TYPE", "The receiving cell type.", required=True)
@option("--ligand", "NAME", "A gene, or subunits joined by _.", required=True)
@option("--receptor", "NAME", "A gene, or subunits joined by _.", required=True)
@option("--split", "LEVEL", "The group, if the run had --split-by.")
def explain(**options: Any) -> None:
    """Show the evidence for a combination, or why it is absent."""
    click.echo(cccdist.explain(**options))
