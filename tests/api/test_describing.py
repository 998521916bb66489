import datetime as dt
import string

import numpy as np
import pandas as pd
import polars as pl
import pytest
from conftest import COURSE
from helpers import Pieces, close, refused, trimmed

import leastwise as lw

MIXED = {
    "a": [True, False, None, True],
    "t": [dt.date(2020, 1, 1), dt.date(2020, 1, 4), None, dt.date(2020, 2, 20)],
    "big": [123456, 234567, 1e7, 3],
    "f": ["a", None, "b", "b"],
}


def as_in_r(summary, text):
    assert trimmed(summary) == text.strip("\n")


@pytest.mark.parametrize(("name", "text"), COURSE["tables"].items())
def test_tables_print_as_in_r(data, name, text):
    as_in_r(lw.summary(data / f"{name}.csv"), text)


def test_every_kind_of_column():
    as_in_r(lw.summary(MIXED), COURSE["mixed"])
    counts = np.arange(1, 31)
    many = {"x": [*string.ascii_lowercase, *"cck", None], "y": counts * 1e-7}
    as_in_r(lw.summary(many | {"a_long_name_for_a_column": counts}), COURSE["many"])


def test_vectors_print_as_in_r(data, mtcars):
    vectors = {
        "ozone": lw.read(data / "airquality.csv")["Ozone"],
        "g": pd.Series(list("baca") * 8),
        "truth": MIXED["a"],
        "big": tuple(MIXED["big"]),
        "residuals": lw.lm("mpg ~ wt", mtcars).residuals(),
    }
    for name, values in vectors.items():
        as_in_r(lw.summary(values), COURSE["vectors"][name])


def test_a_long_stream_is_exact():
    values = np.random.default_rng(0).lognormal(size=200_000)
    frame = pl.DataFrame({"x": values, "id": np.arange(200_000).astype(str)})
    found = lw.summary(Pieces(*frame.iter_slices(70_000)))
    close(found["x"], np.insert(np.quantile(values, [0, 0.25, 0.5, 0.75, 1]), 3, values.mean()))
    assert found["id"]["Length"] == 200_000
    refused(lambda: found["xx"], "Did you mean 'x'")


def test_a_model_gives_its_own(plain):
    assert str(lw.summary(plain)) == str(plain.summary())


def test_contrasts_are_those_of_a_fit(mtcars, plain):
    assert str(lw.contrasts(mtcars["cyl"])) == str(plain.contrasts("cyl"))
    close(lw.contrasts(["b", "a", None, "c"], "sum"), [[1, 0], [0, 1], [-1, -1]])
    refused(lambda: lw.contrasts(mtcars), "one column")
