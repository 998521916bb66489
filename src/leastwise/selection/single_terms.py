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
from leastwise.inference.anova import f_tests, model_columns
from leastwise.inference.robust_anova import restriction
from leastwise.inference.wald import coefficients_of, wald_table, wald_test, why_no_test
from leastwise.linalg.submodels import Change, Submodel
from leastwise.selection.scope import Scope, aic
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError


def drop1_table(covariance: Covariance) -> Table:
    """As in R, a term's columns are deleted and the others keep their coding."""
    own, every = covariance.fit, covariance.fit.design.terms
    interactions = [term.term for term in every if len(term.term) > 1]
    terms = [term for term in every if not any(map(term.term.is_marginal_to, interactions))]
    if not own.has(Has.SUMS_OF_SQUARES):
        title = ["Single term deletions, by Wald tests", "", "Model:", str(own.design.formula)]
        return wald_table(covariance, {x.term.label: _of_term(covariance, x) for x in terms}, title)
    fit = LeastSquares(own.linearization)
    whole = model_columns(fit)
    changes = {
        term.term.label: whole.change_to(whole.columns.difference(term.columns)) for term in terms
    }
    tests = [
        (covariance, wald_test(covariance, coefficients_of(fit, [term])))
        for term in terms
        if covariance.description
    ]
    return _table("Single term deletions", fit, whole, changes, tests)


def _of_term(covariance: Covariance, term: CodedTerm) -> FTest:
    """The Wald test of a term. It has none if aliasing gives another term a share in it."""
    fit = covariance.fit
    others = (kept for j, kept in fit.dependencies.items() if j not in term.columns)
    test = wald_test(covariance, coefficients_of(fit, [term]))
    is_shared = any(j in term.columns for kept in others for j in kept)
    return replace(test, statistic=np.nan) if is_shared else test


def add1_table(fit: LeastSquares, scope: Scope, kind: CovarianceKind | None) -> Table:
    terms = fit.design.formula.terms
    base = scope.submodel(terms)
    changes = {
        term.label: base.change_to(scope.columns([*terms, term])) for term in scope.addable(terms)
    }
    if not changes:
        raise LeastwiseError(
            'The scope has no term that the model lacks. Try "~ . + x" or "~ .^2".'
        )
    tests = []
    for term in scope.addable(terms) if kind else []:
        larger = scope.fit_of([*terms, term])
        covariance = covariance_of(larger, kind)
        added = restriction(scope.fit_of(terms).fit, larger)
        tests.append((covariance, wald_test(covariance, added)))
    return _table("Single term additions", fit, base, changes, tests)


def _table(
    title: str,
    fit: LeastSquares,
    base: Submodel,
    changes: Mapping[str, Change],
    robust: Sequence[tuple[Covariance, FTest]],
) -> Table:
    """`robust` tests, if there are any, take the place of those by sums of squares."""
    count = base.triangle.count
    rss, rank = np.add([(0.0, 0), *changes.values()], [base.rss, base.rank]).T
    sum_sq, df = np.abs([(np.nan, np.nan), *changes.values()]).T
    rank += fit.effects.parameters
    df_larger = count - np.maximum(rank, base.rank + fit.effects.parameters)
    criterion = [aic(each, int(size), count) for each, size in zip(rss, rank, strict=True)]
    tests = f_tests(sum_sq, df, ratio(np.minimum(rss, base.rss), df_larger), df_larger)
    notes = []
    for row, (covariance, test) in enumerate(robust, 1):
        # Aliasing may give another term's columns a share in this one's coefficients.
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
