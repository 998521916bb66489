"""Absorbed effects beside fixest and pyfixest, from a frame to the table of coefficients.

Name some panels to run only those, or `large` for 100,000,000 rows of Parquet.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.tools import at_least, best_time, in_new_process, in_time, peak_megabytes, run_r

WORKERS, YEARS, FIRMS = 100_000, 10, 4_300
TERMS = "x0 + x1 + x2 + x3 + x4"
THREE = "worker + firm + year"
PANELS = {  # how firms are assigned, the effects, and the least ratio wanted
    "one": ("random", "worker", 4),
    "two": ("random", "worker + year", 2),
    "random": ("random", THREE, 2),
    "cycle": ("cycle", THREE, 3),  # 430 sets of 10 firms
    "ring": ("ring", THREE, 3),  # with 4,348 firms, the cycle joins them in one long ring
    "movers": ("movers", THREE, 5),
}
PATIENCE = 5  # seconds, for a demeaner that is far behind


def panel(firms, seed=0):
    rng, rows = np.random.default_rng(seed), np.arange(WORKERS * YEARS)
    ids = {
        "worker": rows // YEARS,
        "year": rows % YEARS,
        "firm": rows % (FIRMS + 48 * (firms == "ring")),
    }
    if firms == "random":
        ids["firm"] = rng.integers(FIRMS, size=len(rows))
    elif firms == "movers":  # 5% move a year, and nine in ten of those to a firm nearby
        near, far = rng.integers(-20, 21, len(rows)), rng.integers(FIRMS, size=len(rows))
        moves = np.where(rng.random(len(rows)) < 0.9, near, far) * (rng.random(len(rows)) < 0.05)
        moves[::YEARS] = far[::YEARS]
        ids["firm"] = moves.reshape(WORKERS, YEARS).cumsum(axis=1).ravel() % FIRMS
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in ids.values())
    x = {f"x{j}": effects / (j + 2) + rng.standard_normal(len(rows)) for j in range(5)}
    return pl.DataFrame(ids | x | {"y": sum(x.values()) + effects + rng.standard_normal(len(rows))})


def fixest(path, formula, is_text):
    answers = run_r(f"""suppressMessages(library(fixest)); t <- c()
        d <- as.data.frame(matrix(readBin('{path}.bin', 'double', {9 * WORKERS * YEARS}), ncol = 9))
        names(d) <- c('worker', 'year', 'firm', paste0('x', 0:4), 'y')
        d[1:3] <- lapply(d[1:3], as.integer)
        if ({str(is_text).upper()}) d[c(1, 3)] <- lapply(d[c(1, 3)], function(x) paste0('id', x))
        while (length(t) < 5 && sum(t) < 3) t <- c(t, system.time(
            found <- coeftable(feols({formula}, d, vcov = 'iid', nthreads = 2)))[['elapsed']])
        cat(min(t), sprintf('%.15g', found[, 1:2]))""")
    return answers and (answers[0], answers[1:])


def pyfixest(path, formula, demeaner, results):
    import pyfixest as pf

    warnings.simplefilter("ignore")
    table, times = pl.read_parquet(f"{path}.parquet").to_pandas(), []
    results.put(None)
    while len(times) < 3 and sum(times) < 2:
        start = time.perf_counter()
        found = pf.feols(formula, table, vcov="iid", demeaner=getattr(pf, demeaner)()).tidy()
        times.append(time.perf_counter() - start)
    results.put((min(times), found.iloc[:, :2].to_numpy().T.ravel()))


def beside_peers(work, table, effects, factor, path, is_text=False):
    formula = f"y ~ {TERMS} | {effects}"
    table.to_numpy().T.tofile(f"{path}.bin")
    if is_text:
        table = table.with_columns(pl.format("id{}", x).alias(x) for x in ("worker", "firm"))
    table.write_parquet(f"{path}.parquet")

    def tidy():
        return lw.lm(formula, table.clone()).tidy()

    ours, peers = best_time(tidy, 4), {"fixest": fixest(path, formula, is_text)}
    for demeaner in ("MapDemeaner", "LsmrDemeaner"):
        peers[f"pyfixest's {demeaner}"] = in_time(PATIENCE, pyfixest, path, formula, demeaner)
    ours, peers = min(ours, best_time(tidy, 4)), {k: x for k, x in peers.items() if x}
    for _, answers in peers.values():
        found = tidy()
        np.testing.assert_allclose(found["estimate"], answers[:5], rtol=1e-5)
        # The peers do not count unconnected sets, and so have fewer degrees of freedom.
        np.testing.assert_allclose(found["std_error"], answers[5:], rtol=1e-3)
    fastest = min(peers, key=lambda name: peers[name][0])
    at_least(work, ours, peers[fastest][0], factor, fastest)


def large(folder, units=1_000_000, periods=100):
    """A file for each period, so that every chunk meets a great many units."""
    rng = np.random.default_rng(0)
    effects = rng.standard_normal(units, np.float32)
    for period in range(periods):
        *x, noise = rng.standard_normal((6, units), np.float32) + effects
        columns = {f"x{j}": values for j, values in enumerate(x)}
        columns |= {"unit": np.arange(units), "period": period, "y": sum(x) + noise + period / 50}
        pl.DataFrame(columns).write_parquet(
            folder / f"{period}.parquet", compression="uncompressed"
        )
    print(in_new_process("benchmarks.panels", "--fit", folder))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--fit"]:
        start = time.perf_counter()
        print(lw.lm(f"y ~ {TERMS} | unit + period", sys.argv[2], vcov=lw.Cluster("unit")).tidy())
        sys.exit(print(f"{time.perf_counter() - start:.0f} s, {peak_megabytes():,.0f} MB"))
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or [*PANELS, "shuffled", "large"]:
            path = Path(scratch) / "panel"
            if name == "large":
                (folder := Path(scratch) / name).mkdir()
                large(folder)
            elif name == "shuffled":
                table = panel("random").sample(fraction=1, shuffle=True, seed=0)
                for effects in ("worker", THREE):
                    beside_peers(f"{effects}, shuffled", table, effects, 1, path)
                    beside_peers(f"{effects}, shuffled text ids", table, effects, 1, path, True)
            else:
                firms, effects, factor = PANELS[name]
                beside_peers(f"{effects}, {firms}", panel(firms), effects, factor, path)
