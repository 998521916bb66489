import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw


def by_differences(fit, table, name, step=1e-5):
    above, below = (fit.predict(table.with_columns(pl.col(name) + x)) for x in (step, -step))
    return np.mean(above - below) / (2 * step)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * g + poly(z, 3)",
        "y ~ x * z + log(z) + I(x^2)",
        "y ~ ns(z, 3) * g + scale(x)",
        "y ~ x + offset(2 * z) + z:h",
    ],
)
def test_a_slope_is_the_mean_change_in_the_prediction(mixed, formula):
    table = mixed.drop_nulls()
    fit = lw.lm(formula, table)
    close(fit.slopes(["x", "z"])["estimate"], [by_differences(fit, table, x) for x in "xz"], 1e-6)


def test_slopes_by_group_are_combinations_of_coefficients(mixed):
    fit = lw.lm("y ~ x * g", mixed, vcov="HC2")
    slopes = fit.slopes("x", by="g")
    close(slopes, fit.estimate("x", "x + x:gb", "x + x:gc"))
    assert slopes.to_polars()["g"].to_list() == ["A", "b", "c"]


def test_the_average_treatment_effect(mixed):
    table = mixed.drop_nulls().with_columns(treated=(pl.col("w") > 1).cast(int))
    fit = lw.lm("y ~ treated * (x + g)", table)
    on, off = (fit.predict(table.with_columns(treated=x)) for x in (1, 0))
    close(fit.slopes("treated")["estimate"], [np.mean(on - off)])


def test_at_gives_the_slope_of_a_curve_at_each_value(mtcars):
    fit = lw.lm("mpg ~ wt + I(wt^2)", mtcars)
    close(
        fit.slopes("wt", at={"wt": [2, 4]}), fit.estimate("wt + 4*I(wt^2)", "wt + 8*I(wt^2)"), 1e-6
    )


def test_a_slope_on_the_scale_of_a_variable(mtcars):
    fit = lw.lm("mpg ~ log(wt) + hp", mtcars)
    close(fit.slopes("log(wt)"), fit.estimate("log(wt)"))


def test_a_stream_gives_the_same_in_two_passes(mixed):
    formula, pieces = "y ~ x * g + poly(z, 2)", Pieces(*mixed.sort("g").iter_slices(70))
    fit = lw.lm(formula, pieces, weights="w")
    pieces.passes = 0
    close(fit.slopes(by="h"), lw.lm(formula, mixed, weights="w").slopes(by="h"), 1e-6)
    assert pieces.passes == 2


def test_what_has_no_slope(mtcars):
    fit = lw.lm("mpg ~ wt + hp", mtcars)
    refused(lambda: fit.slopes("qsec"), "no predictor 'qsec'")


def test_a_column_that_is_0_or_1_in_only_some_chunks_has_a_slope():
    x = np.array([0.0, 1, 1, 0, 2, 3, 5, 4])
    table = pl.DataFrame({"x": x, "y": x**2})
    fit = lw.lm("y ~ I(x^2)", Pieces(table[:4], table[4:]))
    close(fit.slopes("x")["estimate"], [2 * x.mean()], 1e-6)  # the change from 0 to 1 would be 1


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_each_of_several_lags_has_the_slope_that_it_has_alone(family):
    generator = np.random.default_rng(0)
    rows = {"y": generator.poisson(3, 60), "x": generator.normal(size=60), "t": np.arange(60)}
    together, apart = (
        lw.glm(f"y ~ {terms}", rows, family=family, time="t").slopes()
        for terms in ("lag(x, 0:2)", "x + lag(x, 1) + lag(x, 2)")
    )
    assert together.rows == [f"lag(x, 0:2)[, {lag}]" for lag in range(3)]
    close(together["estimate"], apart["estimate"], 1e-7)
    close(together["std_error"], apart["std_error"], 1e-7)


def test_each_column_of_a_matrix_has_a_slope():
    y, z, *columns = np.random.default_rng(0).normal(size=(4, 40))
    fit = lw.lm("y ~ X * z", {"y": y, "z": z, "X": np.column_stack(columns)})
    b = np.asarray(fit.coef)
    close(fit.slopes()["estimate"][:2], b[1:3] + b[4:6] * z.mean(), 1e-7)
