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

# The values that `type=` accepts, each with the number of its type of sums of squares.
_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def f_tests(
    sum_sq: Vector, df: Vector, variance: Vector | float, df_residual: Vector | float
) -> dict[str, Vector]:
    """The columns `statistic` and `p_value`, for F = (sum_sq / df) / variance in each row.

    `variance` estimates the error variance on `df_residual` degrees of freedom. A row whose `df` is
    0 gets no test. Both `sum_sq` and `df` are negative where a model follows a larger one.
    """
    statistic = ratio(ratio(sum_sq, np.where(df == 0, np.nan, df)), variance)
    return {"statistic": statistic, "p_value": f_p_value(statistic, np.abs(df), df_residual)}


def whole_model(fit: LeastSquares) -> Submodel:
    """The fit as a `Submodel` with all its columns, from which columns can then be dropped."""
    first = 0 if fit.design.formula.intercept else 1  # column 0 of the triangle is the constant
    return Submodel(fit.triangle, range(first, fit.design.width + 1))


def anova_type(kind: int | str) -> int:
    """The type of sums of squares, 1, 2 or 3, that the user's `type=` stands for."""
    if not isinstance(kind, str | Real):
        raise LeastwiseError("type must be 1, 2 or 3. To compare models, use lw.anova(a, b).")
    require_choice("type", kind, list(_TYPES))
    return _TYPES[kind]


def with_sum_contrasts(design: Design) -> Design:
    """The same design with every factor coded by sum-to-zero contrasts, R's `contr.sum`."""
    factors = {v: replace(x, contrast="sum") for v, x in design.variables.items() if x.is_factor}
    return replace(design, variables={**design.variables, **factors})


def anova_table(fit: LeastSquares, kind: int | str) -> Table:
    """The F test of each term by its sum of squares of type 1, 2 or 3, as `kind` says.

    Type 1 is laid out as R's `anova` prints it, and the others as `car::Anova` does.
    """
    number = anova_type(kind)
    sums_of_squares = {1: _sequential, 2: _after_other_terms, 3: _after_all_terms}[number]
    by_term = sums_of_squares(fit)
    df, sum_sq = np.array([*by_term.values(), (fit.df_residual, fit.rss)], float).T
    tested_df = np.append(df[:-1], 0)  # the last row, of the residuals, has no test
    tests = f_tests(sum_sq, tested_df, fit.variance, fit.df_residual)
    title = "Analysis of Variance Table"
    shown = []  # the layout then prints every column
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
    """Type 1: the df and the sum of squares that each term adds to the terms before it.

    The sum is that of the term's squared entries of Qᵀy. As in R, a term whose columns are all
    aliased has no row.
    """
    solution = fit.solution
    by_term = {}
    for term in fit.design.terms:
        start, stop = solution.kept.searchsorted([term.columns.start, term.columns.stop])
        if stop > start:
            qty = solution.qty[start:stop]
            by_term[term.term.label] = stop - start, float(qty @ qty)
    return by_term


def _after_other_terms(fit: LeastSquares) -> dict[str, tuple[int, float]]:
    """Type 2: the df and the sum of squares that each term adds to all that do not contain it."""
    whole = whole_model(fit)
    interactions = [term for term in fit.design.terms if len(term.term) > 1]
    by_term = {}
    for term in fit.design.terms:
        containing = (other for other in interactions if term.term.is_marginal_to(other.term))
        left_out = {column for other in containing for column in other.columns}
        model = whole.of(whole.columns - left_out) if left_out else whole
        by_term[term.term.label] = _cost_of_dropping(term, model)
    return by_term


def _after_all_terms(fit: LeastSquares) -> dict[str, tuple[int, float]]:
    """Type 3: the df and the sum of squares that each term adds to all the other terms.

    These depend on how the factors are coded, so sum contrasts replace the model's own.
    """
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
    whole = whole_model(recoded)
    return {term.term.label: _cost_of_dropping(term, whole) for term in recoded.design.terms}


def _cost_of_dropping(term: CodedTerm, model: Submodel) -> tuple[int, float]:
    """The rank that `model` loses without the term's columns, and the rise in its RSS.

    As in R, the sum of squares is NaN for a term that adds nothing to the rank.
    """
    change = model.change_to(model.columns.difference(term.columns))
    sum_sq = change.rss if change.rank else np.nan
    return -change.rank, sum_sq


def nested_table(fits: Sequence[LeastSquares]) -> Table:
    """The F test of each model against the one before it, as R's `anova(a, b, ...)` gives it.

    Every test divides by the residual variance of the largest model.
    """
    df_residual, rss = np.array([(fit.df_residual, fit.rss) for fit in fits], float).T
    df = np.append(np.nan, df_residual[:-1] - df_residual[1:])
    sum_sq = np.append(np.nan, rss[:-1] - rss[1:])
    # Between nested models the RSS moves the same way as its df, so any other change is rounding.
    sum_sq = np.where(sum_sq * df <= 0, 0.0, sum_sq)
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
