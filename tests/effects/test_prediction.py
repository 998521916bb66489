import numpy as np
import polars as pl
import pytest
from conftest import COURSE
from helpers import Pieces, close, refused
from scipy import stats

import leastwise as lw


def test_predictions_line_up_with_the_new_rows(mtcars):
    fit = lw.lm("mpg ~ I(wt - mean(wt)) + log(hp)", mtcars)
    with pytest.warns(lw.LeastwiseWarning, match="undefined in row 3"):
        values = fit.predict({"wt": [2.62, None, 3], "hp": [110, 100, -1]})
    close(values, [fit.fitted()[0], np.nan, np.nan])
    assert len(fit.predict(mtcars.head(0))) == 0


def test_an_empty_cell_has_no_prediction(mtcars):
    fit = lw.lm("mpg ~ factor(cyl) * factor(gear)", mtcars)
    with pytest.warns(lw.LeastwiseWarning, match="aliased"):
        values = fit.predict({"cyl": [8, 8], "gear": [4, 5]})
    close(values, [np.nan, 15.4])


def test_weighted_prediction_intervals(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, weights="1 / wt")
    close(fit.predict(mtcars, "prediction", weights="1 / wt"), fit.predict(interval="prediction"))
    close(fit.predict(mtcars, "prediction"), fit.predict(interval="prediction"))
    by_cyl = lw.lm("mpg ~ wt", mtcars, weights="1 / hp", by="cyl")
    close(by_cyl.predict(mtcars, "prediction"), by_cyl.predict(interval="prediction"))
    for weights in ("1 / hp", 1 / mtcars["wt"]):
        with pytest.warns(lw.LeastwiseWarning, match="weight of 1"):
            fit.update(weights=weights).predict(mtcars.drop("hp"), "prediction")


def test_back_transforming(mtcars):
    fit, new = lw.lm("log10(mpg) ~ wt", mtcars), {"wt": 3}
    logged, smear = np.asarray(fit.predict(new, "confidence")), np.mean(10 ** fit.residuals())
    median, mean = (
        fit.predict(new, "confidence", back_transform=kind) for kind in ("median", "mean")
    )
    close(median, 10**logged)
    close(mean, 10**logged * smear)
    assert "median of mpg" in str(median) and "smeared mean" in str(mean)
    fit, low, high = np.ravel(
        lw.lm("I(100/mpg) ~ wt", mtcars).predict(new, "prediction", back_transform="median")
    )
    assert 10 < low < fit < high < 40


def test_records_as_new_data_and_one_weight_for_all(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, weights="hp")
    close(
        fit.predict([{"wt": 2}, {"wt": 3}], "prediction", weights=2),
        fit.predict({"wt": [2, 3]}, "prediction", weights=[2, 2]),
    )


def test_one_warning_for_rows_far_outside_the_data(mtcars, tmp_path):
    for source in (mtcars, Pieces(mtcars[:10], mtcars[10:])):
        fit = lw.lm("mpg ~ poly(wt, 2) + log(hp) + sin(qsec) + factor(cyl)", source)
        fit.save(tmp_path / "m.json")
        near = {"wt": [0.1, 7], "hp": [25, 800], "qsec": 1e6, "cyl": 4}
        for model in (fit, lw.load(tmp_path / "m.json")):
            assert np.isfinite(model.predict(near)).all()  # and any warning would be an error
            with pytest.warns(lw.LeastwiseWarning) as caught:
                model.predict(near | {"wt": [3, 30, 3], "hp": [100, 100, 1]})
            (warning,) = caught
            assert "2 new rows" in str(warning.message)
            assert "wt is 30 in row 2, and ran from 1.513 to 5.424" in str(warning.message)


@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [
        ("plain", "mpg ~ poly(wt, 2) + g * hp", None),
        ("weighted", "mpg ~ wt + g", "hp"),
        ("no_intercept", "mpg ~ 0 + g + wt", None),
    ],
)
def test_terms_are_rs(mtcars, name, formula, weights):
    cars, want = mtcars.with_columns(g=pl.Series(list("baca") * 8)), COURSE["terms"][name]
    fit = lw.lm(formula, cars, weights=weights)
    for parts in (fit.predict(type="terms").head(3), fit.predict(cars[:3], type="terms")):
        assert parts.columns == fit.terms
        close(parts, want["parts"], 1e-8)
        assert parts.notes[0].endswith(f" {want['constant']:.7g}.")
    refused(lambda: fit.predict(type="terms", interval="confidence"), "no interval")


def test_the_simultaneous_band_is_working_and_hotellings(mtcars):
    x, y, new = mtcars["wt"].to_numpy(), mtcars["mpg"].to_numpy(), np.array([2.0, 3.0, 5.0])
    line = stats.linregress(x, y)
    means = line.intercept + line.slope * new
    std_errors = line.stderr * np.sqrt(x.var() + (new - x.mean()) ** 2)
    margins = np.sqrt(2 * stats.f.ppf(0.9, 2, 30)) * std_errors
    band = lw.lm("mpg ~ wt", mtcars).predict(
        {"wt": new}, "confidence", level=0.9, simultaneous=True
    )
    close(band, np.column_stack([means, means - margins, means + margins]))


@pytest.mark.parametrize("new", [{"x": 8.4}, {"x": [1, 8.4]}])
def test_a_mean_that_the_family_cannot_have_is_warned_of(new):
    data = {"x": range(1, 9), "y": [16, 13, 12, 9, 7, 5, 2, 1]}
    fit = lw.glm("y ~ x", data, family="poisson", link="identity")
    limit = -fit.coef["(Intercept)"] / fit.coef["x"]
    assert 8 < limit < 8.4
    with pytest.warns(lw.LeastwiseWarning, match='For 1 row, .* poisson .* link="log"'):
        assert fit.predict(new)[-1] < 0
    assert fit.predict(new, type="link")[-1] < 0


def test_a_mean_of_counts_need_not_be_whole():
    data = {"x": range(10), "y": [0, 7, 1, 0, 12, 3, 0, 25, 2, 9]}
    assert lw.glm("y ~ x", data, family="negative_binomial").predict({"x": [4.5]})[0] % 1
