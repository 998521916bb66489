"""Time and peak memory on folders of Parquet, each piece of work in a process of its own.

A file of 2,000,000 × 10 is written once, and the folders hold 10 and 50 links to it.
"""

import sys
import tempfile
import time
from pathlib import Path

import leastwise as lw
from benchmarks.tools import in_new_process, numeric_table, peak_megabytes

ROWS_IN_A_FILE = 2_000_000
WORK = {
    "fit": lambda fit, data, out: fit.tidy(),
    "fit and summary": lambda fit, data, out: str(fit.summary()),
    "fit and HC3": lambda fit, data, out: fit.tidy(vcov="HC3"),
    "fit and check": lambda fit, data, out: fit.check(),
    "fit and plot": lambda fit, data, out: fit.plot().savefig(out / "plot.png"),
    "fit and report": lambda fit, data, out: fit.report(out / "report.html"),
    "fit and predict to Parquet": lambda fit, data, out: fit.write_predictions(
        data, out / "predictions.parquet", interval="prediction"
    ),
}


def measure(work, data):
    start = time.perf_counter()
    WORK[work](lw.lm("y ~ .", data), data, Path(data).parent)
    print(f"{time.perf_counter() - start:.1f} s, {peak_megabytes():,.0f} MB", end="")


def main():
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        numeric_table(ROWS_IN_A_FILE, 10).write_parquet(scratch / "part.parquet")
        folders = {count: scratch / str(count) for count in (10, 50)}
        for count, folder in folders.items():
            folder.mkdir()
            for number in range(count):
                (folder / f"{number}.parquet").hardlink_to(scratch / "part.parquet")
        sizes = (f"{count * ROWS_IN_A_FILE:,} × 10" for count in folders)
        print(f"| | {' | '.join(sizes)} |\n| --- | --: | --: |")
        for work in WORK:
            cells = (in_new_process("benchmarks.scale", work, each) for each in folders.values())
            print(f"| {work} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
