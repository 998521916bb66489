"""Analyses of variance: term by term within a model, and between nested models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real

import numpy as np

from leastwise.arrays import Vector
from leastwise.display.layouts import anova_layout
from leastwise.display.table import Table
from leastwise.distributions import f_p_value, ratio
from leastwise.errors import LeastwiseError, require_choice
from leastwise.fitting.estimate import Estimate
from leastwise.linalg.submodels import Submodel

HEADINGS = {
    "df": "Df",
    "sum_sq": "Sum of Sq",
    "mean_sq": "Mean Sq",
    "rss": "RSS",
    "aic": "AIC",
    "df_residual": "Res.Df",
    "statistic": "F value",
    "p_value": "Pr(>F)",
}
_TYPES = {1: 1, 2: 2, 3: 3, "I": 1, "II": 2, "III": 3}


def f_tests(
    sum_sq: Vector, df: Vector, variance: Vector | float, df_residual: Vector | float
) -> dict[str, Vector]:
    statistic = ratio(ratio(sum_sq, np.where(df == 0, np.nan, df)), variance)
    return {"statistic": statistic, "p_value": f_p_value(statistic, np.abs(df), df_residual)}


def model_columns(estimate: Estimate) -> Submodel:
    """The whole model, as the place from which to try others."""
    return Submodel(estimate.triangle, range(estimate.design.width + 1)[estimate.design.in_model])


def anova_table(estimate: Estimate, kind: int | str) -> Table:
    if not isinstance(kind, str | Real):
        raise LeastwiseError("type must be 1, 2 or 3. To compare models, use lw.anova(a, b).")
    require_choice("type", kind, list(_TYPES))
    number = _TYPES[kind]
    by_term = {1: _sequential, 2: _after_other_terms, 3: _after_all_terms}[number](estimate)
    df, sum_sq = np.array([*by_term.values(), (estimate.df_residual, estimate.rss)], float).T
    tests = f_tests(sum_sq, np.append(df[:-1], 0), estimate.variance, estimate.df_residual)
    title = (
        "Analysis of Variance Table" if number == 1 else f"Anova Table (Type {'I' * number} tests)"
    )
    return Table(
        [*by_term, "Residuals"],
        {"df": df, "sum_sq": sum_sq, "mean_sq": ratio(sum_sq, df)} | tests,
        headings=HEADINGS | {"sum_sq": "Sum Sq"},
        layout=anova_layout
        if number == 1
        else partial(anova_layout, shown=("sum_sq", "df", "statistic", "p_value")),
        title=[title, "", f"Response: {estimate.design.formula.response}"],
    )


def _sequential(estimate: Estimate) -> dict[str, tuple[int, float]]:
    """As in R, a term that is wholly aliased has no row."""
    solution, found = estimate.solution, {}
    for term in estimate.design.terms:
        first, last = solution.kept.searchsorted([term.columns.start, term.columns.stop])
        if last > first:
            found[term.term.label] = (
                last - first,
                float(np.square(solution.effects[first:last]).sum()),
            )
    return found


def _after_other_terms(estimate: Estimate) -> dict[str, tuple[int, float]]:
    """Each term after all that do not contain it."""
    whole, terms, found = model_columns(estimate), estimate.design.terms, {}
    interactions = [term for term in terms if len(term.term) > 1]
    for term in terms:
        relatives = {
            j
            for other in interactions
            if term.term.is_marginal_to(other.term)
            for j in other.columns
        }
        base = whole.of(whole.columns - relatives) if relatives else whole
        change = base.change_to(base.columns.difference(term.columns))
        found[term.term.label] = (-change.rank, change.rss)
    return found


def _after_all_terms(estimate: Estimate) -> dict[str, tuple[int, float]]:
    """Each term after all others, under sum contrasts whatever the model's own."""
    design = estimate.design
    summed = {
        v: replace(variable, contrast="sum") if variable.is_factor else variable
        for v, variable in design.variables.items()
    }
    recoded = estimate.recoded(replace(design, variables=summed))
    if recoded is None:
        raise LeastwiseError(
            "Type 3 tests need the lower-order terms of each interaction in the model. Add them, "
            "or use type=2."
        )
    if len(recoded.solution.aliased) and any(
        len(term.term) > 1 and term.factors for term in design.terms
    ):
        raise LeastwiseError(
            "Type 3 tests have no agreed meaning when some cells are empty or columns aliased. "
            "Use type=2."
        )
    whole = model_columns(recoded)
    changes = {
        t.term.label: whole.change_to(whole.columns.difference(t.columns))
        for t in recoded.design.terms
    }
    return {label: (-change.rank, change.rss) for label, change in changes.items()}


def nested_table(estimates: Sequence[Estimate]) -> Table:
    """Each model against the one before, on the variance of the largest."""
    df_residual, rss = np.array([(e.df_residual, e.rss) for e in estimates], float).T
    df, sum_sq = (np.append(np.nan, values[:-1] - values[1:]) for values in (df_residual, rss))
    sum_sq = np.where(sum_sq * df <= 0, 0.0, sum_sq)  # any other sign is rounding
    largest = min(estimates, key=lambda estimate: estimate.df_residual)
    formulas = [f"Model {number}: {e.design.formula}" for number, e in enumerate(estimates, 1)]
    return Table(
        np.arange(1, len(estimates) + 1),
        {"df_residual": df_residual, "rss": rss, "df": df, "sum_sq": sum_sq}
        | f_tests(sum_sq, df, largest.variance, largest.df_residual),
        headings=HEADINGS | {"statistic": "F"},
        layout=anova_layout,
        title=["Analysis of Variance Table", "", *formulas],
    )


def share_rows(a: Estimate, b: Estimate) -> bool:
    """Whether two fits saw the same rows and weights, as far as their triangles can tell."""

    def signature(estimate: Estimate) -> dict[str, tuple[float, float]]:
        triangle, design = estimate.triangle, estimate.design
        names = {
            j: design.column_names[j]
            for term in design.terms
            if not term.factors
            for j in term.columns
        }
        names[len(triangle.r) - 1] = f"{design.formula.response} ~ {design.formula.offsets}"
        means, spreads = (
            triangle.means,
            np.linalg.norm(triangle.r[1:], axis=0) / abs(triangle.r[0, 0]),
        )
        return {name: (means[j], spreads[j]) for j, name in names.items()}

    ours, theirs = signature(a), signature(b)
    weights = [(e.triangle.total_weight, e.tally.log_weights) for e in (a, b)]
    return (
        a.nobs == b.nobs
        and bool(np.allclose(weights[0], weights[1], rtol=1e-9, atol=1e-12 * a.nobs))
        and all(
            np.allclose(ours[name], theirs[name], rtol=1e-12, atol=1e-9 * ours[name][1])
            for name in ours.keys() & theirs.keys()
        )
    )
