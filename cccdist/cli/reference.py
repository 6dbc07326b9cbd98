"""The `reference` commands."""

from typing import Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import option
from cccdist.cli.summaries import report

_PANEL_HELP = "A panel, a folder of FastCCC's, or fastccc:TISSUE."
_out = option("--out", "PANEL", "The panel to write: a Zarr store.", required=True)


@click.group()
def reference() -> None:
    """Build reference panels, and test data against them."""


@reference.command()
@o.arguments("data", ".h5ad files or Zarr stores. Several are one atlas.", required=False)
@_out
@option("--cell-type", "COL", o.CELL_TYPE_HELP)
@option("--recipe", "FILE", "A TOML recipe, instead of DATA.")
@option("--min-genes", "N", "Leave out cells with fewer genes.  [default: 50]", type=int)
@o.together(o.reading, o.running)
def build(**options: Any) -> None:
    """Make a panel from an atlas, or from a recipe."""
    report(summaries.of_new_panel(cccdist.reference.build(**options), options["out"]), options["quiet"])


@reference.command()
@o.arguments("panels", "Panels of different cells.")
@o.together(_out, o.overwrite, o.quiet)
def merge(**options: Any) -> None:
    """Add panels up."""
    report(summaries.of_new_panel(cccdist.reference.merge(**options), options["out"]), options["quiet"])


@reference.command("import")
@click.argument("folder", help="One of FastCCC's panel folders.")
@_out
@option("--db", "DB", "The CellPhoneDB release it was built with.", "cellphonedb-v5")
@o.together(o.overwrite, o.quiet)
def import_(**options: Any) -> None:
    """Convert one of FastCCC's published panels."""
    report(summaries.of_new_panel(cccdist.reference.import_(**options), options["out"]), options["quiet"])


@reference.command("list")
def list_panels() -> None:
    """List the published panels."""
    click.echo(cccdist.reference.list().fillna("no").to_string(index=False))


@reference.command()
@click.argument("panel", help=_PANEL_HELP)
def show(panel: str) -> None:
    """Describe a panel, and list its cell types."""
    click.echo(summaries.of_panel(cccdist.reference.show(panel)))


@reference.command()
@o.data
@option("--panel", "PANEL", _PANEL_HELP, required=True)
@o.together(o.cell_type, o.out, o.db)
@option("--map", "FILE", "JSON from the panel's types to yours, or a table with columns reference and query.")
@option("--align", "depth|none", "depth carries the panel to your depth first; none is FastCCC's rule.", "depth")
@o.together(o.filters, o.reading, o.running)
def query(**options: Any) -> None:
    """Test a data set against a panel: what is significant, and what is up or down."""
    report(summaries.of_result(cccdist.reference.query(**options)), options["quiet"])
