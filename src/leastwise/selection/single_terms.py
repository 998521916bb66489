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
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.anova import f_tests, whole_model
from leastwise.inference.deviance_tables import (
    TermDeviances,
    deviance_headings,
    deviance_tests,
    fall_in_deviance,
)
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
from leastwise.support.arrays import Vector
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError


def drop1_table(data: FittedData[Fit], covariance: Covariance) -> Table:
    """The test and the AIC for dropping each term that no interaction contains.

    As in R, a term's columns are deleted and the others keep their coding. A fit without sums of
    squares gets likelihood-ratio tests if it can, and otherwise only Wald tests.
    """
    design = covariance.fit.design
    interactions = [term.term for term in design.terms if len(term.term) > 1]
    terms = [term for term in design.terms if not any(map(term.term.is_marginal_to, interactions))]
    if covariance.is_classical and data.fit.has(Has.DEVIANCE):
        deviances = TermDeviances(data)
        smaller = {term.term.label: deviances.without([term]) for term in terms}
        return _deviance_table("Single term deletions", data.fit, smaller)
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


def add1_table(fit: Fit, scope: Scope, kind: CovarianceKind | None) -> Table:
    """The test and the AIC for adding each term of the scope whose margins the model has.

    With a robust `kind` of covariance, each test is a Wald test in the larger model.
    """
    terms = fit.design.formula.terms
    addable = scope.addable(terms)
    if not addable:
        raise LeastwiseError(
            'The scope has no term that the model lacks. Try "~ . + x" or "~ .^2".'
        )
    robust = []
    if kind:
        for term in addable:
            larger = scope.fit_of([*terms, term])
            covariance = covariance_of(larger, kind)
            added = restrictions_between(scope.fit_of(terms).fit, larger)
            robust.append((covariance, wald_test(covariance, added)))
    if fit.has(Has.SUMS_OF_SQUARES):
        base = scope.submodel(terms)
        changes = {term.label: base.change_to(scope.columns([*terms, term])) for term in addable}
        return _table("Single term additions", fit, base, changes, robust)
    if robust:
        title = ["Single term additions, by Wald tests", "", "Model:", str(fit.design.formula)]
        tests = {term.label: test for term, (_, test) in zip(addable, robust, strict=True)}
        return wald_table(robust[0][0], tests, title)
    own = scope.fit_of(terms).fit
    others = {term.label: scope.fit_of([*terms, term]).fit for term in addable}
    neighbours = {
        label: (own.deviance - fall_in_deviance(own, other), other.parameters)
        for label, other in others.items()
    }
    return _deviance_table("Single term additions", own, neighbours, list(others.values()))


def _deviance_table(
    title: str, fit: Fit, neighbours: Mapping[str, tuple[float, int]], larger: Sequence[Fit] = ()
) -> Table:
    """The table of likelihood-ratio tests between a fit and each model that is one term away.

    `neighbours` has the deviance and the number of parameters of each. If they are `larger`, each
    test takes its dispersion from that fit.
    """
    deviance, parameters = np.transpose([(fit.deviance, fit.parameters), *neighbours.values()])
    df = np.append(np.nan, np.abs(parameters[1:] - fit.parameters))
    falls = np.abs(deviance - fit.deviance)
    judges = [fit, *larger] if larger else [fit] * len(df)
    tests = [deviance_tests(*each) for each in zip(falls, df, judges, strict=True)]
    columns = {"df": df, "deviance": deviance}
    if "aic" in fit.figures and fit.has(Has.MAXIMUM_LIKELIHOOD):
        added = parameters - fit.parameters
        columns["aic"] = fit.figures["aic"] + 2 * added + _fall_in_likelihood(fit, deviance)
    return Table(
        ["<none>", *neighbours],
        columns | {name: np.array([each[name] for each in tests]) for name in tests[0]},
        headings=deviance_headings(fit, "LRT", "F value"),
        layout=anova_layout,
        title=[title, "", "Model:", str(fit.design.formula)],
    )


def _fall_in_likelihood(fit: Fit, deviances: Vector) -> Vector:
    """Twice the log likelihood that a fit would lose if it had each of these deviances."""
    assert fit.family
    weight = fit.response_moments[0]
    own, *others = (
        fit.family.log_likelihood(x, 0, fit.nobs, weight) for x in [fit.deviance, *deviances]
    )
    return np.array([2 * (own - other) for other in others])


def _table(
    title: str,
    fit: Fit,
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
