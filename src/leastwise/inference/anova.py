"""Analyses of variance: term by term within a model, and between nested models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.design import Design
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.linalg.submodels import Submodel
from leastwise.support.arrays import Vector
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import f_p_value, ratio
from leastwise.support.errors import LeastwiseError, require_choice

_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def f_tests(
    sum_sq: Vector, df: Vector, variance: Vector | float, df_residual: Vector | float
) -> dict[str, Vector]:
    statistic = ratio(ratio(sum_sq, np.where(df == 0, np.nan, df)), variance)
    return {"statistic": statistic, "p_value": f_p_value(statistic, np.abs(df), df_residual)}


def model_columns(fit: LeastSquares) -> Submodel:
    """The whole model, as the place from which to try others."""
    return Submodel(fit.triangle, range(not fit.design.formula.intercept, fit.design.width + 1))


def anova_type(kind: int | str) -> int:
    if not isinstance(kind, str | Real):
        raise LeastwiseError("type must be 1, 2 or 3. To compare models, use lw.anova(a, b).")
    require_choice("type", kind, list(_TYPES))
    return _TYPES[kind]


def with_sum_contrasts(design: Design) -> Design:
    factors = {v: replace(x, contrast="sum") for v, x in design.variables.items() if x.is_factor}
    return replace(design, variables={**design.variables, **factors})


def anova_table(fit: LeastSquares, kind: int | str) -> Table:
    number = anova_type(kind)
    by_term = {1: _sequential, 2: _after_other_terms, 3: _after_all_terms}[number](fit)
    df, sum_sq = np.array([*by_term.values(), (fit.df_residual, fit.rss)], float).T
    tests = f_tests(sum_sq, np.append(df[:-1], 0), fit.variance, fit.df_residual)
    title, shown = "Analysis of Variance Table", []
    if number > 1:
        title = f"Anova Table (Type {'I' * number} tests)"
        shown = ["sum_sq", "df", "statistic", "p_value"]
    return Table(
        [*by_term, "Residuals"],
        {"df": df, "sum_sq": sum_sq, "mean_sq": ratio(sum_sq, df)} | tests,
        headings=TEST_HEADINGS | {"sum_sq": "Sum Sq"},
        layout=partial(anova_layout, shown=shown),
        title=[title, "", f"Response: {fit.design.formula.response}"],
    )


def _sequential(fit: LeastSquares) -> dict[str, tuple[int, float]]:
    """As in R, a term that is wholly aliased has no row."""
    solution, found = fit.solution, {}
    for term in fit.design.terms:
        first, last = solution.kept.searchsorted([term.columns.start, term.columns.stop])
        if last > first:
            qty = solution.qty[first:last]
            found[term.term.label] = last - first, float(qty @ qty)
    return found


def _after_other_terms(fit: LeastSquares) -> dict[str, tuple[int, float]]:
    """Each term after all that do not contain it."""
    whole, terms, found = model_columns(fit), fit.design.terms, {}
    interactions = [term for term in terms if len(term.term) > 1]
    for term in terms:
        containing = (other for other in interactions if term.term.is_marginal_to(other.term))
        relatives = {column for other in containing for column in other.columns}
        without = whole.of(whole.columns - relatives) if relatives else whole
        found[term.term.label] = _share_of(term, without)
    return found


def _after_all_terms(fit: LeastSquares) -> dict[str, tuple[int, float]]:
    """Each term after all others, under sum contrasts whatever the model's own."""
    design = fit.design
    recoded = fit.recoded(with_sum_contrasts(design))
    if recoded is None:
        raise LeastwiseError(
            "Type 3 tests need the lower-order terms of each interaction in the model. Add them, "
            "or use type=2."
        )
    if len(recoded.aliased) and any(len(t.term) > 1 and t.factors for t in design.terms):
        raise LeastwiseError(
            "Type 3 tests have no agreed meaning when some cells are empty or columns aliased. "
            "Use type=2."
        )
    whole = model_columns(recoded)
    return {term.term.label: _share_of(term, whole) for term in recoded.design.terms}


def _share_of(term: CodedTerm, model: Submodel) -> tuple[int, float]:
    """A term that adds no column has no sum of squares, as in R."""
    change = model.change_to(model.columns.difference(term.columns))
    return -change.rank, change.rss if change.rank else np.nan


def nested_table(fits: Sequence[LeastSquares]) -> Table:
    """Each model against the one before, on the variance of the largest."""
    df_residual, rss = np.array([(fit.df_residual, fit.rss) for fit in fits], float).T
    df, sum_sq = (np.append(np.nan, values[:-1] - values[1:]) for values in (df_residual, rss))
    sum_sq = np.where(sum_sq * df <= 0, 0.0, sum_sq)  # any other sign is rounding
    largest = min(fits, key=lambda fit: fit.df_residual)
    formulas = [f"Model {number}: {fit.design.formula}" for number, fit in enumerate(fits, 1)]
    return Table(
        np.arange(1, len(fits) + 1),
        {"df_residual": df_residual, "rss": rss, "df": df, "sum_sq": sum_sq}
        | f_tests(sum_sq, df, largest.variance, largest.df_residual),
        headings=TEST_HEADINGS | {"statistic": "F"},
        layout=anova_layout,
        title=["Analysis of Variance Table", "", *formulas],
    )
