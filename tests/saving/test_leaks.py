"""What a saved model or a pickle must not hold, and what writing must not destroy."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, refused

import leastwise as lw


@pytest.fixture
def people():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    columns = {"x": x, "y": y, "agreed": np.arange(40) % 2, "g": np.arange(40) // 20}
    return pd.DataFrame(columns, index=[f"person {i}." for i in range(40)])


SOURCES = {
    "pandas": lambda frame: frame,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2, sort=False),
}
PICKLED = {
    "model": lambda rows, subset: lw.lm("y ~ x", rows, subset=subset),
    "lasso": lambda rows, subset: lw.lasso("y ~ x", rows, 0.1, subset=subset),
    "groups": lambda rows, subset: lw.lm("y ~ x", rows, subset=subset, by="g"),
    "curves": lambda rows, subset: lw.lm("y ~ poly(x, 2)", rows, subset=subset, by="g"),
    "responses": lambda rows, subset: lw.lm("cbind(y, g) ~ x", rows, subset=subset),
    "subsets": lambda rows, subset: lw.lm("y ~ x + g", rows, subset=subset).best_subsets(),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("what", PICKLED)
def test_a_pickle_holds_no_row_that_the_subset_left_out(people, what, source):
    fit = PICKLED[what](SOURCES[source](people), "agreed == 1")
    kept, others = pickle.dumps(fit), people[people.agreed == 0]
    assert not any(np.float64(y).tobytes() in kept for y in others.y)
    assert not any(name.encode() in kept for name in others.index)
    if what != "subsets":
        close(pickle.loads(kept).predict(), fit.predict())


def test_such_a_pickle_refits_its_own_rows_and_no_others(people):
    fit = lw.lm("y ~ x", people, subset="x > median(x)", weights=np.arange(1, 41))
    again = pickle.loads(pickle.dumps(fit))
    close(again.update("~ I(x^2)").coef, fit.update("~ I(x^2)").coef)
    close(again.augment()["residual"], fit.residuals())
    refused(lambda: again.update(subset=None), "data=")


def test_a_saved_model_of_few_rows_holds_no_label(people, tmp_path):
    lw.lm("y ~ x", people[:5]).save(tmp_path / "model.json")
    assert "person" not in (tmp_path / "model.json").read_text()


def test_a_saved_model_of_a_log_gives_its_smeared_mean(mtcars, tmp_path):
    fit = lw.lm("log2(mpg) ~ wt", mtcars)
    fit.save(tmp_path / "model.json")
    wanted = 2 ** fit.predict(mtcars) * np.mean(2 ** fit.residuals())
    close(lw.load(tmp_path / "model.json").predict(mtcars, back_transform="mean")["fit"], wanted)


def test_no_table_replaces_the_data_that_it_came_from(tmp_path):
    path, text = tmp_path / "in.csv", '"",x,y\n1,1,2\n2,2,5\n3,3,4\n4,4,9\n'
    path.write_text(text)
    terms = lw.lm("x * y ~ x + y", path).predict(path, type="terms")
    for table in (lw.cor(path), lw.cor(lw.read(path)), lw.model_matrix("~ 0 + x + y", path), terms):
        refused(lambda table=table: table.to_csv(path), "in.csv")
    assert path.read_text() == text
    for _ in range(2):  # an earlier table of correlations may be replaced
        lw.cor(path).to_csv(tmp_path / "out.csv")


@pytest.mark.parametrize("part", ["kernel", "own", "shared", "overlap", "mean"])
@pytest.mark.parametrize("factor", [None, 0, -1, 1e40, 1e250])
def test_a_damaged_cr2_record_gives_no_traceback(mtcars, tmp_path, part, factor):
    path = tmp_path / "model.json"
    lw.lm("mpg ~ wt + hp", mtcars, vcov=lw.Cluster("carb")).save(path)
    record = json.loads(path.read_text())
    kind = record["vcov"]["kind"]
    kind[part] = [] if factor is None else (np.array(kind[part]) * factor).tolist()
    path.write_text(json.dumps(record))
    try:
        assert "CR2" in str(lw.load(path).summary())
    except lw.LeastwiseError as error:
        assert "damaged" in str(error)


def test_a_pickle_holds_no_category_of_the_rows_left_out(people):
    rows = people.assign(name=pd.Categorical(people.index)).reset_index(drop=True)
    fit = lw.lm("y ~ x", rows, subset="agreed == 1", vcov=lw.Cluster("name"))
    assert b"person 1." in pickle.dumps(fit) and b"person 2." not in pickle.dumps(fit)


def test_a_wide_model_with_few_clusters_is_saved_in_brief(tmp_path):
    rng = np.random.default_rng(0)
    rows = {
        "y": rng.normal(size=2400),
        "f": np.arange(2400) % 120,
        "c": rng.integers(20, size=2400),
    }
    fit = lw.lm("y ~ factor(f)", rows, vcov=lw.Cluster("c"))
    fit.save(path := tmp_path / "model.json")
    assert path.stat().st_size < 1e6 and str(lw.load(path).summary()) == str(fit.summary())
    close(lw.load(path).tidy(), fit.tidy())
    refused(lambda: lw.load(path).estimate("factor(f)1 - factor(f)2"), "update(data=")


def test_a_model_saved_in_brief_tests_one_coefficient_but_refuses_two(tmp_path):
    rng = np.random.default_rng(0)
    rows = {"y": rng.normal(size=2400), "f": np.arange(2400) % 120}
    fit = lw.lm("y ~ 0 + factor(f)", rows, vcov=lw.Cluster(rng.integers(20, size=2400)))
    fit.save(path := tmp_path / "model.json")
    loaded = lw.load(path)
    close(loaded.hypothesis("factor(f)1 = 0").p_value, fit.tidy()["factor(f)1", "p_value"], 1e-7)
    refused(lambda: loaded.hypothesis("factor(f)1 = 0", "factor(f)2 = 0"), "update(data=")
