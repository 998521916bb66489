"""Draw an unbalanced panel with a staggered treatment, and store fixest's answers for it.

Run `python tests/oracle/record_events.py` with Rscript on the path, or named in RSCRIPT. R needs
fixest and jsonlite.
"""

import os
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

HERE = Path(__file__).parent
# The first year of treatment of each unit. The cohort of 2008 has one unit, and 10000 is never.
COHORTS = [2003] * 14 + [2005] * 9 + [2006] * 12 + [2008] + [10000] * 14


def draw_panel(rng):
    unit, year = (x.ravel() for x in np.meshgrid(np.arange(len(COHORTS)), np.arange(2001, 2009)))
    cohort = np.array(COHORTS)[unit]
    x = rng.normal(size=len(unit))
    effect = np.where(year >= cohort, 0.2 * (year - cohort + 1), 0)
    signal = rng.normal(0, 0.3, len(COHORTS))[unit] + 0.05 * (year - 2001) + 0.2 * x + effect
    panel = pl.DataFrame(
        {
            "unit": unit,
            "year": year,
            "cohort": cohort,
            "treated": (cohort < 10000).astype(int),
            "g": np.array(["a", "b", "c"])[unit % 3],
            "x": np.where(rng.random(len(x)) < 0.03, np.nan, x.round(3)),
            "w": rng.uniform(0.5, 3, len(x)).round(2),
            "y": (signal + rng.normal(0, 0.5, len(x))).round(3),
            "count": rng.poisson(8 * np.exp(signal)),
        }
    )
    is_kept = (rng.random(len(x)) > 0.12) | (cohort == 2008)
    return panel.filter(is_kept).fill_nan(None).sample(fraction=1, shuffle=True, seed=1)


if __name__ == "__main__":
    draw_panel(np.random.default_rng(1)).write_csv(HERE / "staggered.csv", null_value="NA")
    subprocess.run([os.environ.get("RSCRIPT", "Rscript"), HERE / "events.R", HERE], check=True)
