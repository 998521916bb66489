"""Whole pieces of work as users do them, each set beside the least that it could cost.

Give names to run only some: parquet, row, groups, levels, csv, wide.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.linear_model import LinearRegression

import leastwise as lw
from benchmarks.tools import at_most, best_times, floor_of, formula_for, numeric_table

NUMERIC = "y ~ x0 + x1 + x2 + x3 + x4"


def table_with_text(rows, levels=20, firms=1000, seed=0):
    rng = np.random.default_rng(seed + 1)
    names = pl.Series([f"region {number}" for number in range(levels)])
    return numeric_table(rows, 5, seed).with_columns(
        region=names.gather(rng.integers(levels, size=rows)), firm=rng.integers(firms, size=rows)
    )


def parquet(folder):
    for number in range(10):
        table_with_text(2_000_000, seed=number).write_parquet(folder / f"{number}.parquet")
    files = folder / "*.parquet"

    def scan(*unused):
        query = pl.scan_parquet(files).drop(*unused).max()
        return lambda: query.collect(engine="streaming")

    def summary(formula, **options):
        return lambda: str(lw.lm(formula, files, **options).summary())

    times = best_times(summary(NUMERIC), scan("region", "firm"), rounds=2)
    at_most("Printed summary, 20,000,000 rows of Parquet", *times, 3.5, "a scan")
    times = best_times(summary(f"{NUMERIC} + region", vcov=lw.Cluster("firm")), scan(), rounds=2)
    at_most("The same with a text factor and clustered errors", *times, 5, "a scan")


def row(_):
    table = table_with_text(1000)
    fit, new = lw.lm(f"{NUMERIC} + region", table), table.drop("y", "firm").row(0, named=True)
    matrix = table.drop("y", "firm").to_dummies("region", drop_first=True).to_numpy()
    peer, first = LinearRegression().fit(matrix, table["y"]), matrix[:1]
    times = best_times(
        lambda: [fit.predict(new) for _ in range(1000)],
        lambda: [peer.predict(first) for _ in range(1000)],
        pause=0,
    )
    at_most("1,000 calls of `predict` for one row as a dict", *times, 1, "scikit-learn")


def groups(_):
    table = table_with_text(1_000_000, firms=10_000)

    def fits(formula=NUMERIC, **options):
        return lw.lm(formula, table, by="firm", **options)

    works = {
        "CR1": lambda: fits(vcov=lw.Cluster("region", "CR1")).tidy(),
        "CR2, the default for their 20 clusters": lambda: fits(vcov=lw.Cluster("region")).tidy(),
        "`poly`": lambda: fits("y ~ poly(x0, 2) + x1 + x2 + x3").tidy(),
        "intervals": lambda: fits().predict(table, "prediction"),
    }
    for name, work in works.items():
        times = best_times(work, lambda: fits().tidy(), rounds=1)
        at_most(f"10,000 groups with {name}", *times, 5, "the plain fit by group")


def levels(_):
    formula = f"{NUMERIC} + region"
    large, small = table_with_text(1_000_000, 500), table_with_text(10_000, 500)
    times = best_times(
        lambda: lw.lm(formula, large).tidy(vcov=lw.NeweyWest()),
        lambda: lw.lm(formula, large).tidy(),
        rounds=1,
    )
    at_most("Newey–West, 1,000,000 rows and 500 levels", *times, 10, "a fit")
    times = best_times(
        lambda: lw.lasso(formula, small), lambda: lw.lm(formula, small).tidy(), rounds=1
    )
    at_most("The lasso, 10,000 rows and 500 levels", *times, 10, "a fit")


def csv(folder):
    table_with_text(770_000).write_csv(path := folder / "table.csv")
    times = best_times(
        lambda: lw.lm(f"{NUMERIC} + region", path).tidy(), lambda: pl.read_csv(path), rounds=2
    )
    at_most("A 100 MB CSV with text", *times, 2, "reading it")


def wide(_):
    table = numeric_table(100_000, 300)
    times = best_times(lambda: lw.lm(formula_for(table), table).tidy(), floor_of(table), rounds=2)
    at_most("100,000 × 300", *times, 1.25, "one matrix product")


if __name__ == "__main__":
    print("| Work | Measured | Target | | Times |\n" + "| --- " * 5 + "|")
    for work in (parquet, row, groups, levels, csv, wide):
        if work.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as name:
                work(Path(name))
