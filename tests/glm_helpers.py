"""Tables for the tests of generalized linear models, and a way to compare two fits."""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from helpers import close

import leastwise as lw

ORACLE = Path(__file__).parent / "oracle"
R = json.loads((ORACLE / "glms.json").read_text(encoding="utf-8"))
WITH_GAPS = pl.read_csv(ORACLE / "glm_table.csv", null_values="NA")
TABLE = WITH_GAPS.drop_nulls()
# The level "none" has no events and no counts, so its coefficient is −∞.
SEPARATED = pl.concat(
    [TABLE, TABLE[:7].with_columns(a=pl.lit("none"), event=0, count=0, won=0)],
    how="vertical_relaxed",
)


def glm_with_separation(formula, table=SEPARATED, family="binomial", **options):
    """Return the fit, without the warning that other tests check."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*There is separation", lw.LeastwiseWarning)
        return lw.glm(formula, table, family=family, **options)


def estimates(table):
    return np.transpose([table["estimate"], table["std_error"]])


def assert_same_estimates(fit, expected, rtol=1e-7, names=None, **options):
    """The named coefficients, by default all of `expected`, must agree, as must their errors."""
    names = names or list(expected.coef)
    got, want = (
        estimates(each.tidy(**options))[[list(each.coef).index(name) for name in names]]
        for each in (fit, expected)
    )
    close(got[:, 1], want[:, 1], rtol)
    close(got[:, 0] / want[:, 1], want[:, 0] / want[:, 1], rtol, rtol)
