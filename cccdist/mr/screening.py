"""`cccdist mr screen`."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from cccdist.arrays import Array
from cccdist.engine.checkpoints import fingerprint
from cccdist.engine.executor import Executor, open_executor
from cccdist.errors import InputError, listing
from cccdist.io.databases import DEFAULT_DATABASE, load_database
from cccdist.io.gene_sets import read_gene_sets, read_triplets
from cccdist.io.genotypes import CisVariants
from cccdist.io.groups import Groups, read_groups
from cccdist.io.loading import Result
from cccdist.io.paths import PathLike
from cccdist.io.positions import read_positions
from cccdist.io.results import named, result_writer, text_column
from cccdist.io.sources import Data
from cccdist.io.tables import Table
from cccdist.mr.candidates import Candidates, GeneSets, as_interactions
from cccdist.mr.cohort import Cohort, find_genotypes, genotype_files
from cccdist.mr.estimation import MOST_COLUMNS, Settings
from cccdist.mr.outcomes import Screen
from cccdist.mr.pathways import PATHWAY_SCORES
from cccdist.mr.pipeline import Genome, Study
from cccdist.mr.preprocessing import MIN_DONORS, Sample, warn_of_covariates
from cccdist.mr.profiles import NONE, Bulks, profiles_of
from cccdist.mr.status import Status, count_statuses
from cccdist.sketch.atlas import Atlas, open_atlas

_TABLES = "triplets", "curves", "instruments", "donors", "gene_sets"
_LARGEST_WINDOW = 5_000_000


def screen(
    data: Data,
    *,
    cell_type: str,
    donor: str,
    genotypes: PathLike,
    genes: Table,
    gene_sets: PathLike,
    out: PathLike | None = None,
    covariates: Table | None = None,
    db: Table = DEFAULT_DATABASE,
    triplets: Table | None = None,
    autocrine: bool = False,
    pathway_score: str = "mean",
    min_fraction: float = 0.1,
    window: int = 200_000,
    min_maf: float = 0.01,
    preprocess: str = "robust",
    max_instruments: int = 10,
    compare: str | Sequence[str] | None = None,
    chains: int = 4,
    draws: int = 400,
    max_draws: int = 64_000,
    max_mcse: float = 0.01,
    level: float = 0.95,
    fdr: float = 0.1,
    layer: str | None = None,
    values: str | None = None,
    labels: Table | None = None,
    where: str | None = None,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    quiet: bool = False,
) -> Result:
    """Fit MR-CCC to every ligand, receptor and pathway between every two cell types; the main table is `triplets`.

    Args:
        data: An .h5ad file, a Zarr store or an AnnData, or a list of them that form one atlas. Never changed.
        cell_type: The column of `obs` that holds the cell types.
        donor: The column of `obs` that holds the donors, spelled as in the genotypes.
        genotypes: A PLINK .bed or .pgen file, or a VCF or BCF file.
        genes: A GTF or GFF3 file, or a table of gene, chromosome, and either tss or start, end and strand.
        gene_sets: A GMT file.
        covariates: A table with a row for each donor.
        db: The ligand-receptor database, as for `cccdist.run`.
        triplets: Instead of `db`, a table of ligand, receptor and pathway, and optionally source and target.
        autocrine: Also pair each cell type with itself.
        pathway_score: "mean", "pc1", "aucell", "ucell", "ssgsea" or "gsva".
        min_fraction: A ligand or receptor must be seen in more than this share of its type's donors.
        window: The bases on each side of a transcription start in which instruments are sought.
        min_maf: Variants with a rarer minor allele are not used.
        preprocess: "robust", or "center" for the published pipeline, which takes the strongest SNPs however weak.

    The other options are those of `cccdist.mr.fit` and `cccdist.run`.
    """
    options = dict(locals())
    settings, path = Settings.of(options), find_genotypes(genotypes)
    _require_options(pathway_score := pathway_score.casefold(), min_fraction, window, min_maf)
    job = fingerprint("mr screen", options | {"genotypes": genotype_files(path)})
    with (
        result_writer(out, _TABLES, overwrite=overwrite, job=job) as writer,
        open_executor(writer.output, workers=workers, memory=memory, scheduler=scheduler, quiet=quiet) as executor,
        TemporaryDirectory(prefix="cccdist-") as scratch,
    ):
        with open_atlas(data, executor, layer=layer, values=values, labels=labels) as atlas:
            groups = read_groups(atlas.sources, cell_type, {"--donor": donor}, where)
            cohort = Cohort.of(groups.levels[donor], donor, path, covariates)
            everyone = Sample.of(cohort.covariates.values, np.arange(len(cohort.donors)))
            collinear = warn_of_covariates(cohort.covariates.names, everyone)
            least_donors = _least_donors(len(everyone.covariates), len(cohort.donors), settings)
            candidates, gene_of_id = _candidates(atlas, db, triplets, gene_sets)
            types = groups.types
            work = Screen(types.names, candidates, candidates.between(types.names, types.dropped, autocrine=autocrine))
            positions = read_positions(genes, candidates.genes[: candidates.n_exposures], gene_of_id)
            variants = cohort.cis_variants(positions, window, Path(scratch))
            genome = _genome(variants, path, min_maf, executor)
            donor_of = pd.Index(cohort.donors).get_indexer(groups.levels[donor])[groups.level_of[donor]]
            bulks = Bulks.of(atlas, groups, donor_of, candidates.genes, gene_of_id, pathway_score)

        donors_by_type = np.zeros((len(types.names), len(cohort.donors)), bool)
        donors_by_type[groups.type_of[bulks.used], donor_of[bulks.used]] = True
        n_donors = (donors_by_type.astype(float) @ donors_by_type.T)[work.column("source"), work.column("target")]
        _require_a_pair(n_donors, least_donors)
        _rule_out(work, bulks, variants, n_donors < least_donors, min_fraction)
        rows = np.full((len(n_donors), 3), NONE, np.int32)
        profiles, rows[work.open] = profiles_of(
            work.triplets.iloc[work.open],
            candidates,
            bulks,
            len(cohort.donors),
            pathway_score,
            settings.robust,
            executor,
        )
        work.rule_out(rows[:, 2] == NONE, Status.PATHWAY_NOT_EXPRESSED)
        found = work.fit(Study(profiles, everyone.covariates, donors_by_type, settings), rows, genome, executor)

        tables = {
            "curves": found.fits.curve_columns(found.fitted),
            "instruments": found.instrument_columns(variants.table),
            "donors": _donor_columns(groups, donor, bulks),
            "gene_sets": _set_columns(candidates, bulks.measured),
        }
        recorded = "cell_type", "donor", "autocrine", "min_fraction", "window", "min_maf", "where"
        files = "genotypes", "genes", "gene_sets", "covariates", "db" if triplets is None else "triplets", "labels"
        record = {
            "options": {name: options[name] for name in recorded}
            | {name: named(options[name]) for name in files}
            | {"pathway_score": pathway_score, **settings.describe()},
            "inputs": atlas.describe(),
            **types.describe(),
            "n_donors": len(cohort.donors),
            "n_variants": len(variants.table),
            "statuses": count_statuses(work.status),
            "n_selected": np.count_nonzero(found.decisions["selected"]),
            "left_out": groups.left_out()
            | cohort.left_out()
            | {
                "collinear_covariates": collinear,
                "genes_not_in_data": [candidates.genes[at] for at in np.flatnonzero(~bulks.measured)],
            },
        }
        parts = {name: [writer.tables.write(name, columns)] for name, columns in tables.items()}
        return writer.finish("mr screen", {"triplets": found.write_triplets(n_donors, writer.tables), **parts}, record)


def _require_options(pathway_score: str, min_fraction: float, window: int, min_maf: float) -> None:
    if pathway_score not in PATHWAY_SCORES:
        raise InputError(f"--pathway-score is {pathway_score!r}; it must be one of {listing(PATHWAY_SCORES)}.")
    limits = {"min-fraction": (min_fraction, 1), "window": (window, _LARGEST_WINDOW), "min-maf": (min_maf, 0.5)}
    for name, (value, most) in limits.items():
        if not 0 <= value <= most:
            raise InputError(f"--{name} is {value:,}; it must be from 0 to {most:,}.")


def _least_donors(n_covariates: int, n_donors: int, settings: Settings) -> int:
    n_columns = n_covariates + settings.max_instruments
    if not settings.robust and n_columns > MOST_COLUMNS:
        raise InputError(
            f"{n_covariates} covariates and {settings.max_instruments} instruments are more than the {MOST_COLUMNS} "
            "that --preprocess center can fit. Use --preprocess robust, or fewer covariates."
        )
    _require_a_pair(np.array(n_donors), MIN_DONORS + n_columns)
    return MIN_DONORS + n_columns


def _require_a_pair(n_donors: Array, least: int) -> None:
    if n_donors.max() < least:
        raise InputError(
            f"too few donors: no two cell types share more than {n_donors.max():.0f}, and a fit needs {least}: "
            f"{MIN_DONORS} more than the covariates and --max-instruments. Add donors, or use coarser cell types."
        )


def _candidates(atlas: Atlas, db: Table, triplets: Table | None, gene_sets: PathLike) -> tuple[Candidates, Any]:
    rows = None if triplets is None else read_triplets(triplets)
    # A user's pairs are loaded as a database too, which checks that they fit the data's genes and species.
    database = load_database(db if rows is None else rows[["ligand", "receptor"]], atlas.gene_names_by_input)
    sets = GeneSets.of(read_gene_sets(gene_sets), database.genes, database.gene_of_id)
    interactions = database.interactions if rows is None else as_interactions(rows, sets)
    return Candidates.of(interactions, sets, are_triplets=rows is not None), database.gene_of_id


def _genome(variants: CisVariants, path: Path, min_maf: float, executor: Executor) -> Genome:
    readers = executor if variants.dosages.path == path else executor.here()  # A cluster cannot see our scratch file.
    readers.require_visible([path])
    return Genome(variants.dosages, variants.table["number"].to_numpy(), variants.ranges, min_maf, readers)


def _rule_out(work: Screen, bulks: Bulks, variants: CisVariants, too_few_donors: Array, min_fraction: float) -> None:
    ligand, receptor, n_genes = work.column("ligand"), work.column("receptor"), work.candidates.n_exposures
    has_set = np.array([len(members) > 0 for members in work.candidates.members])
    expressed, placed = bulks.expressed(n_genes, min_fraction), np.isin(np.arange(n_genes), list(variants.ranges))
    work.rule_out(~has_set[work.column("pathway")], Status.NO_GENE_SET)
    work.rule_out(~bulks.measured[ligand], Status.LIGAND_NOT_IN_DATA)
    work.rule_out(~bulks.measured[receptor], Status.RECEPTOR_NOT_IN_DATA)
    work.rule_out(too_few_donors, Status.TOO_FEW_DONORS)
    work.rule_out(~expressed[work.column("source"), ligand], Status.LIGAND_NOT_EXPRESSED)
    work.rule_out(~expressed[work.column("target"), receptor], Status.RECEPTOR_NOT_EXPRESSED)
    work.rule_out(~placed[ligand], Status.NO_LIGAND_POSITION)
    work.rule_out(~placed[receptor], Status.NO_RECEPTOR_POSITION)


def _donor_columns(groups: Groups, donor: str, bulks: Bulks) -> dict[str, Any]:
    return {
        "donor": text_column(groups.levels[donor], groups.level_of[donor]),
        "cell_type": text_column(groups.types.names, groups.type_of),
        "n_cells": groups.labels.sizes,
        "library_size": bulks.library_sizes,
        "used": bulks.used,
    }


def _set_columns(candidates: Candidates, measured: Array) -> dict[str, Any]:
    own = [at for at, names in enumerate(candidates.set_names) for _ in names]
    return {
        "pathway": text_column(candidates.pathways, np.array(own)),
        "gene_set": text_column([name for names in candidates.set_names for name in names]),
        "n_genes": np.array([np.count_nonzero(measured[candidates.members[at]]) for at in own]),
    }
