"""Analyses of variance by Wald tests, for a covariance other than the classical."""

import itertools
from collections.abc import Sequence

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.design.recode import express
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.inference.anova import anova_table, anova_type, with_sum_contrasts
from leastwise.inference.wald import coefficients_of, wald_table, wald_test, why_no_test
from leastwise.support.arrays import Matrix
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError


def robust_anova_table(fit: LeastSquares, covariance: Covariance, kind: int | str) -> Table:
    """`fit` says which terms can be tested. The covariance may be another estimator's."""
    classical, number = anova_table(fit, kind), anova_type(kind)
    tests = {}
    for term in fit.design.terms:
        if (label := term.term.label) in classical.rows:
            test = (_sequential, _after_other_terms, _after_all_terms)[number - 1](covariance, term)
            # Aliasing may give another term's columns a share in this one's coefficients.
            df = int(classical[label, "df"])
            tests[label] = test if test.df == df else FTest(np.nan, df, covariance.df)
    title = f"Analysis of Deviance Table (Type {'I' * number} tests)"
    return wald_table(covariance, tests, [title, *classical.title[1:]])


def _sequential(covariance: Covariance, term: CodedTerm) -> FTest:
    """The axes of the coordinates follow the columns in order, so the term has its own."""
    fit = covariance.fit
    if not fit.has(Has.TERM_ORDER):
        raise LeastwiseError(f"For {fit.kind}, terms have no order. Give type=2 or type=3.")
    axes = np.isin(fit.kept, term.columns)
    return covariance.joint_test(np.eye(fit.rank)[axes], fit.qty[axes[fit.rank - fit.df_model :]])


def _after_other_terms(covariance: Covariance, term: CodedTerm) -> FTest:
    """What is left of its coefficients after their regression on those of its interactions.

    That regression uses the bread, so that the hypothesis depends on the design alone. With the
    robust covariance in its place, the hypothesis would be chosen by the errors that test it.
    """
    fit = covariance.fit
    relatives = [other for other in fit.design.terms if term.term.is_marginal_to(other.term)]
    own, others = coefficients_of(fit, [term]), coefficients_of(fit, relatives)
    if len(others.values):
        axes, r = np.linalg.qr(others.coordinates.T)
        slopes = np.linalg.solve(r, (own.coordinates @ axes).T).T
        own = Combinations(
            own.values - slopes @ others.values, own.coordinates - slopes @ others.coordinates
        )
    return wald_test(covariance, own)


def _after_all_terms(covariance: Covariance, term: CodedTerm) -> FTest:
    """Its coefficients under sum contrasts are combinations of the model's own."""
    fit, design = covariance.fit, covariance.fit.design
    if not any(term.term.is_marginal_to(other) for other in design.formula.terms):
        return wald_test(covariance, coefficients_of(fit, [term]))
    recoding = express(with_sum_contrasts(design), design)
    assert recoding is not None
    multipliers = recoding[term.columns, :-1]
    if not design.formula.intercept and [part.all_levels for part in term.parts] == [True]:
        multipliers = multipliers + recoding[0, :-1]  # its levels hold the constant too
        multipliers[:, 0] = 0
    return wald_test(covariance, fit.combine(multipliers))


def nested_wald_table(data: Sequence[FittedData[Fit]], covariances: Sequence[Covariance]) -> Table:
    """Each model against the one before, on the covariance of the larger of the two."""
    figures, notes = [[np.nan] * 4], list[str]()
    for (a, first), (b, second) in itertools.pairwise(zip(data, covariances, strict=True)):
        small, large, covariance = (
            (a, b, second) if a.fit.df_residual > b.fit.df_residual else (b, a, first)
        )
        test = wald_test(covariance, restriction(small.fit, large))
        figures.append([b.fit.rank - a.fit.rank, test.df_residual, test.statistic, test.p_value])
        notes += [*covariance.notes, *why_no_test(covariance, [test])]
    names = ("df", "df_denominator", "statistic", "p_value")
    columns = dict(zip(names, np.transpose(figures), strict=True))
    if set(columns["df_denominator"][1:]) <= {x.fit.df_residual for x in data}:
        del columns["df_denominator"]
    formulas = [f"Model {number}: {x.fit.design.formula}" for number, x in enumerate(data, 1)]
    return Table(
        np.arange(1, len(data) + 1),
        {"df_residual": np.array([x.fit.df_residual for x in data], float)} | columns,
        headings=TEST_HEADINGS | {"statistic": "F", "df_denominator": "Den.Df"},
        layout=anova_layout,
        title=["Wald test", "", *formulas],
        notes=list(dict.fromkeys(notes)),
    )


def restriction(small: Fit, large: FittedData[Fit]) -> Combinations:
    """The directions that only the large model has, and how far apart the fits are along them."""
    design = small.design
    if set(design.formula.absorbed) != set(large.fit.design.formula.absorbed):
        raise LeastwiseError('A test of absorbed effects needs vcov="classical".')

    def products(fitted: FittedChunk) -> Matrix:
        rows = fitted.matrix
        matrix = design.matrix_of(design.new_frame(rows.chunk), rows.response, rows.weights)
        inner, weighted = FittedChunk(small, small.rows_used(matrix)), fitted.regressors.weighted
        if small.link.is_identity:  # a large mean costs the residuals no digits
            gaps = inner.residuals - fitted.residuals
        else:
            gaps = fitted.linear - inner.linear
        columns = np.vstack([small.coordinates(inner.regressors), gaps])
        return np.asarray(fitted.q @ weighted(columns).T)

    columns = design.recipe.columns_of(design.inputs)
    summed = large.reduce(products, lambda a, b: a + b, columns, any_order=True)
    basis = np.linalg.qr(summed[:, :-1], mode="complete").Q[:, small.rank :].T
    return Combinations(basis @ summed[:, -1], basis)
