"""One row in a dict gets the prediction, warning or error that a table of that row would."""

import numpy as np
import polars as pl
import pytest
from helpers import close, refused

import leastwise as lw
from leastwise.effects.single_row import PlainEquation


@pytest.mark.parametrize(
    "fitted",
    [
        lambda d: lw.lm("y ~ x + far + g + h", d, weights="w"),
        lambda d: lw.lm("y ~ 0 + h:x:g + x:z", d),
        lambda d: lw.lm("y ~ h * g + z * h", d, contrasts={"h": "sum"}),
        lambda d: lw.glm("y ~ x + g", d, family="gamma"),
        lambda d: lw.lasso("y ~ x + z + h", d, penalty=0.1),
        lambda d: lw.ivreg("y ~ x + g | w + g", d),
    ],
)
def test_the_shortcut_agrees_with_the_table(mixed, fitted):
    table = mixed.drop_nulls().with_columns(far=pl.col("z") + 1e7)
    fit = fitted(table)
    equation = PlainEquation.of(fit._data)
    rows = table[:40]
    close(np.concatenate([equation.at(row) for row in rows.to_dicts()]), fit.predict(rows), 1e-12)


@pytest.mark.parametrize(
    "formula", ["y ~ log(z)", "y ~ z | h", "y ~ z + offset(w)", "y ~ z + I(2 * z)", "y ~ lag(z)"]
)
def test_other_models_take_the_general_way(mixed, formula):
    fit = lw.lm(formula, mixed.with_row_index("t"), **({"time": "t"} if "lag" in formula else {}))
    assert PlainEquation.of(fit._data) is None


def test_unusual_rows_take_the_general_way(mixed):
    fit = lw.lm("y ~ z + g", mixed)
    with pytest.warns(lw.LeastwiseWarning, match="far outside"):
        fit.predict({"z": 100, "g": "b"})
    refused(lambda: fit.predict({"z": 2, "g": "B"}), "'B'")
    refused(lambda: fit.predict({"z": 2}), "'g'")
    assert np.isnan(fit.predict({"z": float("nan"), "g": "b"})).all()
    assert len(fit.predict({"z": 2, "g": "b", "other": [1, 2, 3]})) == 3


def test_a_separated_fit_takes_the_general_way():
    table = {"y": [0, 0, 0, 1, 0, 1, 1, 0], "g": list("aaabbbcc")}
    with pytest.warns(lw.LeastwiseWarning):
        fit = lw.glm("y ~ g", table, family="binomial")
    close([fit.predict({"g": level})[0] for level in "abc"], [0, 2 / 3, 1 / 2], 1e-7)
