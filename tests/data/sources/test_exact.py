"""Ids and times that differ are different levels, from every source and in every role."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.sources.convert import as_column
from leastwise.data.sources.long_numbers import identities, whole_number

GROUP = np.arange(40) // 5
START = pd.Timestamp("2023-11-05 03:00", tz="UTC")
IDS = {
    "long": pd.Series(2**60 + GROUP),
    "unsigned": pd.Series(np.uint64(2**64 - 1) - GROUP.astype(np.uint64)),
    "short and long": pd.Series(np.where(GROUP < 4, GROUP, 2**53 + GROUP - 4)),
    "nullable": pd.Series(-(2**62) + GROUP, dtype="Int64"),
    "autumn": pd.Series(START + pd.to_timedelta(GROUP, "h")).dt.tz_convert("US/Eastern"),
    "nanoseconds": pd.Series(START + pd.to_timedelta(GROUP * 333, "ns")).dt.tz_localize(None),
}
SOURCES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "lists": lambda frame: frame.to_dict("list"),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=3),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", IDS)
def test_in_every_role(name, source, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    frame = pd.DataFrame({"x": x, "y": y, "g": GROUP, "id": IDS[name]})
    rows, wanted = SOURCES[source](frame), lw.lm("y ~ x | g", frame, vcov=lw.Cluster("g"))
    absorbed = lw.lm("y ~ x | id", rows, vcov=lw.Cluster("id"))
    close(absorbed.tidy(), wanted.tidy())
    assert len(set(absorbed.fixed_effects()["id"].rows)) == 8
    for fit in (absorbed, lw.lm("y ~ x + factor(id)", rows)):
        fit.save(tmp_path / "model.json")
        for twin in (lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
            close(twin.predict(frame), wanted.fitted())
    fits = lw.lm("y ~ x", rows, by="id")
    close(fits.predict(frame), lw.lm("y ~ x", frame, by="g").predict(frame))
    list(fits.values())[5].save(tmp_path / "group.json")
    assert len(fits) == 8 and lw.load(tmp_path / "group.json").update(data=frame).nobs == 5


def test_a_long_id_is_compared_exactly():
    frame = pd.DataFrame({"y": np.sin(GROUP + np.arange(40)), "id": IDS["long"]})
    assert lw.lm("y ~ 1", frame, subset=f'id == "{2**60 + 1}"').nobs == 5
    assert lw.lm("y ~ 1", frame, subset=f'id %in% c("{2**60}", "{2**60 + 2}")').nobs == 10
    refused(lambda: lw.lm("y ~ 1", frame, subset=f"id == {2**60 + 1}"), "in quotes")


@given(st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1))
def test_every_integer_keeps_its_identity_and_its_order(numbers):
    exact = identities(as_column(np.array(numbers), "id"))
    assert list(map(whole_number, np.sort(exact))) == sorted(numbers)


def test_half_a_surrogate_pair_is_spelled_out(tmp_path):
    fit = lw.lm("y ~ f", {"y": [1, 2, 4, 3], "f": ["a", "a", "b\udc80", "b\udc80"]})
    fit.save(tmp_path / "model.json")
    assert fit.tidy().to_polars()["row"][1] == "fb\\udc80"
    close(lw.load(tmp_path / "model.json").predict({"f": ["b\udc80"]}), [3.5])


@pytest.mark.parametrize("name", ["long", "unsigned", "nanoseconds"])
def test_a_file_and_a_frame_agree(name, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    frame = pd.DataFrame({"x": x, "y": y, "id": IDS[name]})
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    for formula, by in (("y ~ x | id", None), ("y ~ x + factor(id)", None), ("y ~ x", "id")):
        for old, new in ((frame, path), (path, frame)):
            fit = lw.lm(formula, old, by=by)
            close(fit.predict(new), fit.predict())
    if name != "nanoseconds":
        assert lw.lm("y ~ x", path, subset=f'id == "{frame.id[7]}"').nobs == 5
        refused(lambda: lw.lm("y ~ x", path, subset=f"id == {frame.id[7]}"), "in quotes")
