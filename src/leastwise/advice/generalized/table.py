"""The table of tests for a generalized linear model, which has only the tests that apply to it."""

import numpy as np

from leastwise.advice.curvature import fitted_probe
from leastwise.advice.generalized.curves import score_test
from leastwise.advice.generalized.dispersion import dispersion_of
from leastwise.advice.generalized.rows import Rows
from leastwise.advice.generalized.single_rows import outlier_p_values
from leastwise.advice.generalized.zeros import zeros_of
from leastwise.support.display.layouts import estimates_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import chi_squared_p_value

_GROUPS = 10  # Hosmer and Lemeshow's test compares the tenths of the fitted probabilities


def tests_table(rows: Rows | None, whole: Rows) -> Table:
    """The statistic and p-value of each test of the model as fitted.

    `rows` is the fit to the random rows, or None if there are no residuals to test. `whole` also
    has the most extreme rows of large data.
    """
    results = {"link": (np.nan, np.nan), "outlier": (np.nan, np.nan)}
    notes = []
    if rows:
        results = {}
        if dispersion := dispersion_of(rows):
            results["overdispersion"] = dispersion.ratio, dispersion.p_value
            notes.append("The statistic of overdispersion is Pearson's, over its df.")
        if zeros := zeros_of(rows):
            results["zeros"] = zeros.statistic, zeros.p_value
        if calibration := _hosmer_lemeshow(rows):
            results["hosmer_lemeshow"] = calibration
        link = score_test(fitted_probe(rows.fitted), rows)
        results["link"] = (link.squares / rows.dispersion, link.p_value) if link else (np.nan,) * 2
        p_values = outlier_p_values(whole)
        studentized = np.nan_to_num(whole.fitted.influence.studentized)
        worst = np.lexsort((-np.abs(studentized), p_values))[0]
        results["outlier"] = studentized[worst], p_values[worst]
    values = np.array(list(results.values()))
    columns = ["statistic", "p_value"]
    return Table.of_matrix(list(results), columns, values, layout=estimates_layout, notes=notes)


def _hosmer_lemeshow(rows: Rows) -> tuple[float, float] | None:
    """Hosmer and Lemeshow's statistic and p-value, or None unless each row is a single 0 or 1."""
    if not (rows.is_binary and (rows.copies == 1).all()) or rows.fit.effects.levels:
        return None
    means = rows.means
    edges = np.quantile(means, np.arange(1, _GROUPS) / _GROUPS)
    _, groups = np.unique(np.searchsorted(edges, means), return_inverse=True)
    sizes = np.bincount(groups)
    if len(sizes) < 3:
        return None
    observed, expected = np.bincount(groups, rows.y), np.bincount(groups, means)
    statistic = float((np.square(observed - expected) / (expected * (1 - expected / sizes))).sum())
    return statistic, chi_squared_p_value(statistic, len(sizes) - 2)
