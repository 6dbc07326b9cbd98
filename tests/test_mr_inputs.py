"""Genotypes, gene positions, covariates and gene sets, as users have them."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import validation_file
from mr_cohort import Genotypes

from cccdist import InputError
from cccdist.io.donor_tables import read_covariates
from cccdist.io.gene_sets import read_gene_sets
from cccdist.io.positions import read_positions
from cccdist.mr.candidates import Candidates, GeneSets, as_interactions
from cccdist.mr.cohort import Cohort, find_genotypes

FORMATS = pytest.mark.parametrize("suffix", [".bed", ".pgen", ".vcf"])
DONORS = [f"{at:03d}" for at in range(40)]


def made_up_genotypes():
    """Ten variants, 100 bases apart, on each of chr1 and X as PLINK numbers it. The donors are in reverse."""
    variants = pd.DataFrame({"chromosome": np.repeat(["chr1", "23"], 10), "position": [*range(100, 1_001, 100)] * 2})
    dosages = np.random.default_rng(0).integers(-1, 3, (20, len(DONORS)))
    return Genotypes(DONORS[::-1], variants.assign(snp=[f"rs{at}" for at in range(20)]), dosages)


def read_windows(path, stretches, scratch, donors=DONORS):
    """The names of the variants in the stretches, and their dosages."""
    cohort = Cohort.of(donors, "donor", find_genotypes(path), None)
    found = cohort.cis_variants(pd.DataFrame(stretches, columns=["chromosome", "first", "last"]), 0, scratch)
    return found.table["snp"].tolist(), found.dosages.read(found.table["number"].to_numpy())


@FORMATS
def test_only_the_windows_are_read_with_donors_by_id(tmp_path, suffix):
    genotypes = made_up_genotypes()
    stretches = [("1", 200, 350), ("1", 300, 400), ("X", 901, 5_000), ("2", 1, 1_000)]
    names, dosages = read_windows(genotypes.write(tmp_path / f"g{suffix}"), stretches, tmp_path)
    assert names == ["rs1", "rs2", "rs3", "rs19"]
    expected = genotypes.dosages[[1, 2, 3, 19], ::-1]
    np.testing.assert_array_equal(dosages, np.where(expected < 0, np.nan, expected))


def test_three_formats_of_the_1000_genomes_agree(tmp_path):
    donors = sorted(line.split()[1] for line in validation_file("genetics/EUR.fam").read_text().splitlines())
    bed, *others = (
        read_windows(validation_file(f"genetics/EUR.{suffix}"), [("1", 1, 10**9)], tmp_path, donors)
        for suffix in ("bed", "pgen", "vcf")
    )
    assert bed[1].shape == (123, 489)
    for names, dosages in others:
        assert names == bed[0]
        np.testing.assert_array_equal(dosages, bed[1])


def test_a_plink_set_may_be_named_by_its_prefix_or_any_file(tmp_path):
    path = made_up_genotypes().write(tmp_path / "chr1.qc.bed")
    assert find_genotypes(tmp_path / "chr1.qc") == find_genotypes(tmp_path / "chr1.qc.fam") == path


def test_a_vcf_with_dosages_phases_filters_and_several_alleles(tmp_path):
    records = [
        ("100\trs1\tA\tG\t.\tPASS\t.\tGT:DS", "0|1:0.75", "1|1:."),
        ("200\trs2\tA\tG,T\t.\t.\t.\tGT", "0/2", "1/1"),
        ("300\trs3\tA\tG\t.\tLowQual\t.\tGT", "0/1", "1/1"),
        ("400\t.\tA\tG\t.\t.\t.\tGT", "1", "./1"),
        ("500\trs5\tA\tG\t.\t.\t.\tDS", "1.5", "."),
    ]
    lines = [
        '##fileformat=VCFv4.2\n##contig=<ID=1>\n##FILTER=<ID=LowQual,Description="">',
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n##FORMAT=<ID=DS,Number=1,Type=Float,Description="">',
        "\t".join(["#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT", *DONORS]),
        *("\t".join(["1", start, *calls * 20]) for start, *calls in records),
    ]
    (tmp_path / "g.vcf.gz").write_bytes(gzip.compress("\n".join([*lines, ""]).encode()))
    names, dosages = read_windows(tmp_path / "g.vcf.gz", [("1", 1, 1_000)], tmp_path)
    assert names == ["rs1", ".", "rs5"]
    np.testing.assert_array_equal(dosages[:, :2], [[0.75, 2], [2, np.nan], [1.5, np.nan]])


@FORMATS
def test_a_truncated_file_is_refused(tmp_path, suffix):
    path = made_up_genotypes().write(tmp_path / f"g{suffix}")
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match=f"g{suffix}"):
        read_windows(path, [("1", 1, 1_000), ("X", 1, 1_000)], tmp_path)


@pytest.mark.parametrize(("suffix", "variants"), [(".bed", ".bim"), (".pgen", ".pvar")])
def test_a_plink_set_whose_files_do_not_belong_together_is_refused(tmp_path, suffix, variants):
    path = made_up_genotypes().write(tmp_path / f"g{suffix}")
    listed = path.with_suffix(variants)
    listed.write_text("".join(listed.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match=f"cannot read .*g{suffix}"):
        read_windows(path, [("1", 1, 1_000)], tmp_path)
    listed.unlink()
    with pytest.raises(InputError, match=f"needs g{variants} beside it"):
        read_windows(path, [("1", 1, 1_000)], tmp_path)


POSITIONS = {
    "g.gtf": '#!genome\nchr1\tx\tgene\t100\t900\t.\t+\t.\tgene_id "E1"; gene_name "A";\n'
    'chr1\tx\texon\t5\t9\t.\t+\t.\tgene_name "A";\nchr10\tx\tgene\t2000\t3000\t.\t-\t.\tgene_name "B";\n',
    "exons.gtf": '1\tx\texon\t100\t200\t.\t+\t.\tgene_name "A";\n1\tx\texon\t500\t900\t.\t+\t.\tgene_name "A";\n'
    '10\tx\texon\t2000\t3000\t.\t-\t.\tgene_name "B";\n',
    "g.gff3": "1\tx\tgene\t100\t900\t.\t+\t.\tID=gene:E1;Name=A\n10\tx\tgene\t2000\t3000\t.\t-\t.\tName=B\n",
    "g.bed": "chr1\t100\t900\tA\t0\t+\nchr10\t2000\t3000\tB\t0\t-\n",
    "biomart.tsv": "Gene name\tChromosome/scaffold name\tGene start (bp)\tGene end (bp)\tStrand\n"
    "A\tCHR_HSCHR1_1\t7\t8\t1\nA\t1\t100\t900\t1\nB\t10\t2000\t3000\t-1\n",
    "pandas.csv": "gene,chr,tss\nA,1.0,100.0\nB,10.0,3e3\nC,NaN,\n",
    "scientific.csv": "gene;chr;start;end;strand\nA;1E+00;1E+02;900;1,0\nB;1,0E+01;2000;3,0E+03;\u22121\n",
    "excel.csv": '\ufeffGene;Chrom;TSS\r\nA;1;100\r\nB;10;"3.000"\r\n',
}


@pytest.mark.parametrize("name", POSITIONS)
def test_transcription_starts(tmp_path, name):
    (tmp_path / name).write_text(POSITIONS[name], encoding="utf-8")
    found = read_positions(tmp_path / name, ["C", "A", "B"], {})
    assert list(found.itertuples(name=None)) == [(1, "1", 100, 100), (2, "10", 3_000, 3_000)]


@pytest.mark.parametrize(
    ("row", "message"),
    [("6.82E+07,68200000,+", "'6.82E\\+07', which a spreadsheet has rounded"), ("1,9,#NAME?", "strand")],
)
def test_positions_that_a_spreadsheet_spoiled(tmp_path, row, message):
    (tmp_path / "genes.csv").write_text(f"gene,chr,start,end,strand\nA,1,{row}\n")
    with pytest.raises(InputError, match=f"line 2 .*{message}"):
        read_positions(tmp_path / "genes.csv", ["A"], {})


def test_a_triplets_pathway_in_any_letter_case_is_its_set():
    triplets = pd.DataFrame({"ligand": "A", "receptor": "B", "pathway": ["wnt", "Wnt", "tgfb", "TGFB", "Il", "IL"]})
    sets = GeneSets({name: set() for name in ("WNT", "Il", "IL")})
    assert list(as_interactions(triplets, sets)["pathway"]) == ["WNT", "WNT", "tgfb", "tgfb", "Il", "IL"]


def test_real_annotations(tmp_path):
    for name in ("ensembl_human", "gencode_human"):
        shutil.copy(validation_file(f"genetics/{name}.gtf.gz"), tmp_path / "genes.gtf.gz")
        found = read_positions(tmp_path / "genes.gtf.gz", ["DDX11L1", "WASH7P"], {})
        assert found.to_numpy().tolist() == [["1", 11_869, 11_869], ["1", 29_570, 29_570]]
    without_strands = read_positions(validation_file("genetics/genes_GRCh38_copykat.tsv.gz"), ["WASH7P"], {})
    assert without_strands.to_numpy().tolist() == [["1", 14_404, 29_570]]


@pytest.mark.parametrize(
    "text",
    [
        "donor,age,sex\n007,30.5,F\n8,NA,M\n",
        "#FID\tIID\tage\tsex\n0\t007\t30.5\tF\n0\t8\t.\t\uff4d.\n",
        'Cohort 2\n\n"Age";"Sex";"Donor"\r\n30,5;F;007\r\n;M;8\r\n',
        '"age" "sex"\n"007" 30.5 "F"\n"8" NA "M"\n',
    ],
)
def test_covariates(tmp_path, text):
    (tmp_path / "covariates.txt").write_text(text, encoding="utf-8")
    ids, variables = read_covariates(tmp_path / "covariates.txt", "donor")
    assert (ids, [name.casefold() for name in variables.names]) == (["007", "8"], ["age", "sex=m"])
    np.testing.assert_array_equal(variables.values, [[30.5, np.nan], [0, 1]])


def test_gene_sets_are_matched_to_interactions(tmp_path):
    many = "\t".join(f"G{at}" for at in range(10))
    (tmp_path / "sets.gmt").write_text(
        "REACTOME_SIGNALING_BY_WNT\turl\tA\tB\t\t\r\nWNT5A-dependent internalization\t\tC,1.0\nWNTLESS\t\tD\n"
        f"Small\t\tL\tR2\nLarge\t\tL\tR2\t{many}\nLarger\t\tL\tR2\tE\t{many}\n"
    )
    interactions = pd.DataFrame(
        [
            ("1", ("W",), ("F1", "F2"), "Signaling by WNT"),
            ("2", ("L",), ("R2",), None),
            ("3", ("L",), ("R3",), "Other"),
        ],
        columns=["interaction_id", "ligand", "receptor", "pathway"],
        dtype=object,
    )
    sets = GeneSets.of(read_gene_sets(tmp_path / "sets.gmt"), ["L", "W"], {})
    found = Candidates.of(interactions, sets, are_triplets=False)
    rows = [
        (found.genes[row.ligand], found.genes[row.receptor], found.pathways[row.pathway])
        for row in found.table.itertuples()
    ]
    assert rows == [
        ("W", "F1", "Signaling by WNT"),
        ("W", "F2", "Signaling by WNT"),
        ("L", "R2", "Large"),
        ("L", "R3", "Other"),
    ]
    assert [found.genes[at] for at in found.members[0]] == ["A", "B", "C"]
    assert found.set_names[1:] == [["Large"], []]
