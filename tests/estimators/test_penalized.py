import json
import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw

GLMNET = json.loads((Path(__file__).parents[1] / "oracle" / "penalized.json").read_text())
CARS = "mpg ~ wt + hp + qsec + factor(cyl) + am"
MIXED = "y ~ poly(x, 2) + z + g + h"


def test_the_lasso_is_glmnets(mtcars):
    def coef(more="", **options):
        return lw.lasso(CARS + more, mtcars, 0.3, **options).coef

    close(coef(), GLMNET["plain"], 1e-6)
    close(coef(weights="carb"), GLMNET["weighted"], 1e-6)
    close(coef("+ offset(drat)"), GLMNET["offset"], 1e-6)
    dummies = "mpg ~ 0 + wt + hp + qsec + I(0 + (cyl == 6)) + I(0 + (cyl == 8)) + am"
    close(lw.lasso(dummies, mtcars, 0.3).coef, GLMNET["no_intercept"], 1e-6)


def test_the_error_curve_is_cv_glmnets(mtcars):
    fit = lw.lasso(CARS, mtcars, groups=np.arange(32) % 4, weights="carb")
    close(fit.path["penalty"], GLMNET["penalties"], 1e-8)
    close(fit.path["mse"], GLMNET["mse"], 1e-6)
    close(fit.path["std_error"], GLMNET["std_error"], 1e-6)
    close([fit.penalty, fit.at("1se").penalty], GLMNET["choices"], 1e-8)


@st.composite
def problems(draw):
    """Tall and wide, with the ties of small whole numbers, copies, sums and constant columns."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(2, 30)), draw(st.integers(1, 40))
    kind = draw(st.sampled_from(["normal", "whole", "correlated"]))
    x = rng.integers(2, size=(n, p + 1)) * 1.0 if kind == "whole" else rng.normal(size=(n, p + 1))
    x += 30 * rng.normal(size=(n, 1)) * (kind == "correlated")
    x, y = x[:, 1:], x[:, 0] + draw(st.sampled_from([0, 1])) * x[:, 1]
    extras = [x[:, 0], -2 * x[:, -1], x[:, 0] + x[:, -1], np.full(n, 3.0)]
    x = np.column_stack([x, *extras[: draw(st.integers(0, 4))]])
    x *= 10.0 ** rng.integers(-6, 6, x.shape[1]) if draw(st.booleans()) else 1
    w = rng.integers(1, 4, n) * 1.0 if draw(st.booleans()) else np.ones(n)
    return x, y, w, draw(st.sampled_from([0, 1e-6, 1e-3, 0.03, 0.25, 0.5, 2]))


@given(problems(), st.sampled_from([lw.lasso, lw.ridge]))
def test_the_conditions_for_a_minimum_hold(problem, method):
    x, y, w, penalty = problem
    table = {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}
    intercept, *slopes = method("y ~ .", table, penalty, weights=w).coef.values()
    shares, varies = w / w.sum(), np.ptp(x, axis=0) > 0
    centred = (x - shares @ x)[:, varies]
    scales = np.sqrt(shares @ centred**2)
    residuals, b = y - intercept - x @ slopes, np.array(slopes)[varies] * scales
    gradient, rounding = shares * residuals @ centred / scales, 1e-9 * (1 + np.abs(b).sum())
    assert abs(shares @ residuals) < rounding and not np.array(slopes)[~varies].any()
    if method is lw.ridge:
        close(gradient, penalty * b, 0, rounding)
    else:
        close(gradient[b != 0], penalty * np.sign(b[b != 0]), 0, rounding)
        assert (np.abs(gradient) <= penalty + rounding).all()


@pytest.mark.parametrize("method", [lw.lasso, lw.ridge])
def test_no_penalty_is_least_squares(data, method):
    table = lw.read(data / "longley.csv")
    close(method("Employed ~ .", table, 0).coef, lw.lm("Employed ~ .", table).coef, 1e-7)


@pytest.mark.filterwarnings("ignore:.*far outside the data")
def test_more_columns_than_rows():
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(160, 420)), [f"x{j}" for j in range(420)])
    table = table.with_columns(y=3 * pl.col("x5") - 2 * pl.col("x300") + rng.normal(size=160) / 2)
    fit = lw.lasso("y ~ .", table.head(60), folds=4)
    assert {"x5", "x300"} <= set(fit.terms) and fit.score(table.tail(100))["r_squared"] > 0.9
    close(fit.coef, lw.lasso("y ~ .", table.head(60), fit.penalty).coef, 1e-8, 1e-10)


def test_the_path_and_its_cross_validation_take_one_pass(mixed):
    table = mixed.sample(70_000, with_replacement=True, seed=0)
    source = Pieces(*table.iter_slices(9_000))
    fit = lw.lasso("y ~ x + z + w", source)
    assert source.passes == 1
    close(fit.path, lw.lasso("y ~ x + z + w", table).path)
    source.locked = True
    assert fit.at("1se").penalty > fit.penalty and fit.at(9).terms == []
    assert "least error in 10-fold" in str(fit) and fit.path["nonzero"][[0, -1]].tolist() == [0, 3]


def test_every_source_gives_the_same_model(mixed, tmp_path):
    mixed.write_csv(tmp_path / "d.csv")
    mixed.write_parquet(tmp_path / "d.parquet")
    others = [tmp_path / "d.csv", tmp_path / "d.parquet", mixed.lazy()]
    for options in ({}, {"groups": "round(z)"}, {"time": True}):
        want = lw.lasso(MIXED, mixed, weights="w", **options)
        for source in [*others, dd.from_pandas(mixed.to_pandas(), npartitions=3)]:
            fit = lw.lasso(MIXED, source, weights="w", **options)
            close(fit.path, want.path, 1e-8)
            close(fit.predict(), want.predict())


@pytest.mark.parametrize("method", [lw.lasso, lw.ridge])
@pytest.mark.parametrize("role", ["groups", "time"])
def test_the_choice_of_a_penalty_is_repeated_in_each_fold(mixed, method, role):
    table = mixed.drop_nulls().head(100).with_columns(k=np.arange(100) // 20)

    def make(rows):
        return method("y ~ x + z + w + g", rows, "1se", **{role: "k"})

    squares = 0
    for k in range(2 * (role == "time"), 5):
        training = table.filter(pl.col("k") < k if role == "time" else pl.col("k") != k)
        squares += 20 * make(training).score(table.filter(k=k))["rmse"] ** 2
    close(make(table).cross_validate(**{role: "k"}).press, squares)


def test_saving_and_pickling(mixed, tmp_path):
    fit = lw.lasso("log(y) ~ poly(x, 2) + z + g", mixed, "1se")
    fit.save(tmp_path / "m.json")
    loaded, unpickled = lw.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(fit))
    for other in (loaded, unpickled):
        assert str(other) == str(fit)
        close(other.at("min").predict(mixed), fit.at("min").predict(mixed))
    close(unpickled.cross_validate(3).rmse, fit.cross_validate(3).rmse)
    close(loaded.predict(mixed, back_transform="median")["fit"], np.exp(fit.predict(mixed)))
    refused(loaded.cross_validate, "saved model")
    saved = json.loads((tmp_path / "m.json").read_text())
    saved["estimator"]["state"]["curve"].reverse()
    (tmp_path / "m.json").write_text(json.dumps(saved))
    refused(lambda: lw.load(tmp_path / "m.json"), "damaged", "penalty")


def test_the_plots_show_the_fit(mtcars):
    fit = lw.lasso("mpg ~ .", mtcars)
    lines = {line.get_label(): line for line in fit.plot_path().axes[0].lines}
    at_choice = lines["wt"].get_ydata()[fit.path["penalty"] == fit.penalty]
    close(at_choice, [fit.coef["wt"] * mtcars["wt"].std(ddof=0)])
    curve, least, simplest = fit.plot_error(color="black").axes[0].lines
    close(curve.get_ydata(), fit.path["mse"])
    close([least.get_xdata()[0], simplest.get_xdata()[0]], [fit.penalty, fit.at("1se").penalty])


def test_refusals(mtcars):
    given = lw.ridge(CARS, mtcars, 1)
    refused(lambda: given.at("min"), "not cross-validated")
    refused(given.plot_error, "not cross-validated")
    refused(lambda: given.predict(mtcars, interval="prediction"), "no standard errors")
    refused(given.confint, "confint", "no standard errors")
    refused(lambda: lw.lasso(CARS, mtcars, -1), "0 or more")
    refused(lambda: lw.lasso("mpg ~ wt | cyl", mtcars), "absorbs no effects")
    refused(lambda: lw.lasso("mpg ~ 1", mtcars), "needs a predictor")
    refused(lambda: lw.lasso("mpg ~ wt", mtcars.head(1)), "too few rows")
    refused(lambda: lw.lasso("mpg ~ wt", mtcars, folds=33), "at most 32")
    refused(lambda: lw.lasso("mpg ~ wt", mtcars).cross_validate(2), "at least 3")


@pytest.mark.parametrize("rows", [600, 70_000])
@pytest.mark.parametrize("formula", ["y ~ z + w", "y ~ x + z"])
def test_the_penalty_is_tuned_on_the_folds_that_cross_validate_deals(mixed, formula, rows):
    table = mixed.sample(rows, with_replacement=True, seed=0)
    fit = lw.ridge(formula, table, folds=7, seed=3)
    close(fit.path["mse"].min(), fit.at(fit.penalty).cross_validate(7, seed=3).mse)
