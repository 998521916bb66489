"""`drop1` and `add1`: the models one term away."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import covariance_of
from leastwise.design.coding import CodedTerm
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.inference.anova import f_tests, whole_model
from leastwise.inference.robust_anova import restrictions_between
from leastwise.inference.wald import (
    coefficients_of,
    is_aliased_with_others,
    wald_table,
    wald_test,
    why_no_test,
)
from leastwise.linalg.submodels import Change, Submodel
from leastwise.selection.scope import Scope, aic
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError


def drop1_table(covariance: Covariance) -> Table:
    """The test and the AIC for dropping each term that no interaction contains.

    As in R, a term's columns are deleted and the others keep their coding. A fit without sums of
    squares gets only Wald tests.
    """
    design = covariance.fit.design
    interactions = [term.term for term in design.terms if len(term.term) > 1]
    terms = [term for term in design.terms if not any(map(term.term.is_marginal_to, interactions))]
    if not covariance.fit.has(Has.SUMS_OF_SQUARES):
        title = ["Single term deletions, by Wald tests", "", "Model:", str(design.formula)]
        tests = {term.term.label: _wald_test_of_term(covariance, term) for term in terms}
        return wald_table(covariance, tests, title)
    fit = LeastSquares(covariance.fit.linearization)
    whole = whole_model(fit)
    changes = {
        term.term.label: whole.change_to(whole.columns.difference(term.columns)) for term in terms
    }
    robust = []
    if covariance.description:
        for term in terms:
            robust.append((covariance, wald_test(covariance, coefficients_of(fit, [term]))))
    return _table("Single term deletions", fit, whole, changes, robust)


def _wald_test_of_term(covariance: Covariance, term: CodedTerm) -> FTest:
    """The Wald test of a term, which is NaN if its coefficients hold another term's effect too."""
    test = wald_test(covariance, coefficients_of(covariance.fit, [term]))
    return replace(test, statistic=np.nan) if is_aliased_with_others(covariance.fit, term) else test


def add1_table(fit: LeastSquares, scope: Scope, kind: CovarianceKind | None) -> Table:
    """The test and the AIC for adding each term of the scope whose margins the model has.

    With a robust `kind` of covariance, each test is a Wald test in the larger model.
    """
    terms = fit.design.formula.terms
    base = scope.submodel(terms)
    changes = {
        term.label: base.change_to(scope.columns([*terms, term])) for term in scope.addable(terms)
    }
    if not changes:
        raise LeastwiseError(
            'The scope has no term that the model lacks. Try "~ . + x" or "~ .^2".'
        )
    robust = []
    if kind:
        for term in scope.addable(terms):
            larger = scope.fit_of([*terms, term])
            covariance = covariance_of(larger, kind)
            added = restrictions_between(scope.fit_of(terms).fit, larger)
            robust.append((covariance, wald_test(covariance, added)))
    return _table("Single term additions", fit, base, changes, robust)


def _table(
    title: str,
    fit: LeastSquares,
    base: Submodel,
    changes: Mapping[str, Change],
    robust: Sequence[tuple[Covariance, FTest]],
) -> Table:
    """The table with a row for the model itself, `base`, and a row for each of the `changes`.

    Each F test divides by the residual variance of the larger of its two models. `robust` is empty,
    or has a Wald test for each change, which then takes the place of that F test.
    """
    count = base.triangle.count
    rss, rank = np.add([(0.0, 0), *changes.values()], [base.rss, base.rank]).T
    sum_sq, df = np.abs([(np.nan, np.nan), *changes.values()]).T
    rank += fit.effects.parameters
    df_larger = count - np.maximum(rank, base.rank + fit.effects.parameters)
    criterion = [aic(each, int(size), count) for each, size in zip(rss, rank, strict=True)]
    tests = f_tests(sum_sq, df, ratio(np.minimum(rss, base.rss), df_larger), df_larger)
    notes = []
    for row, (covariance, test) in enumerate(robust, 1):
        # If the df differ, aliasing has put another term's effect into the tested coefficients.
        figures = (test.statistic, test.p_value) if test.df == df[row] else (np.nan, np.nan)
        tests["statistic"][row], tests["p_value"][row] = figures
        notes += [*covariance.notes, *why_no_test(covariance, [test])]
    return Table(
        ["<none>", *changes],
        {"df": df, "sum_sq": sum_sq, "rss": rss, "aic": criterion} | tests,
        headings=TEST_HEADINGS,
        layout=anova_layout,
        title=[title, "", "Model:", str(fit.design.formula)],
        notes=list(dict.fromkeys(notes)),
    )
