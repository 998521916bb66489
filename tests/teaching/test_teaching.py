import string

import numpy as np
import pytest
from helpers import close, refused

import leastwise as lw

DRAWS = {
    "runif": (-7, lambda rng: rng.runif(700, [0, 5], 5)[694:]),
    "rnorm": (2024, lambda rng: rng.rnorm(5, [1, 2], [1, 0, 3])),
    "shuffle": (3, lambda rng: rng.sample(10)),
    "replace": (4, lambda rng: rng.sample(70000, 5, True)),
    "sparse": (6, lambda rng: rng.sample(20_000_000, 4)),
    "powers": (7, lambda rng: [*rng.sample(65536, 3), *rng.sample(1, 1), *rng.sample(2, 5, True)]),
    "coin": (8, lambda rng: rng.sample(2, 12, True, [0.5, 0.5])),
    "tied": (9, lambda rng: rng.sample(6, 30, True, [1, 2, 1, 3, 2, 1])),
    "weighted": (10, lambda rng: rng.sample(7, 5, False, [1, 1, 4, 2, 2, 1, 3])),
}


@pytest.mark.parametrize("name", DRAWS)
def test_rs_random_numbers(r, name):
    seed, draw = DRAWS[name]
    close(draw(lw.RRandom(seed)), r["random"][name], 1e-11)


def test_sampling_items(r):
    assert lw.RRandom(5).sample(list(string.ascii_lowercase), 4).tolist() == r["random"]["items"]
    refused(lambda: lw.RRandom(1).sample(3, 4), "replace")
    refused(lambda: lw.RRandom(1).rnorm(3, sd=-1), "sd")


def test_one_predictor_by_hand(data):
    fit = lw.lm("BAC ~ Beers", data / "bac.csv")
    work, tests = fit.explain(at=5, level=0.9), fit.tidy()
    assert (work.n, work.sum_x, work.sum_xx) == (16, 77, 443)
    close([[work.intercept, work.slope], [work.intercept_raw, work.slope_raw]], [fit.coef] * 2)
    close(
        [work.se_intercept, work.se_slope, work.t_intercept, work.t_slope],
        [*tests["std_error"], *tests["statistic"]],
    )
    close([work.r_squared, work.correlation_squared, work.ess / work.tss], [fit.r_squared] * 3)
    for kind in ("confidence", "prediction"):
        close(
            [work.fit_at, *getattr(work, f"{kind}_interval")],
            np.ravel(fit.predict({"Beers": 5}, kind, 0.9)),
        )
    assert "b₁ = Sxy / Sxx = 1.30125 / 72.4375 = 0.0179638" in str(work)
    assert (
        r"$$b_1 = \frac{S_{xy}}{S_{xx}} = \frac{1.30125}{72.4375} = 0.0179638$$"
        in work._repr_markdown_()
    )
    assert "\\" not in str(work) and "lose digits" not in str(work)


@pytest.mark.parametrize(
    ("formula", "weights"),
    [
        ("mpg ~ wt + factor(cyl) + I(2 * wt)", None),
        ("mpg ~ 0 + wt", None),
        ("mpg ~ wt + offset(am)", "carb - 1"),
    ],
)
def test_the_matrix_form(mtcars, formula, weights):
    fit = lw.lm(formula, mtcars, weights=weights)
    work, coefficients = fit.explain(), np.asarray(fit.coef)
    close(work.coefficients, coefficients[~np.isnan(coefficients)])
    close(work.xtx @ work.xtx_inverse, np.eye(fit.rank), atol=1e-10)
    close(
        [work.adj_r_squared, work.sigma, work.f_statistic],
        [fit.adj_r_squared, fit.sigma, fit.summary().f_test.statistic],
    )
    assert "⋮" in str(work) and "\\" not in str(work)


def test_lost_digits_are_real_and_admitted():
    table = {"x": 1.79e9 + np.arange(10) * 1.1, "y": [1, 3, 2, 5, 4, 7, 6, 9, 8, 11]}
    work = lw.lm("y ~ x", table).explain()
    assert not np.isclose(work.slope_raw, work.slope, rtol=1e-3) and "lose digits" in str(work)
    cubic = lw.lm(
        "y ~ year + I(year^2) + I(year^3)", {"year": range(2000, 2010), "y": table["y"]}
    ).explain()
    assert cubic.digits < 3 and "lose digits" in str(cubic)


def test_one_factor_is_worked_between_and_within(data):
    fit = lw.lm("breaks ~ tension", data / "warpbreaks.csv")
    worked, table = fit.explain(), fit.anova()
    close([worked.ss_between, worked.ss_within], table["sum_sq"])
    close(worked.ms_between / worked.ms_within, table["tension", "statistic"])
    close(worked.means, fit.means("tension")["estimate"])
    assert "F = MSB / MSW = 1017.13 / 141.148 = 7.20611" in str(worked)
    assert "2. The normal equations" in str(fit.explain(matrix=True))
