"""Draw random models, ask R for its answers, and store them for the tests to replay.

Run `python tests/oracle/record.py [SEED [COUNT]]` with Rscript on the path, or named in RSCRIPT.
R needs car, sandwich, lmtest, leaps, emmeans, marginaleffects, fixest, estimatr, robustbase,
glmnet, lmerTest, survey, AER and jsonlite.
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
EXAMPLES = HERE.parents[1] / "examples" / "data"

NUMERIC = [
    *["x", "z", "u", "pos", "`odd name`"] * 4,
    *[
        "log(pos)",
        "sqrt(pos)",
        "I(x^2)",
        "I(x * z / 10)",
        "I(1/pos)",
        "exp(u/2)",
        "abs(z)",
        "log(pos, 2)",
        "log1p(k)",
    ],
    *[
        "scale(z)",
        "scale(pos, center = FALSE)",
        "poly(u, 2)",
        "poly(pos, 3)",
        "poly(u, 2, raw = TRUE)",
        "poly(u, pos, degree = 2)",
    ],
    *[
        "ns(u, df = 3)",
        "ns(z, knots = c(-1, 1))",
        "bs(pos, df = 4)",
        "bs(x, degree = 1, knots = 10)",
        "ns(k, 2)",
    ],
    *[
        "pmax(x - 10, 0)",
        "pmin(u, z)",
        "round(u, 1)",
        "floor(x)",
        "I(k %% 3)",
        "I(x %/% 2)",
        "sin(pi * u)",
    ],
    *["ifelse(z > 0, u, -x)", "as.numeric(factor(k))", "I(2 * x)", "I(pos - median(pos))"],
]
FACTORS = [
    *["a", "b", "g", "flag"] * 4,
    *[
        "factor(k)",
        "ordered(k)",
        'relevel(factor(a), ref = "Mid")',
        "I(z > 0)",
        'I(a == "low" | flag)',
        "is.na(x)",
    ],
    *[
        "cut(u, 3)",
        "cut(pos, c(0, 2, 4, Inf), right = FALSE)",
        "interaction(b, flag)",
        "I(k %in% c(1, 3))",
    ],
    *[
        'factor(b, levels = c("yes", "no"))',
        'factor(k, labels = c("p", "q", "r", "s"))',
        'ifelse(u > 0, "up", "down")',
    ],
]
SHAPES = [
    "{} + {}",
    "{} + {} + {}",
    "{} + {} + {} + {}",
    "{} * {}",
    "{} * {} + {}",
    "{0} + {0}:{1}",
    "{}:{}",
    "{} + {}:{}",
    "{} / {}",
    "{0} + {1} %in% {0}",
    "({} + {} + {})^2",
    ("({0} + {1} + {2})^2 - {0}:{2}"),
    "({} + {}) * {}",
    "{1}:{0} + {0} + {1}",
    "({} + {}):{}",
    "({} + {}) / {}",
    "{0} * {1} - {0}",
    "{} * {} * {}",
    "{0}:{1} + {0}:{2}",
    "({}:{} + {} + {})^2",
]
RESPONSES = [*["y"] * 5, "log(y)", "sqrt(y)", "I(y - x)", "1/y", "I(1e4 * y)", "I(y / 1e5)"]


def draw_table(rng, rows):
    def with_gaps(values, share=0.04):
        return [None if rng.random() < share else value for value in values.tolist()]

    x, z, u = rng.normal(10, 3, rows), rng.normal(0, 2, rows), rng.uniform(-2, 2, rows)
    a = rng.choice(["low", "Mid", "high"], rows)
    y = 30 + x + 0.4 * z * (a == "Mid") + 2 * (a == "low") + 0.5 * u**2 + rng.normal(0, 2, rows)
    return pl.DataFrame(
        {
            "y": with_gaps(y.round(8)),
            "x": with_gaps(x.round(3)),
            "z": with_gaps(z.round(3)),
            "u": u.round(3),
            "pos": rng.lognormal(1, 0.6, rows).round(3),
            "odd name": rng.normal(0, 100, rows).round(2),
            "k": rng.integers(1, 5, rows),
            "a": with_gaps(a),
            "b": rng.choice(["no", "yes"], rows),
            "g": rng.choice(["é", "e", "F", "f", "a b", "10", "Zed"], rows),
            "flag": with_gaps(rng.choice(["TRUE", "FALSE"], rows)),
            "w": rng.uniform(0.5, 3, rows).round(2),
            "site": rng.integers(1, 15, rows),
        }
    )


def draw_model(rng):
    variables = []
    while len(variables) < 4:
        variable = rng.choice(rng.choice([NUMERIC, FACTORS]))
        if variable not in variables:
            variables.append(variable)
    right = rng.choice(SHAPES).format(*variables) + rng.choice(
        ["", "", "", "", "", " - 1", " + 0", " + offset(u / 3)"]
    )
    factors = [name for name in ("a", "g") if name in variables[:2]]
    return {
        "table": rng.choice(["small", "large", "large"]),
        "formula": f"{rng.choice(RESPONSES)} ~ {right}",
        "weights": rng.choice([None, None, None, "w", "1 / pos"]),
        "subset": rng.choice([None, None, None, None, 'g != "e"', "u > -1.5 & z < 3"]),
        "contrasts": {
            name: rng.choice(["sum", "helmert", "poly"]) for name in factors if rng.random() < 0.4
        },
    }


# Those that R's packages for effects can take: by column, and with nothing learnt afresh.
SMOOTH = [
    *["x", "z", "u", "pos"] * 2,
    *["log(pos)", "sqrt(pos)", "I(x^2)", "I(x * z / 10)", "I(1/pos)", "exp(u/2)", "scale(z)"],
    *["poly(u, 2)", "poly(pos, 3)", "ns(u, df = 3)", "bs(z, df = 4)"],
]
GROUPS = ["a", "a", "b", "flag", "factor(k)", "on"]


def draw_study(rng):
    variables = [rng.choice(GROUPS)]
    while len(variables) < 4:
        if (variable := rng.choice(rng.choice([SMOOTH, GROUPS]))) not in variables:
            variables.append(variable)
    right = rng.choice(SHAPES).format(*rng.sample(variables[:2], 2), *variables[2:])
    response, ending = rng.choice(["y", "y", "log(y)"]), rng.choice(["", "", "", " - 1"])
    return {
        "formula": f"{response} ~ {right}{ending}",
        "factor": variables[0].removeprefix("factor(").removesuffix(")"),
        "weights": rng.choice([None, None, "w"]),
        "vcov": rng.choice(["classical", "HC1", "HC3"]),
        "averaging": rng.choice(["equal", "proportional"]),
        "adjust": rng.choice(["tukey", "bonferroni", "holm", "scheffe", "none"]),
    }


def record(seed=1, count=400, folder=HERE):
    for name, rows in (("small", 70), ("large", 240)):
        draw_table(np.random.default_rng([seed, rows]), rows).write_csv(
            folder / f"{name}.csv", null_value="NA"
        )
    rng = random.Random(seed)
    rscript = os.environ.get("RSCRIPT", "Rscript")
    for script, drawn in (
        ("random_models.R", [draw_model(rng) for _ in range(count)]),
        ("random_effects.R", [draw_study(rng) for _ in range(count // 4)]),
    ):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as models:
            json.dump(drawn, models)
            models.flush()
            subprocess.run([rscript, HERE / script, models.name, folder], check=True)
    for script in ("classics.R", "course.R", "estimators.R", "penalized.R", "smooths.R"):
        subprocess.run([rscript, HERE / script, EXAMPLES, folder], check=True)
    for script in ("covariances.R", "designs.R", "results.R"):
        subprocess.run([rscript, HERE / script, folder], check=True)


if __name__ == "__main__":
    record(*map(int, sys.argv[1:]))
