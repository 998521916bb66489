import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from helpers import FORMULA, Pieces, close, refused
from sklearn import metrics

import leastwise as lw


@pytest.mark.parametrize("fitter", [lw.lm, lw.ridge, lw.rlm])
@pytest.mark.parametrize("weights", [None, "w"])
def test_score_is_scikit_learns(mixed, fitter, weights):
    fit, new = fitter("log(y) ~ x + g + offset(z / 50)", mixed.head(300)), mixed.tail(300)
    new = new.with_columns(pl.when(pl.col("z") < 8).then("y"))
    known = new.drop_nulls()
    pair, w = (np.log(known["y"]), fit.predict(known)), weights and known[weights]
    measures = metrics.root_mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    want = [*(measure(*pair, sample_weight=w) for measure in measures), known.height]
    for source in (new, Pieces(*new.iter_slices(41)), dd.from_pandas(new.to_pandas(), 3)):
        close(fit.score(source, weights=weights), want)


def test_new_rows_are_coded_as_the_fit_coded_them(mixed, tmp_path):
    fit = lw.lm(FORMULA, mixed)
    close(fit.model_matrix(), lw.model_matrix(FORMULA, mixed))
    fit.save(tmp_path / "m.json")
    mixed.head(9).drop("y").write_csv(tmp_path / "new.csv")
    few = lw.load(tmp_path / "m.json").model_matrix(tmp_path / "new.csv")
    assert few.columns == list(fit.coef) and few.rows == list("12345679")
    close(few, fit.model_matrix().head(8))


def test_augment_keeps_every_new_row(mixed):
    fit, new = lw.lm("y ~ x + z | h", mixed.head(300)), mixed.tail(100)
    for frame in (fit.augment(new), fit.augment(new.lazy()).collect()):
        close(frame["fitted"], fit.predict(new))
        close(frame["residual"], new["y"] - fit.predict(new))
    bare = new.drop("y").with_columns(fitted=0).to_pandas()
    assert list(fit.augment(bare)) == [*bare, ".fitted"]
    close(fit.augment(dd.from_pandas(bare, 2)).compute()[".fitted"], fit.predict(new))


def test_an_unseen_level_can_be_nan(plain):
    new = {"wt": [3, 3, 3], "hp": [99, 99, None], "cyl": [5, 6, 4], "mpg": [20, 21, 22]}
    seen = plain.predict({"wt": 3, "hp": 99, "cyl": 6}, "prediction")
    gap = np.full((1, 3), np.nan)
    close(plain.predict(new, "prediction", unseen="nan"), np.vstack([gap, seen, gap]))
    close(plain.score(new, unseen="nan")["mae"], abs(21 - seen["fit"][0]))
    close(plain.augment(new, unseen="nan")["fitted"], [np.nan, seen["fit"][0], np.nan])
    for method in (plain.predict, plain.score, plain.augment, plain.model_matrix):
        refused(lambda method=method: method(new), "'5'", "row 1")


def test_what_cannot_be_scored(plain, mtcars):
    refused(lambda: plain.score(mtcars.drop("mpg")), "mpg", "new data")
    refused(lambda: plain.score(mtcars.head(0)), "No row")
    logged = plain.update("log(.) ~ .")
    refused(lambda: logged.score(mtcars.with_columns(mpg=0)), "log(mpg) is infinite", "Mazda")
