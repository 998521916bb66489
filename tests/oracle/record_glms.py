"""Draw random generalized linear models, and store R's answers for the tests to replay.

Run `python tests/oracle/record_glms.py [SEED [COUNT]]` with Rscript on the path, or named in
RSCRIPT. R needs MASS, car, sandwich, emmeans, marginaleffects and jsonlite.
"""

import itertools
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

LINKS = {
    "binomial": ["logit", "probit", "cloglog", "cauchit", "log", "identity"],
    "quasibinomial": ["logit", "probit", "cloglog", "cauchit", "log", "identity"],
    "poisson": ["log", "identity", "sqrt"],
    "quasipoisson": ["log", "identity", "sqrt"],
    "negative_binomial": ["log", "identity", "sqrt"],
    "gamma": ["inverse", "log", "identity"],
    "gaussian": ["identity", "log", "inverse"],
}
RESPONSES = {
    "binomial": ["event", "factor(answer)", "I(count > 6)", "cbind(won, lost)", "share"],
    "quasibinomial": ["event", "cbind(won, lost)", "share"],
    "poisson": ["count", "won"],
    "quasipoisson": ["count", "amount"],
    "negative_binomial": ["count"],
    "gamma": ["amount", "I(amount / 1000)"],
    "gaussian": ["amount", "I(1000 * amount)"],
}
NUMERIC = ["x", "z", "u", "x", "z", "log(time)", "I(u^2)", "poly(u, 2)", "ns(u, df = 2)"]
FACTORS = ["a", "a", "b", "flag", "factor(k)", "ordered(k)", "I(z > 0)"]
SHAPES = [
    "{} + {}",
    "{} + {} + {}",
    "{} * {}",
    "{} * {} + {}",
    "{} / {}",
    "{0} + {1} + x + I(2 * x)",
    "{0} + b + I(b == 'no') + {1}",
]


def draw_table(rng, rows=200):
    def with_gaps(values):
        return [None if rng.random() < 0.03 else value for value in values.tolist()]

    x, z, u = rng.normal(10, 3, rows), rng.normal(0, 2, rows), rng.uniform(-2, 2, rows)
    a, time = rng.choice(["low", "Mid", "high"], rows), rng.uniform(0.7, 1.5, rows)
    signal = 0.05 * (x - 10) + 0.08 * z * (a == "Mid") + 0.3 * (a == "low") + 0.1 * u
    chance, trials = 1 / (1 + np.exp(0.4 - signal)), rng.integers(1, 12, rows)
    won = rng.binomial(trials, chance)
    return pl.DataFrame(
        {
            "event": with_gaps(rng.binomial(1, chance)),
            "answer": np.where(rng.random(rows) < chance, "yes", "no"),
            "won": with_gaps(won),
            "lost": trials - won,
            "trials": trials,
            "share": won / trials,
            "count": with_gaps(rng.poisson(6 * time * np.exp(signal) * rng.gamma(4, 1 / 4, rows))),
            "amount": (rng.gamma(6, 1 / 2, rows) * np.exp(signal)).round(4),
            "x": with_gaps(x.round(3)),
            "z": with_gaps(z.round(3)),
            "u": u.round(3),
            "time": time.round(3),
            "k": rng.integers(1, 4, rows),
            "a": with_gaps(a),
            "b": rng.choice(["no", "yes"], rows),
            "flag": rng.choice(["TRUE", "FALSE"], rows),
            "w": rng.uniform(0.5, 3, rows).round(2),
            "site": rng.integers(1, 15, rows),
        }
    )


def draw_model(rng, family, link):
    variables = []
    while len(variables) < 3:
        if (variable := rng.choice(rng.choice([NUMERIC, FACTORS]))) not in variables:
            variables.append(variable)
    response = rng.choice(RESPONSES[family])
    endings = ["", "", "", " + offset(time / 50)"]
    if link in ("log", "logit", "probit", "cloglog", "cauchit"):  # η may then be anything
        endings += [" - 1", " + offset(log(time))"]
    right = rng.choice(SHAPES).format(*variables).replace("'", '"') + rng.choice(endings)
    # With fractional weights, R rounds the counts in a binomial likelihood.
    weights = rng.choice([None, None, "k" if family == "binomial" else "w"])
    return {
        "formula": f"{response} ~ {right}",
        "family": family,
        "link": link,
        "weights": "trials" if response == "share" else weights,
    }


def record(seed=1, count=189, folder=HERE):
    draw_table(np.random.default_rng(seed)).write_csv(folder / "glm_table.csv", null_value="NA")
    rng, rscript = random.Random(seed), os.environ.get("RSCRIPT", "Rscript")
    pairs = [(family, link) for family, links in LINKS.items() for link in links]
    drawn = [draw_model(rng, *pair) for pair in itertools.islice(itertools.cycle(pairs), count)]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as models:
        json.dump(drawn, models)
        models.flush()
        subprocess.run([rscript, HERE / "random_glms.R", models.name, folder], check=True)
    subprocess.run([rscript, HERE / "glms.R", folder], check=True)


if __name__ == "__main__":
    record(*map(int, sys.argv[1:]))
