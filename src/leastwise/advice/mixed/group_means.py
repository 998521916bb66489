"""Random effects that are related to a predictor's group means.

A mixed model assumes that they are not. If they are, the predictor has one slope within groups and
another between them, and its coefficient is a blend of the two. Adding the group means as a column
separates the slopes and tests their difference (Mundlak, 1978).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.advice.curvature import main_effects
from leastwise.advice.examination import attempted, refitted
from leastwise.advice.findings import Finding, Offer
from leastwise.advice.mixed.levels import FEW_LEVELS
from leastwise.advice.mixed.rows import Grouping, Rows
from leastwise.advice.other_fits import as_call
from leastwise.design.coding import CodedTerm
from leastwise.estimators.ols.estimator import OLS
from leastwise.support.arrays import Matrix
from leastwise.support.display.number_formats import in_prose, p_in_prose
from leastwise.support.display.prose import capitalized
from leastwise.support.distributions import chi_squared_p_value

_RISK = 0.01  # the chance of a false alarm, which is divided among the predictors and groupings
_LEAST_DIFFERENCE = 0.25  # the slopes must differ by this share of the larger
_LEAST_SHARE = 1e-3  # this much of a predictor's variance must be within groups, and between them
_MOST_PREDICTORS = 20


@dataclass(frozen=True)
class _Slopes:
    """The slopes of one predictor: as fitted, within the levels of a grouping, and between them."""

    term: CodedTerm
    grouping: Grouping
    fitted: float
    std_error: float
    within: float
    between: float
    statistic: float  # the score statistic for their difference, on one degree of freedom

    @property
    def differ(self) -> bool:
        larger = max(abs(self.within), abs(self.between))
        return abs(self.between - self.within) >= _LEAST_DIFFERENCE * larger


def within_and_between(rows: Rows, proviso: str) -> Iterator[Finding]:
    """Yield a finding about the predictor whose two slopes differ most clearly, if any's do.

    It is a remark if the fitted slope is within a standard error of the one within groups.
    """
    tests = list(_tests(rows))
    found = max((x for x in tests if x.differ), key=lambda x: x.statistic, default=None)
    if not found or (p_value := chi_squared_p_value(found.statistic, 1)) >= _RISK / len(tests):
        return
    name, group = found.term.names()[0], found.grouping.label
    is_remark = abs(found.fitted - found.within) < found.std_error
    message = capitalized(
        f"{proviso}the slope of {name} is {in_prose(found.within)} within a level of {group}, and "
        f"{in_prose(found.between)} between the levels' means ({p_in_prose(p_value)}). The model "
        f"assumes that these are equal, and its {in_prose(found.fitted)} "
        f"{'holds only within levels' if is_remark else 'is a blend of the two'}."
    )
    advice = (
        f"Add the mean of {name} in each {group} to the data, and to the formula. The coefficient "
        f"of {name} is then its slope within levels, and the mean's is the difference."
    )
    offers = [] if is_remark else _absorbed(rows, found)
    if is_remark:  # a note shows only the message
        message += f" {advice}"
    terms = [found.term.term.label]
    yield Finding("group_means", message, advice, offers, terms=terms, is_remark=is_remark)


def _tests(rows: Rows) -> Iterator[_Slopes]:
    """Yield the slopes of each single column that varies both within and between groups."""
    fit, projection = rows.fit, rows.projection
    std_errors = fit.default_covariance().std_errors(fit.estimated.coordinates)
    for term in main_effects(rows)[:_MOST_PREDICTORS]:
        if term.width > 1 or term.start not in fit.kept or not _has_one_slope(term, rows):
            continue
        place = fit.kept.tolist().index(term.start)
        x = rows.matrix.product(term.parts)
        if rows.formula.intercept:  # centring changes nothing then, but keeps the digits
            x = x - x.mean()
        for grouping in rows.groupings:
            means = grouping.means(x, rows.weights)
            is_mixed = min(means.var(), (x - means).var()) > _LEAST_SHARE * x.var()
            if grouping.ids.count < FEW_LEVELS or not is_mixed:
                continue
            column = rows.as_regressors(means)
            if not len(direction := projection.new_directions(column)):
                continue
            effect = float(direction[0] @ projection.residuals)
            difference = effect / float(direction[0] @ column[0])
            # The other coefficients give up as much of the new column as they can explain.
            on_model = np.linalg.solve(rows.long_q @ rows.long_q.T, rows.long_q @ column[0])
            fitted = float(fit.estimated.values[place])
            within = fitted - difference * float(fit.estimated.coordinates[place] @ on_model)
            slopes = fitted, float(std_errors[place]), within, within + difference
            yield _Slopes(term, grouping, *slopes, effect**2 / projection.variance)


def _has_one_slope(term: CodedTerm, rows: Rows) -> bool:
    """Whether no power or interaction shares the predictor, so that it has one slope to compare."""
    names = set(term.term.variables[0].names())
    others = (x for x in rows.formula.terms if x != term.term)
    return all(names.isdisjoint(v.names()) for x in others for v in x.variables)


def _absorbed(rows: Rows, found: _Slopes) -> list[Offer]:
    """An offer of the fit with a sole grouping absorbed, which uses only changes within levels."""
    if len(rows.groupings) > 1:
        return []

    def varies_within(columns: Matrix) -> bool:
        within = columns - found.grouping.means(columns, rows.weights)
        return bool(within.var() > 1e-12 * columns.var())

    terms = (x.term for x in rows.fit.design.terms if varies_within(rows.matrix.product(x.parts)))
    absorbed = (found.grouping.effects.levels.effect,)
    formula = replace(rows.formula.with_terms(terms), bars=(), absorbed=absorbed, intercept=True)
    after = attempted(partial(refitted, rows, formula, OLS))
    name = found.term.names()[0]
    if after is None or name not in after.fit.design.names:
        return []
    slope = in_prose(after.fit.coefficients[list(after.fit.design.names).index(name)])
    return [as_call(after.fit, f"only changes within a level count, and the slope is {slope}")]
