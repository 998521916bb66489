"""How often `check()` raises a false alarm, names a planted fault, and offers the true formula.

The arguments are the number of runs in a cell, and then `lm`, `kinds`, `glm` or `lmer` for one part
alone.
"""

import sys
import warnings
from collections import Counter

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


def share(holds):
    return f"{np.mean(list(holds)):.1%}"


def least_squares(runs):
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


def rounded(table, rng):
    return {**table, "y": np.round(table["y"])}


def rounded_near_zero(table, rng):
    y = np.round(table["y"])
    return {**table, "y": y - y.min()}


def with_unused_ids(table, rng):
    """Add ten ids that mean nothing. They have 4 to 40 levels, and every other one is text."""
    rows, ids = len(table["y"]), {}
    for number in range(1, 11):
        codes = rng.integers(4 * number, size=rows)
        ids[f"id{number}"] = codes.astype(str) if number % 2 else codes
    return {**table, **ids}


def as_counts(table, rng):
    linear = (table["y"] - table["y"].mean()) / table["y"].std()
    return {**table, "y": rng.poisson(means(rng, linear))}


def as_wide_counts(table, rng):
    linear = (table["x"] - table["x"].mean()) / table["x"].std()
    return {**table, "y": rng.negative_binomial(2, 2 / (2 + means(rng, linear)))}


def piled_at_zero(table, rng):
    floor = np.quantile(table["y"], rng.uniform(0.15, 0.6))
    return {**table, "y": np.maximum(table["y"] - floor, 0)}


def in_groups(count):
    """A change that puts the rows in `count` groups, with an intraclass correlation of 0.2."""

    def change(table, rng):
        codes = rng.permutation(np.arange(len(table["y"])) % count)
        return {**table, "y": table["y"] + 0.5 * rng.normal(size=count)[codes], "site": codes}

    return change


HARMLESS = {
    "Rounded to whole numbers": rounded,
    "Rounded, and the least is 0": rounded_near_zero,
    "Ten unused ids": with_unused_ids,
}
# Each has the kind of finding that should come first, and the change to a sound table.
KINDS = {
    "Poisson counts": ("count_response", as_counts),
    "Negative binomial counts": ("count_response", as_wide_counts),
    "15% to 60% of the rows at 0": ("piled_response", piled_at_zero),
    "10 groups, correlation 0.2": ("grouped_rows", in_groups(10)),
    "20 groups, correlation 0.2": ("grouped_rows", in_groups(20)),
    "40 groups, correlation 0.2": ("grouped_rows", in_groups(40)),
}


def kinds_of_data(runs):
    def results(change, formula, rows):
        for seed in range(runs):
            table = change(drawn(formula, rows, seed), np.random.default_rng([seed, rows, 1]))
            yield [finding.kind for finding in findings(formula, table)]

    sizes = (20, 200, 2000)
    heading("Correct `y ~ x + z + g`, any problem", [f"n = {rows:,}" for rows in sizes])
    for name, change in HARMLESS.items():
        line(name, (share(map(bool, results(change, FORMULAS[1], rows))) for rows in sizes))
    heading("Kind of data at n = 200: named first", [f"`{formula}`" for formula in FORMULAS])
    for name, (kind, change) in KINDS.items():
        line(name, (share(x[:1] == [kind] for x in results(change, f, 200)) for f in FORMULAS))


def random_design(rng, rows):
    """A formula's right side, its columns, and a linear predictor whose mean is 0.

    There are one to four numeric predictors, which are normal, uniform or skewed, and in half of
    the designs a factor of three levels. The linear predictor has a spread of 0.3 to 1.
    """
    draws = [rng.normal, rng.uniform, lambda size: rng.gamma(4, size=size)]
    table = {name: draws[rng.integers(3)](size=rows) for name in "xzuv"[: rng.integers(1, 5)]}
    linear = sum(rng.normal() * column / column.std() for column in table.values())
    if rng.random() < 0.5:
        codes = rng.permutation(np.arange(rows) % 3)
        table["g"] = np.array(["a", "b", "c"])[codes]
        linear += rng.normal(size=3)[codes]
    linear = rng.uniform(0.3, 1) * (linear - linear.mean()) / linear.std()
    return " + ".join(table), table, linear


def chances(rng, linear):
    """Probabilities that are typically between 0.18 and 0.82."""
    return 1 / (1 + np.exp(-1.5 * linear - rng.uniform(-1.5, 1.5)))


def means(rng, linear):
    """Mean counts that are typically between 0.5 and 20."""
    return np.exp(0.7 * linear + rng.uniform(np.log(0.5), np.log(20)))


def twofold_binomial(rng, linear):
    """Beta-binomial counts out of 10, whose variance is twice the binomial's."""
    p = chances(rng, linear)
    return rng.binomial(10, rng.beta(8 * p, 8 * (1 - p)))


def twofold_on_average(rng, linear):
    """Negative binomial counts with one θ, which doubles the variance at the average mean."""
    mean = means(rng, linear)
    return rng.negative_binomial(mean.mean(), mean.mean() / (mean.mean() + mean))


def inflated(rng, linear):
    counts = rng.poisson(5 * np.exp(0.5 * linear))
    return np.where(rng.random(len(linear)) < 0.25, 0, counts)


def with_wild_count(rng, linear):
    mean = means(rng, linear)
    return np.append(np.ceil(mean[0] + 10 * mean[0] ** 0.5 + 10), rng.poisson(mean[1:]))


def bent(table):
    z = (table["x"] - table["x"].mean()) / table["x"].std()
    return z * z - 1


# Each has the family and the response of the formula, and draws y from the generator, the linear
# predictor and the table.
GROUPED = "cbind(y, 10 - y)"
CORRECT = {
    "Logistic": ("binomial", "y", lambda rng, eta, _: rng.binomial(1, chances(rng, eta))),
    "Poisson": ("poisson", "y", lambda rng, eta, _: rng.poisson(means(rng, eta))),
    "Binomial of 10": (
        "binomial",
        GROUPED,
        lambda rng, eta, _: rng.binomial(10, chances(rng, eta)),
    ),
    "Negative binomial": (
        "negative_binomial",
        "y",
        lambda rng, eta, _: rng.negative_binomial(2, 2 / (2 + means(rng, eta))),
    ),
    "Gamma": ("gamma", "y", lambda rng, eta, _: rng.gamma(3, means(rng, eta) / 3)),
}
# Each has the kind of finding that names it, and then the same three as above.
GLM_FAULTS = {
    "Poisson, variance 2μ": (
        "overdispersion",
        ("poisson", "y", lambda rng, eta, _: rng.negative_binomial(means(rng, eta), 0.5)),
    ),
    "Poisson, variance μ + μ² / mean(μ)": (
        "overdispersion",
        ("poisson", "y", lambda rng, eta, _: twofold_on_average(rng, eta)),
    ),
    "Binomial of 10, twice the variance": (
        "overdispersion",
        ("binomial", GROUPED, lambda rng, eta, _: twofold_binomial(rng, eta)),
    ),
    "Poisson of mean 5, a quarter set to 0": (
        "excess_zeros",
        ("poisson", "y", lambda rng, eta, _: inflated(rng, eta)),
    ),
    "Poisson, one count 10σ + 10 too high": (
        "outlier",
        ("poisson", "y", lambda rng, eta, _: with_wild_count(rng, eta)),
    ),
    "Poisson, −0.25 x² in the log mean": (
        "nonlinearity",
        ("poisson", "y", lambda rng, eta, t: rng.poisson(means(rng, eta) * np.exp(-bent(t) / 4))),
    ),
    "Logistic, 0.75 x² in the log odds": (
        "nonlinearity",
        ("binomial", "y", lambda rng, eta, t: rng.binomial(1, chances(rng, eta + bent(t) / 2))),
    ),
}


def kinds_found(model, rows, seed):
    """The kinds of problem in one random model, or None if glm refuses it as separated."""
    family, response, draw = model
    rng = np.random.default_rng([seed, rows])
    terms, table, linear = random_design(rng, rows)
    table["y"] = draw(rng, linear, table)
    link = "log" if family == "gamma" else None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", lw.LeastwiseWarning)
        try:
            fit = lw.glm(f"{response} ~ {terms}", table, family=family, link=link)
        except lw.LeastwiseError:
            return None
    return {finding.kind for finding in fit.check().findings}


def generalized(runs):
    def results(model, rows):
        found = (kinds_found(model, rows, seed) for seed in range(runs))
        return [kinds for kinds in found if kinds is not None]

    # Too few events and separation are facts about the data, and can be so in a correct model.
    facts = {"few_events", "separation"}
    sizes = (50, 100, 200, 1000, 5000)
    title = "Correct model: any problem (other than few events or separation)"
    heading(title, [*(f"n = {rows:,}" for rows in sizes), "All"])
    alarms = Counter()
    for name, model in CORRECT.items():
        cells = [results(model, rows) for rows in sizes]
        cells.append([kinds for cell in cells for kinds in cell])
        alarms.update(f"{name} {kind}" for kinds in cells[-1] for kind in kinds)
        line(
            name,
            (f"{share(map(bool, x))} ({share(bool(kinds - facts) for kinds in x)})" for x in cells),
        )
    print("\nAlarms:", ", ".join(f"{name} {count}" for name, count in sorted(alarms.items())))
    heading("Fault at n = 200", ["Named", "And nothing else"])
    for name, (kind, model) in GLM_FAULTS.items():
        found = results(model, 200)
        line(name, [share(kind in x for x in found), share(x == {kind} for x in found)])


# Each has the random terms of a correct model. The subjects are nested in sites, and crossed with
# items.
STRUCTURES = {
    "Intercepts": "(1 | subject)",
    "Intercepts and slopes": "(time | subject)",
    "Nested": "(1 | site / subject)",
    "Crossed": "(1 | subject) + (1 | item)",
}
SHAPES = [(12, 6), (40, 5), (200, 4), (30, 30)]  # the subjects, and the rows that each starts with


def repeated_measures(random, shape, seed, slope=0.0):
    """A table in which `y ~ time + x + arm` and the `random` terms are true, with σ = 1.

    A tenth of the rows are missing. The standard deviation of the intercepts is between 0.3 and 2.
    `slope` is that of a random slope which the terms lack, for one standard deviation of time.
    """
    subjects, times = shape
    rng = np.random.default_rng([seed, subjects, times])
    subject, time = np.divmod(np.flatnonzero(rng.random(subjects * times) > 0.1), times)
    x = rng.normal(size=len(time)) + rng.normal(size=subjects)[subject]
    site, item = subject // 2, rng.integers(10, size=len(time))
    trend = (time - time.mean()) / time.std()
    y = 20 + trend + x / 2 + subject % 2 + rng.normal(size=len(time))
    y += rng.uniform(0.3, 2) * rng.normal(size=subjects)[subject]
    y += (0.5 if "time" in random else slope) * rng.normal(size=subjects)[subject] * trend
    for name, codes in (("site", site), ("item", item)):
        if name in random:
            y += 0.7 * rng.normal(size=codes.max() + 1)[codes]
    arm = np.array(["a", "b"])[subject % 2]
    return {
        "y": y,
        "time": time,
        "x": x,
        "arm": arm,
        "subject": subject,
        "site": site,
        "item": item,
    }


def mixed(runs):
    def results(random, shape, slope=0.0):
        tables = (repeated_measures(random, shape, seed, slope) for seed in range(runs))
        checks = (lw.lmer(f"y ~ time + x + arm + {random}", table).check() for table in tables)
        return [{finding.kind for finding in check.findings} for check in checks]

    columns = [f"{subjects} × {times}" for subjects, times in SHAPES]
    heading("Correct model: any problem", [*columns, "All"])
    alarms = Counter()
    for name, random in STRUCTURES.items():
        cells = [results(random, shape) for shape in SHAPES]
        cells.append([kinds for cell in cells for kinds in cell])
        alarms.update(kind for kinds in cells[-1] for kind in kinds)
        line(name, (share(map(bool, cell)) for cell in cells))
    print("\nAlarms:", ", ".join(f"{name} {count}" for name, count in sorted(alarms.items())))
    heading("A missing random slope is named", columns)
    for slope in (0.25, 0.5, 1):
        cells = (results("(1 | subject)", shape, slope) for shape in SHAPES)
        line(f"{slope:g} σ", (share("random_slope" in kinds for kinds in x) for x in cells))


def main(runs=200, part=""):
    parts = {"lm": least_squares, "kinds": kinds_of_data, "glm": generalized, "lmer": mixed}
    for name, simulate in parts.items():
        if part in ("", name):
            simulate(int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
