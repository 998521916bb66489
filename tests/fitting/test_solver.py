import itertools
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.fitting import reduce

QUINTIC = "y ~ x + I(x^2) + I(x^3) + I(x^4) + I(x^5)"
FORMULAS = st.sampled_from(
    [
        "y ~ x + z",
        "y ~ x * g + h",
        "y ~ 0 + h:z + g",
        "y ~ poly(x, 3) + ns(z, 3) + h",
        "y ~ g:h + scale(x) + I(2 * x)",
    ]
)


def exact_coefficients(x, y):
    """The normal equations, solved in rational numbers."""
    columns = [
        [Fraction(value) for value in column] for column in np.column_stack([x, y]).T.tolist()
    ]
    system = [[sum(map(Fraction.__mul__, a, b)) for b in columns] for a in columns[:-1]]
    for i, j in itertools.permutations(range(len(system)), 2):
        ratio = system[j][i] / system[i][i]
        system[j] = [a - ratio * b for a, b in zip(system[j], system[i], strict=True)]
    return [float(row[-1] / row[i]) for i, row in enumerate(system)]


def assert_same_fit(a, b):
    assert (list(a.coef), a.nobs, a.rank) == (list(b.coef), b.nobs, b.rank)
    close(np.asarray(a.tidy())[:, :2], np.asarray(b.tidy())[:, :2], 1e-8, 1e-9)
    close(a.log_likelihood, b.log_likelihood)


@pytest.fixture
def routes(monkeypatch):
    """The large-chunk routes that succeed. Every chunk counts as large."""
    taken = []
    monkeypatch.setattr(reduce, "SMALL_WORK", 0)

    def spy(route, *arguments):
        triangle = route(*arguments)
        taken.extend([route.__name__] if triangle else [])
        return triangle

    for name in ("_by_cross_products", "_by_group_sums", "_by_householder"):
        monkeypatch.setattr(reduce, name, partial(spy, getattr(reduce, name)))
    return taken


def test_longley_to_the_last_digits(data):
    table = lw.read(data / "longley.csv")
    exact = exact_coefficients(lw.model_matrix("Employed ~ .", table), table["Employed"])
    close(lw.lm("Employed ~ .", table).coef, exact, 1e-14)


@pytest.mark.parametrize("noise", [0, 1e3, 1e7])
def test_wamplers_quintics_to_the_last_digits(noise):
    x = np.arange(21.0)
    table = {"x": x, "y": np.polyval(np.ones(6), x) + noise * (-1) ** x}
    fit = lw.lm(QUINTIC, table)
    close(fit.coef, exact_coefficients(lw.model_matrix(QUINTIC, table), table["y"]), 1e-14)
    assert (fit.rss == 0) == (noise == 0)


def test_a_raw_polynomial_of_degree_ten_keeps_its_terms():
    rng = np.random.default_rng(1)
    x = rng.uniform(-8.8, -3.1, 82)
    table, formula = (
        {"x": x, "y": np.tanh(x + 6) + rng.normal(0, 0.003, 82)},
        "y ~ poly(x, 10, raw = TRUE)",
    )
    close(
        lw.lm(formula, table).coef,
        exact_coefficients(lw.model_matrix(formula, table), table["y"]),
        1e-8,
    )


@pytest.mark.parametrize("rows", [30, 200_000])
def test_rank_is_judged_against_rounding(rows):
    rng = np.random.default_rng(2)
    x, z = rng.normal(3, 1, (2, rows))
    table = {
        "y": x + rng.normal(size=rows),
        "x": x,
        "z": z,
        "year": rng.integers(1990, 2025, rows),
        "epoch": 1.79e9 + rng.integers(0, 60, rows),
    }
    table["saved"] = [float(f"{value:.15g}") for value in x / 3 + z]
    aliased = {
        "x + I(x + 1e9) + z": ["I(x + 1e+09)"],
        "I(x + 1e9) + x + z": ["x"],
        "x + z + saved": ["saved"],
        "I(0 * x + 0.1) + I(0 * z) + x": ["I(0 * x + 0.1)", "I(0 * z)"],
        "epoch + year + I(year^2) + I(year^3)": [],
        "x + I(x + 1e-9 * z)": [],
    }
    for right, names in aliased.items():
        assert [
            name for name, b in lw.lm(f"y ~ {right}", table).coef.items() if np.isnan(b)
        ] == names


def test_the_note_says_what_an_aliased_column_depends_on(mtcars):
    notes = lw.lm("mpg ~ wt + hp + qsec + I(wt - 2 * qsec + 1)", mtcars).summary().notes
    assert "linear combination of (Intercept), wt and qsec." in notes[0]


@pytest.mark.parametrize(
    ("formula", "route"),
    [
        ("y ~ x + z + g", "_by_cross_products"),
        ("y ~ x + I(2 * x) + I(0 * z)", "_by_cross_products"),
        ("y ~ x * h + g", "_by_group_sums"),
        ("y ~ g:h + z:h", "_by_group_sums"),
        ("y ~ 0 + poly(z, 2):h + I(x + 1e6):h", "_by_group_sums"),
        ("y ~ x + I(x + z / 1e5)", "_by_householder"),
        ("y ~ x + I(x + w / 1e5) + h * g * z", "_by_householder"),
    ],
)
@pytest.mark.parametrize("weights", [None, "w * (z > 2)"])
def test_each_route_agrees_with_a_plain_qr(mixed, routes, formula, route, weights):
    table = mixed.drop_nulls()
    fit = lw.lm(formula, table, weights=weights)
    root = np.sqrt((table["w"] * (table["z"] > 2)).to_numpy()) if weights else np.ones(table.height)
    x = np.asarray(lw.model_matrix(formula, table))[:, ~np.isnan(fit.coef)]
    q = np.linalg.qr(x * root[:, None]).Q
    y = table["y"].to_numpy() * root
    assert routes == [route]
    close(fit.fitted() * root, q @ (q.T @ y), 1e-8, 1e-9)
    close(fit.rss, np.square(y - q @ (q.T @ y)).sum(), 1e-8)


@given(
    FORMULAS,
    st.lists(st.integers(0, 600), max_size=6),
    st.sampled_from(["y", "h", "g", "z"]),
    st.booleans(),
    st.booleans(),
)
def test_order_and_chunking_change_nothing(mixed, formula, cuts, order, is_weighted, as_if_large):
    weights = "w" if is_weighted else None
    edges = [0, 0, *sorted(cuts), 600]  # the first chunk is empty
    pieces = Pieces(*(mixed.sort(order)[a:b] for a, b in itertools.pairwise(edges)))
    whole = lw.lm(formula, mixed, weights=weights)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reduce, "SMALL_WORK", 0 if as_if_large else reduce.SMALL_WORK)
        assert_same_fit(lw.lm(formula, pieces, weights=weights), whole)


@pytest.mark.parametrize(
    "formula", ["y ~ x * g + poly(z, 2)", "y ~ cut(z, 3) + interaction(g, x > 5) + bs(x, 4)"]
)
def test_one_row_chunks(mixed, formula):
    table = mixed.head(60)
    assert_same_fit(lw.lm(formula, Pieces(*table.iter_slices(1))), lw.lm(formula, table))


@given(
    st.integers(-100, 100), st.integers(-100, 100), st.sampled_from([0, 1e3, -1e6]), st.booleans()
)
def test_units_change_nothing(mixed, x_power, y_power, origin, as_if_large):
    x_unit, y_unit = 10.0**x_power, 10.0**y_power
    before = lw.lm("y ~ x + z + h", mixed)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reduce, "SMALL_WORK", 0 if as_if_large else 10**9)
        after = lw.lm(
            "y ~ x + z + h",
            mixed.with_columns((pl.col("x") + origin) * x_unit, pl.col("y") * y_unit),
        )
    close(after.coef["x"], before.coef["x"] * y_unit / x_unit, 1e-8)
    close(after.tidy()["statistic"][1:], before.tidy()["statistic"][1:], 1e-7)
    close([after.r_squared, after.sigma], [before.r_squared, before.sigma * y_unit], 1e-8)


def test_extreme_magnitudes(mixed, routes):
    close(
        lw.lm("y ~ I(x * 1e-200)", mixed).tidy()["statistic"],
        lw.lm("y ~ x", mixed).tidy()["statistic"],
    )
    refused(lambda: lw.lm("y ~ z + I(x * 1e200)", mixed), "I(x * 1e+200)", "too large")


def test_a_constant_response_explains_nothing():
    fit = lw.lm("y ~ x", {"y": [0.1] * 9, "x": range(9)})
    assert (fit.sigma, fit.coef["x"]) == (0, pytest.approx(0, abs=1e-16))
    assert np.isnan(fit.r_squared)
    assert "constant" in fit.summary().notes[0]


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * g", "log(y) ~ x + z"])
def test_one_gap_among_many_rows_is_found(formula):
    rng = np.random.default_rng(0)
    x, z, y = rng.uniform(1, 2, (3, 90_000))
    table = {"x": x, "z": z, "y": y, "g": rng.choice(list("abcdefg"), 90_000)}
    without = lw.lm(formula, table, subset="-70001")
    x[70_000], y[70_000] = np.nan, -1
    close(lw.lm(formula, table).coef, without.coef)
    x[70_000], y[70_000] = np.inf, 1
    refused(lambda: lw.lm(formula, table), "x is infinite in row 70001")


@pytest.mark.parametrize(
    ("x_unit", "y_unit"), [(1e-160, 1), (1e-280, 1), (1e140, 1e-120), (1e-140, 1e140), (1, 1e-125)]
)
def test_every_scale_free_answer_survives_extreme_units(mixed, x_unit, y_unit):
    def answers(table):
        fit = lw.lm("y ~ x + z + w + g", table)
        return [
            *(fit.tidy(vcov=kind)["statistic"] for kind in (None, "HC3", lw.Cluster("h"))),
            *(test["statistic"] for test in (fit.anova(2), fit.drop1(), fit.pairwise("g"))),
            fit.hypothesis("x = 0").statistic,
            *(fit.step(direction).rank for direction in ("both", "forward")),
            fit.best_subsets()["cp"],
            fit.vif()["gvif"],
            fit.dfbetas(),
            fit.check().tests,
        ]

    scaled = mixed.with_columns(pl.col("x") * x_unit, pl.col("y") * y_unit)
    for got, want in zip(answers(scaled), answers(mixed), strict=True):
        close(got, want, 1e-6, 1e-12)


@pytest.mark.parametrize("formula", ["I(y * 1e-170) ~ x", "y ~ I(x * 1e-305)"])
def test_units_too_small_to_work_with_are_named(mixed, formula):
    refused(lambda: lw.lm(formula, mixed), "too small", "units")


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_an_exact_fit_is_told_from_a_close_one_in_any_units(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 50))
    line = unit * (0.1 + x / 3)
    assert lw.lm("y ~ x", {"x": x, "y": line}).rss == 0
    assert lw.lm("y ~ x", {"x": x, "y": line + 1e-12 * unit * noise}).rss > 0


def test_the_note_names_a_column_with_a_tiny_part_and_none_with_only_rounding(mtcars):
    notes = lw.lm("mpg ~ wt + hp + qsec + I(wt / 3 + qsec / 1e9)", mtcars).summary().notes
    assert "linear combination of wt and qsec." in notes[0]
