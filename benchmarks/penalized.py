"""The speed of a cross-validated lasso, beside scikit-learn and glmnet."""

import tempfile
import timeit
from pathlib import Path

import numpy as np
from sklearn.linear_model import Lasso, LassoCV

import leastwise as lw
from benchmarks.tools import at_least, best_time, numeric_table, run_r


def with_glmnet(table):
    with tempfile.TemporaryDirectory() as folder:
        table.to_numpy().T.tofile(path := Path(folder) / "table")
        seconds = run_r(f"""
            suppressMessages(library(glmnet))
            d <- matrix(readBin("{path}", "double", {table.height * table.width}), {table.height})
            x <- d[, -ncol(d)]
            cat(system.time(cv.glmnet(x, d[, ncol(d)], nfolds = 10))[["elapsed"]])""")
    return seconds and seconds[0]


def beside_peers(work, table):
    """All try 100 penalties. The peers start from a ready matrix, and leastwise from the frame."""
    x, y = table.drop("y").to_numpy(), table["y"].to_numpy()
    fit, scales = lw.lasso("y ~ .", table), x.std(axis=0)
    theirs = Lasso(fit.penalty, precompute=True, tol=1e-12, max_iter=100_000).fit(x / scales, y)
    np.testing.assert_allclose(fit.coef.values()[1:], theirs.coef_ / scales, atol=1e-7)
    ours = best_time(lambda: lw.lasso("y ~ .", table))
    peer = min(timeit.repeat(lambda: LassoCV(cv=10).fit(x, y), repeat=2, number=1))
    at_least(work, ours, peer, 5, "LassoCV")
    if seconds := with_glmnet(table):
        at_least(work, ours, seconds, 5, "cv.glmnet")


if __name__ == "__main__":
    print("| Work | Measured | Target | | Times |\n| --- | --- | --- | --- | --- |")
    beside_peers("10-fold lasso, 100,000 × 100, 10 real", numeric_table(100_000, 100, real=10))
    beside_peers("The same, all real and correlated", numeric_table(100_000, 100, overlap=0.5))
