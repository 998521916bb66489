"""Joint tests of several combinations of the coefficients, under any covariance."""

from collections.abc import Mapping, Sequence

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.linalg.basics import column_norms
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.layouts import CHI_SQUARED_HEADINGS, TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table


def orthonormal(equations: Combinations) -> tuple[Matrix, Vector] | None:
    """As orthonormal rows, and how far the fit is from each. None if they are not independent."""
    lengths = column_norms(equations.coordinates.T)
    basis, r = np.linalg.qr((equations.coordinates / lengths[:, None]).T)
    if len(r) < len(lengths) or not np.abs(r.diagonal()).min(initial=1) > 1e-13:
        return None
    return basis.T, np.linalg.solve(r.T, equations.values / lengths)


def wald_test(covariance: Covariance, equations: Combinations) -> FTest:
    """That they are all zero."""
    count = len(equations.values)
    is_known = count and np.isfinite(equations.coordinates).all()
    found = orthonormal(equations) if is_known else None
    return covariance.joint_test(*found) if found else FTest(np.nan, count, covariance.df)


def coefficients_of(fit: Fit, terms: Sequence[CodedTerm]) -> Combinations:
    """Those that are not aliased."""
    places, whole = np.isin(fit.kept, [j for term in terms for j in term.columns]), fit.estimated
    return Combinations(whole.values[places], whole.coordinates[places])


def why_no_test(covariance: Covariance, tests: Sequence[FTest]) -> list[str]:
    if not any(test.df and np.isnan(test.p_value) for test in tests):
        return []
    if not covariance.fit.df_residual or not covariance.fit.residual_squares:
        return ["There is no test, because the fit is exact and leaves no residuals."]
    return [
        "There is no test where the residuals show no error for some of what is tested, as with "
        "more equations than the clusters can bear, or the dummy of a single row or cluster."
    ]


def wald_table(covariance: Covariance, tests: Mapping[str, FTest], title: Sequence[str]) -> Table:
    """Sums of squares say nothing of a robust test, so there are none."""
    figures = [(test.df, test.df_residual, test.statistic, test.p_value) for test in tests.values()]
    df, df_residual, statistic, p_value = np.array([*figures, (covariance.df, *[np.nan] * 3)]).T
    has_own_df = any(test.df_residual != covariance.df for test in tests.values())
    columns = {"df": df} | ({"df_residual": df_residual} if has_own_df else {})
    rows, headings = [*tests, "Residuals"], TEST_HEADINGS | {"statistic": "F"}
    if covariance.df == np.inf:
        rows, headings, statistic = list(tests), headings | CHI_SQUARED_HEADINGS, statistic * df
    columns |= {"statistic": statistic, "p_value": p_value}
    return Table(
        rows,
        {name: values[: len(rows)] for name, values in columns.items()},
        headings=headings,
        layout=anova_layout,
        title=title,
        notes=[*covariance.notes, *why_no_test(covariance, list(tests.values()))],
    )
