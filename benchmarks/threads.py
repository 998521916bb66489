"""The gain from more cores: the same work, with the process confined to 1, 4 and 16 of them.

It needs Linux. Give other numbers of cores as arguments, or names of work to run only those.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.tools import best_time, factor_table, formula_for, numeric_table

NUMERIC = "y ~ x0 + x1 + x2 + x3 + x4"
ROWS = 4_000_000


@functools.cache
def messy_table(rows):
    """With weights, clusters, a factor of text, and one value in fifty missing."""
    rng = np.random.default_rng(2)
    regions = pl.Series([f"region {number}" for number in range(20)])
    return numeric_table(rows, 5).with_columns(
        pl.when(pl.Series(rng.random(rows) > 0.02)).then(pl.col("x1")),
        region=regions.gather(rng.integers(20, size=rows)),
        firm=rng.integers(10_000, size=rows),
        w=rng.uniform(0.5, 1.5, rows),
    )


def works(folder):
    """For each piece of work, a function that prepares its data and returns the call to time."""
    formula = f"{NUMERIC} + region"

    def plain(rows, columns, vcov=None):
        table = numeric_table(rows, columns)
        return lambda: lw.lm(formula_for(table), table).tidy(vcov=vcov)

    def on(table, work):
        return lambda: work(table)

    def messy(work, rows=ROWS):
        return lambda: on(messy_table(rows), work)

    def fit(data, **options):
        return lw.lm(formula, data, weights="w", **options)

    return {
        "4,000,000 × 20": lambda: plain(ROWS, 20),
        "1,000,000 × 80": lambda: plain(1_000_000, 80),
        "100,000 × 300": lambda: plain(100_000, 300),
        "100,000 × 300 with HC3": lambda: plain(100_000, 300, "HC3"),
        "50,000 × 700": lambda: plain(50_000, 700),
        "4,000,000 rows, a factor, weights and missing values": messy(
            lambda data: fit(data).tidy()
        ),
        "The same with HC3": messy(lambda data: fit(data, vcov="HC3").tidy()),
        "The same with clusters": messy(lambda data: fit(data, vcov=lw.Cluster("firm")).tidy()),
        "The same with `check`": messy(lambda data: fit(data).check()),
        "The same with intervals": messy(lambda data: fit(data).predict(data, "confidence")),
        "Absorbed effects": messy(lambda data: lw.lm(f"{NUMERIC} | firm + region", data).tidy()),
        "10,000 groups": messy(lambda data: lw.lm(NUMERIC, data, by="firm").tidy()),
        "Logistic": messy(lambda data: lw.glm("I(y > 1) ~ x0 + x1 + x2", data, family="binomial")),
        "Random intercepts": messy(lambda data: lw.lmer(f"{NUMERIC} + (1 | firm)", data).tidy()),
        "MM, 1,000,000 rows": messy(lambda data: lw.rlm(NUMERIC, data).tidy(), 1_000_000),
        "2,000 resamples of 50,000 rows": messy(
            lambda data: lw.lm(NUMERIC, data, vcov=lw.Bootstrap(2000)).tidy(), 50_000
        ),
        "The lasso, 20,000 rows and 220 levels": lambda: on(
            factor_table(20_000), lambda data: lw.lasso(formula_for(data), data)
        ),
        "Summary from Parquet, 16,000,000 rows": lambda: on(
            folder / "*.parquet", lambda data: str(fit(data).summary())
        ),
        "A 120 MB CSV": lambda: on(folder / "table.csv", lambda data: fit(data).tidy()),
    }


def timed_on(cores, folder, names):
    """The times from a new process, whose libraries all see only so many cores."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.threads", "--child", folder, *names],
        preexec_fn=lambda: os.sched_setaffinity(0, chosen),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


def compare(arguments):
    counts = [int(x) for x in arguments if x.isdecimal()] or [1, 4, 16]
    counts = [count for count in counts if count <= len(os.sched_getaffinity(0))]
    with tempfile.TemporaryDirectory() as folder:
        table = messy_table(ROWS)
        table.head(770_000).write_csv(Path(folder, "table.csv"))
        for number in range(4):
            table.sample(ROWS, shuffle=True, seed=number).write_parquet(
                f"{folder}/{number}.parquet"
            )
        names = [x for x in arguments if not x.isdecimal()]
        times = [timed_on(count, folder, names) for count in counts]
    print("| Work | " + " | ".join(map(str, counts)) + " |\n| --- " + "| --: " * len(counts) + "|")
    for name, first in times[0].items():
        gains = (f"{first / each[name]:.1f} ×" for each in times[1:])
        print(" | ".join([f"| {name}", f"{1000 * first:,.0f} ms", *gains]) + " |")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        wanted = sys.argv[3:] or [""]
        found = {
            name: best_time(prepare(), repeats=2)
            for name, prepare in works(Path(sys.argv[2])).items()
            if any(part in name for part in wanted)
        }
        print(json.dumps(found))
    else:
        compare(sys.argv[1:])
