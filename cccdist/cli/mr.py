"""The `mr` commands."""

from typing import TYPE_CHECKING, Any

import click

import cccdist
from cccdist.cli import options as o
from cccdist.cli.options import flag, option
from cccdist.cli.summaries import report

if TYPE_CHECKING:
    from cccdist.io.loading import Result


def _fitting(draws: int) -> o.Decorator:
    return o.together(
        option(
            "--preprocess",
            "robust|center",
            "robust rank-normalises, regresses covariates out and uses only significant SNPs; center is as published.",
            "robust",
        ),
        option("--max-instruments", "N", "The most SNPs that are chosen for a gene.", 10),
        option("--compare", "NAME,...", "Also fit ols, mvmr, mr-bma, or all of them."),
        option("--chains", "N", "The number of chains.", 4),
        option("--draws", "N", "The least draws that each chain keeps.", draws),
        option("--max-draws", "N", "The most draws that each chain keeps.", 64_000),
        option("--max-mcse", "X", "Chains run until the PIP's Monte Carlo error is no larger.", 0.01),
        option("--level", "X", "Of the credible intervals.", 0.95),
        option("--fdr", "X", "The Bayesian false discovery rate of the selected triplets.", 0.1),
    )


@click.group()
def mr() -> None:
    """Test for causal signals, with donors' genotypes (MR-CCC)."""


@mr.command()
@click.argument("table", help="A row for each donor: X, Z, Y, G1.., H1.., V1...")
@o.together(o.out, _fitting(draws=2_500), o.seed, o.overwrite, o.quiet)
def fit(**options: Any) -> None:
    """Fit one triplet: a ligand X, a receptor Z and a pathway Y."""
    report(_of_fit(cccdist.mr.fit(**options), options["level"]), options["quiet"])


@mr.command()
@o.together(o.data, o.cell_type, o.out)
@option("--donor", "COL", "The column of obs that holds the genotypes' sample ids.", required=True)
@option("--genotypes", "FILE", "A PLINK .bed or .pgen file, or a VCF or BCF file.", required=True)
@option("--genes", "FILE", "A GTF file, or a table of gene, chromosome, start, end, strand.", required=True)
@option("--gene-sets", "GMT", "The pathways' genes.", required=True)
@option("--covariates", "FILE", "A table with a row for each donor.")
@o.db
@option("--triplets", "FILE", "Instead of --db: ligand, receptor and pathway, and optionally source and target.")
@flag("--autocrine", "Also pair each cell type with itself.")
@option("--pathway-score", "NAME", "mean, pc1, aucell, ucell, ssgsea or gsva.", "mean")
@option("--min-fraction", "X", "A gene must be seen in more than this share of a type's donors.", 0.1)
@option("--window", "BASES", "The cis window's reach on each side of a gene's start.", 200_000)
@option("--min-maf", "X", "Variants with a rarer minor allele are not used.", 0.01)
@o.together(_fitting(draws=400), o.reading, o.running)
def screen(**options: Any) -> None:
    """Fit every triplet between every two cell types, from cells and genotypes."""
    report(_of_screen(cccdist.mr.screen(**options)), options["quiet"])


def _of_fit(result: "Result", level: float) -> str:
    row = result["triplets"].iloc[0]
    lines = [f"{row['n_donors']:,} donors; status: {row['status']}."]
    if row["n_draws"]:
        lines += [
            f"PIP {row['pip']:.3f} (Monte Carlo error {row['pip_mcse']:.3f}); Bayes factor {row['bayes_factor']:.3g}; "
            f"R-hat {row['rhat']:.3f}.",
            f"First-stage F: ligand {row['f_ligand']:.1f} ({row['n_ligand_instruments']} SNPs), receptor "
            f"{row['f_receptor']:.1f} ({row['n_receptor_instruments']}).",
            f"Standardised effects, with {100 * level:g}% intervals:",
            *(
                f"  {name:8}{row[f'{name}_std']:7.3f}  [{row[f'{name}_std_low']:.3f}, {row[f'{name}_std_high']:.3f}]"
                for name in ("beta_x", "beta_xz", "beta_z")
            ),
        ]
    return "\n".join([*lines, f"Results: {result.folder}/triplets.parquet"])


def _of_screen(result: "Result") -> str:
    manifest = result.manifest
    lines = [
        f"{manifest['n_cells']:,} cells in {len(manifest['cell_types']):,} types; {manifest['n_donors']:,} donors; "
        f"{manifest['n_variants']:,} variants in cis windows.",
        f"{manifest['tables']['triplets']:,} triplets:",
        *(f"{count:>10,}  {status}" for status, count in manifest["statuses"].items()),
        f"{manifest['n_selected']:,} are selected at a pooled Bayesian FDR of {manifest['options']['fdr']:g}.",
    ]
    return "\n".join([*lines, f"Results: {result.folder}/triplets.parquet"])
