"""leastwise beside its peers: the time and peak memory of a fit, and whether the answers agree.

Each fit runs in a process of its own, from a frame in memory to a table of coefficients. R's `lm`
and fixest take part where they are installed. `--chart FILE` also draws the times.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.tools import (
    factor_table,
    formula_for,
    in_new_process,
    numeric_table,
    peak_megabytes,
    run_r,
)

TABLES = {
    "2,000,000 × 20": lambda: numeric_table(2_000_000, 20),
    "100,000 × 300": lambda: numeric_table(100_000, 300),
    "500,000 rows, factors of 200 and 20 levels": factor_table,
}
COMPARED = ["x0", "x1", "x2", "x3", "x4"]  # the slopes that every table has


# Each takes a Polars frame, and returns the work to time. That gives the compared slopes.
def with_leastwise(table):
    import leastwise as lw

    formula = formula_for(table)
    return lambda: lw.lm(formula, table).tidy()["estimate"][1:6]


def with_statsmodels(table):
    import statsmodels.formula.api as smf

    frame, formula = table.to_pandas(), formula_for(table)

    def work():
        result = smf.ols(formula, frame).fit()
        result.conf_int()
        return result.params[COMPARED]

    return work


def with_pyfixest(table):
    import pyfixest

    frame, formula = table.to_pandas(), formula_for(table)
    return lambda: pyfixest.feols(formula, frame, vcov="iid").tidy()["Estimate"][COMPARED]


def with_polars_ds(table):
    import polars_ds

    def work():
        coded = _with_dummies(table)
        predictors = [name for name in coded.columns if name != "y"]
        report = polars_ds.lin_reg_report(*predictors, target="y", add_bias=True)
        return coded.select(report).unnest(pl.all())["beta"][:5]

    return work


def with_scikit_learn(table):
    from sklearn.linear_model import LinearRegression

    def work():
        coded = _with_dummies(table)
        return LinearRegression().fit(coded.drop("y").to_numpy(), coded["y"].to_numpy()).coef_[:5]

    return work


def _with_dummies(table):
    factors = [name for name, kind in table.schema.items() if kind == pl.String]
    return table.to_dummies(factors, drop_first=True).cast(pl.Float64) if factors else table


IN_PYTHON = {
    "leastwise": with_leastwise,
    "polars-ds": with_polars_ds,
    "scikit-learn": with_scikit_learn,
    "pyfixest": with_pyfixest,
    "statsmodels": with_statsmodels,
}
IN_R = {
    "R fixest": "fixest::coeftable(fixest::feols({formula}, d, vcov = 'iid', nthreads = 0))",
    "R lm": "coef(summary(lm({formula}, d)))",
}


def measure(library, path):
    """The least of up to five runs, but no more than fit in ten seconds."""
    work, times = IN_PYTHON[library](pl.read_parquet(path)), []
    while len(times) < 5 and sum(times) < 10:
        time.sleep(0.2)
        start = time.perf_counter()
        slopes = work()
        times.append(time.perf_counter() - start)
    print(json.dumps([min(times), peak_megabytes(), *map(float, slopes)]))


def measure_in_r(library, table, folder):
    """The columns travel as raw doubles and lines of text, which base R reads quickly."""
    reads = []
    for column in table:
        path = folder / column.name
        if column.dtype == pl.String:
            path.write_text("\n".join(column) + "\n")
            reads.append(f"{column.name} = readLines('{path}')")
        else:
            column.to_numpy().tofile(path)
            reads.append(f"{column.name} = readBin('{path}', 'double', {table.height})")
    return run_r(f"""
        d <- data.frame({", ".join(reads)})
        times <- c()
        while (length(times) < 5 && sum(times) < 10) {{
          took <- system.time(found <- {IN_R[library].format(formula=formula_for(table))})
          times <- c(times, took[['elapsed']])
        }}
        peak <- gsub('[^0-9]', '', grep('VmHWM', readLines('/proc/self/status'), value = TRUE))
        cat(format(c(min(times), as.numeric(peak) / 1024, found[2:6, 1]), digits = 17))
    """)


def compare(make_table):
    """For each library: seconds, megabytes, then the slopes."""
    with tempfile.TemporaryDirectory() as name:
        folder, table = Path(name), make_table()
        table.write_parquet(path := folder / "table.parquet")
        results = {
            library: json.loads(in_new_process("benchmarks.peers", "--measure", library, path))
            for library in IN_PYTHON
        }
        results |= {library: measure_in_r(library, table, folder) for library in IN_R}
    results = {library: result for library, result in results.items() if result}
    for library, result in results.items():
        np.testing.assert_allclose(result[2:], results["leastwise"][2:], 1e-8, err_msg=library)
    return results


def draw(every, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3), layout="constrained")
    for ax, (work, results) in zip(figure.subplots(1, len(every)), every.items(), strict=True):
        seconds = {library: result[0] for library, result in results.items()}
        colours = ["#D55E00" if library == "leastwise" else "#0072B2" for library in seconds]
        bars = ax.barh(list(seconds), list(seconds.values()), color=colours)
        ax.bar_label(bars, fmt="{:.2f}", padding=3)
        ax.set(xlabel="Seconds", xlim=(0, 1.2 * max(seconds.values())))
        ax.set_title(work.replace(", ", ",\n"), fontsize="medium")
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main(chart=None):
    every = {work: compare(make_table) for work, make_table in TABLES.items()}
    print(f"| | {' | '.join(every)} |\n| --- |{' --: |' * len(every)}")
    for library in next(iter(every.values())):
        cells = []
        for results in every.values():
            (seconds, megabytes), ours = results[library][:2], results["leastwise"][0]
            speed = f"{ours:.3f} s" if library == "leastwise" else f"{seconds / ours:.1f} ×"
            cells.append(f"{speed}, {megabytes:,.0f} MB")
        print(f"| {library} | {' | '.join(cells)} |")
    if chart:
        draw(every, chart)


if __name__ == "__main__":
    {"--measure": measure}.get("".join(sys.argv[1:2]), main)(*sys.argv[2:])
