import json
import os
from pathlib import Path

import matplotlib
import numpy as np
import polars as pl
import pytest
from helpers import FORMULA
from hypothesis import HealthCheck, settings

import leastwise as lw

matplotlib.use("agg")
# Dozens of kernels, workers and commands are started, and each would compile every library anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# The workers already fill the processors, so threads in their linear algebra would only compete.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("LEASTWISE_THREADS", "2")  # The library's own threads are to be tested.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "long", settings.get_profile("quick"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))

TESTS = Path(__file__).parent
COURSE = json.loads((TESTS / "oracle" / "course.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def data():
    """The folder of classic tables."""
    return TESTS.parent / "examples" / "data"


@pytest.fixture(scope="session")
def r():
    """R's answers on those tables, as oracle/classics.R stored them."""
    return json.loads((TESTS / "oracle" / "classics.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="session")
def mtcars(data):
    return lw.read(data / "mtcars.csv")


@pytest.fixture(scope="session")
def plain(mtcars):
    return lw.lm("mpg ~ wt + hp + factor(cyl)", mtcars)


@pytest.fixture(scope="session")
def mixed():
    """Numbers, a small and a large factor, weights and some gaps."""
    rng, n = np.random.default_rng(0), 600
    x, z, g, h = (
        rng.normal(5, 2, n),
        rng.uniform(1, 9, n),
        rng.integers(3, size=n),
        rng.integers(9, size=n),
    )
    table = {
        "y": 20 + x + np.sin(z) + g + h / 3 + rng.normal(size=n),
        "x": x,
        "z": z,
        "w": rng.uniform(0.5, 2, n),
    }
    table |= {"g": np.array(["b", "A", "c"])[g], "h": [f"h{i}" for i in h]}
    return pl.DataFrame(table).with_columns(pl.when(pl.int_range(n) % 50 != 7).then(pl.col("x")))


@pytest.fixture(scope="session")
def folder(mixed, tmp_path_factory):
    """Eleven files. A level first appears in the last, and every other has its columns reversed."""
    folder = tmp_path_factory.mktemp("parts")
    for number, part in enumerate(mixed.sort("h", maintain_order=True).iter_slices(59)):
        reordered = part.select(part.columns[:: (-1) ** number])
        reordered.write_parquet(folder / f"part-{number}.parquet")
        reordered.write_csv(folder / f"part-{number}.text")
    return folder


@pytest.fixture(scope="session")
def in_memory(mixed):
    return lw.lm(FORMULA, mixed.sort("h", maintain_order=True))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")
