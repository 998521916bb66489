"""How often `check()` raises a false alarm, names a planted fault, and offers the true formula."""

import sys

import numpy as np

import leastwise as lw

FORMULAS = ["y ~ x", "y ~ x + z + g"]
FIVE_PREDICTORS = "y ~ x + z + u + v + w"

# Each takes x, standard normal errors and the generator, and gives what is added to the true line.
FAULTS = {
    "A curve, 0.1 (x − 5.5)²": ("nonlinearity", lambda x, e, rng: e + 0.1 * (x - 5.5) ** 2),
    "A spread that grows fourfold with x": (
        "heteroscedasticity",
        lambda x, e, rng: e * (2 + x) / 6,
    ),
    "Exponential errors": ("non_normality", lambda x, e, rng: rng.exponential(size=len(x)) - 1),
    "One error of 7σ": ("outlier", lambda x, e, rng: np.append(7, e[1:])),
}
# Each has the formula that is true of `y ~ x + z`, and gives y from x, z and the errors.
TRUTHS = {
    "log(y) ~ x + z": lambda x, z, e: np.exp(1 + 0.25 * x + 0.1 * z + 0.2 * e),
    "y ~ log(x) + z": lambda x, z, e: 10 + 8 * np.log(x) + z + e,
    "log(y) ~ log(x) + z": lambda x, z, e: x**1.5 * np.exp(1 + 0.1 * z + 0.2 * e),
    "I(1/y) ~ x + z": lambda x, z, e: 1 / (2 + 0.5 * x + 0.1 * z + 0.2 * e),
    "y ~ I(1/x) + z": lambda x, z, e: 10 + 20 / x + z + e,
    "y ~ x + z + I(x^2)": lambda x, z, e: 10 + 2 * x + 0.2 * x**2 + z + e,
    "y ~ x + z + x:z": lambda x, z, e: 20 + 2 * x + z + 0.4 * x * z + e,
}


def drawn(formula, rows, seed, errors=lambda x, e, rng: e):
    """A table in which `formula` is true, but for what `errors` adds."""
    rng = np.random.default_rng([seed, rows])
    x, z, g = rng.uniform(1, 10, rows), rng.normal(size=rows), rng.permutation(np.arange(rows) % 3)
    y = 10 + 2 * x + z * ("z" in formula) + g * ("g" in formula)
    y += errors(x, rng.normal(size=rows), rng)
    others = dict(zip("uvw", rng.normal(size=(3, rows)), strict=True))
    return {"y": y, "x": x, "z": z, "g": np.array(["a", "b", "c"])[g], **others}


def findings(formula, table):
    return lw.lm(formula, table).check().findings


def cluster_is_first(formula, table):
    table["x"][:10] = 15 + table["u"][:10] / 2
    table["y"][:10] = 20 + table["v"][:10]
    planted = {str(row) for row in range(1, 11)}
    return any(x.kind == "outlier" and planted <= set(x.rows) for x in findings(formula, table)[:1])


def intercept_is_first(formula, table):
    without = formula.replace(" + g", "") + " - 1"  # a factor would supply the intercept
    return any(x.kind == "missing_intercept" for x in findings(without, table)[:1])


def code_is_first(formula, table):
    table["x"][:3] = -999
    return any(x.kind == "missing_code" for x in findings(formula, table)[:1])


CAUSES = {
    "A tenth of the rows at x ≈ 15, 20σ below the line": cluster_is_first,
    "No intercept, where it is 10σ": intercept_is_first,
    "x is −999 in three rows": code_is_first,
}


def first_offer(truth, seed):
    table = drawn("", 100, seed)
    table["y"] = TRUTHS[truth](table["x"], table["z"], table["u"])
    return next((each for x in findings("y ~ x + z", table) for each in x.formulas), None)


def heading(title, columns):
    print(f"\n| {title} | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}")


def line(name, cells):
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main(runs=200):
    def share(holds):
        return f"{np.mean(list(holds)):.1%}"

    seeds, columns = range(runs), [f"`{formula}`" for formula in FORMULAS]
    heading("Correct model, any problem", [*columns, "5 predictors"])
    for rows in (20, 100, 2000):
        alarms = (
            (bool(findings(formula, drawn(formula, rows, seed))) for seed in seeds)
            for formula in [*FORMULAS, FIVE_PREDICTORS]
        )
        line(f"n = {rows:,}", map(share, alarms))
    heading("Fault at n = 100: named (and nothing else)", columns)
    for name, (kind, errors) in FAULTS.items():
        results = [
            [{x.kind for x in findings(f, drawn(f, 100, seed, errors))} for seed in seeds]
            for f in FORMULAS
        ]
        cells = (
            f"{share(kind in each for each in found)} ({found.count({kind}) / runs:.0%})"
            for found in results
        )
        line(name, cells)
    heading("Cause at n = 100: named first", columns)
    for name, is_first in CAUSES.items():
        line(name, (share(is_first(f, drawn(f, 100, seed)) for seed in seeds) for f in FORMULAS))
    heading("Truth, when `y ~ x + z` is fitted to 100 rows", ["It is the first offer"])
    for truth in TRUTHS:
        line(f"`{truth}`", [share(first_offer(truth, seed) == truth for seed in seeds)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
