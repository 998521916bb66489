import datetime as dt
import subprocess
import sys
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import close, refused

import leastwise as lw
from leastwise.data.sources import convert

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


def test_rows_keep_their_numbers_and_labels(data, mtcars):
    assert lw.lm("Ozone ~ Wind", data / "airquality.csv").influence().rows[3:6] == ["4", "6", "7"]
    frame = mtcars.to_pandas().set_index("")
    assert lw.lm("mpg ~ wt", frame, subset="cyl == 4").influence().rows[0] == "Datsun 710"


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


def test_a_series_in_another_order_is_not_matched_by_position(mtcars):
    frame = mtcars.to_pandas()
    refused(lambda: lw.lm("mpg ~ wt", frame, weights=frame.hp.sort_values()), "index")
    refused(lambda: lw.lm("y ~ x", {"y": frame.mpg, "x": frame.wt.sort_values()}), "'x'", "index")
    close(
        lw.lm("mpg ~ wt", frame, weights=frame.hp).coef, lw.lm("mpg ~ wt", frame, weights="hp").coef
    )


def test_a_bare_pandas_array_of_dates_is_a_column():
    days, y = pd.date_range("2024-01-01", periods=5), [1, 3, 2, 5, 4]
    for x in (days.array, (days - days[0]).array):
        close(lw.lm("y ~ x", {"x": x, "y": y}).coef["x"], 0.8 / 86_400)


def test_long_text_is_coded_as_short_text_is(monkeypatch):
    rng = np.random.default_rng(0)
    text = pl.Series(["b", None, "é", "", "Z", "a"]).gather(rng.integers(6, size=501))
    table = pl.DataFrame({"y": rng.normal(size=501), "f": text})
    short = lw.lm("y ~ f", table)
    monkeypatch.setattr(convert, "_LONG_TEXT", 10)
    assert dict(lw.lm("y ~ f", table).coef) == pytest.approx(dict(short.coef), rel=1e-12)


def test_a_column_is_no_table_and_a_generator_no_column():
    fit = lw.lm("y ~ x", {"y": [2, 4, 6], "x": {"a": 1, "b": 2, "c": 3}.values()})
    close(fit.coef["x"], 2)
    refused(lambda: fit.predict(pl.Series("x", [1, 2])), "not one column")
    refused(lambda: lw.lm("y ~ x", {"y": [1, 2], "x": (x for x in (1, 2))}), "'x'", "generator")
