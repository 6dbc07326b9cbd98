"""The command `xmatch`."""

from typing import TYPE_CHECKING, Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli.options import flag, option
from cccdist.cli.summaries import of_left_out, report
from cccdist.errors import listing

if TYPE_CHECKING:
    from cccdist.io.loading import Result

_SHOWN_TESTS = 15
_TREATMENTS = {
    "counts": "counts, normalised and logged (--values log would use them as given)",
    "normalized": "logged",
    "log": "used as given",
    "given": "used as given",
}


@click.command()
@o.arguments("data", "An atlas, or a table whose numeric columns are the features.")
@option("--group", "COL", "The column that holds the groups.", required=True)
@o.out
@option("--control", "LEVEL", "The group to test the others against; by default, the rest.")
@option("-k --k", "N", "Neighbours of a cell, itself included.", 100)
@flag("--full", "Let any two cells be paired, not only neighbours.")
@option("--metric", "NAME", "Any of SciPy's distances.", "sqeuclidean")
@option("--within", "COL", "Test in each level of a column, such as cell type.")
@option("--obsm", "KEY", "Take the features from obsm, such as X_pca.")
@option("--genes", "A,B|FILE", "Take only these features: names, a list of them or a GMT file.")
@option("--gene-set", "NAME", "The set to take from the GMT file.")
@flag("--rank", "Replace each feature by its ranks among a test's cells.")
@option("--min-cells", "N", "A test needs this many cells on each side.", 2)
@o.layer
@option("--values", "KIND", "counts, normalized, or log for any values to be used as given.")
@o.together(o.labels, o.where, o.running)
def xmatch(**options: Any) -> None:
    """Test whether groups of cells differ in distribution (scXMatch)."""
    report(_summary(cccdist.xmatch(**options)), options["quiet"])


def _summary(result: "Result") -> str:
    manifest, tests = result.manifest, result["tests"]
    left_out, columns = manifest["left_out"], manifest["feature_columns"]
    treatment = listing(dict.fromkeys(_TREATMENTS[each["values"]] for each in manifest["inputs"]))
    named = f" ({listing(columns)})" if columns and not manifest["options"]["genes"] else ""
    lines = [f"{manifest['n_cells']:,} cells; {manifest['n_features']:,} features{named}: {treatment}."]
    lines += of_left_out(left_out)
    if untested := left_out["tests_with_too_few_cells"]:
        names = (" in ".join(filter(None, (each["group"], each["within"]))) for each in untested)
        lines.append(f"Not tested, for too few cells on one side: {listing(names)}.")
    shown = ["within", "group", "n_pairs", "cross_matches", "effect_ratio", "log10_p", "q_value", "coverage"]
    top = tests.nsmallest(_SHOWN_TESTS, "log10_p").filter(shown)
    return "\n".join(
        [
            *lines,
            top.to_string(index=False, float_format="{:.4g}".format),
            f"{len(tests):,} tested; {manifest['tests']['significant']:,} at q < 0.05.",
            f"Results: {result.folder}/tests.parquet",
        ]
    )
