"""The speed of standard errors and slopes, beside R's. Name some to run only those."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.panels import panel
from benchmarks.tools import at_least, at_most, best_time, best_times, numeric_table, run_r

FORMULA = "y ~ x0 + x1 + x2 + x3 + x4"


def clustered_table(rows, clusters):
    rng = np.random.default_rng(2)
    ids = rng.integers(clusters, size=rows)
    shocks = rng.standard_normal(clusters)[ids]
    return numeric_table(rows, 5).with_columns(pl.col("y") + pl.Series(shocks), id=ids)


def beside_r(
    scratch,
    work,
    table,
    kind,
    peer,
    call,
    factor,
    *,
    rounds=1,
    repeats=1,
    rtol=1e-7,
    formula=FORMULA,
    time=None,
):
    """R and leastwise take turns, from a frame to the standard errors, which must agree."""
    table.write_csv(scratch / "r.csv")
    kinds = ", ".join("'character'" if x == pl.String else "NA" for x in table.dtypes)
    code = f"""suppressMessages(library({peer}))
        d <- read.csv('{scratch / "r.csv"}', colClasses = c({kinds})); f <- {formula}
        times <- numeric({repeats})
        for (i in seq_along(times)) times[i] <- system.time(errors <- {call})[['elapsed']]
        cat(min(times), sprintf('%.15g', errors))"""

    def tidy():
        return lw.lm(formula, table, time=time).tidy(vcov=kind)

    ours, theirs = [], []
    for _ in range(rounds):
        if (answers := run_r(code)) is None:
            print(f"R with {peer} was not found, so a comparison is left out.", file=sys.stderr)
            return
        theirs.append(answers[0])
        ours.append(best_time(tidy))
    np.testing.assert_allclose(tidy()["std_error"], answers[1:], rtol=rtol)
    at_least(work, min(ours), min(theirs), factor, peer)


def clustered(scratch):
    shuffled = clustered_table(1_000_000, 10_000)
    call = "se(feols(f, d, cluster = ~id, nthreads = 2))"
    for order, table in (("shuffled", shuffled), ("sorted", shuffled.sort("id"))):
        text = table.with_columns(id=pl.format("firm{}", "id"))
        for ids, data in (("integer", table), ("text", text)):
            work = f"CR1, 1,000,000 rows, 10,000 clusters, {ids} ids, {order}"
            beside_r(scratch, work, data, lw.Cluster("id"), "fixest", call, 3, rounds=2, repeats=7)


def driscoll_kraay(scratch):
    table, kind = panel("random").drop("firm"), lw.DriscollKraay(2)
    work = "Driscoll–Kraay, 1,000,000 rows, worker effects"
    uncorrected = "ssc(K.adj = FALSE, G.adj = FALSE)"
    call = f"se(feols(f, d, vcov = DK(2) ~ year, ssc = {uncorrected}, nthreads = 2))"
    model = {"formula": f"{FORMULA} | worker", "time": "year"}
    beside_r(scratch, work, table, kind, "fixest", call, 3, rounds=2, repeats=7, **model)


def cr2(scratch):
    table, kind = clustered_table(100_000, 200), lw.Cluster("id", kind="CR2")
    call = "lm_robust(f, d, clusters = id)$std.error"
    beside_r(scratch, "CR2, 100,000 rows, 200 clusters", table, kind, "estimatr", call, 100)


def bootstrap(scratch):
    table, kind = numeric_table(10_000, 5), lw.Bootstrap(2_000)
    work, call = "2,000 resamples of 10,000 rows", "sqrt(diag(vcovBS(lm(f, d), R = 2000)))"
    beside_r(scratch, work, table, kind, "sandwich", call, 20, rounds=2, rtol=0.1)


def slopes(scratch):
    table = numeric_table(1_000_000, 3).rename({"x0": "x", "x1": "z", "x2": "w"})
    levels = pl.Series(list("abcd")).gather(np.random.default_rng(4).integers(4, size=table.height))
    table, formula = table.with_columns(f=levels), "y ~ x * f + poly(z, 2) + w"
    fit = lw.lm(formula, table)
    times = best_times(fit.slopes, lambda: lw.lm(formula, table).tidy(), rounds=2)
    at_most(f"All slopes of `{formula}`, 1,000,000 rows", *times, 5, "a fit")


def large_factor(scratch):
    table = clustered_table(200_000, 1_000)
    table = table.with_columns(other=np.random.default_rng(3).integers(50, size=table.height))
    formula = f"{FORMULA} + factor(id)"
    fit = lw.lm(formula, table)
    for by, text in (("id", "that factor"), ("other", "50 other groups")):
        times = best_times(
            lambda by=by: fit.tidy(vcov=lw.Cluster(by)),
            lambda: lw.lm(formula, table).tidy(),
            rounds=2,
        )
        at_most(f"CR1, 200,000 rows, a factor of 1,000 levels, by {text}", *times, 5, "a fit")


if __name__ == "__main__":
    print("| Work | Measured | Target | | Times |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in (clustered, driscoll_kraay, cr2, bootstrap, slopes, large_factor):
            if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                benchmark(Path(folder))
