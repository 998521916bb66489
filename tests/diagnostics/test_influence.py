import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close

import leastwise as lw


@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [("weighted", "mpg ~ wt + hp", "carb - 1"), ("lonely", "mpg ~ wt + factor(carb)", None)],
)
def test_influence_with_zero_weights_and_leverage_one(r, mtcars, name, formula, weights):
    fit, theirs = lw.lm(formula, mtcars, weights=weights), r["influence"][name]
    assert fit.influence().rows == theirs["rows"]
    close(fit.influence(), theirs["measures"], 1e-8)
    close(fit.dfbetas(), theirs["dfbetas"], 1e-8, 1e-12)


def test_augment_returns_the_callers_kind_with_all_rows(mixed, tmp_path):
    mixed.write_csv(tmp_path / "mixed.csv")
    fit = lw.lm("y ~ x + g", mixed, subset="z > 2")
    used = (mixed["x"].is_not_null() & (mixed["z"] > 2)).to_numpy()
    kinds = [
        (mixed, pl.DataFrame, lambda frame: frame),
        (tmp_path / "mixed.csv", pl.DataFrame, lambda frame: frame),
        (mixed.lazy(), pl.LazyFrame, pl.LazyFrame.collect),
        (mixed.to_pandas(), pd.DataFrame, lambda frame: frame),
        (mixed.to_arrow(), type(mixed.to_arrow()), pl.DataFrame),
        (mixed.to_dict(as_series=False), dict, lambda frame: frame),
        (dd.from_pandas(mixed.to_pandas(), npartitions=3), dd.DataFrame, dd.DataFrame.compute),
    ]
    for source, kind, in_memory in kinds:
        augmented = fit.update(data=source).augment()
        assert isinstance(augmented, kind)
        hat = np.asarray(in_memory(augmented)["hat"], float)
        close(hat[used], fit.influence()["hat"])
        assert np.isnan(hat[~used]).all()


def test_augment_overwrites_nothing(mtcars):
    augmented = lw.lm("mpg ~ wt", mtcars.rename({"hp": "hat"})).augment()
    assert augmented["hat"][0] == 110 and augmented[".hat"][0] < 1
