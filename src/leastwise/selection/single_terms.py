"""`drop1` and `add1`: the models one term away."""

from collections.abc import Mapping

import numpy as np

from leastwise.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.display.table import Table
from leastwise.distributions import ratio
from leastwise.errors import LeastwiseError
from leastwise.estimators.ols import LeastSquares
from leastwise.inference.anova import f_tests, model_columns
from leastwise.linalg.submodels import Change, Submodel
from leastwise.selection.scope import Scope, aic


def drop1_table(fit: LeastSquares) -> Table:
    """As in R, a term's columns are deleted and the others keep their coding."""
    whole, terms = model_columns(fit), fit.design.terms
    interactions = [term.term for term in terms if len(term.term) > 1]
    changes = {
        term.term.label: whole.change_to(whole.columns.difference(term.columns))
        for term in terms
        if not any(map(term.term.is_marginal_to, interactions))
    }
    return _table("Single term deletions", fit, whole, changes)


def add1_table(fit: LeastSquares, scope: Scope) -> Table:
    terms = fit.design.formula.terms
    base = scope.submodel(terms)
    changes = {
        term.label: base.change_to(scope.columns([*terms, term])) for term in scope.addable(terms)
    }
    if not changes:
        raise LeastwiseError(
            'The scope has no term that the model lacks. Try "~ . + x" or "~ .^2".'
        )
    return _table("Single term additions", fit, base, changes)


def _table(title: str, fit: LeastSquares, base: Submodel, changes: Mapping[str, Change]) -> Table:
    count = base.triangle.count
    rss, rank = np.add([(0.0, 0), *changes.values()], [base.rss, base.rank]).T
    sum_sq, df = np.abs([(np.nan, np.nan), *changes.values()]).T
    df_larger = count - np.maximum(rank, base.rank)
    criterion = [aic(each, int(size), count) for each, size in zip(rss, rank, strict=True)]
    return Table(
        ["<none>", *changes],
        {"df": df, "sum_sq": sum_sq, "rss": rss, "aic": criterion}
        | f_tests(sum_sq, df, ratio(np.minimum(rss, base.rss), df_larger), df_larger),
        headings=TEST_HEADINGS,
        layout=anova_layout,
        title=[title, "", "Model:", str(fit.design.formula)],
    )
