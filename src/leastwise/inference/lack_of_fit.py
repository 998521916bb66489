"""The test of a model's shape against the scatter among rows with the same predictors."""

import numpy as np

from leastwise.data.sources.columns import Factor, numbers_in
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums
from leastwise.inference.anova import f_tests
from leastwise.support.display.layouts import TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError


class LackOfFit(Table):
    """The residual sum of squares, split into lack of fit and pure error.

    Attributes:
        statistic: The F statistic.
        p_value: Its p-value. A small one says that the formula has the wrong shape.
    """

    def __init__(self, data: FittedData[Fit], is_robust: bool) -> None:
        fit = data.fit
        cells = data.reduce(
            _sums_by_replicate_group, GroupSums.merge, is_dense=False, any_order=True
        )
        weights, sums = cells.total()[1]
        count = len(sums)  # the number of distinct combinations of the predictors
        df = np.array([count - fit.rank, fit.nobs - count], float)
        if not df[1]:
            raise LeastwiseError(
                "No two rows have the same predictors, so there is no pure error to test against. "
                "check() looks for curvature in other ways."
            )
        if not df[0]:
            raise LeastwiseError(
                "The model has a coefficient for each combination of its predictors, so it cannot "
                "lack fit."
            )
        # Lack of fit is Σ weight × (mean residual)² over the groups, and pure error is the rest.
        lack = min(float((sums**2 / weights).sum()), fit.residual_squares)
        sum_sq = np.array([lack, fit.residual_squares - lack])
        tests = f_tests(sum_sq, df * [1, 0], sum_sq[1] / df[1], df[1])
        self.statistic, self.p_value = (float(values[0]) for values in tests.values())
        note = "This test assumes independent errors of even spread, whatever the model's vcov."
        super().__init__(
            ["Lack of fit", "Pure error"],
            {"df": df, "sum_sq": sum_sq, "mean_sq": sum_sq / df} | tests,
            headings=TEST_HEADINGS | {"sum_sq": "Sum Sq"},
            layout=anova_layout,
            title=["Lack of fit test", "", f"Model: {fit.design.formula}"],
            notes=[note] if is_robust else [],
        )


def _sums_by_replicate_group(fitted: FittedChunk) -> GroupSums:
    """For each group of rows with equal predictors, the sums of weight and of weight × residual.

    A basis such as `poly(x, 2)` is compared by the data's columns behind it, because its own values
    may differ in their last digits between rows with the same x.
    """
    design, matrix = fitted.fit.design, fitted.matrix
    keys = []
    for variable in design.formula.predictors:
        values = np.atleast_2d(matrix.variables[variable.text])
        columns = [matrix.chunk.columns[x] for x in design.recipe.columns_of([variable])]
        is_basis = len(values) > 1 and not any(isinstance(x, Factor) for x in columns)
        keys += list(map(numbers_in, columns)) if is_basis else list(values)
    weights = np.ones(matrix.size) if matrix.weights is None else matrix.weights
    summed = np.array([weights, weights * fitted.residuals])
    return GroupSums.of_values([key[fitted.counted] for key in keys], summed[:, fitted.counted])
