"""Every registered estimator against every public method of a model.

The contract test runs these calls, and the manual's table of what works is made from them.
"""

import inspect
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib import pyplot

import leastwise as lw
from leastwise.api.fitting_call import fit_formula
from leastwise.estimators.registry import ESTIMATORS

# Each column of the table: an estimator, a formula, and any options.
FORMULA = "y ~ x + z + g"
SETUPS = {name: (name, FORMULA, {}) for name in ESTIMATORS}
SETUPS |= {
    "glm": ("glm", FORMULA, {"family": "gamma"}),
    "logistic": ("glm", "I(y > 22) ~ x + z + g", {"family": "binomial"}),
    "lmer": ("lmer", f"{FORMULA} + (1 | unit)", {}),
    "unstructured": ("unstructured", FORMULA, {"unit": "visitor", "time": "visit"}),
    "ivreg": ("ivreg", "y ~ z + g | x ~ lever", {}),
    "absorbed": ("lm", f"{FORMULA} | unit", {}),
    "absorbed glm": ("glm", "round(y) ~ x + z + g | unit", {"family": "poisson"}),
}


def table(rows=120):
    rng = np.random.default_rng(1)
    x, z = rng.integers(1, 6, rows).astype(float), rng.integers(1, 4, rows).astype(float)
    g, unit = rng.integers(3, size=rows), np.arange(rows) % 10
    return pl.DataFrame(
        {
            "y": 20 + x - z + g + rng.normal(size=10)[unit] + rng.normal(size=rows),
            "x": x,
            "z": z,
            "g": np.array(["a", "b", "c"])[g],
            "unit": unit,
            "visitor": np.arange(rows) // 3,
            "visit": np.arange(rows) % 3,
            "lever": x + np.arange(rows) % 4,
            "half": np.arange(rows) < rows / 2,
        }
    )


TABLE = table()


def fitted(setup, data=TABLE, **arguments):
    name, formula, options = SETUPS[setup]
    estimator = ESTIMATORS[name]
    own = {key: x for key, x in options.items() if key in estimator.option_names}
    arguments |= {key: x for key, x in options.items() if key not in own}
    return fit_formula(estimator.with_options(own), formula, data, **arguments)


def _written(write, name):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder) / name)
        return (Path(folder) / name).stat().st_size > 0


def _calibrated(model, interval="prediction"):
    y = 0.5 if str(model.formula).startswith("I(") else 22
    return model.calibrate(y, interval, at={"z": 2, "g": "b"})


# The methods that need arguments, and some options that deserve a row of their own.
_SPECIAL = {
    "contrasts": lambda m: m.contrasts("g"),
    "predict": lambda m: m.predict(TABLE),
    'predict(interval="confidence")': lambda m: m.predict(TABLE, "confidence"),
    'predict(interval="prediction")': lambda m: m.predict(TABLE, "prediction"),
    "write_predictions": lambda m: _written(lambda to: m.write_predictions(TABLE, to), "p.csv"),
    "score": lambda m: m.score(TABLE),
    "cross_validate": lambda m: m.cross_validate(3),
    "plot_partial": lambda m: m.plot_partial("x", "partial_residual"),
    "report": lambda m: _written(m.report, "report.html"),
    "save": lambda m: _written(m.save, "model.json"),
    "test": lambda m: m.test("levene"),
    "hypothesis": lambda m: m.hypothesis("x = z"),
    "estimate": lambda m: m.estimate("x - z"),
    "means": lambda m: m.means("g"),
    "means(contrast=)": lambda m: m.means("g", contrast="poly"),
    "means(letters=True)": lambda m: m.means("g", letters=True),
    "calibrate": _calibrated,
    'calibrate(interval="confidence")': lambda m: _calibrated(m, "confidence"),
    "pairwise": lambda m: m.pairwise("g"),
    "plot_means": lambda m: m.plot_means("g"),
    "plot_pairwise": lambda m: m.plot_pairwise("g"),
    "update": lambda m: m.update("~ . - z").coef,
    "add1": lambda m: m.add1("~ . + x:z"),
    "step": lambda m: m.step().coef,
    "lw.compare": lw.compare,
    "lw.anova": lambda m: lw.anova(m.update("~ . - z"), m),
    'vcov="HC3"': lambda m: m.tidy(vcov="HC3"),
    "vcov=lw.Cluster": lambda m: m.tidy(vcov=lw.Cluster("unit")),
    "vcov=lw.NeweyWest": lambda m: m.tidy(vcov=lw.NeweyWest(2)),
    "vcov=lw.Bootstrap": lambda m: m.tidy(vcov=lw.Bootstrap(10, cluster="unit")),
}


def calls_of(kind):
    """A call for each public method of this class. A new method joins the contract by itself."""
    methods = [name for name, _ in inspect.getmembers(kind, inspect.isfunction) if name[0] != "_"]
    return {
        name: _SPECIAL.get(name) or (lambda m, name=name: getattr(m, name)()) for name in methods
    }


CALLS = calls_of(lw.LinearModel) | _SPECIAL


def outcome(call, model):
    """The result of a call, or the `LeastwiseError` that refused it."""
    try:
        with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
            return call(model)
    except lw.LeastwiseError as error:
        return error
    finally:
        pyplot.close("all")


def manual_table(outcomes):
    """The table in Markdown. Columns that are alike are merged, and so are rows."""
    columns = {}
    for setup, found in outcomes.items():
        works = tuple(not isinstance(found[name], Exception) for name in CALLS)
        columns.setdefault(works, []).append(setup)
    rows = {}
    for name, cells in zip(CALLS, zip(*columns, strict=True), strict=True):
        rows.setdefault(cells, []).append(f"`{name}`")
    lines = [["Method", *map(", ".join, columns.values())], ["---"] * (len(columns) + 1)]
    for cells in sorted(rows, key=lambda cells: (-sum(cells), [not x for x in cells])):
        lines.append([", ".join(rows[cells]), *("yes" if x else "no" for x in cells)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def fresh_outcomes(setup):
    model = fitted(setup)
    return {name: outcome(call, model) for name, call in CALLS.items()}


if __name__ == "__main__":
    print(manual_table({setup: fresh_outcomes(setup) for setup in SETUPS}))
