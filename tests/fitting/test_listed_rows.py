import numpy as np
import pandas as pd
import pytest
from conftest import COURSE
from helpers import Pieces, close, refused

import leastwise as lw

ROWS = [9, 1, 1, 2, 5, 5, 5, 20]


def test_repeats_are_rs(mtcars):
    estimates = [line.split()[1:3] for line in COURSE["repeats"].splitlines()[1:]]
    close(lw.lm("mpg ~ wt", mtcars, subset=ROWS).tidy()[["estimate", "std_error"]], estimates, 1e-6)


def test_a_resample_is_the_same_as_its_rows_written_out(mixed):
    rows = np.sort(np.random.default_rng(0).integers(600, size=600))
    formula = "y ~ poly(z, 2) + x + g"
    written = lw.lm(formula, mixed[rows], weights="w")
    for source in (mixed, Pieces(mixed[:250], mixed[250:])):
        fit = lw.lm(formula, source, weights="w", subset=rows + 1)
        assert (
            str(fit.summary()).split("Residuals:")[1]
            == str(written.summary()).split("Residuals:")[1]
        )
        close(fit.influence(), written.influence(), 1e-7)
        close(fit.vcov(lw.Cluster("h")), written.vcov(lw.Cluster("h")), 1e-7)
        tests = (np.delete(x.check().tests, 1, axis=0) for x in (fit, written))  # not Durbin–Watson
        close(*tests, 1e-6)
        close(fit.update("~ . + h").coef, written.update("~ . + h").coef, 1e-7)


def test_labels(mtcars, data):
    labels = ["Valiant", "Fiat 128", "Merc 230", "Fiat 128"]
    want = lw.lm("mpg ~ wt", mtcars, subset=[6, 18, 9, 18]).coef
    for source in (mtcars, data / "mtcars.csv", pd.read_csv(data / "mtcars.csv", index_col=0)):
        close(lw.lm("mpg ~ wt", source, subset=labels).coef, want)
    close(lw.lm("mpg ~ wt", mtcars, subset=f"c{tuple(labels)}").coef, want)
    refused(lambda: lw.lm("mpg ~ wt", mtcars, subset=["Valient"]), "Did you mean 'Valiant'")


@pytest.mark.parametrize("start", [0, 100])
def test_a_pandas_index_holds_labels_and_not_numbers_from_1(mtcars, start):
    frame = pd.DataFrame(mtcars.to_dict(as_series=False), index=range(start, start + 32))
    chosen = frame[frame["cyl"] == 8]
    close(lw.lm("mpg ~ wt", frame, subset=chosen.index).coef, lw.lm("mpg ~ wt", chosen).coef)


def test_unclear_rows_are_refused():
    frame = pd.DataFrame({"y": [1, 2, 4, 3]}, index=list("aabc"))
    refused(lambda: lw.lm("y ~ 1", frame, subset=["a", "b"]), "label of 2 rows")
    refused(lambda: lw.lm("y ~ 1", frame, subset=[1, 1, 1, 1]), "true or false")
    refused(lambda: lw.lm("y ~ 1", frame, subset=[1, 0, 1, 1]), "true or false")


def test_copies_of_a_row_are_no_autocorrelation(mixed):
    rows = np.random.default_rng(0).integers(1, 601, size=600)
    check = lw.lm("y ~ x + ns(z, 5) + g + h", mixed, subset=rows).check()
    assert "autocorrelation" not in [finding.kind for finding in check.findings]
    assert any("repeats rows" in note for note in check.notes)
    assert np.isnan(check.tests["durbin_watson", "statistic"])
