"""Timing, simulated tables, and reporting against targets."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import polars as pl


def best_time(work, repeats=7, pause=0.15):
    """The least of several runs. The pause lets idle BLAS threads go to sleep."""
    work()
    times = []
    for _ in range(repeats):
        time.sleep(pause)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(*works, rounds=5, **options):
    """Several kinds of work in turn, so that a slow spell of the machine touches all alike."""
    return np.min(
        [[best_time(work, repeats=3, **options) for work in works] for _ in range(rounds)], axis=0
    )


def numeric_table(rows, columns, seed=0, overlap=0.0, real=None):
    """Predictors x0, x1, ... and a response y. An `overlap` near 1 makes them collinear."""
    rng = np.random.default_rng(seed)
    shared = rng.standard_normal(rows)
    table = {
        f"x{j}": overlap * shared + (1 - overlap) * rng.standard_normal(rows)
        for j in range(columns)
    }
    signal = sum(table[f"x{j}"] * (j % 3 + 1) / 4 for j in range(columns if real is None else real))
    return pl.DataFrame(table | {"y": 1 + signal + rng.standard_normal(rows)})


def factor_table(rows=500_000):
    rng = np.random.default_rng(1)
    firm, region = rng.integers(200, size=rows), rng.integers(20, size=rows)
    return numeric_table(rows, 5).with_columns(
        pl.col("y") + pl.Series(rng.standard_normal(200)[firm] + region / 10),
        firm=pl.Series([f"firm{i:03}" for i in range(200)]).gather(firm),
        region=pl.Series([f"region{i:02}" for i in range(20)]).gather(region),
    )


def formula_for(table):
    return "y ~ " + " + ".join(name for name in table.columns if name != "y")


def floor_of(table):
    """NumPy's AᵀA on the ready matrix [1, X, y]: the least that any solver must do."""
    matrix = np.column_stack([np.ones(table.height), table.to_numpy()])
    return lambda: matrix.T @ matrix


def rscript():
    return os.environ.get("RSCRIPT") or shutil.which("Rscript")


def run_r(code):
    """The numbers that the code prints, or None without R or a package that it needs."""
    if not rscript():
        return None
    done = subprocess.run([rscript(), "-"], input=code, capture_output=True, text=True)
    return None if done.returncode else [float(word) for word in done.stdout.split()]


def r_frame(table, folder):
    """R's code to read a numeric table as the frame `d`, with its whole columns as integers."""
    table.to_numpy().astype(float).T.tofile(folder / "table.bin")
    names = ", ".join(f"'{name}'" for name in table.columns)
    return f"""d <- readBin('{folder / "table.bin"}', 'double', {table.height * table.width})
        d <- setNames(as.data.frame(matrix(d, ncol = {table.width})), c({names}))
        d[] <- lapply(d, function(x) if (all(x == round(x))) as.integer(x) else x)"""


def peak_megabytes():
    """This process's own high-water mark, on Linux. `ru_maxrss` would include its parent's."""
    with open("/proc/self/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def in_new_process(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def in_time(seconds, peer, *arguments):
    """What a peer finds in a process of its own, or None if it fails or takes too long.

    The peer's last argument is a queue, on which it puts a sign that it is ready, then its result.
    """
    context = multiprocessing.get_context("spawn")
    results = context.Queue()
    process = context.Process(target=peer, args=(*arguments, results))
    process.start()
    results.get()
    process.join(seconds)
    process.kill()
    return None if results.empty() else results.get()


def show(work, figure, target, is_met, detail):
    print(
        f"| {work} | {figure} | {target} | {'met' if is_met else 'MISSED'} | {detail} |", flush=True
    )


def at_most(work, ours, theirs, limit, unit):
    show(
        work,
        f"{ours / theirs:.2f} × {unit}",
        f"≤ {limit}",
        ours <= limit * theirs,
        _both(ours, theirs),
    )


def at_least(work, ours, theirs, factor, peer):
    show(
        work,
        f"{theirs / ours:.1f} × faster than {peer}",
        f"≥ {factor}",
        theirs >= factor * ours,
        _both(ours, theirs),
    )


def _both(ours, theirs):
    return f"{1000 * ours:,.1f} ms against {1000 * theirs:,.1f} ms"
