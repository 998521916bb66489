"""Draw random mixed models, and store R's answers to them and to some fixed ones.

Run `python tests/oracle/record_mixed.py [SEED [COUNT]]` with Rscript on the path, or named in
RSCRIPT. R needs lmerTest, nlme, emmeans and jsonlite.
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

RANDOM_PARTS = [
    "(1 | pupil)",
    "(1 | school)",
    "(1 | idle)",
    "(x | class)",
    "(u | pupil)",
    "(0 + x | class)",
    "(x + u | class)",
    "(b | class)",
    "(0 + a | school)",
    "(x || class)",
    "(x + u || class)",
    "(1 | school/room)",
    "(1 | school/room/seat)",
    "(1 | school:room)",
    "(x | class) + (1 | school)",
    "(1 | pupil) + (u | school)",
    "(1 | class) + (1 | item)",
    "(1 | pupil) + (1 | rater)",
    "(x | class) + (1 | item)",
    "(1 | rater) + (u | item)",
    "(1 | school/room) + (1 | item)",
    "(1 | class) + (1 | item) + (1 | idle)",
]
FIXED_PARTS = [
    "x + a",
    "x * a",
    "a * b",
    "a * b + x + u",
    "kind + x",
    "kind * a + u",
    "a + poly(u, 2, raw = TRUE)",
    "a + x + I(2 * x) + u",
    "a + b + I(b == 'no')",
    "0 + a + x",
    "0 + x + u",
    "a / u",
    "1",
]
RESPONSES = ["y", "y", "y", "I(y / 1000)", "weak"]
SUBSETS = [None, None, None, "u > -1", "item < 6"]


def draw_table(rng, rows=300):
    """Pupils in classes in schools, of very uneven sizes, crossed with items and raters."""

    def with_gaps(values):
        return [None if rng.random() < 0.02 else value for value in values.tolist()]

    def effects(codes, spread):
        return rng.normal(0, spread, codes.max() + 1)[codes]

    pupil = rng.choice(72, rows, p=rng.dirichlet(np.full(72, 2.0)))
    classes, school = pupil // 3, pupil // 9
    item, rater = rng.integers(1, 9, rows), rng.integers(1, 46, rows)
    x, u = rng.normal(2, 1.5, rows) + effects(classes, 0.5), rng.uniform(-2, 2, rows)
    a, b = rng.choice(["low", "Mid", "high"], rows), rng.choice(["no", "yes"], rows)
    fixed = 10 + 0.5 * x + 0.3 * u + 0.6 * (a == "low") + 0.3 * x * (a == "Mid")
    groups = sum(effects(codes, 0.9) for codes in (pupil, classes, school, item, rater))
    groups += effects(classes, 0.5) * x + (effects(pupil, 0.4) + effects(classes, 0.4)) * u
    groups += effects(classes, 0.8) * (b == "yes")
    return pl.DataFrame(
        {
            "y": with_gaps((fixed + groups + rng.normal(size=rows)).round(3)),
            # The groups hardly matter to this response, so that many of its fits are singular.
            "weak": (fixed + groups / 8 + rng.normal(size=rows)).round(3),
            "x": with_gaps(x.round(3)),
            "u": u.round(3),
            "a": with_gaps(a),
            "b": b,
            "kind": np.array(["day", "boarding"])[classes % 2],
            "pupil": [f"p{code}" for code in pupil],
            "class": with_gaps(classes),
            "school": school,
            "room": classes % 3,
            "seat": pupil % 3,
            "item": item,
            "rater": rater,
            "idle": rng.integers(1, 7, rows),
            "w": rng.uniform(0.3, 3, rows).round(2),
        }
    )


def draw_model(rng, random_part):
    fixed = rng.choice(FIXED_PARTS).replace("'", '"') + rng.choice(
        ["", "", "", " + offset(u / 50)"]
    )
    return {
        "formula": f"{rng.choice(RESPONSES)} ~ {fixed} + {random_part}",
        "reml": rng.random() < 0.65,
        "weights": rng.choice([None, None, "w"]),
        "subset": rng.choice(SUBSETS),
    }


def record(seed=1, count=176, folder=HERE):
    draw_table(np.random.default_rng(seed)).write_csv(folder / "mixed_table.csv", null_value="NA")
    rng, rscript = random.Random(seed), os.environ.get("RSCRIPT", "Rscript")
    drawn = [draw_model(rng, x) for x in itertools.islice(itertools.cycle(RANDOM_PARTS), count)]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as models:
        json.dump(drawn, models)
        models.flush()
        subprocess.run([rscript, HERE / "random_mixed.R", models.name, folder], check=True)
    examples = HERE.parents[1] / "examples" / "data"
    subprocess.run([rscript, HERE / "mixed.R", examples, folder], check=True)


if __name__ == "__main__":
    record(*map(int, sys.argv[1:]))
