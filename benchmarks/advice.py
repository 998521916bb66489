"""How often `check()` raises a false alarm, and how often it names a planted fault."""

import sys

import numpy as np

import leastwise as lw

KINDS = ["nonlinearity", "heteroscedasticity", "non_normality", "autocorrelation", "outlier"]
FORMULAS = ["y ~ x", "y ~ x + z + g"]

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


def kinds_found(formula, rows, errors, seed):
    rng = np.random.default_rng([seed, rows])
    x, z, g = rng.uniform(1, 10, rows), rng.normal(size=rows), rng.permutation(np.arange(rows) % 3)
    y = 10 + 2 * x + (z + g) * (formula != "y ~ x") + errors(x, rng.normal(size=rows), rng)
    table = {"y": y, "x": x, "z": z, "g": np.array(["a", "b", "c"])[g]}
    return {finding.kind for finding in lw.lm(formula, table).check().findings}.intersection(KINDS)


def heading(title):
    return f"| {title} | {' | '.join(f'`{f}`' for f in FORMULAS)} |\n| --- | --: | --: |"


def main(runs=1000):
    print(heading("Correct model, any of the five kinds"))
    for rows in (20, 100, 2000):
        shares = [
            np.mean([bool(kinds_found(f, rows, lambda x, e, rng: e, seed)) for seed in range(runs)])
            for f in FORMULAS
        ]
        print(f"| n = {rows:,} |", " | ".join(f"{share:.1%}" for share in shares), "|", flush=True)
    print("\n" + heading("Fault at n = 100: named (and nothing else)"))
    for name, (kind, errors) in FAULTS.items():
        results = [[kinds_found(f, 100, errors, seed) for seed in range(runs)] for f in FORMULAS]
        cells = [
            f"{np.mean([kind in each for each in found]):.1%} ({found.count({kind}) / runs:.0%})"
            for found in results
        ]
        print(f"| {name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
