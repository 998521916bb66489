"""Each speed target, against a yardstick timed in the same run. Name some to run only those."""

import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
from matplotlib import pyplot

import leastwise as lw
from benchmarks.tools import (
    at_least,
    at_most,
    best_time,
    best_times,
    factor_table,
    floor_of,
    formula_for,
    numeric_table,
    run_r,
)


def fitting(data, formula="y ~ ."):
    return lambda: lw.lm(formula, data).tidy()


def dense(scratch):
    for rows, columns, limit in ((2_000_000, 20, 2.0), (100_000, 300, 1.25)):
        table = numeric_table(rows, columns)
        floor, *ours = best_times(floor_of(table), fitting(table), fitting(table.to_pandas()))
        for library, time in zip(("Polars", "pandas"), ours, strict=True):
            at_most(f"{rows:,} × {columns} from {library}", time, floor, limit, "floor")


def collinear(scratch):
    table = numeric_table(2_000_000, 20, overlap=1 - 1e-5)
    condition = np.linalg.cond(table.drop("y").head(50_000).to_numpy())
    at_most(
        f"2,000,000 × 20, condition number {condition:.0e}",
        *best_times(fitting(table), floor_of(table)),
        8,
        "floor",
    )


def small(scratch):
    import statsmodels.formula.api as smf

    table = numeric_table(200, 3)
    frame, formula = table.to_pandas(), formula_for(table)

    def many(work):
        return lambda: [str(work().summary()) for _ in range(20)]

    theirs, *ours = best_times(
        many(lambda: smf.ols(formula, frame).fit()),
        many(lambda: lw.lm(formula, table)),
        many(lambda: lw.lm(formula, frame)),
        pause=0,
    )
    for library, time in zip(("Polars", "pandas"), ours, strict=True):
        work = f"200 × 3 from {library}, with the printed summary"
        at_least(work, time / 20, theirs / 20, 8, "statsmodels")


def factors(scratch):
    import pyfixest

    table = factor_table()
    frame, formula = table.to_pandas(), formula_for(table)
    peer = best_time(lambda: pyfixest.feols(formula, frame, vcov="iid").tidy(), repeats=2)
    for library, data in (("Polars", table), ("pandas", frame)):
        at_least(
            f"500,000 rows, factors of 200 and 20 levels, from {library}",
            best_time(fitting(data)),
            peer,
            20,
            "pyfixest",
        )


def files(scratch):
    parquet, csv = scratch / "table.parquet", scratch / "table.csv"
    numeric_table(2_000_000, 20).write_parquet(parquet)
    at_most(
        "2,000,000 × 20 from Parquet",
        *best_times(fitting(parquet), lambda: pl.read_parquet(parquet)),
        1.5,
        "reading it",
    )
    for kind, table, digits in (
        ("numbers", numeric_table(470_000, 10), None),
        ("short numbers and text", factor_table(1_700_000), 4),
    ):
        table.write_csv(csv, float_precision=digits)
        work = f"{csv.stat().st_size / 1e6:.0f} MB CSV of {kind}"
        at_most(work, *best_times(fitting(csv), lambda: pl.read_csv(csv)), 2, "reading it")


def start_up(scratch):
    csv = scratch / "small.csv"
    numeric_table(200, 3).write_csv(csv)
    formula = "y ~ x0 + x1 + x2"
    script = (
        f"import pandas, statsmodels.formula.api as smf; print(smf.ols({formula!r}, "
        f"pandas.read_csv({str(csv)!r})).fit().summary())"
    )
    # Both sides get compiled bytecode, as they have once installed.
    environment = os.environ | {
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(scratch / "bytecode"),
    }

    def process(*command):
        return lambda: subprocess.run(command, check=True, capture_output=True, env=environment)

    times = best_times(
        process(Path(sys.executable).with_name("leastwise"), "fit", formula, csv),
        process(sys.executable, "-c", script),
        pause=0,
    )
    at_least("`leastwise fit` on a small CSV, whole process", *times, 2.5, "a statsmodels script")


def diagnostics(scratch):
    matplotlib.use("agg")
    from matplotlib import pyplot

    table = numeric_table(1_000_000, 10)
    large, few = lw.lm("y ~ .", table), lw.lm("y ~ .", table.head(1000))
    at_most(
        "`influence()` on 1,000,000 × 10", *best_times(large.influence, fitting(table)), 10, "a fit"
    )

    def drawing(fit):
        return lambda: (fit.plot().savefig(io.BytesIO(), format="png"), pyplot.close())

    at_most(
        "`plot()` of 1,000,000 × 10 as PNG",
        *best_times(drawing(large), drawing(few), rounds=1),
        4,
        "1,000 rows",
    )
    table = numeric_table(2_000_000, 20)
    fit = lw.lm("y ~ .", table)
    at_most(
        "HC3 on 2,000,000 × 20",
        *best_times(lambda: fit.tidy(vcov="HC3"), fitting(table)),
        6,
        "a fit",
    )


def in_r(scratch, table, work, repeats):
    table.write_csv(scratch / "r.csv")
    timing = f"min(replicate({repeats}, system.time({work})[['elapsed']]))"
    times = run_r(f"library(leaps); d <- read.csv('{scratch / 'r.csv'}'); cat({timing})")
    if times is None:
        print("R with leaps was not found, so a comparison is left out.", file=sys.stderr)
    return times


def selection(scratch):
    table = numeric_table(20_000, 40, real=3)
    if theirs := in_r(scratch, table, "step(lm(y ~ ., d), trace = 0)", 1):
        at_least(
            "Fit and `step()` on 20,000 × 40",
            best_time(lambda: lw.lm("y ~ .", table).step()),
            theirs[0],
            100,
            "R",
        )
    for kind, real, overlap in (
        ("3 real", 3, 0),
        ("all noise", 0, 0),
        ("all real", 30, 0),
        ("10 real, correlated", 10, 0.5),
    ):
        subsets(
            scratch, f"30 predictors, {kind}", numeric_table(1_000, 30, real=real, overlap=overlap)
        )
    noise = numeric_table(500, 25, real=0)
    subsets(
        scratch, "25 equally strong predictors", noise.with_columns(y=pl.sum_horizontal(pl.all()))
    )
    few, many = (lw.lm("y ~ .", numeric_table(100, count, real=5)) for count in (500, 2_000))
    times = (best_time(lambda fit=fit: fit.step("forward", "bic"), 2) for fit in (many, few))
    at_most("Forward `step` among 2,000 columns of 100 rows", *times, 4, "500 columns")


def subsets(scratch, kind, table):
    if theirs := in_r(scratch, table, "summary(regsubsets(y ~ ., d, nvmax = 30))", 3):
        ours = best_time(lambda: lw.lm("y ~ .", table).best_subsets())
        at_most(f"Best subsets of {kind}", ours, theirs[0], 1, "leaps")


def with_factor(rows, levels):
    codes = np.random.default_rng(5).integers(levels, size=rows)
    names = pl.Series([f"level {i}" for i in range(levels)])
    return numeric_table(rows, 5).with_columns(pl.col("y") + np.sin(codes), f=names.gather(codes))


def levels(scratch):
    table = with_factor(1_000_000, 4)
    times = best_times(fitting(table), fitting(table.drop("f")), rounds=3)
    at_most("1,000,000 × 5, and a text factor of 4 levels", *times, 2.5, "the fit without it")
    table = with_factor(20_000, 1_000)
    fit, yardstick = lw.lm("y ~ .", table), best_time(fitting(table), 3)
    for name, work in {
        "check()": fit.check,
        "influence()": fit.influence,
        "plot()": lambda: as_png(fit.plot()),
        "report()": lambda: fit.report(scratch / "report.html"),
    }.items():
        at_most(
            f"`{name}` with 1,000 levels, 20,000 rows", best_time(work, 1), yardstick, 5, "a fit"
        )
    fit = lw.lm("y ~ .", with_factor(3_000, 300))
    at_most("`pairwise` of 300 levels", best_time(lambda: fit.pairwise("f"), 2), 1, 2.2, "a second")


def as_png(figure):
    figure.savefig(io.BytesIO(), format="png")
    pyplot.close(figure)


def plots(scratch):
    table = numeric_table(100, 17)
    fit, wide = lw.lm("y ~ x0 + x1 + x2", table), lw.lm("y ~ .", table)

    def bare():
        figure, axes = pyplot.subplots(2, 2, figsize=(9.2, 7.4))
        for ax in axes.flat:
            ax.scatter(table["x0"], table["y"])
        as_png(figure)

    works = {
        "`plot()` of 100 rows as PNG": (lambda: as_png(fit.plot()), 2),
        "`plot_partial()` of 17 columns": (lambda: as_png(wide.plot_partial()), 6.5),
        "`report()` of 100 rows": (lambda: fit.report(scratch / "report.html"), 3.6),
    }
    floor, *times = best_times(bare, *(work for work, _ in works.values()), rounds=1)
    for (name, (_, limit)), time in zip(works.items(), times, strict=True):
        at_most(name, time, floor, limit, "four bare scatter plots")


if __name__ == "__main__":
    every = [dense, collinear, small, factors, files, start_up, diagnostics, selection]
    every += [levels, plots]
    matplotlib.use("agg")
    print("| Work | Measured | Target | | Times |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for benchmark in every:
            if benchmark.__name__ in sys.argv[1:] or len(sys.argv) == 1:
                benchmark(Path(folder))
