"""The questions that come first: the kind of response, groups of rows, time and instruments."""

import pickle

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import leastwise as lw
from leastwise.fitting import sample

ROWS = 240


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture
def x(rng):
    return rng.uniform(0, 3, ROWS)


@pytest.fixture
def schools(rng):
    """Pupils in 24 schools, in random order, with a predictor that is mostly the school's."""
    school = rng.permutation(np.arange(ROWS) % 24)
    x = rng.normal(size=24)[school] + rng.normal(size=ROWS) / 3
    y = 10 + x + rng.normal(size=24)[school] + rng.normal(size=ROWS)
    return pl.DataFrame({"y": y, "x": x, "school": school, "w": rng.uniform(1, 1.3, ROWS)})


def kinds(fit):
    return [finding.kind for finding in fit.check().findings]


def first(fit, data):
    """The first finding, and the fits that its offers make when they are run as printed."""
    finding = fit.check().findings[0]
    names = {"lw": lw, "data": data, "fit": fit}
    fits = [fit.update(x.formula) if x.is_formula else eval(str(x), names) for x in finding.offers]
    return finding, fits


def series(rng, rho=0.6):
    return lfilter([1], [1, -rho], rng.normal(size=ROWS))


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_count_is_offered_the_family_that_it_has(rng, x, family):
    wider = 1 if family == "poisson" else rng.gamma(2, 0.5, ROWS)
    data = {"x": x, "y": rng.poisson(np.exp(0.7 * x) * wider)}
    fit = lw.lm("y ~ x", data)
    finding, (better,) = first(fit, data)
    assert kinds(fit) == ["count_response"] and f'family="{family}"' in finding.remedy
    assert better.coef["x"] == lw.glm("y ~ x", data, family=family).coef["x"]


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + population"])
def test_an_exposure_becomes_an_offset_without_the_rows_that_have_none(rng, x, formula):
    population = np.append([0, 0], rng.uniform(100, 5000, ROWS - 2))
    data = {"x": x, "population": population, "y": rng.poisson(population * np.exp(x / 2 - 7))}
    finding, (better,) = first(lw.lm(formula, data), data)
    assert finding.offers[0].formula == "y ~ x + offset(log(population))"
    assert better.nobs == ROWS - 2


def test_a_population_that_the_counts_ignore_is_no_offset(rng, x):
    data = {"x": x, "population": rng.uniform(100, 5000, ROWS), "y": rng.poisson(np.exp(x / 2))}
    assert "offset" not in str(lw.lm("y ~ x", data).check())


@pytest.mark.parametrize("centre", [120, 4])
def test_a_rounded_measurement_is_no_count(rng, x, centre):
    y = np.round(centre + 3 * x + rng.normal(size=ROWS))
    assert kinds(lw.lm("y ~ x", {"x": x, "y": y})) == []


@pytest.mark.parametrize(
    ("formula", "weights", "response"),
    [
        ("I(dead/total) ~ x", None, "cbind(dead, total - dead)"),
        ("I(dead/total) ~ x", "total", "cbind(dead, total - dead)"),
        ("dead ~ x", None, "cbind(dead, total - dead)"),
        ("dead_pct ~ x", None, "I(dead_pct/100)"),
    ],
)
def test_a_proportion_is_offered_a_logit(rng, x, formula, weights, response):
    total = rng.integers(10, 30, ROWS)
    dead = rng.binomial(total, 1 / (1 + np.exp(3 - 2 * x)))
    data = {"x": x, "dead": dead, "total": total, "dead_pct": 100 * dead / total}
    finding, (better,) = first(lw.lm(formula, data, weights=weights), data)
    assert finding.kind == "proportion_response" and "weights" not in str(finding.offers[0])
    assert finding.offers[0].formula == f"{response} ~ x"
    assert better.coef["x"] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(("bound", "words"), [(np.maximum, "lowest"), (np.minimum, "highest")])
def test_a_pile_gets_no_change_of_scale(rng, x, bound, words):
    data = {"x": x, "y": bound(300 * (x + rng.normal(size=ROWS)), 450) - 450}
    fit = lw.lm("y ~ x", data)
    finding, fits = first(fit, data)
    assert kinds(fit) == ["piled_response"] and fits
    assert words in finding.message and "Tobit" in finding.advice


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"subset": "x > -1"}])
def test_groups_are_offered_a_mixed_model_and_clusters(schools, options):
    fit = lw.lm("y ~ x", schools, **options)
    finding, (mixed, clustered) = first(fit, schools)
    assert (finding.kind, finding.terms) == ("grouped_rows", ["school"])
    assert f"clustered it is {clustered.tidy()['x', 'std_error']:.3g}" in finding.message
    assert f"{mixed.tidy()['x', 'std_error']:.3g}" in finding.offers[0].gain
    assert kinds(clustered) == [] and clustered.check().remarks[0].kind == "grouped_rows"


def test_rows_sorted_by_group_are_no_series(schools):
    assert kinds(lw.lm("y ~ x", schools.sort("school"))) == ["grouped_rows"]


def test_a_curve_is_judged_in_the_mixed_model(schools):
    data = schools.with_columns(z=pl.Series(np.linspace(-2, 2, ROWS)))
    data = data.with_columns(y=pl.col("y") + pl.col("z") ** 2)
    groups, curve = lw.lm("y ~ x + z", data).check().findings
    assert groups.kind == "grouped_rows"
    assert str(curve.offers[0]) == 'lw.lmer("y ~ x + z + I(z^2) + (1 | school)", data)'


def test_years_at_school_are_no_id(rng, x):
    school = rng.binomial(18, 0.6, ROWS)
    data = {"x": x, "school": school, "y": x + school + rng.normal(size=ROWS)}
    assert "grouped_rows" not in kinds(lw.lm("y ~ x", data))


def test_groups_of_counts_are_clustered_in_the_model_of_counts(rng, schools):
    data = schools.with_columns(y=pl.Series(rng.poisson(np.exp(schools["y"].to_numpy() / 2 - 4))))
    _, groups = lw.lm("y ~ x", data).check().findings
    assert groups.kind == "grouped_rows" and eval(str(groups.offers[0]), {"lw": lw, "data": data})


def test_every_source_shows_the_same_groups(schools, tmp_path):
    data = schools.with_columns(y=pl.when(pl.col("w") > 1.02).then("y"))
    data.write_csv(tmp_path / "pupils.csv")
    sources = [data, data.lazy(), data.to_pandas(), tmp_path / "pupils.csv"]
    (message,) = {lw.lm("y ~ x", each).check().findings[0].message for each in sources}
    assert "same school" in message


def test_groups_are_found_in_a_sample(schools, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 1500)
    assert kinds(lw.lm("y ~ x", pl.concat([schools] * 20)))[0] == "grouped_rows"


def test_a_pickled_model_is_checked_without_its_unused_columns(schools):
    assert "grouped_rows" not in kinds(pickle.loads(pickle.dumps(lw.lm("y ~ x", schools))))


def test_messy_unused_columns_are_passed_over(schools, tmp_path):
    data = pl.concat([schools] * 10).with_columns(
        note=pl.Series([*map(str, range(10 * ROWS - 1)), "see below"]),
        school=pl.col("school").cast(str).replace("7", "7A"),
    )
    data.sort(pl.col("school") == "7A").write_csv(tmp_path / "pupils.csv")
    assert lw.lm("y ~ x", tmp_path / "pupils.csv").check().findings[0].terms == ["school"]
    broken = schools.lazy().with_columns(site=(pl.col("school").cast(str) + "x").cast(pl.Int64))
    assert kinds(lw.lm("y ~ x", broken))[0] == "grouped_rows"


def test_a_trend_and_a_season_come_before_correlated_errors(rng, x):
    year, month = np.divmod(np.arange(ROWS), 12)
    y = x + year / 4 + 2 * np.sin(month * np.pi / 6) + rng.normal(size=ROWS)
    data = {"x": x, "y": y, "year": 1990 + year, "month": month + 1}
    finding, (better,) = first(lw.lm("y ~ x", data), data)
    assert finding.formulas == ["y ~ x + year + factor(month)"]
    assert "NeweyWest" not in finding.remedy and kinds(better) == []


def test_a_sort_by_a_missing_factor_is_no_series(rng, x):
    kind = np.arange(ROWS) // 80
    data = {"x": x, "y": x + 2 * kind + rng.normal(size=ROWS), "kind": np.array([*"abc"])[kind]}
    check = lw.lm("y ~ x", data).check()
    assert check.findings[0].formulas == ["y ~ x + kind"] and "gls" not in str(check)


def test_a_sort_by_the_response_within_groups_is_no_series(rng, x):
    data = pl.DataFrame({"x": x, "y": x + rng.normal(size=ROWS), "g": np.arange(ROWS) % 12})
    assert "autocorrelation" not in kinds(lw.lm("y ~ x", data.sort("g", "y")))


def test_the_series_of_a_panel_are_not_joined(rng, x):
    firm, year = np.divmod(np.arange(ROWS), 30)
    data = {"x": x, "y": x + series(rng), "firm": firm, "year": year}
    finding, _ = first(lw.lm("y ~ x + factor(firm)", data), data)
    assert str(finding.offers[0]) == 'lw.gls("y ~ x + factor(firm)", data, unit="firm")'


@pytest.mark.parametrize("unit", [None, "firm"])
def test_serial_correlation_follows_the_time_and_not_the_rows(rng, x, unit):
    firm, t = np.divmod(np.arange(ROWS), 80 if unit else ROWS)
    data = pl.DataFrame({"x": x, "y": x + series(rng), "firm": firm, "t": t})
    shuffled = data.sample(fraction=1, shuffle=True, seed=1)
    (message,) = {
        first(lw.lm("y ~ x", each, unit=unit, time="t"), each)[0].message
        for each in (data, shuffled)
    }
    assert "the one before it" in message
    scrambled = data.with_columns(t=pl.col("t").shuffle(seed=1).over("firm"))
    assert kinds(lw.lm("y ~ x", scrambled, unit=unit, time="t")) == []


@pytest.mark.parametrize(("rho", "expected"), [(0, []), (0.7, ["autocorrelation"])])
def test_a_lagged_response_is_judged_by_breusch_and_godfrey(rng, x, rho, expected):
    data = {"x": x, "y": lfilter([1], [1, -0.5], x + series(rng, rho)), "t": np.arange(ROWS)}
    check = lw.lm("y ~ lag(y) + x", data, time="t").check()
    assert [finding.kind for finding in check.findings] == expected
    assert "Breusch-Godfrey" in str(check) and "NeweyWest" not in str(check)


@pytest.mark.parametrize(
    ("strength", "direct", "unevenness", "expected"),
    [
        (1, 0, 0, []),
        (0.05, 0, 0, ["weak_instruments"]),
        (1, 1, 0, ["invalid_instruments"]),
        (1, 0, 1, ["heteroscedasticity"]),
    ],
)
def test_a_model_with_instruments(rng, strength, direct, unevenness, expected):
    z, v, shared, own = rng.normal(size=(4, 2 * ROWS))
    x = strength * (z + v) + shared
    y = x + direct * z + (shared + own) * (1 + unevenness * (z + v) ** 2)
    fit = lw.lm("y ~ 1 | x ~ z + v", {"x": x, "y": y, "z": z, "v": v})
    assert kinds(fit) == expected and "only through x" in fit.check().notes[-1]
    assert fit.check().tests["sargan", "p_value"] == pytest.approx(fit.test("sargan").p_value)


def test_instruments_in_groups_are_offered_clusters_alone(rng, schools):
    data = schools.with_columns(z=pl.col("x") + pl.Series(rng.normal(size=ROWS)) / 3)
    finding, (clustered,) = first(lw.lm("y ~ 1 | x ~ z", data), data)
    assert finding.kind == "grouped_rows" and kinds(clustered) == []
