"""How often each kind's 95% interval for a slope covers it, in a seeded simulation."""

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


def coverage(firms, shared_by, samples):
    """An interval that is refused counts as a miss."""
    rng, hits = np.random.default_rng([firms, len(shared_by)]), []
    for seed in range(samples):
        fit = lw.lm("y ~ x", simulated(rng, firms, shared_by))
        limits = [np.asarray(fit.confint(vcov=kind))[1] for kind in kinds(seed).values()]
        hits.append([low <= 0 <= high for low, high in limits])
    return np.mean(hits, axis=0)


if __name__ == "__main__":
    samples = int(sys.argv[1]) if sys.argv[1:] else 2_000
    print(f"| Shocks shared by | Firms | {' | '.join(kinds(0))} |\n" + "| --- " * 10 + "|")
    for shared_by in ([], ["firm"], ["firm", "year"]):
        for firms in (10, 100):
            shares = " | ".join(f"{100 * x:.1f}" for x in coverage(firms, shared_by, samples))
            print(f"| {' and '.join(shared_by) or 'none'} | {firms} | {shares} |", flush=True)
