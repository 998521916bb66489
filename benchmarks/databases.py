"""Time and peak memory of a fit with its summary, on 20,000,000 × 5 from a database.

Each way of giving the same Parquet file is measured in a process of its own.
"""

import sys
import tempfile
import time
from pathlib import Path

import duckdb
import polars as pl

import leastwise as lw
from benchmarks.tools import in_new_process, numeric_table, peak_megabytes

ROWS = 20_000_000
TARGET_MEGABYTES = 700
DATA = {
    "its path": lambda path: path,
    "a DuckDB relation": duckdb.read_parquet,
    "a function that returns DuckDB's stream": lambda path: lambda: duckdb.read_parquet(path),
    "a whole Arrow table": lambda path: duckdb.read_parquet(path).to_arrow_table(),
}


def measure(way, path):
    start = time.perf_counter()
    str(lw.lm("y ~ .", DATA[way](path)).summary())
    print(f"{time.perf_counter() - start:.1f} s | {peak_megabytes():,.0f} MB", end="")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        parts = (numeric_table(ROWS // 10, 5, seed) for seed in range(10))
        pl.concat(parts).write_parquet(path)
        print(f"| The file, given as | Time | Peak memory (target {TARGET_MEGABYTES} MB) |")
        print("| --- | --: | --: |")
        for way in DATA:
            print(f"| {way} | {in_new_process('benchmarks.databases', way, path)} |", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
