"""The speed of fits by group, beside polars-ds. Name some benchmarks to run only those."""

import sys
import time

import numpy as np
import polars as pl
import polars_ds

import leastwise as lw
from benchmarks.tools import at_least, at_most, best_time, best_times, numeric_table

ROWS, GROUPS = 1_000_000, 10_000
PREDICTORS = [f"x{j}" for j in range(5)]
RIGHT = " + ".join(PREDICTORS)


def grouped_table():
    rng = np.random.default_rng(2)
    ids = rng.integers(GROUPS, size=ROWS)
    shocks = rng.standard_normal(GROUPS)[ids]
    return numeric_table(ROWS, 5).with_columns(pl.col("y") + pl.Series(shocks), id=ids)


def with_polars_ds(table):
    report = polars_ds.lin_reg_report(*PREDICTORS, target="y", add_bias=True).alias("report")
    return table.group_by("id").agg(report).explode("report").unnest("report")


def beside_polars_ds(work, table):
    """They take turns, from a frame to the table of tests. Every answer must agree."""

    def tidy():
        return lw.lm(f"y ~ {RIGHT}", table, by="id").tidy()

    theirs = with_polars_ds(table).with_columns(
        term=pl.col("features").replace("__bias__", "(Intercept)")
    )
    both = tidy().to_polars().join(theirs, on=["id", "term"])
    assert both.height == 6 * GROUPS
    np.testing.assert_allclose(both["estimate"], both["beta"], rtol=1e-8, atol=1e-11)
    np.testing.assert_allclose(both["std_error"], both["std_err"], rtol=1e-8)
    times = best_times(tidy, lambda: with_polars_ds(table), rounds=2)
    at_least(work, *times, 4, "polars-ds")


def batch():
    shuffled = grouped_table()
    for order, table in (("sorted", shuffled.sort("id")), ("shuffled", shuffled)):
        text = table.with_columns(id=pl.format("firm{}", "id"))
        for ids, data in (("integer", table), ("text", text)):
            beside_polars_ds(f"10,000 groups, {ids} ids, {order}", data)


def responses():
    table = numeric_table(ROWS, 7).rename({"x5": "u", "x6": "v"})
    times = best_times(
        lambda: lw.lm(f"cbind(y, u, v) ~ {RIGHT}", table).tidy(),
        lambda: lw.lm(f"y ~ {RIGHT}", table).tidy(),
        rounds=2,
    )
    at_most("3 responses", *times, 2, "a fit of one")


def other_paths():
    rng = np.random.default_rng(3)
    table = grouped_table().with_columns(
        f=pl.Series(list("abcd")).gather(rng.integers(4, size=ROWS)), c=rng.integers(10, size=ROWS)
    )

    def fit(formula=f"y ~ {RIGHT}", **options):
        return lw.lm(formula, table, by="id", **options)

    together = {
        "HC1": lambda: fit(vcov="HC1").tidy(),
        "a factor of 4 levels": lambda: fit(f"y ~ {RIGHT} + f").tidy(),
        "`predict` for every row": lambda: fit().predict(table),
    }
    one_at_a_time = {
        "`poly(x0, 2)`": lambda: fit("y ~ poly(x0, 2) + x1").tidy(),
        "clustered errors": lambda: fit(vcov=lw.Cluster("c")).tidy(),
        "`predict` with intervals": lambda: fit().predict(table, "confidence"),
    }
    for work, run in together.items():
        print(f"| 10,000 groups, {work} | {best_time(run, repeats=2):.2f} s | | | |", flush=True)
    for work, run in one_at_a_time.items():
        start = time.perf_counter()
        run()
        print(f"| 10,000 groups, {work} | {time.perf_counter() - start:.1f} s | | | |", flush=True)


if __name__ == "__main__":
    print("| Work | Measured | Target | | Times |\n| --- | --- | --- | --- | --- |")
    for benchmark in (batch, responses, other_paths):
        if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            benchmark()
