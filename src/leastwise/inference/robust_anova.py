"""Analyses of variance by Wald tests, for a covariance other than the classical."""

import itertools
from collections.abc import Sequence

import numpy as np

from leastwise.design.coding import CodedTerm, kronecker
from leastwise.design.recode import recoding_matrix
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.inference.anova import anova_table, anova_type, with_sum_contrasts
from leastwise.inference.wald import coefficients_of, wald_table, wald_test, why_no_test
from leastwise.support.arrays import Matrix
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError


def robust_anova_table(fit: LeastSquares, covariance: Covariance, kind: int | str) -> Table:
    """The Wald test of each term under `covariance`, of type 1, 2 or 3 as `kind` says.

    The classical table of `fit` decides which terms can be tested, and on how many degrees of
    freedom. The covariance may belong to another estimator's fit of the same design.
    """
    classical = anova_table(fit, kind)
    number = anova_type(kind)
    test_of = {1: _sequential, 2: _after_other_terms, 3: _after_all_terms}[number]
    tests = {}
    for term in fit.design.terms:
        if (label := term.term.label) in classical.rows:
            test = test_of(covariance, term)
            # If the df differ, aliasing has put another term's effect into these coefficients.
            df = int(classical[label, "df"])
            tests[label] = test if test.df == df else FTest(np.nan, df, covariance.df)
    title = f"Analysis of Deviance Table (Type {'I' * number} tests)"
    if covariance.df_method:
        title = f"Type {'I' * number} Analysis of Variance Table with {covariance.df_method}"
    return wald_table(covariance, tests, [title, *classical.title[1:]])


def _sequential(covariance: Covariance, term: CodedTerm) -> FTest:
    """Type 1: the test of what the term adds to the terms before it.

    The axes of the coordinates come from a QR decomposition of the columns in order. So the term
    has axes of its own, and the test is that Qᵀy is 0 along those.
    """
    fit = covariance.fit
    if not fit.has(Has.TERM_ORDER):
        raise LeastwiseError(f"For {fit.kind}, terms have no order. Give type=2 or type=3.")
    axes = np.isin(fit.kept, term.columns)
    slope_axes = axes[fit.rank - fit.df_model :]  # `qty` has no entry for the intercept
    # This block of R⁻¹ gives the term's coefficients as if the later terms were left out.
    block = fit.linearization.solution.inverse[np.ix_(axes, axes)]
    own = Combinations(block @ fit.qty[slope_axes], block @ np.eye(fit.rank)[axes])
    return wald_test(covariance, _one_after_another(_as_differences(term, own)))


def _after_other_terms(covariance: Covariance, term: CodedTerm) -> FTest:
    """Type 2: the test of the term after all the terms that do not contain it.

    It tests what is left of the term's coefficients after their regression on the coefficients of
    the interactions that contain it. That regression uses the bread (XᵀWX)⁻¹, so that the
    hypothesis depends on the design alone. With the robust covariance in its place, the hypothesis
    would be chosen by the residuals that test it.
    """
    fit = covariance.fit
    relatives = [other for other in fit.design.terms if term.term.is_marginal_to(other.term)]
    own = coefficients_of(fit, [term])
    others = coefficients_of(fit, relatives)
    if not len(others.values):
        return wald_test(covariance, _as_differences(term, own))
    axes, r = np.linalg.qr(others.coordinates.T)
    slopes = np.linalg.solve(r, (own.coordinates @ axes).T).T
    own = Combinations(
        own.values - slopes @ others.values, own.coordinates - slopes @ others.coordinates
    )
    return wald_test(covariance, _one_after_another(_as_differences(term, own)))


def _after_all_terms(covariance: Covariance, term: CodedTerm) -> FTest:
    """Type 3: the test that the term's coefficients would be 0 under sum contrasts.

    Those coefficients are linear combinations of the model's own, so nothing is fitted again.
    """
    fit, design = covariance.fit, covariance.fit.design
    if not any(term.term.is_marginal_to(other) for other in design.formula.terms):
        return wald_test(covariance, _as_differences(term, coefficients_of(fit, [term])))
    summed = with_sum_contrasts(design)
    recoding = recoding_matrix(summed, design)
    assert recoding is not None
    multipliers = recoding[term.columns, :-1]
    if not design.formula.intercept and [part.all_levels for part in term.parts] == [True]:
        # This factor stands in for the intercept, so each level's coefficient holds the constant.
        multipliers = multipliers + recoding[0, :-1]
        multipliers[:, 0] = 0
    summed_term = summed.terms[design.terms.index(term)]
    return wald_test(covariance, _as_differences(summed_term, fit.combine(multipliers)))


def _as_differences(term: CodedTerm, coefficients: Combinations) -> Combinations:
    """The hypothesis that a term's coefficients are 0, stated as differences from the first levels.

    The F statistic is the same however its equations are stated, but Satterthwaite's degrees of
    freedom are not. This is lmerTest's form, and makes them the same under all contrasts.
    """
    coded = [part for part in term.factors if not part.all_levels]
    if len(coefficients.values) < term.width or all(
        x.variable.contrast == "treatment" for x in coded
    ):
        return coefficients
    differences = kronecker(
        [x.coding()[1:] - x.coding()[0] if x in coded else np.eye(x.width) for x in term.parts]
    )
    return Combinations(differences @ coefficients.values, differences @ coefficients.coordinates)


def _one_after_another(coefficients: Combinations) -> Combinations:
    """Each coefficient as it would be without the later ones, which is less its regression on them.

    This too restates a hypothesis without changing its F. It is the form from which lmerTest finds
    the degrees of freedom of a term that enters the model before some others.
    """
    r = np.linalg.qr(coefficients.coordinates[::-1].T).R
    regressions = (r.T / r.diagonal())[::-1, ::-1]
    return Combinations(
        np.linalg.solve(regressions, coefficients.values),
        np.linalg.solve(regressions, coefficients.coordinates),
    )


def nested_wald_table(data: Sequence[FittedData[Fit]], covariances: Sequence[Covariance]) -> Table:
    """The Wald test of each model against the one before it, on the larger one's covariance."""
    figures = [[np.nan] * 4]  # the first model has none before it
    notes: list[str] = []
    models = zip(data, covariances, strict=True)
    for (earlier, earlier_covariance), (later, later_covariance) in itertools.pairwise(models):
        if earlier.fit.df_residual > later.fit.df_residual:
            small, large, covariance = earlier, later, later_covariance
        else:
            small, large, covariance = later, earlier, earlier_covariance
        test = wald_test(covariance, restrictions_between(small.fit, large))
        df = later.fit.rank - earlier.fit.rank
        figures.append([df, test.df_residual, test.statistic, test.p_value])
        notes += [*covariance.notes, *why_no_test(covariance, [test])]
    names = ("df", "df_denominator", "statistic", "p_value")
    columns = dict(zip(names, np.transpose(figures), strict=True))
    if set(columns["df_denominator"][1:]) <= {x.fit.df_residual for x in data}:
        del columns["df_denominator"]  # it would only repeat the residual degrees of freedom
    formulas = [f"Model {number}: {x.fit.design.formula}" for number, x in enumerate(data, 1)]
    return Table(
        np.arange(1, len(data) + 1),
        {"df_residual": np.array([x.fit.df_residual for x in data], float)} | columns,
        headings=TEST_HEADINGS | {"statistic": "F", "df_denominator": "Den.Df"},
        layout=anova_layout,
        title=["Wald test", "", *formulas],
        notes=list(dict.fromkeys(notes)),
    )


def restrictions_between(small: Fit, large: FittedData[Fit]) -> Combinations:
    """The combinations of the large model's coefficients that the small model sets to 0.

    They are the directions in the large model's column space that are orthogonal to the small
    model's columns. Their values are the distances between the two fits along those directions.
    Finding them takes one pass over the rows.
    """
    design = small.design
    if set(design.formula.absorbed) != set(large.fit.design.formula.absorbed):
        raise LeastwiseError('A test of absorbed effects needs vcov="classical".')

    def products(fitted: FittedChunk) -> Matrix:
        """Qᵀ √W [Z, g] for a chunk, where Q and W are the large model's.

        Z spans the small model's columns, and g is the gap between the two linear predictors.
        """
        rows = fitted.matrix
        matrix = design.matrix_of(design.new_frame(rows.chunk), rows.response, rows.weights)
        inner = FittedChunk(small, small.rows_used(matrix))
        if small.link.is_identity:
            # Residuals give the same gap, and lose no digits if the response has a large mean.
            gaps = inner.residuals - fitted.residuals
        else:
            gaps = fitted.linear - inner.linear
        columns = np.vstack([small.coordinates(small.effects.regressors(inner.matrix)), gaps])
        return np.asarray(fitted.q @ fitted.regressors.weighted(columns).T)

    columns = design.recipe.columns_of(design.inputs)
    summed = large.reduce(products, lambda a, b: a + b, columns, any_order=True)
    basis = np.linalg.qr(summed[:, :-1], mode="complete").Q[:, small.rank :].T
    return Combinations(basis @ summed[:, -1], basis)
