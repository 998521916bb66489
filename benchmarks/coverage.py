"""How often each kind's 95% interval for a slope covers it, in seeded simulations.

Name some simulations to run only those, and give a number to set the samples of each line.
"""

import sys

import numpy as np

import leastwise as lw

ROWS, YEARS = 1_000, 20


def kinds(seed):
    return {
        "classical": None,
        "HC1": "HC1",
        "HC3": "HC3",
        "Bootstrap of rows": lw.Bootstrap(399, seed),
        "CR1": lw.Cluster("firm", kind="CR1"),
        "CR2": lw.Cluster("firm", kind="CR2"),
        "Bootstrap of clusters": lw.Bootstrap(399, seed, "firm"),
        "Wild bootstrap": lw.Bootstrap(399, seed, "firm", "wild"),
        "Two-way": lw.Cluster(["firm", "year"]),
    }


def simulated(rng, firms, shared_by):
    """The slope is 0. Each grouping in `shared_by` adds a shock to x, and another to the error."""
    sizes = np.geomspace(1, 10, firms)
    ids = {
        "firm": np.searchsorted(sizes.cumsum() / sizes.sum(), (np.arange(ROWS) + 0.5) / ROWS),
        "year": rng.integers(YEARS, size=ROWS),
    }
    x, error = rng.standard_normal((2, ROWS))
    for name in shared_by:
        shocks = rng.standard_normal((2, ids[name].max() + 1))[:, ids[name]]
        x, error = x + shocks[0], error + shocks[1]
    return ids | {"x": x, "y": error * np.sqrt(1 + x**2 / x.var())}


def covers(limits):
    """Whether the last coefficient's interval holds 0. One that is refused counts as a miss."""
    low, high = np.asarray(limits)[-1]
    return low <= 0 <= high


def clusters(samples):
    for shared_by in ([], ["firm"], ["firm", "year"]):
        for firms in (10, 100):
            rng, hits = np.random.default_rng([firms, len(shared_by)]), []
            for seed in range(samples):
                fit = lw.lm("y ~ x", simulated(rng, firms, shared_by))
                hits.append({k: covers(fit.confint(vcov=x)) for k, x in kinds(seed).items()})
            yield {"Shocks shared by": " and ".join(shared_by) or "none", "Firms": firms}, hits


def periods(samples, firms=30):
    """The slope is 0. Both x and the error have a shock that all firms share, and that lasts."""
    over_time = {
        "Cluster by firm": lw.Cluster("firm"),
        "Cluster by year": lw.Cluster("year", kind="CR1"),
        "Newey–West": lw.NeweyWest(),
        "Driscoll–Kraay": lw.DriscollKraay(),
    }
    for years in (10, 25, 50, 200):
        rng, hits = np.random.default_rng(years), []
        firm, year = np.divmod(np.arange(firms * years), years)
        root = np.linalg.cholesky(0.5 ** np.abs(np.arange(years)[:, None] - np.arange(years)))
        for _ in range(samples):
            shared = rng.standard_normal((2, years)) @ root.T
            x, y = shared[:, year] + rng.standard_normal((2, len(year)))
            rows = {"firm": firm, "year": year, "x": x, "y": y}
            fit = lw.lm("y ~ x", rows, unit="firm", time="year")
            hits.append({k: covers(fit.confint(vcov=kind)) for k, kind in over_time.items()})
        yield {"Years": years}, hits


def instruments(samples, rows=200):
    """The effect of x is 0. Its first stage's error has a correlation of 0.95 with that of y."""
    for mean_f in (2, 5, 10, 100):
        rng, hits = np.random.default_rng(mean_f), []
        for _ in range(samples):
            z, y, other = rng.standard_normal((3, rows))
            x = np.sqrt((mean_f - 1) / rows) * z + 0.95 * y + np.sqrt(1 - 0.95**2) * other
            fit = lw.ivreg("y ~ x | z", {"x": x, "y": y, "z": z})
            pieces = np.asarray(fit.confint(method="anderson_rubin"))
            is_in_set = any(low <= 0 <= high for low, high in pieces)
            hits.append({"Usual interval": covers(fit.confint()), "Anderson–Rubin": is_in_set})
        yield {"Mean first-stage F": mean_f}, hits


def print_table(lines):
    for number, (setting, hits) in enumerate(lines):
        cells = setting | {k: f"{100 * np.mean([x[k] for x in hits]):.1f}" for k in hits[0]}
        if not number:
            print(f"\n| {' | '.join(cells)} |\n" + "| --- " * len(cells) + "|")
        print(f"| {' | '.join(map(str, cells.values()))} |", flush=True)


if __name__ == "__main__":
    counts = [int(x) for x in sys.argv[1:] if x.isdecimal()]
    names = [x for x in sys.argv[1:] if not x.isdecimal()]
    for study in (clusters, periods, instruments):
        if study.__name__ in names or not names:
            print_table(study(counts[0] if counts else 2_000))
