"""The everyday methods, and the kinds of data that they take."""

import datetime as dt
import pickle
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, refused, trimmed

import leastwise as lw

KINDS = {
    "polars": lambda frame: frame,
    "lazy": pl.DataFrame.lazy,
    "pandas": pl.DataFrame.to_pandas,
    "nullable pandas": lambda frame: frame.to_pandas().convert_dtypes(),
    "arrow-backed pandas": lambda frame: frame.to_pandas(use_pyarrow_extension_array=True),
    "object pandas": lambda frame: pd.DataFrame(frame.to_dict(as_series=False), dtype=object),
    "arrow": pl.DataFrame.to_arrow,
    "lists": lambda frame: frame.to_dict(as_series=False),
    "dask": lambda frame: dd.from_pandas(
        frame.to_pandas(use_pyarrow_extension_array=True), npartitions=3
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_type_of_column_from_every_kind_of_frame(kind):
    rng = np.random.default_rng(0)
    plain = {
        name: rng.integers(1, 100, 30).astype(float)
        for name in ("y", "small", "single", "money", "day", "moment", "span")
    }
    plain |= {"flag": rng.random(30) < 0.5, "word": rng.choice(["b", "A"], 30)}
    typed = pl.DataFrame(plain).with_columns(
        pl.col("small").cast(pl.Int8),
        pl.col("single").cast(pl.Float32),
        pl.col("day").cast(pl.Int32).cast(pl.Date),
        money=pl.Series([Decimal(int(x)) for x in plain["money"]]),
        moment=pl.Series(
            [dt.datetime.fromtimestamp(x, dt.UTC) for x in plain["moment"]]
        ).dt.convert_time_zone("Asia/Tokyo"),
        span=pl.Series([dt.timedelta(seconds=x) for x in plain["span"]]),
    )
    gaps = pl.concat(
        [
            typed,
            *(
                typed.head(1).with_columns(pl.lit(None, dtype).alias(name))
                for name, dtype in typed.schema.items()
            ),
        ]
    )
    if kind in ("pandas", "nullable pandas"):  # which has no type for dates, only for instants
        plain["day"] *= 86400
    formula = "y ~ . + I(small * small)"
    fit, expected = lw.lm(formula, KINDS[kind](gaps)), lw.lm(formula, plain)
    assert (list(fit.coef), fit.nobs) == (list(expected.coef), 30)
    close(fit.coef, expected.coef)
    assert "(9 observations deleted due to missingness)" in str(fit.summary())


def test_pandas_needs_no_pyarrow_and_the_import_is_light():
    code = """
import sys
sys.modules["pyarrow"] = None
import leastwise as lw
assert not {"matplotlib", "pandas", "polars", "scipy", "dask", "pydantic"} & set(sys.modules)
import pandas as pd
print(*lw.lm("y ~ g", pd.DataFrame({"y": [1, 2, 4], "g": ["a", "b", "b"]})).augment().columns[:3])
"""
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
        == "y g fitted\n"
    )


def test_a_declared_order_wins():
    words, y, order = ["lo", "hi", "mid"] * 2, [1, 2, 3, 4, 5, 7], ["mid", "unused", "lo", "hi"]
    ordered = pd.DataFrame({"y": y, "g": pd.Categorical(words, order, ordered=True)})
    for table in (
        ordered,
        pa.table(ordered),
        pl.DataFrame({"y": y, "g": pl.Series(words, dtype=pl.Enum(order))}),
    ):
        assert list(lw.lm("y ~ g", table).coef) == ["(Intercept)", "glo", "ghi"]
    fit = lw.lm("y ~ as.numeric(g) + I(g > 'lo')", ordered)
    close(fit.predict({"g": words}), fit.fitted())


@pytest.mark.parametrize(
    "wrap", [dict, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns, copy=False)]
)
def test_later_edits_change_nothing(wrap):
    columns, weights = {"x": np.arange(8.0), "y": np.arange(8.0) ** 2}, np.arange(1.0, 9)
    fit = lw.lm("y ~ x", wrap(columns), weights=weights)
    before = str(fit.summary())
    columns["y"][0] = weights[0] = 99
    assert str(fit.summary()) == before


def test_an_edit_behind_a_large_frame_is_caught():
    x, y = np.random.default_rng(0).normal(size=(2, 600_000))
    fit = lw.lm("y ~ x", pl.DataFrame({"x": x, "y": y}))
    y[5] += 0.5
    refused(fit.residuals, "changed")


@pytest.mark.parametrize(
    ("name", "result"),
    {
        "confint": lambda fit, d: fit.confint(0.9),
        "vcov": lambda fit, d: fit.vcov(),
        "vif": lambda fit, d: fit.vif(),
        "cor": lambda fit, d: lw.cor(d, ["mpg", "cyl", "disp", "hp"]),
        "predict": lambda fit, d: fit.predict(d.head(3), interval="prediction"),
        "coef": lambda fit, d: lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", d).coef,
        "type2": lambda fit, d: fit.anova(type=2),
        "nested": lambda fit, d: lw.anova(lw.lm("mpg ~ wt", d), lw.lm("mpg ~ wt + hp", d), fit),
        "add1": lambda fit, d: fit.add1("~ .^2 + qsec"),
        "hypothesis": lambda fit, d: fit.hypothesis("wt = 1"),
    }.items(),
)
def test_prints_as_r_does(r, plain, mtcars, name, result):
    assert trimmed(result(plain, mtcars)) == trimmed(r["printed"][name])


@pytest.mark.parametrize(
    ("name", "formula", "rows", "weights"),
    [
        ("few_rows", "mpg ~ wt", 5, None),
        ("no_df", "mpg ~ wt + qsec + disp", 3, None),
        ("zero_weights", "mpg ~ wt + hp", 32, "carb - 1"),
        ("no_terms", "mpg ~ 0", 32, None),
    ],
)
def test_unusual_summaries(r, mtcars, name, formula, rows, weights):
    wanted = trimmed(r["printed"][name]).partition("Residuals:")[2]
    assert wanted in trimmed(lw.lm(formula, mtcars.head(rows), weights=weights).summary())


def test_print(r, mtcars):
    ours = trimmed(lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", mtcars))
    assert (
        ours.partition("Coefficients:")[2]
        == trimmed(r["printed"]["model"]).partition("Coefficients:")[2]
    )


def test_the_centred_r_squared_is_noted(mtcars):
    centred = lw.lm("mpg ~ factor(cyl)", mtcars).r_squared
    assert f"{centred:.4g}" in lw.lm("mpg ~ 0 + factor(cyl)", mtcars).summary().notes[0]


def test_rows_keep_their_numbers_and_labels(data, mtcars):
    assert lw.lm("Ozone ~ Wind", data / "airquality.csv").influence().rows[3:6] == ["4", "6", "7"]
    frame = mtcars.to_pandas().set_index("")
    assert lw.lm("mpg ~ wt", frame, subset="cyl == 4").influence().rows[0] == "Datsun 710"


@pytest.mark.parametrize(
    "subset", ["-c(1, 2)", "3:32", [-1, -2], range(3, 33), np.arange(32) > 1, "hp != 110 | wt > 3"]
)
def test_ways_to_give_a_subset(mtcars, subset):
    close(
        lw.lm("mpg ~ scale(wt)", mtcars, subset=subset).coef,
        lw.lm("mpg ~ scale(wt)", mtcars[2:]).coef,
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"subset": [0, 1, 2]}, ["from 1 to 32"]),
        ({"subset": "am"}, ["true or false"]),
        ({"subset": "hp < 0"}, ["No rows meet"]),
        ({"weights": [1, 2]}, ["2 values", "32 rows"]),
        ({"weights": "vs - 0.5"}, ["negative", "Mazda RX4"]),
        ({"weights": "0 * vs"}, ["zero"]),
        ({"contrasts": {"wt": "sum"}}, ["factor(wt)"]),
        ({"contrasts": {"cyl": "summ"}}, ["'sum'"]),
    ],
)
def test_bad_arguments(mtcars, arguments, words):
    refused(lambda: lw.lm("mpg ~ wt + factor(cyl)", mtcars, **arguments), *words)


def test_bad_data():
    refused(lambda: lw.lm("y ~ x", {"y": [1, 2], "x": [1]}), "'x' has 1")
    refused(lambda: lw.lm("y ~ x", np.ones((3, 2))), "ndarray")
    refused(lambda: lw.lm("y ~ x", {"y": [1, 2], "x": [[1], [2]]}), "'x'")
    refused(lambda: lw.lm("y ~ x", {"y": [1, 2], "x": [None, None]}), "x is missing in every row")
    refused(
        lambda: lw.lm("y ~ x", pd.DataFrame([[1, 2, 3]], columns=list("yxx"))), "'x' is repeated"
    )
    stray = {"y": [1, 2, 3, 5], "x": ["1.5", "2", "<5", "2"]}
    refused(lambda: lw.lm("y ~ x", stray), "row 3 holds '<5'", "factor(x)")
    assert lw.lm("y ~ factor(x)", stray).rank == 3


def test_update_keeps_the_other_arguments(mtcars):
    arguments = {"weights": mtcars["carb"], "subset": "hp < 250", "contrasts": {"cyl": "sum"}}
    fit = lw.lm("mpg ~ wt + factor(cyl)", mtcars, **arguments)
    close(
        fit.update("log(.) ~ . + hp").coef,
        lw.lm("log(mpg) ~ wt + factor(cyl) + hp", mtcars, **arguments).coef,
    )
    assert fit.update(subset=None).nobs == 32
    refused(lambda: fit.update(data=mtcars.head(9)), "weights")


@pytest.mark.parametrize(
    ("formula", "change"),
    [("y ~ z + z:g", "~ . - z"), ("y ~ 0 + g + h", "~ . - g"), ("y ~ g * h", "~ . - g - 1")],
)
def test_dropping_a_term_recodes_the_rest(mixed, formula, change):
    updated = lw.lm(formula, mixed, contrasts={"h": "helmert"} if "h" in formula else {}).update(
        change
    )
    fresh = lw.lm(updated.formula, mixed, contrasts={"h": "helmert"} if "h" in formula else {})
    assert list(updated.coef) == list(fresh.coef)
    close(updated.coef, fresh.coef, 1e-8)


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


def test_dates_and_instants_are_never_confused():
    days = pd.date_range("2024-01-01", periods=5)
    fit = lw.lm(
        "y ~ day", pd.DataFrame({"day": days, "y": [1, 3, 2, 5, 4]}), subset="day > '2024-01-01'"
    )
    for day in (days[2], dt.date(2024, 1, 3), "2024-01-03"):
        close(fit.predict({"day": day}), fit.fitted()[1])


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


def test_tables(plain):
    table = plain.tidy()
    assert (
        table["wt", "estimate"]
        == table["estimate"][1]
        == plain.coef["wt"]
        == dict(plain.coef)["wt"]
    )
    assert table.to_pandas().loc["hp", "p_value"] == table.to_polars().row(2, named=True)["p_value"]
    assert table.to_markdown().splitlines()[3].startswith("| wt | -3.18")
    assert r"std\_error" in table.to_latex()
    refused(lambda: table["estimat"], "'estimate'")
    assert "<table>" in plain.summary()._repr_html_()


def test_pickling(data, mixed):
    for fit in (
        lw.lm("y ~ poly(z, 2) + g", mixed, weights=mixed["w"]).step(),
        lw.lm("Sales ~ .", data / "Carseats.csv"),
    ):
        assert str(pickle.loads(pickle.dumps(fit)).summary("HC3")) == str(fit.summary("HC3"))


def test_a_series_in_another_order_is_not_matched_by_position(mtcars):
    frame = mtcars.to_pandas()
    refused(lambda: lw.lm("mpg ~ wt", frame, weights=frame.hp.sort_values()), "index")
    refused(lambda: lw.lm("y ~ x", {"y": frame.mpg, "x": frame.wt.sort_values()}), "'x'", "index")
    close(
        lw.lm("mpg ~ wt", frame, weights=frame.hp).coef, lw.lm("mpg ~ wt", frame, weights="hp").coef
    )


def test_arithmetic_on_coefficients_keeps_their_names(plain):
    assert np.exp(plain.coef)["wt"] == np.exp(plain.coef["wt"])
    doubled = plain.coef
    doubled *= 2
    assert doubled.round(1)["wt"] == round(2 * plain.coef["wt"], 1)
    close(np.ones(5) @ plain.coef, sum(plain.coef.values()))


def test_records_as_new_data_and_one_weight_for_all(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, weights="hp")
    close(
        fit.predict([{"wt": 2}, {"wt": 3}], "prediction", weights=2),
        fit.predict({"wt": [2, 3]}, "prediction", weights=[2, 2]),
    )


def test_a_bare_pandas_array_of_dates_is_a_column():
    days, y = pd.date_range("2024-01-01", periods=5), [1, 3, 2, 5, 4]
    for x in (days.array, (days - days[0]).array):
        close(lw.lm("y ~ x", {"x": x, "y": y}).coef["x"], 0.8 / 86_400)
