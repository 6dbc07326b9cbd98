"""`mr fit`, against the authors' results, the paper's sampler and plain regressions."""

import itertools
import warnings

import mr_accuracy
import mr_tables
import numpy as np
import pandas as pd
import pytest
from helpers import assert_identical, cli, validation_file
from mr_cohort import ld_triplet
from mr_oracle import batch_errors, paper_sampler
from scipy import special, stats

import cccdist
from cccdist import DataWarning, InputError
from cccdist.mr import bayes_fdr, chains, posterior, simulate, threshold_set
from cccdist.mr.fdr import pooled_pips

EFFECTS = ["beta_x", "beta_xz", "beta_z"]
BOTH = pytest.mark.parametrize("preprocess", ["robust", "center"])


def fit(table, **options):
    return cccdist.mr.fit(table, **{"draws": 400, **options}).triplets.iloc[0]


def assert_close(row, expected, tolerance=1e-4):
    names = ["pip", *EFFECTS, "f_ligand", "f_receptor"]
    np.testing.assert_allclose(row[names].astype(float), expected[names].astype(float), rtol=tolerance, atol=tolerance)


@pytest.fixture
def doubtful():
    """Its PIP is far from 0 and from 1, and so shows every change."""
    return simulate(beta_x=0.24, beta_xz=0.05, seed=3)


@pytest.fixture
def dosages():
    return ld_triplet(1, explained=0.15, beta_x=0.5)


def expected_rows(name, sampler):
    table = pd.read_csv(validation_file(f"expected/mr/{name}.csv")).rename(columns=str.lower)
    return table[table["sampler"] == sampler].set_index("case")


@pytest.mark.parametrize("number", range(13))
def test_the_authors_results(number):
    authors = expected_rows("expected", "package").iloc[number]
    row = cccdist.mr.fit(validation_file(f"expected/mr/{authors.name}.csv"), preprocess="center").triplets.iloc[0]
    assert row["status"] == "ok"
    assert abs(row["pip"] - expected_rows("expected_long_runs", "package_collapsed").loc[authors.name, "pip"]) <= 0.02
    for name in EFFECTS:
        assert abs(row[name] - authors[name]) <= 4 * np.hypot(row[f"{name}_mcse"], authors[f"{name}_mcse"])
    assert [row["f_ligand"], row["f_receptor"]] == pytest.approx([authors["f_x"], authors["f_z"]], abs=0.006)


def test_the_vignette():
    table = validation_file("expected/mr/vignette_raw.csv")
    result = cccdist.mr.fit(table, preprocess="center")
    row = result.triplets.iloc[0]
    assert (round(row["f_ligand"], 1), round(row["f_receptor"], 1), round(row["pip"], 4)) == (62.8, 55.5, 1)
    ends = "low", "median", "high"
    printed = [[0.202, 0.0706, 0.2012, 0.3383], [0.485, 0.3096, 0.4839, 0.6711], [0.345, 0.2070, 0.3444, 0.4879]]
    ours = [[row[f"{name}_std"], *(row[f"{name}_std_{end}"] for end in ends)] for name in EFFECTS]
    np.testing.assert_allclose(ours, printed, atol=0.01)
    at_90 = cccdist.mr.fit(table, preprocess="center", level=0.9).triplets.iloc[0]
    printed = [[0.1189, 0.2562, 0.4022], [0.2337, 0.3375, 0.4473], [0.2856, 0.4290, 0.5783]]
    np.testing.assert_allclose([[at_90[f"{name}_{end}"] for end in ends] for name in EFFECTS], printed, atol=0.01)
    assert [row["tau_low"], row["tau"], row["tau_high"]] == pytest.approx([-0.818, -0.416, -0.142], abs=0.025)
    assert min(row["tau_in_range"], row["p_positive"], row["p_positive_if_causal"]) >= 0.999
    assert row["rhat"] < 1.01
    curve = result["curves"]
    assert curve["receptor_level"].iloc[[0, -1]].tolist() == pytest.approx([-2.766094, 2.656162])
    np.testing.assert_allclose(curve["effect"], 0.202 + 0.485 * curve["receptor_level"], atol=0.015)


def test_the_vignettes_fdr_table():
    pips = [0.98, 0.95, 0.91, 0.84, 0.72, 0.61, 0.48, 0.30, 0.12, 0.05]
    printed = [0.02, 0.035, 0.05333333, 0.08, 0.12, 0.165, 0.21571429, 0.27625, 0.34333333, 0.404]
    np.testing.assert_allclose(bayes_fdr(pips[::-1]), printed[::-1], atol=1e-8)
    assert threshold_set(pips, fdr=0.1).tolist() == [True] * 4 + [False] * 6
    assert threshold_set(pips, fdr=0.2).tolist() == [True] * 6 + [False] * 4


def test_tied_pips_are_selected_together_and_missing_ones_never():
    assert threshold_set([1, 0.8, 0.8, np.nan], fdr=0.1).tolist() == [True, False, False, False]
    with pytest.raises(InputError, match=r"a PIP is 1\.2"):
        bayes_fdr([1.2])


def test_pooled_pips_are_those_of_every_way_to_include_the_triplets(doubtful):
    factors = np.array([0.02, 0.05, 0.4, 3, 50, 1e9, 0.01])
    ways = np.array(list(itertools.product([0, 1], repeat=len(factors))))
    weights = special.beta(3 + ways.sum(axis=1), 1 + (1 - ways).sum(axis=1)) * (factors**ways).prod(axis=1)
    np.testing.assert_allclose(pooled_pips(np.append(factors, np.nan)), [*weights @ ways / weights.sum(), np.nan], 1e-5)
    alone = fit(doubtful)
    assert alone["pooled_pip"] == pytest.approx(alone["pip"], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("instrument_effect", [0.15, 0.6])
def test_the_papers_sampler_has_the_same_posterior(instrument_effect):
    sizes = {"n_donors": 80, "n_instruments": 2, "n_covariates": 1}
    table = simulate(beta_x=0.3, beta_xz=0.15, instrument_effect=instrument_effect, seed=2, **sizes)
    draws, row = paper_sampler(table, 200_000), fit(table, preprocess="center", draws=20_000)
    assert 0.1 < row["pip"] < 0.9
    for name, error in batch_errors(draws).items():
        assert abs(row[name] - draws[name].mean()) <= 4 * np.hypot(error, row[f"{name}_mcse"])
    included = draws[draws["pip"] == 1]
    assert row["p_positive_if_causal"] == pytest.approx((included["beta_xz"] > 0).mean(), abs=0.02)
    assert [row["beta_z_low"], row["beta_z_high"]] == pytest.approx(draws["beta_z"].quantile([0.025, 0.975]), abs=0.04)


def test_sums_over_donors_equal_the_moments(doubtful, monkeypatch):
    expected = fit(doubtful, preprocess="center")
    assert 0.15 < expected["pip"] < 0.85
    monkeypatch.setattr(chains, "_pays_to_sum_over_donors", lambda _: True)
    assert_close(fit(doubtful, preprocess="center"), expected)


def test_the_reported_errors_are_those_between_seeds():
    table = simulate(beta_x=0.3, beta_xz=0, instrument_effect=0.12, seed=1)
    rows = pd.DataFrame([fit(table, preprocess="center", seed=seed) for seed in range(40)])
    for name in ["pip", *EFFECTS]:
        assert 0.7 < rows[name].std() / rows[f"{name}_mcse"].mean() < 1.4
    np.testing.assert_allclose(rows["bayes_factor"], rows["pip"] / (1 - rows["pip"]) / 3)
    np.testing.assert_allclose(rows["pip_ess"], rows["pip"] * (1 - rows["pip"]) / rows["pip_mcse"] ** 2)


def test_chains_run_until_the_pip_is_precise_or_to_the_cap(doubtful):
    short, long = fit(doubtful, draws=100), fit(doubtful, draws=100, max_mcse=0.001)
    assert (short["status"], long["status"]) == ("ok", "ok")
    assert long["pip_mcse"] <= 0.001 < short["pip_mcse"] <= 0.01
    capped = fit(doubtful, draws=100, max_mcse=1e-6, max_draws=300, chains=3)
    assert (capped["status"], capped["n_draws"]) == ("not converged", 900)
    assert capped["pip"] == pytest.approx(long["pip"], abs=0.02)


def means_by_quadrature(table):
    """Of the three effects, for one SNP a gene and no covariates: the posterior on a grid of the two SNPs' slopes."""
    x, z, y, g, h = (table - table.mean())[["X", "Z", "Y", "G1", "H1"]].to_numpy().T
    n, design = len(y), np.column_stack([np.ones(len(y)), g, g * h, h])
    a, b = (each.ravel() for each in np.meshgrid(*[np.linspace(-0.9, 0.9, 360)] * 2))
    first = sum(
        -(3 + (n + 1) / 2) * np.log(2 + (own @ own - 2 * slope * (snp @ own) + 1.01 * slope**2 * (snp @ snp)) / 2)
        for own, snp, slope in ((x, g, a), (z, h, b))
    )
    x_hat, z_hat, scales = g * (g @ x) / (g @ g), h * (h @ z) / (h @ h), np.column_stack([np.ones(len(a)), a, a * b, b])
    linear, logs, means = scales * (y @ design), [], []
    for spread, odds in ((1e-4, 1), (1, 3)):
        prior = np.array([100 / n, x_hat @ x_hat / spread, x_hat**2 @ z_hat**2 / spread, z_hat @ z_hat]) / 100
        precision = design.T @ design * scales[:, None] * scales[:, :, None] + np.diag(prior)
        means.append(np.linalg.solve(precision, linear[..., None])[..., 0])
        fit = -(3 + n / 2) * np.log(2 + (y @ y - (linear * means[-1]).sum(axis=1)) / 2)
        logs.append(first + fit + np.log(odds) + (np.log(prior).sum() - np.linalg.slogdet(precision)[1]) / 2)
    return special.softmax(np.concatenate(logs)) @ np.concatenate(means)[:, 1:]


@pytest.mark.parametrize(("gene", "snp"), [("X", "G1"), ("Z", "H1")])
def test_chains_cross_between_mirror_modes(gene, snp):
    """The SNP moves Y greatly and its gene hardly, so the gene's effect is large and may have either sign."""
    table = simulate(n_instruments=1, n_covariates=0, beta_x=0, beta_xz=0, beta_z=0)
    table[gene] += (0.04 - regress(table[gene], table[snp])[0][1]) * table[snp]
    table["Y"] += table[snp]
    row, name = fit(table, preprocess="center", chains=1, draws=50_000), f"beta_{gene.lower()}"
    assert row[f"{name}_low"] < -2 < 2 < row[f"{name}_high"]
    assert row[name] == pytest.approx(means_by_quadrature(table)[EFFECTS.index(name)], rel=0.08)


def test_rhat_sees_a_chain_that_strays_or_drifts():
    series = np.random.default_rng(0).standard_normal((3, 4, 1_000))
    series[1, 0] += 1
    series[2] += np.linspace(0, 2, 1_000)
    agreeing, *others = posterior.split_rhats(series)
    assert agreeing < 1.005
    assert min(others) > 1.05


@BOTH
@pytest.mark.parametrize("sizes", [{"n_covariates": 0}, {"n_instruments": 1}, {"n_instruments": 1, "n_covariates": 0}])
def test_no_covariates_and_one_instrument(preprocess, sizes):
    effect = fit(simulate(n_donors=6_000, **sizes), preprocess=preprocess, compare="all")
    nulls = [fit(simulate(beta_x=0, beta_xz=0, seed=seed, **sizes), preprocess=preprocess)["pip"] for seed in range(5)]
    assert effect["pip"] > 0.99
    assert np.median(nulls) < 0.25
    assert effect.notna().drop("pip_ess").all()


def test_the_default_does_not_depend_on_units_or_alleles(dosages):
    expected = fit(dosages)
    assert 0.15 < expected["pip"] < 0.85
    rescaled = dosages.assign(X=np.exp(dosages["X"]), Z=dosages["Z"] * 1e6, Y=dosages["Y"] * 0.02 + 7)
    rescaled = rescaled.assign(V1=dosages["V1"] * 1e-6, V2=dosages["V2"] * 365 + 2e4)
    rescaled.update(2 - dosages.filter(regex="^[GH]"))
    assert_close(fit(rescaled), expected)


def regress(y, *columns):
    """Coefficients, the residual sum of squares and its degrees of freedom. The constant comes first."""
    design = np.column_stack([np.ones(len(y)), *columns])
    coefficients, squares, *_ = np.linalg.lstsq(design, y)
    return coefficients, squares[0], len(y) - design.shape[1]


def f_test(y, tested, others):
    (_, full, n_free), (_, reduced, n_before) = regress(y, *tested, *others), regress(y, *others)
    return stats.f.sf((reduced - full) / (n_before - n_free) / (full / n_free), n_before - n_free, n_free)


def test_instruments_are_the_clumped_snps_that_pass_bonferroni():
    table = ld_triplet(5, explained=0.15)
    table["X"] += 0.5 * table["G7"] + 0.5 * table["G150"]
    x, y = (stats.norm.ppf((table[name].rank() - 0.5) / len(table)) for name in "XY")
    snps, v = table.filter(regex="^G"), table.filter(regex="^V").to_numpy()
    p_values = snps.apply(lambda snp: f_test(x, [snp], [v, y])).sort_values()
    rest = snps.apply(lambda snp: snp - np.column_stack([np.ones(len(v)), v]) @ regress(snp, v)[0])
    expected = []
    for name in p_values.index[p_values <= 0.05 / 200]:
        if all(rest[name].corr(rest[other]) ** 2 <= 0.1 for other in expected):
            expected.append(name)
    assert len(expected) >= 3
    chosen = cccdist.mr.fit(table, draws=100)["instruments"].query("side == 'ligand'")
    assert chosen["snp"].tolist() == expected
    np.testing.assert_allclose(chosen["p_value"], p_values[expected], rtol=1e-6)
    assert fit(table, max_instruments=2)["n_ligand_instruments"] == 2


def test_a_ligand_needs_an_eqtl_and_a_receptor_falls_back_on_its_lead_snp(dosages):
    shuffled = dosages.sample(frac=1, random_state=0).reset_index(drop=True)
    without = fit(dosages.assign(**shuffled.filter(regex="^G")))
    assert (without["status"], without["selected"], np.isnan(without["pip"])) == ("no instrument", False, True)
    weak = fit(dosages.assign(**shuffled.filter(regex="^H")))
    assert (weak["status"], weak["n_receptor_instruments"]) == ("ok", 1)


def test_one_eqtl_for_both_genes_identifies_nothing():
    table = simulate(n_instruments=1, instrument_effect=1)
    assert fit(table.assign(Z=table["Z"] - table["H1"] + table["G1"], H1=table["G1"]))["status"] == "shared instruments"


def test_ols_mvmr_and_mr_bma(doubtful):
    row, table = fit(doubtful, preprocess="center", compare="all"), doubtful - doubtful.mean()
    x, z, y = (table[name] for name in "XZY")
    snps, v = table.filter(regex="^[GH]"), table.filter(regex="^V")
    assert [row["ols_beta_x"], row["ols_beta_xz"]] == pytest.approx(regress(y, x, x * z, z, v)[0][1:3])
    assert np.log(row["ols_p_value"]) == pytest.approx(np.log(f_test(y, [x, x * z], [z, v])))
    x_hat, z_hat = (np.column_stack([snps, v]) @ regress(each, snps, v)[0][1:] for each in (x, z))
    assert row["mvmr_beta_x"] == pytest.approx(regress(y, x_hat, z_hat, v)[0][1])
    assert row["mvmr_p_value"] == pytest.approx(f_test(y, [x_hat], [z_hat, v]))

    errors = np.array([stats.linregress(snps[name], y).stderr for name in snps])
    w_x, w_z, u = (np.array([stats.linregress(snps[name], each).slope for name in snps]) / errors for each in (x, z, y))
    weights, effects = [0.9**2], [0]
    for columns in ([w_z], [w_x], [w_x, w_z]):
        w, size = np.column_stack(columns), len(columns)
        log_factor = -size / 2 * np.log(11) + 10 / 22 * u @ w @ np.linalg.pinv(w) @ u
        weights.append(np.exp(log_factor) * 0.1**size * 0.9 ** (2 - size))
        effects.append(10 / 11 * (np.linalg.pinv(w) @ u)[0])
    chances = np.array(weights) / sum(weights)
    assert [row["bma_mip"], row["bma_beta_x"]] == pytest.approx([chances[2:].sum(), chances[2:] @ effects[2:]])


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [1, 2, 3])
def test_the_papers_tables(scenario):
    *_, distances = mr_tables.cell(scenario, 1_000, 40)
    assert distances.max(axis=None) < 4


@pytest.mark.slow
@pytest.mark.parametrize(("name", "count"), list(zip(mr_accuracy.NULLS, [100, 600, 300, 300], strict=True)))
def test_at_most_one_null_triplet_in_twenty_is_a_discovery(name, count):
    """The 2% eQTL comes nearest to the limit, and gets as many replicates as in the benchmark."""
    fits = mr_accuracy.replicates(mr_accuracy.NULLS[name], count, ["default"])
    assert (fits["pip"] > 0.5).mean() <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "aim"),
    [("eQTL of 10%, beta_x = 0.4", 0.49), ("eQTL of 10%, beta_x = -0.4", 0.79), ("eQTL of 30%, beta_xz = 0.4", 0.55)],
)
def test_power(name, aim):
    """The aims were themselves measured on 300 replicates, so both sides have that sampling error."""
    fits = mr_accuracy.replicates(mr_accuracy.EFFECTS[name], 300, ["default"])
    assert (fits["pip"] > 0.5).mean() >= aim - 3 * np.sqrt(2 * aim * (1 - aim) / 300)


@BOTH
def test_constant_and_duplicate_snps_are_left_out(doubtful, preprocess):
    untidy = doubtful.assign(G6=1.0, G7=doubtful["G1"], G8=np.nan, H6=2 - doubtful["H2"], H7=0)
    result = cccdist.mr.fit(untidy, preprocess=preprocess, draws=400)
    assert_close(result.triplets.iloc[0], fit(doubtful, preprocess=preprocess))
    assert {"G6", "G7", "G8", "H6", "H7"} <= set(result.manifest["left_out"]["snps"])
    assert fit(doubtful.assign(**dict.fromkeys(doubtful.filter(regex="^G"), 1)))["status"] == "no instrument"


@pytest.mark.parametrize("mark", [np.nan, -9])
def test_missing_genotypes_are_the_mean(dosages, mark):
    snps = dosages.filter(regex="^[GH]")
    missing = np.random.default_rng(0).random(snps.shape) < 0.05
    expected = fit(dosages.assign(**snps.mask(missing).fillna(snps.mask(missing).mean())))
    assert_close(fit(dosages.assign(**snps.mask(missing, mark))), expected)


@BOTH
def test_collinear_covariates_are_left_out_and_named(doubtful, preprocess):
    with pytest.warns(DataWarning, match="follow from the others.*V4.*V5.*V6"):
        row = fit(doubtful.assign(V4=doubtful["V1"] - 2 * doubtful["V2"], V5=0.1, V6=np.nan), preprocess=preprocess)
    assert_close(row, fit(doubtful, preprocess=preprocess))


def test_a_covariate_of_text_is_a_factor(doubtful):
    levels = np.arange(len(doubtful)) % 3
    expected = fit(doubtful.assign(V4=1.0 * (levels == 1), V5=1.0 * (levels == 2)))
    assert_close(fit(doubtful.assign(V4=np.array(["a", "B", "c"])[levels])), expected)


def test_incomplete_donors_and_unknown_columns_are_reported(doubtful):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        row = fit(doubtful.assign(Y=doubtful["Y"].mask(doubtful.index < 4), age=50))
    assert ["4 donors lack" in str(caught[0].message), "age" in str(caught[1].message)] == [True, True]
    assert_close(row, fit(doubtful[4:]))


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ",", "encoding": "utf-8-sig"}, {"sep": "\t"}])
def test_files_give_what_the_frame_gives(doubtful, tmp_path, options):
    doubtful.rename(columns=str.lower).to_csv(tmp_path / "table.csv", **options)
    assert_close(fit(tmp_path / "table.csv"), fit(doubtful), 1e-9)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t[:20], {}, "too few donors.* 20 complete rows"),
        (lambda t: t[:0], {}, "too few donors"),
        (lambda t: t[:35], {"preprocess": "center"}, "too few donors.*38 or more"),
        (lambda t: t.drop(columns="Z"), {}, "It has 0 of Z"),
        (lambda t: t.filter(regex="^[^H]"), {}, "It has 0 of H"),
        (lambda t: t.assign(Y=3.3), {}, "column Y is constant"),
        (lambda t: t.assign(Y=t["X"]), {}, "column Y is constant, or follows"),
        (lambda t: t.assign(X=t["X"].mask(t.index == 2, np.inf)), {}, "'X'.* infinite in data row 3"),
        (lambda t: t.assign(G1="A/T"), {}, "'G1'.*A/T.*must hold numbers"),
        (lambda t: t.assign(V1=t["V1"].astype(str).mask(t.index == 4, "1.2.3")), {}, r"'1\.2\.3' in data row 5"),
        (lambda t: t.assign(V1=[f"d{at}" for at in t.index]), {}, "300 different texts"),
        (lambda _: ld_triplet(0, 0.1), {"preprocess": "center"}, "205 SNPs and covariates"),
        (None, {"preprocess": "raw"}, "robust or center"),
        (None, {"compare": "egger"}, "egger.*ols"),
        (None, {"level": 95}, "--level is 95"),
        (None, {"draws": 10**6}, "--max-draws"),
    ],
)
def test_refusals(doubtful, tmp_path, change, options, message):
    with pytest.raises(InputError, match=message):
        fit(change(doubtful) if change else doubtful, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_the_command(doubtful, tmp_path):
    doubtful.to_csv(tmp_path / "table.csv", index=False)
    done = cli("mr", "fit", "table.csv", "--out", "out", "--compare", "ols", cwd=tmp_path)
    expected = cccdist.mr.fit(doubtful, compare="ols").triplets
    assert (done.returncode, done.stdout) == (0, "")
    assert f"PIP {expected['pip'].item():.3f}" in done.stderr
    assert_identical(pd.read_parquet(tmp_path / "out/triplets.parquet"), expected)

    doubtful[:10].to_csv(tmp_path / "table.csv", index=False)
    done = cli("mr", "fit", "table.csv", "--out", "refused", cwd=tmp_path)
    assert (done.returncode, done.stderr.count("\n"), (tmp_path / "refused").exists()) == (2, 1, False)
