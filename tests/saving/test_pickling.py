import copy
import pickle

import dask.dataframe as dd
import polars as pl
import pytest
from helpers import close, refused

import leastwise as lw


def written(frame, path):
    getattr(frame, {".csv": "write_csv", ".xlsx": "write_excel"}.get(path.suffix, "write_parquet"))(
        path
    )
    return path


FORMS = {
    "polars": lambda frame, folder: frame,
    "pandas": lambda frame, folder: frame.to_pandas(),
    "arrow": lambda frame, folder: frame.to_arrow(),
    "dict": lambda frame, folder: frame.to_dict(as_series=False),
    "lazy": lambda frame, folder: frame.lazy(),
    "dask": lambda frame, folder: dd.from_pandas(frame.to_pandas(), npartitions=3),
    "csv": lambda frame, folder: written(frame, folder / "a.csv"),
    "xlsx": lambda frame, folder: written(frame, folder / "a.xlsx"),
    "scan": lambda frame, folder: pl.scan_parquet(written(frame, folder / "a.parquet")),
    "dask csv": lambda frame, folder: dd.read_csv(written(frame, folder / "a.csv")),
    "dask parquet": lambda frame, folder: dd.read_parquet(written(frame, folder / "a.parquet")),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_pickle_holds_only_the_columns_used(mixed, tmp_path, form):
    data = FORMS[form](mixed.with_columns(private=pl.lit("do not share this")), tmp_path)
    fit = lw.lm("y ~ poly(z, 2) + g + x", data, weights=mixed["w"].to_numpy()).step()
    kept = pickle.dumps(fit)
    assert b"do not share" not in kept
    assert str(pickle.loads(kept).summary("HC3")) == str(fit.summary("HC3"))
    close(pickle.loads(kept).residuals(), fit.residuals())


@pytest.mark.parametrize("form", ["csv", "scan", "dask parquet"])
def test_a_pickle_of_a_file_holds_no_rows_and_predicts_without_it(mixed, tmp_path, form):
    fit = lw.lm("y ~ z", FORMS[form](pl.concat([mixed] * 20), tmp_path))
    kept = pickle.dumps(fit)
    assert len(kept) < 20_000
    for path in tmp_path.iterdir():
        path.unlink()
    close(pickle.loads(kept).predict(mixed), fit.predict(mixed), 0)


def test_a_copy_keeps_every_column_and_a_loaded_model_pickles(plain, tmp_path):
    assert copy.deepcopy(plain).update("~ . + qsec").rank == 6
    refused(lambda: pickle.loads(pickle.dumps(plain)).update("~ . + qsec"), "'qsec'")
    plain.save(tmp_path / "model.json")
    again = pickle.loads(pickle.dumps(lw.load(tmp_path / "model.json")))
    assert str(again.summary()) == str(plain.summary())


@pytest.mark.parametrize("form", FORMS)
def test_a_pickle_of_a_result_holds_only_the_columns_used(mixed, tmp_path, form):
    data = FORMS[form](mixed.with_columns(private=pl.lit("do not share this")), tmp_path)
    fit = lw.lm("y ~ z + g + x", data)
    results = [fit.best_subsets(), fit.summary("HC3"), fit.check(), fit.influence(), fit.explain()]
    kept = pickle.dumps(results)
    assert b"do not share" not in kept
    assert list(map(str, pickle.loads(kept))) == list(map(str, results))
    close(pickle.loads(kept)[0].model(2).residuals(), results[0].model(2).residuals())


@pytest.mark.parametrize("options", [{}, {"subset": "mpg > 12"}, {"by": "am"}])
def test_a_check_says_that_a_pickle_lacks_the_other_columns(mtcars, options):
    def notes(fit):
        return " ".join((fit[0] if "by" in options else fit).check().notes)

    fit = lw.lm("mpg ~ wt", mtcars, **options)
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(fit))))
    assert "pickled" not in notes(fit)
    assert "Not checked: anything in the data's other columns" in notes(twice)


def test_a_pickle_that_kept_every_column_checks_as_before(mtcars):
    fit = lw.lm("mpg ~ wt", {name: mtcars[name] for name in ("mpg", "wt")})
    assert str(pickle.loads(pickle.dumps(fit)).check()) == str(fit.check())
