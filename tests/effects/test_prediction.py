import numpy as np
import pytest
from helpers import close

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
    with pytest.warns(lw.LeastwiseWarning, match="weight of 1"):
        fit.predict(mtcars, "prediction")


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
