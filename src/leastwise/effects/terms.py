"""Each term's part in a prediction, as R's `predict(type = "terms")` gives it."""

from __future__ import annotations

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.arrays import Matrix


class TermParts:
    """The contribution of each term to the linear predictor.

    If the model has an intercept, each contribution is measured from its unweighted mean over the
    fitted rows.

    Attributes:
        slopes: A column for each term, with the term's own coefficients and zeros elsewhere.
        centre: The values from which the model's columns are measured.
        constant: The prediction at the centre, which is R's attribute `constant`.
    """

    def __init__(self, data: FittedData[Fit]) -> None:
        fit = self.fit = data.fit
        design = fit.design
        coefficients = np.zeros(design.width + 1)
        coefficients[fit.kept] = fit.estimated.values
        self.slopes = np.zeros((design.width + 1, len(design.terms)))
        for number, term in enumerate(design.terms):
            self.slopes[term.columns, number] = coefficients[term.columns]
        self.centre = data.column_means() * design.formula.intercept
        self.constant = float(self.centre @ coefficients)
        self.centre[0] = 0

    @property
    def columns(self) -> list[str]:
        return [term.label for term in self.fit.design.formula.terms]

    def of_rows(self, matrix: ModelMatrix) -> Matrix:
        """A row of contributions for each term. They are NaN where no prediction is estimable."""
        parts = matrix.times(self.slopes, self.centre)
        # A prediction would need the levels of any absorbed effects, which these rows may lack.
        if not self.fit.effects.levels:
            parts[:, np.isnan(self.fit.predict(matrix, False).values)] = np.nan
        return parts
