"""Joint tests of several combinations of the coefficients, under any covariance."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.layouts import CHI_SQUARED_HEADINGS, TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table

# An equation depends on the earlier ones if they leave no more than this share of its length.
_DEPENDENT = 1e-13


def orthonormalized(equations: Combinations) -> tuple[Matrix, Vector] | None:
    """The hypothesis that the `equations` are all 0, restated as equations that are orthonormal.

    Returns the new equations' coordinates, a row for each, and their values at the estimates, which
    are the departures from the hypothesis. Returns None if the equations are not independent.
    """
    lengths = column_norms(equations.coordinates.T)
    basis, r = np.linalg.qr((equations.coordinates / lengths[:, None]).T)
    if len(r) < len(lengths) or not np.abs(r.diagonal()).min(initial=1) > _DEPENDENT:
        return None
    return basis.T, np.linalg.solve(r.T, equations.values / lengths)


def wald_test(covariance: Covariance, equations: Combinations) -> FTest:
    """The Wald F test that the combinations in `equations` are all 0.

    The statistic is NaN if there are none, if one is not estimable, or if they are not independent.
    """
    count = len(equations.values)
    is_known = count and np.isfinite(equations.coordinates).all()
    found = orthonormalized(equations) if is_known else None
    if not found:
        return FTest(np.nan, count, covariance.df)
    test = covariance.joint_test(*found)
    return replace(test, df_residual=covariance.joint_df(equations.coordinates) or test.df_residual)


def coefficients_of(fit: Fit, terms: Sequence[CodedTerm]) -> Combinations:
    """The estimated coefficients of these terms. Aliased columns are left out."""
    is_wanted = np.isin(fit.kept, [column for term in terms for column in term.columns])
    every = fit.estimated
    return Combinations(every.values[is_wanted], every.coordinates[is_wanted])


def is_aliased_with_others(fit: Fit, term: CodedTerm) -> bool:
    """Whether an aliased column of another term depends on any of this term's columns."""
    return any(
        aliased not in term.columns and any(column in term.columns for column in involved)
        for aliased, involved in fit.dependencies.items()
    )


def why_no_test(covariance: Covariance, tests: Sequence[FTest]) -> list[str]:
    """A note with the reason, if any of the tests has degrees of freedom but no p-value."""
    if not any(test.df and np.isnan(test.p_value) for test in tests):
        return []
    if not covariance.fit.df_residual or not covariance.fit.residual_squares:
        return ["There is no test, because the fit is exact and leaves no residuals."]
    return [
        "There is no test where the residuals show no error for some of what is tested, as with "
        "more equations than the clusters can bear, or the dummy of a single row or cluster."
    ]


def wald_table(covariance: Covariance, tests: Mapping[str, FTest], title: Sequence[str]) -> Table:
    """An analysis of variance with a row for each Wald test, under its key in `tests`.

    It has no sums of squares, because a Wald test is not made from them. For a fit with z tests,
    the statistics are chi-squared and there is no row for the residuals.
    """
    figures = [(test.df, test.df_residual, test.statistic, test.p_value) for test in tests.values()]
    residual_row = (covariance.df, np.nan, np.nan, np.nan)
    df, df_residual, statistic, p_value = np.array([*figures, residual_row]).T
    columns = {"df": df}
    if covariance.df_method or any(test.df_residual != covariance.df for test in tests.values()):
        columns["df_residual"] = df_residual
    rows = list(tests)
    headings = TEST_HEADINGS | {"statistic": "F"}
    if covariance.df == np.inf:
        headings |= CHI_SQUARED_HEADINGS
        statistic = statistic * df
    elif covariance.df_method:
        columns["df_residual"] = np.where(df == 0, np.nan, df_residual)  # Nothing is tested.
        headings |= {"df": "NumDF", "df_residual": "DenDF", "statistic": "F value"}
    else:
        rows.append("Residuals")
    columns |= {"statistic": statistic, "p_value": p_value}
    return Table(
        rows,
        {name: values[: len(rows)] for name, values in columns.items()},
        headings=headings,
        layout=anova_layout,
        title=title,
        notes=[*covariance.notes, *why_no_test(covariance, list(tests.values()))],
    )
