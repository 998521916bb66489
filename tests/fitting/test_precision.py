import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Pieces, close
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw


def measurements(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, c = rng.dirichlet([5, 3, 1], rows).T
    celsius, dollars = rng.normal(20, 5, rows), rng.lognormal(17, 1, rows)
    table = {"a": a, "b": b, "c": c, "celsius": celsius, "fahrenheit": 1.8 * celsius + 32}
    table |= {"dollars": dollars, "euros": 0.9137 * dollars}
    return pd.DataFrame(table | dict(zip("xy", rng.normal(size=(2, rows)), strict=True)))


def written(table, form):
    return table.map(lambda value: float(form % value))


def aliased(fit):
    return [name for name, b in fit.coef.items() if np.isnan(b)]


STORED = {
    "float32": lambda table: table.astype("float32"),
    "float32, widened": lambda table: table.astype("float32").astype(float),
    "float32, as text": lambda table: table.astype("float32").astype(str).astype(float),
    "8 digits": lambda table: written(table, "%.8g"),
    "13 digits": lambda table: written(table, "%.13g"),
    "9 decimals": lambda table: written(table, "%.9f"),
}
DEPENDENT = {
    "a + b + c": ["c"],
    "x * (a + b + c)": ["c", "x:c"],
    "celsius + x + fahrenheit + c + b + a": ["fahrenheit", "a"],
    "scale(celsius) + scale(fahrenheit)": ["scale(fahrenheit)"],
    "log(dollars) + log(euros)": ["log(euros)"],
    "poly(celsius, 6, raw = TRUE) + fahrenheit": ["fahrenheit"],
}


@given(st.sampled_from(list(STORED)), st.sampled_from(list(DEPENDENT)), st.integers(0, 10**6))
def test_columns_collinear_as_stored_are_aliased(stored, right, seed):
    table = STORED[stored](measurements(30 + seed % 400, seed))
    pieces = Pieces(*pl.from_pandas(table).iter_slices(97))
    for fit in (lw.lm(f"y ~ {right}", table), lw.lm(f"y ~ {right}", pieces, weights="a")):
        assert aliased(fit) == DEPENDENT[right]


@pytest.mark.parametrize("rows", [50, 200_000])
def test_everything_after_the_fit_knows_of_the_dependency(rows, tmp_path):
    table = measurements(rows).astype("float32")
    fit, plain = lw.lm("y ~ a + b + c + x", table), lw.lm("y ~ a + b + x", table)
    close(np.delete(fit.coef, 3), plain.coef, 1e-8)
    close(fit.predict(table), plain.fitted(), 1e-7, 1e-12)
    close(fit.cross_validate(5).rmse, plain.cross_validate(5).rmse)
    close(fit.check().tests, plain.check().tests, 1e-6)
    assert fit.anova(2)["df"].tolist()[:4] == [0, 0, 0, 1]
    fit.save(tmp_path / "model.json")
    assert aliased(lw.load(tmp_path / "model.json")) == ["c"]
    assert aliased(fit.update("~ c + b + a")) == ["a"] and aliased(fit.update("~ . - a")) == []


def test_a_difference_larger_than_the_rounding_stays():
    table = measurements(200)
    table["fahrenheit"] += 2e-7 * table.x  # R drops it, although it shows in the ninth digit
    assert aliased(lw.lm("y ~ celsius + fahrenheit", written(table, "%.10g"))) == []
    assert aliased(lw.lm("y ~ a + b + c", table.round(3))) == []
    start = 1_790_000_000 + np.arange(200) % 2
    assert aliased(lw.lm("y ~ start", table.assign(start=start))) == []


def test_powers_of_one_variable_keep_the_strict_rule_and_cost_no_pass():
    table = measurements(82).assign(x=np.linspace(-8.8, -3.1, 82)).astype("float32")
    source = Pieces(pl.from_pandas(table))
    assert aliased(lw.lm("y ~ poly(x, 10, raw = TRUE) + a", source)) == []
    assert source.passes == 1


def test_a_total_that_is_constant_as_stored_is_aliased():
    table = measurements(60).astype("float32")
    assert aliased(lw.lm("y ~ x + total", table.assign(total=table.a + table.b + table.c))) == [
        "total"
    ]


def test_a_few_units_in_the_last_place_are_a_real_difference():
    rng = np.random.default_rng(0)
    start = 1.7e9 + rng.integers(0, 30_000_000, 300)
    table = {"start": start, "end": start + rng.integers(1, 4, 300), "y": rng.normal(size=300)}
    assert aliased(lw.lm("y ~ start + end", table)) == []
