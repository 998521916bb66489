"""Generalized linear models beside scikit-learn, glum and fixest, from a frame to `tidy()`.

Name some works to run only those, or `large` for 100,000,000 rows of Parquet. Each peer's
coefficients must lie within a twentieth of a standard error of ours, and scikit-learn and glum get
the loosest tolerance at which they do. Those two are given a ready matrix, and compute no standard
errors.
"""

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import leastwise as lw
from benchmarks.tools import (
    at_least,
    best_time,
    best_times,
    formula_for,
    in_new_process,
    peak_megabytes,
    r_frame,
    run_r,
)


def outcomes(rng, family, linear):
    if family == "poisson":
        return rng.poisson(np.exp(linear))
    return (rng.random(len(linear)) < 1 / (1 + np.exp(-linear))).astype(int)


def simulated(family, rows, columns, intercept=-0.5, levels=0, seed=0):
    """Predictors that are correlated 0.3 with each other, and perhaps a factor."""
    rng = np.random.default_rng(seed)
    x = 0.84 * rng.standard_normal((columns, rows)) + 0.55 * rng.standard_normal(rows)
    linear = intercept + rng.standard_normal(columns) / columns**0.5 @ x * 0.7
    table = pl.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    if levels:
        codes = rng.integers(levels, size=rows)
        linear += rng.standard_normal(levels)[codes] / 2
        table = table.with_columns(g=pl.Series([f"g{i:03}" for i in range(levels)]).gather(codes))
    return table.with_columns(y=outcomes(rng, family, linear))


def python_peers(table, family):
    """Each peer as a function from a tolerance to its coefficients, with the intercept first."""
    from glum import GeneralizedLinearRegressor
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    y, x = table["y"].to_numpy(), table.drop("y", "g", strict=False).to_numpy()
    frame = table.drop("y").to_pandas()
    if "g" in table.columns:
        frame["g"] = frame["g"].astype("category")
        dummies = sparse.csr_array((np.ones(len(y)), (np.arange(len(y)), frame["g"].cat.codes)))
        x = sparse.hstack([x, dummies[:, 1:]], format="csr")

    def sklearn(solver, tolerance):
        options = {"solver": solver, "tol": tolerance, "max_iter": 1000}
        if family == "poisson":
            return PoissonRegressor(alpha=0, **options).fit(x, y)
        return LogisticRegression(C=np.inf, **options).fit(x, y)

    def glum(tolerance):
        options = {"alpha": 0, "drop_first": True, "gradient_tol": tolerance}
        return GeneralizedLinearRegressor(family=family, **options).fit(frame, y)

    fits = {
        "scikit-learn's L-BFGS": partial(sklearn, "lbfgs"),
        "scikit-learn's Newton": partial(sklearn, "newton-cholesky"),
        "glum": glum,
    }

    def coefficients(fit):
        return np.append(fit.intercept_, fit.coef_)

    return {name: lambda x, fit=fit: coefficients(fit(x)) for name, fit in fits.items()}


def fixest(table, formula, family, folder):
    answers = run_r(f"""suppressMessages(library(fixest)); t <- c(); {r_frame(table, folder)}
        while (length(t) < 5 && sum(t) < 4) t <- c(t, system.time(found <- coeftable(feglm(
            {formula}, d, '{family}', vcov = 'iid', nthreads = 2, notes = FALSE)))[['elapsed']])
        cat(min(t), sprintf('%.15g', found[, 1]))""")
    return answers and (answers[0], answers[1:])


def beside_peers(work, table, family, factor, folder, formula=None):
    formula = formula or formula_for(table)

    def tidy():
        return lw.glm(formula, table.clone(), family=family).tidy()

    def agrees(answers):
        return (np.abs(found["estimate"] - answers) < found["std_error"] / 20).all()

    found, ours, peers = tidy(), best_time(tidy, 5), {}
    for name, peer in ({} if "|" in formula else python_peers(table, family)).items():
        tolerance = next(x for x in 10.0 ** -np.arange(4, 12) if agrees(peer(x)))
        peers[name] = best_time(partial(peer, tolerance), 2)
    if "g" not in table.columns and (answers := fixest(table, formula, family, folder)):
        peers["fixest"] = answers[0]
        assert agrees(answers[1])
    ours = min(ours, best_time(tidy, 5))
    fastest = min(peers, key=peers.get)
    at_least(work, ours, peers[fastest], factor, fastest)


def panel(workers=100_000, years=10):
    rng, rows = np.random.default_rng(0), np.arange(workers * years)
    ids = {"worker": rows // years, "year": rows % years}
    effects = sum(rng.standard_normal(codes.max() + 1)[codes] for codes in ids.values()) / 2
    x = {f"x{j}": effects / (j + 2) + rng.standard_normal(len(rows)) for j in range(5)}
    return pl.DataFrame(ids | x | {"y": outcomes(rng, "poisson", sum(x.values()) / 5 + effects)})


def small():
    import statsmodels.api as sm
    import statsmodels.formula.api as smf

    frame = simulated("binomial", 200, 3).to_pandas()
    formula = "y ~ x0 + x1 + x2"
    ours, theirs = best_times(
        lambda: str(lw.glm(formula, frame, family="binomial").summary()),
        lambda: str(smf.glm(formula, frame, family=sm.families.Binomial()).fit().summary()),
        pause=0,
    )
    at_least("Logistic, 200 × 3, with the printed summary", ours, theirs, 3, "statsmodels")


def large(folder):
    for part in range(100):
        rng = np.random.default_rng(part)
        x = rng.standard_normal((5, 1_000_000), np.float32)
        columns = {f"x{j}": values for j, values in enumerate(x)}
        columns["y"] = outcomes(rng, "binomial", x.sum(axis=0) / 2 - 1).astype(np.int8)
        pl.DataFrame(columns).write_parquet(folder / f"{part}.parquet", compression="uncompressed")
    print(in_new_process("benchmarks.glm", "--fit", folder))


MILLION = 1_000_000
WORKS = {  # a description, the table, and the least ratio wanted
    "logistic": ("Logistic, 1,000,000 × 10", lambda: simulated("binomial", MILLION, 10), 3),
    "poisson": ("Poisson, 1,000,000 × 10", lambda: simulated("poisson", MILLION, 10), 3),
    "wide": ("Logistic, 100,000 × 100", lambda: simulated("binomial", 100_000, 100), 2),
    "rare": ("Logistic, 1 event in 10,000", lambda: simulated("binomial", MILLION, 10, -9.4), 1),
    "sorted": ("Logistic, sorted", lambda: simulated("binomial", MILLION, 10).sort("y", "x0"), 1),
    "factor": ("Logistic, 200 levels", lambda: simulated("binomial", MILLION, 5, levels=200), 1),
    "panel": ("Poisson with worker and year effects", panel, 3),
}

if __name__ == "__main__":
    if sys.argv[1:2] == ["--fit"]:
        start = time.perf_counter()
        print(lw.glm("y ~ x0 + x1 + x2 + x3 + x4", sys.argv[2], family="binomial").tidy())
        sys.exit(print(f"{time.perf_counter() - start:.0f} s, {peak_megabytes():,.0f} MB"))
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or [*WORKS, "small", "large"]:
        with tempfile.TemporaryDirectory() as scratch:
            if name in WORKS:
                work, table, factor = WORKS[name]
                family = "poisson" if work.startswith("Poisson") else "binomial"
                absorbed = "y ~ x0 + x1 + x2 + x3 + x4 | worker + year" if name == "panel" else None
                beside_peers(work, table(), family, factor, Path(scratch), absorbed)
            elif name == "small":
                small()
            else:
                large(Path(scratch))
