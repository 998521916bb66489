"""Correct digits of the coefficients, against exact arithmetic on the same float64 data."""

import tempfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.tools import formula_for, numeric_table, run_r


def powers(x, degree, noise):
    columns = {f"x{k}": x**k for k in range(1, degree + 1)}
    errors = noise * np.random.default_rng(0).standard_normal(len(x))
    return pl.DataFrame(columns | {"y": 1 + sum(columns.values()) + errors})


def longley():
    path = Path(__file__).parent.parent / "examples" / "data" / "longley.csv"
    return lw.read(path).rename({"Employed": "y"})


PROBLEMS = {
    "Longley's data": longley,
    "A quintic in 0 to 20, with large errors": lambda: powers(np.arange(21.0), 5, 1e7),
    "Degree 10 in −9 to −3": lambda: powers(np.linspace(-9, -3, 82), 10, 1e6),
    "A cubic in the years 1990 to 2020": lambda: powers(np.arange(1990.0, 2021), 3, 1e3),
    "50,000 × 8, independent": lambda: numeric_table(50_000, 8),
    "50,000 × 8, correlated at 0.9998": lambda: numeric_table(50_000, 8, overlap=0.985),
    "50,000 × 8, condition number 3e5": lambda: numeric_table(50_000, 8, overlap=1 - 1e-5),
}


def exact_coefficients(table):
    """Gauss-Jordan elimination on the normal equations, in fractions."""
    columns = [[1.0] * table.height, *table.drop("y"), table["y"]]
    integers = np.array([[int(Fraction(x) * 2**200) for x in c] for c in columns], object)
    system = (integers[:-1] @ integers.T) * Fraction(1)
    for i in range(len(system)):
        pivot_row = system[i] / system[i, i]
        system -= np.outer(system[:, i], pivot_row)
        system[i] = pivot_row
    return system[:, -1].astype(float)


def in_r(table):
    with tempfile.NamedTemporaryFile() as file:
        table.to_numpy().astype(float).T.tofile(file.name)
        return run_r(f"""
            d <- data.frame(matrix(readBin('{file.name}', 'double', 1e7), {table.height}))
            names(d) <- strsplit('{" ".join(table.columns)}', ' ')[[1]]
            cat(sub('NA', 'nan', format(coef(lm(y ~ ., d)), digits = 17)))
        """)


def digits(found, exact):
    """Of the worst coefficient."""
    if found is None:
        return ""
    errors = np.abs(np.asarray(found) / exact - 1)
    if np.isnan(errors).any():
        return "drops a column"
    return f"{-np.log10(max(errors.max(), 1e-15)):.1f}"


if __name__ == "__main__":
    print("| Problem | leastwise | R |\n| --- | --: | --: |")
    for name, make_table in PROBLEMS.items():
        table = make_table()
        exact, ours = exact_coefficients(table), lw.lm(formula_for(table), table).coef
        print(f"| {name} | {digits(ours, exact)} | {digits(in_r(table), exact)} |")
