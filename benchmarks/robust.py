"""Robust fits beside R's, from a frame to the standard errors, which must agree."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.tools import at_least, best_time, formula_for, numeric_table, run_r


def beside_r(path, method, rows, peer, call, factor):
    """One row in twenty has an error ten times as wide, and off to one side."""
    rng, table = np.random.default_rng(1), numeric_table(rows, 5)
    wild = (rng.random(rows) < 0.05) * rng.normal(10, 10, rows)
    table, formula = table.with_columns(pl.col("y") + wild), formula_for(table)
    table.to_numpy().T.tofile(path)

    def tidy():
        return lw.rlm(formula, table, method=method).tidy()

    ours = best_time(tidy, 3)
    theirs, *answers = run_r(f"""suppressMessages(library({peer}))
        d <- as.data.frame(matrix(readBin('{path}', 'double', {6 * rows}), ncol = 6))
        names(d) <- c(paste0('x', 0:4), 'y'); t <- c()
        for (i in 1:3) t[i] <- system.time(found <- coef(summary({call}({formula}, d))))[[3]]
        cat(min(t), found[, 1:2])""")
    found = np.asarray(tidy())[:, :2].T.ravel()
    np.testing.assert_allclose(found, answers, rtol=1e-3)
    at_least(f"{method}, {rows:,} rows", min(ours, best_time(tidy, 3)), theirs, factor, call)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        beside_r(Path(folder) / "rows", "huber", 1_000_000, "MASS", "rlm", 3)
        beside_r(Path(folder) / "rows", "mm", 100_000, "robustbase", "lmrob", 2)
