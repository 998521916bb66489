"""Serial correlation that is left within the groups of a mixed model, and `gls` as its remedy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.advice.examination import attempted, refitted
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.mixed.rows import Grouping, Rows
from leastwise.advice.other_fits import as_call
from leastwise.advice.patterns import ORDER_RISK
from leastwise.data.sources.times import Times
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.fit import Fit
from leastwise.formula.syntax import Name, call
from leastwise.support.arrays import Indices
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import normal_cdf

# The random effects take up about half of the correlation in a short series, so this is half of the
# least that matters for least squares.
_LEAST_EXCESS = 0.1
_LEAST_LENGTH = 2.5  # the rows that an average group needs, since a pair has only one correlation
_MOST_UNSTRUCTURED = 8  # unstructured errors are tried for at most this many times


@dataclass(frozen=True)
class Series:
    """A column that orders the rows of each group like a time, and the pairs of neighbours."""

    time: str
    times: int  # the number of its distinct values
    earlier: Indices
    later: Indices


def series_in(rows: Rows) -> list[Series]:
    """The columns of the model that are like a time within the levels of its finest grouping.

    Such a column never repeats within a level, and the levels share its values.
    """
    ids, found = rows.groupings[0].ids, list[Series]()
    if rows.size < _LEAST_LENGTH * ids.count:
        return found
    for name in rows.fit.design.recipe.columns_of(rows.formula.coded_variables):
        column = rows.chunk.columns[name]
        values = column.values if isinstance(column, Times) else column
        if not isinstance(values, np.ndarray) or values.ndim != 1:
            continue
        order = np.lexsort((values, ids.codes))
        is_pair = np.diff(ids.codes[order]) == 0
        times = len(np.unique(values))
        if 2 * times <= rows.size and (np.diff(values[order])[is_pair] > 0).all():
            found.append(Series(name, times, order[:-1][is_pair], order[1:][is_pair]))
    return found


def serial_correlation(rows: Rows, proviso: str) -> Iterator[Finding]:
    """Yield a finding if neighbours in time are more alike than the random effects make them."""
    tests = [(*_excess(rows, series), series) for series in series_in(rows)]
    if not tests:
        return
    p_value, excess, series = min(tests, key=lambda test: test[0])
    if not (p_value < ORDER_RISK and excess >= _LEAST_EXCESS):
        return
    message = capitalized(
        f"{proviso}the residuals of one {rows.groupings[0].label} at neighbouring values of "
        f"{series.time} are more alike than the random effects explain, by a correlation of "
        f"{excess:.2f} ({p_in_prose(p_value)}). The standard errors of changes over "
        f"{series.time} may be too small."
    )
    offers = correlated_errors(rows, series)
    advice = f"If {series.time} is not a time or a place, suspect a curve that differs by level."
    if not offers:
        advice = f"No fit by gls that was tried was better, so keep the random effects. {advice}"
    yield Finding("autocorrelation", message, advice, offers, terms=[series.time])


def _excess(rows: Rows, series: Series) -> tuple[float, float]:
    """The p-value and the size of the neighbours' correlation, beyond what the model implies.

    Conditional residuals are negatively correlated even if the errors are independent, because the
    rows of a level share its estimated effects.
    """
    own, first, second = rows.conditional, series.earlier, series.later
    shared = np.vstack([own.q, rows.groupings[0].shrunk])
    expected = -np.einsum("ij,ij->j", shared[:, first], shared[:, second])
    visible = np.nan_to_num(own.visible)
    products = own.residuals[first] * own.residuals[second] / own.variance
    total = float((products - expected).sum())
    # Where the spread is uneven, the products vary more than the model says.
    variance = max(
        (visible[first] * visible[second] + expected**2).sum(), np.square(products - expected).sum()
    )
    excess = total / np.sqrt(visible[first] * visible[second]).sum()
    return float(normal_cdf(-total / np.sqrt(variance))), float(excess)


def correlated_errors(rows: Rows, series: Series) -> list[Offer]:
    """An offer of `gls` in place of the random effects of a sole grouping, if its AIC is lower."""
    if len(rows.groupings) > 1:
        return []
    # Restricted likelihoods can be compared here, since the fixed effects are the same.
    mixed = rows.with_formula(rows.formula, ESTIMATORS["lmer"])
    structures = ["ar1", "unstructured"] if series.times <= _MOST_UNSTRUCTURED else ["ar1"]
    trials = {x: attempted(partial(_gls, rows, rows.groupings[0], series, x)) for x in structures}
    aics = {name: fit.figures["aic"] for name, fit in trials.items() if fit}
    if mixed is None or not aics:
        return []
    best, before = min(aics, key=aics.__getitem__), mixed.fit.figures["aic"]
    if not ((fit := trials[best]) and aics[best] < before - 2):
        return []
    gain = f"the AIC is {in_prose(before - aics[best])} below that of {rows.formula}"
    return [as_call(fit, gain, correlation=best)]


def _gls(rows: Rows, grouping: Grouping, series: Series, correlation: str) -> Fit:
    variables = grouping.effects.levels.effect.variables
    unit = variables[0] if len(variables) == 1 else call("interaction", *variables)
    formula = replace(rows.formula, bars=(), typed=None)
    return refitted(rows, formula, ESTIMATORS[correlation], unit=unit, time=Name(series.time)).fit
