"""How well the model predicts rows that it was not fitted to, and the closed form for one row."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.number_formats import format_number
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.errors import plural


@dataclass(frozen=True, repr=False)
class CrossValidation(Printable):
    """How well a model predicts rows that were held out from its fit.

    With weights, each squared error is weighted as in the fit.

    Attributes:
        press: The sum of the squared errors of prediction.
        nobs: The number of rows predicted.
        folds: The number of folds.
        total_weight: The sum of those rows' weights, which is `nobs` if there are none.
        method: How the folds were made, in words.
        unpredicted: The number of rows held out that the others could not predict.
        repeated: The search or the choice that was made again without each fold, if any.
        chosen: For each term that the search could choose, the share of the folds in which it did.
        deviance: For a generalized linear model, the mean deviance of the predictions. For a
            response of 0 or 1, that is twice the log loss.
    """

    press: float
    nobs: int
    folds: int
    total_weight: float
    method: str
    unpredicted: int = 0
    repeated: str | None = None
    chosen: NamedValues | None = None
    deviance: float | None = None

    @property
    def mse(self) -> float:
        """The mean squared error of prediction."""
        return self.press / self.total_weight

    @property
    def rmse(self) -> float:
        """The root mean squared error of prediction."""
        return float(self.mse**0.5)

    @property
    def notes(self) -> list[str]:
        note = (
            f"The error leaves out {plural(self.unpredicted, 'row')} that the training rows cannot "
            "predict, as when they lack a level or are fewer than the coefficients."
        )
        return [note] if self.unpredicted else []

    def __str__(self) -> str:
        lines = [
            f"{self.method} on {self.nobs} rows",
            f"RMSE: {format_number(self.rmse, 4)},  PRESS: {format_number(self.press, 4)}",
        ]
        if self.deviance is not None:
            lines.append(f"Mean deviance: {format_number(self.deviance, 4)}")
        if self.repeated:
            lines.append(f"Each fold repeated {self.repeated}.")
        if self.chosen:
            lines += ["Share of the folds that chose each term:", str(self.chosen.round(2))]
        return "\n".join([*lines, *(wrapped(note, "Note: ", "  ") for note in self.notes)])


def sums_of_errors(
    weighted_errors: Vector, weights: Vector | None, deviances: Vector | None = None
) -> Vector:
    """Five sums over some held-out rows, from their errors of prediction times √weight.

    They are the sum of the squared errors, the weighted sum of any `deviances`, the total weight of
    the rows predicted, the number of those with a positive weight, and the number of rows not
    predicted, whose errors are NaN.
    """
    is_known = ~np.isnan(weighted_errors)
    known = is_known[is_known] if weights is None else weights[is_known]  # each row's weight
    squares = np.square(weighted_errors[is_known]).sum()
    deviance = 0 if deviances is None else known @ deviances[is_known]
    counts = np.count_nonzero(known), np.count_nonzero(~is_known)
    return np.array([squares, deviance, known.sum(), *counts])


def leave_one_out(fitted: FittedChunk) -> Vector:
    """A chunk's `sums_of_errors` when each row is predicted from all the others, in closed form.

    The error is the residual over 1 − h, where h is the leverage. A row with h = 1 cannot be
    predicted.
    """
    influence = fitted.influence
    errors = np.where(influence.leverage == 1, np.nan, influence.residuals / influence.visible)
    return sums_of_errors(errors, fitted.matrix.weights)
