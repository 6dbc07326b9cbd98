"""The commands `windows` and `compare`."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import option, repeated
from cccdist.cli.summaries import report


@click.command()
@o.together(o.data, o.cell_type, o.out)
@repeated(
    "--pseudotime",
    "COL",
    "The column that orders the cells, NaN off the lineage. Repeat it for more lineages.",
    required=True,
)
@option("--size", "N", "The cells in a window.", type=int)
@option("--width", "T", "Instead of --size, a window's extent in pseudotime.", type=float)
@option("--step", "N", "From one window to the next; by default a tenth of --size or --width.", type=float)
@repeated("--lineage", "TYPE", "A cell type of the lineage; repeat it. By default, all that have a pseudotime.")
@o.together(o.db, o.scores, o.filters, o.pairs, o.reading, o.running)
def windows(**options: Any) -> None:
    """Test sliding windows over pseudotime, and rank the trends."""
    report(summaries.of_result(cccdist.windows(**options)), options["quiet"])


@click.command()
@o.together(o.data, o.cell_type, o.out)
@option("--condition", "COL", "The column of obs that holds the conditions.", required=True)
@option("--control", "LEVEL", "The condition that every other is compared with.", required=True)
@option("--donor", "COL", "The column of obs that holds the donors.", required=True)
@repeated("--covariate", "COL", "A column of obs to adjust for, such as age or batch; repeat it.")
@o.db
@option(
    "--min-fraction",
    "X",
    "A gene's shares of expressing cells in the two conditions must add up to more than this.",
    0.1,
)
@option("--min-cells", "N", "A donor with fewer cells of a type in a condition is missing there.", 10)
@option("--min-donors", "N", "What each condition needs for a test.", 3)
@o.together(o.pairs, o.microenvs, o.reading, o.running)
def compare(**options: Any) -> None:
    """Test conditions against a control, with donors as replicates."""
    report(summaries.of_result(cccdist.compare(**options)), options["quiet"])
