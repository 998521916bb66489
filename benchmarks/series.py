"""Instruments and lags beside fixest on 2 threads, from a frame to the table of coefficients."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.panels import TERMS, panel
from benchmarks.tools import at_least, best_time, r_frame, run_r

OTHERS = "x1 + x2 + x3 + x4"
KEYS = {"unit": "worker", "time": "year"}


def with_instruments(table):
    noise = np.random.default_rng(1).standard_normal((2, table.height))
    return table.with_columns(z1=pl.col("x0") + noise[0], z2=pl.col("x0") / 2 + noise[1])


def beside_fixest(work, table, formula, factor, folder, **keys):
    def tidy():
        return lw.lm(formula, table.clone(), **keys).tidy()

    ours = best_time(tidy, 4)
    ids = "~ worker + year" if keys else "NULL"
    theirs, *answers = run_r(f"""suppressMessages(library(fixest)); t <- c()
        {r_frame(table, folder)}
        while (length(t) < 5 && sum(t) < 4) t <- c(t, system.time(found <- coeftable(feols(
            {formula}, d, panel.id = {ids}, vcov = 'iid', nthreads = 2, notes = FALSE
        )))[['elapsed']])
        cat(min(t), sprintf('%.15g', found[, 1:2]))""")
    found = tidy()
    np.testing.assert_allclose([*found["estimate"], *found["std_error"]], answers, 1e-5, 1e-9)
    at_least(work, min(ours, best_time(tidy, 4)), theirs, factor, "fixest")


if __name__ == "__main__":
    table = with_instruments(panel("random").drop("firm"))
    shuffled = table.sample(fraction=1, shuffle=True, seed=0)
    lagged = f"y ~ {TERMS.replace('x0', 'l(x0, 0:3)')} | worker + year"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        beside_fixest("Two instruments", table, f"y ~ {OTHERS} | x0 ~ z1 + z2", 10, folder)
        absorbed = f"y ~ {OTHERS} | worker + year | x0 ~ z1 + z2"
        beside_fixest("The same with worker and year effects", table, absorbed, 5, folder)
        beside_fixest("Lags 0 to 3 with those effects", table, lagged, 2, folder, **KEYS)
        beside_fixest("The same, shuffled", shuffled, lagged, 1, folder, **KEYS)
