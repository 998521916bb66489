"""Draw random models with instruments and lags, and store fixest's answers for the tests.

Run `python tests/oracle/record_series.py [SEED [COUNT]]` with Rscript on the path, or named in
RSCRIPT. R needs fixest, AER, lmtest, car, sandwich and jsonlite.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent

CONTROLS = ["w", "g", "w * g", "I(w^2)", "I(v^2)"]
# Each is a term as leastwise and as fixest write it.
LAGS = {
    "lag(v)": "l(v, 1)",
    "lag(u, 0:2)": "l(u, 0:2)",
    "lead(v, 2)": "f(v, 2)",
    "diff(u)": "d(u, 1)",
    "L(y, 1)": "l(y, 1)",
    "d(v, 2)": "d(v, 2)",
    "l(log(size), -1:1)": "l(log(size), -1:1)",
}
STAGES = [
    "x ~ z1",
    "x ~ z1 + z2",
    "x + p ~ z1 + z2 + z3",
    "x ~ h",
    "x + x:t ~ z1 + z1:t + z2",
    "x ~ z1 + l(z2, 1)",
]


def draw_table(rng, firms=24, years=12):
    """A panel with gaps and missing values, in random order. x and p are endogenous."""
    rows = firms * years
    firm, year = np.arange(rows) // years, 1990 + 2 * (np.arange(rows) % years)
    z1, z2, z3, w, v, u, t, error = rng.normal(size=(8, rows))
    h = rng.choice(["a", "b", "c"], rows)
    x = z1 + z2 / 2 + (h == "b") + error / 2 + rng.normal(size=rows)
    p = z3 - z2 / 2 - error / 3 + rng.normal(size=rows)
    y = x - p + w + rng.normal(size=firms)[firm] + error * (1 + np.abs(z1) / 2)
    numbers = {"y": y, "x": x, "p": p, "z1": z1, "z2": z2, "z3": z3, "w": w, "v": v, "u": u, "t": t}
    numbers |= {"size": rng.uniform(1, 9, rows), "weight": rng.uniform(0.5, 3, rows)}
    gappy = {k: np.where(rng.random(rows) < 0.01, np.nan, x.round(3)) for k, x in numbers.items()}
    ids = {"firm": firm, "year": year, "g": rng.choice(["no", "yes"], rows), "h": h}
    return pl.DataFrame(ids | gappy).fill_nan(None).sample(fraction=0.93, shuffle=True, seed=1)


def draw_model(rng):
    stage = rng.choice([None, *STAGES])
    lags = rng.sample(list(LAGS), rng.choice([0, 1, 2] if stage else [1, 2]))
    if sum("(u" in lag for lag in lags) > 1:
        lags.pop()
    controls = rng.sample(CONTROLS, 2)
    rest = "".join(f" | {x}" for x in (rng.choice(["", "firm", "firm + year"]), stage) if x)
    response, in_r = rng.choice([("y", "y"), ("y", "y"), ("diff(y)", "d(y, 1)")])
    return {
        "formula": f"{response} ~ {' + '.join(controls + lags)}{rest}",
        "fixest": f"{in_r} ~ {' + '.join(controls + [LAGS[x] for x in lags])}{rest}",
        "weights": rng.choice([None, "weight"]),
    }


def record(seed=1, count=120, folder=HERE):
    draw_table(np.random.default_rng(seed)).write_csv(folder / "panel.csv", null_value="NA")
    rng, rscript = random.Random(seed), os.environ.get("RSCRIPT", "Rscript")
    with tempfile.NamedTemporaryFile("w", suffix=".json") as models:
        json.dump([draw_model(rng) for _ in range(count)], models)
        models.flush()
        subprocess.run([rscript, HERE / "series.R", models.name, folder], check=True)


if __name__ == "__main__":
    record(*map(int, sys.argv[1:]))
