"""Each term's part in a prediction, as R's `predict(type = "terms")` gives it."""

from __future__ import annotations

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.arrays import Matrix


class TermParts:
    """With an intercept, each is measured from its plain mean over the fitted rows."""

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
        parts = matrix.times(self.slopes, self.centre)
        if not self.fit.effects.levels:  # new rows need not have the absorbed effects, no terms
            parts[:, np.isnan(self.fit.predict(matrix, False).values)] = np.nan
        return parts
