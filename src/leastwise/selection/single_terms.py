"""`drop1` and `add1`: the models one term away."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.covariance.kinds import covariance_of
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.covariance import Covariance, CovarianceKind, FTest
from leastwise.inference.anova import f_tests, model_columns
from leastwise.inference.robust_anova import restriction
from leastwise.inference.wald import coefficients_of, wald_test, why_no_test
from leastwise.linalg.submodels import Change, Submodel
from leastwise.selection.scope import Scope, aic
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError


def drop1_table(fit: LeastSquares, covariance: Covariance) -> Table:
    """As in R, a term's columns are deleted and the others keep their coding."""
    whole, terms = model_columns(fit), fit.design.terms
    interactions = [term.term for term in terms if len(term.term) > 1]
    changes = {
        term.term.label: whole.change_to(whole.columns.difference(term.columns))
        for term in terms
        if not any(map(term.term.is_marginal_to, interactions))
    }
    tests = [
        (covariance, wald_test(covariance, coefficients_of(fit, [term])))
        for term in terms
        if covariance.description and term.term.label in changes
    ]
    return _table("Single term deletions", fit, whole, changes, tests)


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
    rank += fit.absorbed_df
    df_larger = count - np.maximum(rank, base.rank + fit.absorbed_df)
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
