"""Every estimator on a Dask cluster of two worker processes, of which one is killed midway.

Each model is fitted once undisturbed, to count its readings of a partition. It is then fitted
again, and the worker that makes the middle reading is killed. Both must print as a frame's does.
"""

import os
import re
import signal
import sys
import tempfile
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import leastwise as lw

# There are more rows than any estimator keeps as a sample, so that later passes reach the workers.
FIRMS, YEARS, PARTITIONS = 4000, 20, 7
RESTART_SECONDS = 300
PANEL = {"unit": "firm", "time": "year"}
MODELS = {
    "lm": lambda data: lw.lm("y ~ poly(x, 2) + g", data, weights="w", vcov="HC3"),
    "absorbed": lambda data: lw.lm("y ~ x | firm + year", data, vcov=lw.Cluster("firm")),
    "glm": lambda data: lw.glm("count ~ x + g", data, family="poisson"),
    "glm, absorbed": lambda data: lw.glm("count ~ x | year", data, family="poisson"),
    "lmer": lambda data: lw.lmer("y ~ x + g + (1 | firm)", data),
    "ivreg": lambda data: lw.ivreg("y ~ x + g | z + g", data),
    "lags": lambda data: lw.lm("y ~ lag(x, 0:1)", data, **PANEL, vcov=lw.Cluster("firm")),
    "gls": lambda data: lw.gls("y ~ x + g", data, **PANEL),
    "rlm": lambda data: lw.rlm("y ~ x + g", data),
    "lasso": lambda data: lw.lasso("y ~ x + z + w + g", data),
    "by=": lambda data: lw.lm("y ~ x", data, by="g"),
    "by=, HC3": lambda data: lw.lm("y ~ x", data, by="g", vcov="HC3"),
    "glm, by=": lambda data: lw.glm("count ~ x", data, family="poisson", by="g"),
}


def panel():
    rng, rows = np.random.default_rng(0), FIRMS * YEARS
    firm, year = np.divmod(np.arange(rows), YEARS)
    z = rng.normal(size=rows)
    x = z + rng.normal(size=rows)
    table = {
        "y": x + rng.normal(size=FIRMS)[firm] + rng.standard_t(5, rows),
        "count": rng.poisson(np.exp(x / 3)),
        "x": np.where(rng.random(rows) < 0.01, np.nan, x),
        "z": z,
        "w": rng.uniform(0.5, 2, rows),
        "g": rng.choice(["a", "b", "c"], rows),
    }
    return pd.DataFrame(table | {"firm": firm, "year": year})


def watched(table, folder, fatal=None):
    """A Dask frame that leaves a file at each reading of a partition. Reading `fatal` kills."""

    def read(part):
        os.close(tempfile.mkstemp(dir=folder)[0])
        if fatal and len(list(folder.iterdir())) >= fatal:
            try:
                (folder / "killed").touch(exist_ok=False)
            except FileExistsError:
                return part
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    return dd.from_pandas(table, npartitions=PARTITIONS).map_partitions(read, meta=table[:0])


def trial(client, fitting, table, fatal=None):
    """The printed summary, the coefficients and the number of readings of a fit on the cluster."""
    client.wait_for_workers(2, RESTART_SECONDS)
    before = set(client.run(os.getpid).values())
    with tempfile.TemporaryDirectory() as name:
        fit = fitting(watched(table, Path(name), fatal))
        answers = answers_of(fit)
        readings = len(list(Path(name).iterdir()))
    client.wait_for_workers(2, RESTART_SECONDS)
    assert len(before - set(client.run(os.getpid).values())) == (1 if fatal else 0)
    return *answers, readings


def answers_of(fit):
    # A stream starts from another sample than a frame, and so may take other steps to the estimate.
    summary = re.sub(r"Number of Fisher Scoring iterations: \d+", "", str(fit.summary()))
    return summary, np.asarray(fit.tidy()["estimate"], float)


def main(names):
    table, all_agree = panel(), True
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        # By default a cluster gives up on a worker that takes over 15 seconds to start again.
        dask.config.set({"distributed.deploy.lost-worker-timeout": RESTART_SECONDS}),
        LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster,
        Client(cluster) as client,
    ):
        print("| Model | Killed at reading | Same summary | Largest difference of a coefficient |")
        print("| --- | --: | --- | --: |")
        for name in names or MODELS:
            summary, coefficients = answers_of(MODELS[name](table))
            calm, _, readings = trial(client, MODELS[name], table)
            disturbed, found, _ = trial(client, MODELS[name], table, readings // 2)
            agrees = summary == calm == disturbed
            all_agree &= agrees
            cells = [name, f"{readings // 2} of {readings}", "yes" if agrees else "NO"]
            print(f"| {' | '.join(cells)} | {abs(found - coefficients).max():.0e} |", flush=True)
    sys.exit(0 if all_agree else 1)


if __name__ == "__main__":
    main(sys.argv[1:])
