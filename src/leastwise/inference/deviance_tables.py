"""Analyses of deviance: the likelihood-ratio tests of terms, and of nested models.

If the dispersion is estimated, the tests are F tests. They all divide by Pearson's estimate from
the largest model, so that a term gets one answer in every table.
"""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.estimators.ols.estimator import ordinary_fit
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.inference.anova import anova_table, anova_type, f_tests, with_sum_contrasts
from leastwise.support.arrays import Vector
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseWarning

_HEADINGS = TEST_HEADINGS | {
    "deviance": "Deviance",
    "df_residual": "Resid. Df",
    "residual_deviance": "Resid. Dev",
}


def deviance_tests(falls: Vector, df: Vector, largest: Fit) -> dict[str, Vector]:
    """Return the `statistic` and the `p_value` for falls in the deviance, each on its `df`.

    If the family fixes the dispersion, the statistic is the fall itself, which is chi-squared.
    Otherwise it is F = fall / (df × dispersion), with the dispersion of the `largest` model.
    """
    tests = f_tests(falls, df, largest.scale**2, largest.df_tests)
    if largest.df_tests == math.inf:
        tests["statistic"] = np.where(df == 0, np.nan, np.abs(falls))
    return tests


def deviance_headings(fit: Fit, chi_squared: str, f: str) -> dict[str, str]:
    """Return R's headings. The statistic is headed `chi_squared` or `f`, as the fit's tests are."""
    if fit.df_tests == math.inf:
        return _HEADINGS | {"statistic": chi_squared, "p_value": "Pr(>Chi)"}
    return _HEADINGS | {"statistic": f}


def fall_in_deviance(before: Fit, after: Fit) -> float:
    """Return how much better the second of two fits to the same rows is, in deviance.

    Fits that each estimate a parameter of their family, such as θ, measure deviance on different
    scales. They are compared by twice the log likelihood, which is otherwise the same thing.
    """
    if before.family == after.family:
        return before.deviance - after.deviance
    return 2 * (after.figures["log_likelihood"] - before.figures["log_likelihood"])


class TermDeviances:
    """The deviances of a fit without some of its terms, each found by fitting again."""

    def __init__(self, data: FittedData[Fit]) -> None:
        self.fit = data.fit
        self._restricted = data.fit.restricted_deviance(data.verified_source())

    def without(self, terms: Iterable[CodedTerm]) -> tuple[float, int]:
        """Return the deviance and the number of parameters with these terms' coefficients at 0."""
        fixed = {column: 0.0 for term in terms for column in term.columns}
        return self._restricted(fixed) if fixed else (self.fit.deviance, self.fit.parameters)

    def cost(self, term: CodedTerm, absent: Sequence[CodedTerm] = ()) -> tuple[float, int]:
        """Return the rise in deviance, and its df, from dropping `term` as well as the `absent`."""
        deviance, rank = self.without(absent)
        smaller_deviance, smaller_rank = self.without([term, *absent])
        return max(smaller_deviance - deviance, 0), rank - smaller_rank


def deviance_table(data: FittedData[Fit], kind: int | str) -> Table:
    """Return the test of each term, of type 1 as R's `anova` has it, or 2 or 3 as car's has.

    Type 1 tests a term after those before it, type 2 after all that do not contain it, and type 3
    after all the others, with sum contrasts.
    """
    number, fit = anova_type(kind), data.fit
    if number == 1:
        return _sequential(TermDeviances(data))
    if number == 3 and any(len(term.term) > 1 and term.factors for term in fit.design.terms):
        anova_table(ordinary_fit(data).fit, 3)  # This refuses a design that has no such tests.
        recoded = Problem(with_sum_contrasts(fit.design), data.problem.source)
        with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
            data = FittedData(fit.estimator.fit(recoded), data.source)
    deviances, terms = TermDeviances(data), data.fit.design.terms
    costs = []
    for term in terms:
        containing = [other for other in terms if term.term.is_marginal_to(other.term)]
        costs.append(deviances.cost(term, containing if number == 2 else []))
    falls, df = np.reshape(costs, (-1, 2)).T
    has_f_tests = fit.df_tests < math.inf
    shown = ["deviance", "df", "statistic"] if has_f_tests else ["statistic", "df"]
    headings = deviance_headings(fit, "LR Chisq", "F value")
    return Table(
        [term.term.label for term in terms],
        {"df": df, "deviance": falls} | deviance_tests(falls, df, fit),
        headings=headings if has_f_tests else headings | {"p_value": "Pr(>Chisq)"},
        layout=partial(anova_layout, shown=[*shown, "p_value"]),
        title=[
            f"Analysis of Deviance Table (Type {'I' * number} tests)",
            "",
            f"Response: {fit.design.formula.response}",
        ],
    )


def _sequential(deviances: TermDeviances) -> Table:
    """Return the table of type 1, which adds the terms to the null model one at a time."""
    fit = deviances.fit
    assert fit.family
    terms = fit.design.terms
    residual, ranks = np.transpose([deviances.without(terms[k:]) for k in range(len(terms) + 1)])
    df = np.append(np.nan, np.diff(ranks))
    falls = np.append(np.nan, np.maximum(-np.diff(residual), 0))
    columns = {"df_residual": fit.nobs - ranks, "residual_deviance": residual}
    return _table_of_steps(
        ["NULL", *(term.term.label for term in terms)],
        {"df": df, "deviance": falls} | columns,
        fit,
        [
            f"Model: {fit.family.name}, link: {fit.link.name}",
            "",
            f"Response: {fit.design.formula.response}",
            "",
            "Terms added sequentially (first to last)",
            "",
            "",
        ],
    )


def nested_deviance_table(fits: Sequence[Fit]) -> Table:
    """Return the table that tests each model against the one before it.

    Negative binomials with different θ have deviances on different scales, so their table shows −2
    times the log likelihood instead.
    """
    largest = min(fits, key=lambda fit: fit.df_residual)
    df_residual, residual = np.array([(fit.df_residual, fit.deviance) for fit in fits], float).T
    has_one_scale = len({fit.family for fit in fits}) == 1
    if not has_one_scale:
        residual = np.array([-2 * fit.figures["log_likelihood"] for fit in fits])
    df = np.append(np.nan, -np.diff(df_residual))
    falls = np.array([np.nan, *map(fall_in_deviance, fits, fits[1:])])
    falls = np.where(falls * df <= 0, 0.0, falls)  # Any change the wrong way is rounding.
    return _table_of_steps(
        np.arange(1, len(fits) + 1),
        {"df_residual": df_residual, "residual_deviance": residual, "df": df, "deviance": falls},
        largest,
        [f"Model {number}: {fit.design.formula}" for number, fit in enumerate(fits, 1)],
        {} if has_one_scale else {"residual_deviance": "-2 log-lik.", "deviance": "LR stat."},
    )


def _table_of_steps(
    rows: Any,
    columns: dict[str, Vector],
    largest: Fit,
    title: Sequence[str],
    headings: Mapping[str, str] | None = None,
) -> Table:
    """Return a table in which each row is tested against the one above it."""
    # A chi-squared statistic is the fall in the deviance, which R does not print twice.
    shown = [*columns, "p_value"] if largest.df_tests == math.inf else []
    return Table(
        rows,
        columns | deviance_tests(columns["deviance"], columns["df"], largest),
        headings=deviance_headings(largest, "LRT", "F") | dict(headings or {}),
        layout=partial(anova_layout, shown=shown),
        title=["Analysis of Deviance Table", "", *title],
    )
