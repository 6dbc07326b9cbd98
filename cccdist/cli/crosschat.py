"""The commands `hierarchy` and `trees`."""

from typing import TYPE_CHECKING, Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli import summaries
from cccdist.cli.options import option, repeated
from cccdist.cli.summaries import report

if TYPE_CHECKING:
    from cccdist.io.loading import Result

_space = o.together(
    option("--spatial", "KEY", "The coordinates: a key of obsm, or columns of obs such as x,y."),
    option(
        "--radius", "R", "How far ligands reach, in the coordinates' units; by default to the nearest ring.", type=float
    ),
    option("--section", "COL", "The column of obs that tells sections apart; by default each input is one."),
)


@click.command()
@o.together(o.data, o.out, o.db)
@option("--genes", "SET", "What to cluster by: all, ligands or receptors.", "all")
@repeated("--levels", "COL,...", "Columns of obs to take as the levels, instead of clustering.")
@_space
@option("--spatial-weight", "X", "How much position counts beside expression in clustering.", 0.5)
@option("--neighbours", "N", "For each cell, in the graph.", 15)
@option("--far-weight", "X", "Of the links that group well-parted types; 0 for none.", 0.05)
@option("--scales", "N", "Markov times, from 0.1 to 10,000.", 100)
@option("--runs", "N", "Of Louvain's search, at each time.", 20)
@option("--walk", "KIND", "linear, or exact for exp(-tL) on up to 5,000 cells.", "linear")
@o.min_fraction
@option("--groups", "N", "Into which pairs, and pathways, are sorted by similarity.", 3)
@o.together(o.reading, o.running)
def hierarchy(**options: Any) -> None:
    """Cluster cells at many scales, and find what they signal."""
    report(_of_hierarchy(cccdist.hierarchy(**options)), options["quiet"])


@click.command()
@o.together(o.data, o.out, o.db, _space)
@option("--threshold", "X", "A gene is expressed where its log-normalised value is above this.", 0.0)
@option("--min-cells", "N", "A ligand or receptor must be expressed in more cells than this.", 30)
@option("--max-fraction", "X", "And in at most this share of all cells.", 0.9)
@option("--nested", "X", "Two are nested if they share this much of the rarer one's cells.", 0.9)
@option("--disjoint", "X", "Two are disjoint if they share at most this much.", 0.05)
@option("--min-size", "N", "The members of a clique.", 4)
@option("--min-depth", "N", "The members of a tree's longest chain.", 3)
@option("--max-trees", "N", "For each of ligands, receptors and unions.", 500)
@o.together(o.reading, o.running)
def trees(**options: Any) -> None:
    """Find ligands and receptors whose cells are nested or disjoint."""
    report(_of_trees(cccdist.trees(**options)), options["quiet"])


def _of_hierarchy(result: "Result") -> str:
    levels, n_rows = result.manifest["levels"], result.manifest["tables"]
    lines = [f"Level {each['level']}: {each['n_clusters']:,} clusters." for each in levels] or ["No levels."]
    lines.append(f"{n_rows['specific_pairs']:,} specific pairs; {n_rows['interactions']:,} strengths between clusters.")
    if n_rows["specific_pairs"] and not result.manifest["options"]["levels"]:
        lines.append("The clusters came from the same data, so p-values rank the pairs and are no error rates.")
    return _framed(result, lines, "clusters")


def _of_trees(result: "Result") -> str:
    lines = [
        f"{each['n_trees']:,} {kind} trees among {each['n_supports']:,} supports"
        f"{'' if each['complete'] else ' (cut by a limit)'}."
        for kind, each in result.manifest["forests"].items()
    ]
    lines.append(f"{result.manifest['tables']['interactions']:,} interactions between trees.")
    return _framed(result, lines, "trees")


def _framed(result: "Result", lines: list[str], table: str) -> str:
    manifest, radius = result.manifest, result.manifest["options"]["radius"]
    head = [
        f"{manifest['n_cells']:,} cells{f'; radius {radius:.3g}' if radius else ''}.",
        summaries.of_database(manifest),
        *summaries.of_left_out(manifest["left_out"]),
    ]
    return "\n".join([*head, *lines, f"Results: {result.folder}/{table}.parquet"])
