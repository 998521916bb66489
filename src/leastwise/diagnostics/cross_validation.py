"""How well the model predicts rows that it was not fitted to, and the closed form for one row."""

from dataclasses import dataclass

import numpy as np

from leastwise.fitting.fitted import FittedChunk
from leastwise.support.arrays import Vector
from leastwise.support.display.named import NamedValues
from leastwise.support.display.number_formats import format_number
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.errors import plural


@dataclass(frozen=True, repr=False)
class CrossValidation(Printable):
    """With weights, each squared error is weighted as in the fit.

    Attributes:
        press: The sum of the squared errors of prediction.
        nobs: The number of rows predicted.
        folds: The number of folds.
        total_weight: The sum of those rows' weights, which is `nobs` if there are none.
        method: How the folds were made, in words.
        unpredicted: The number of rows held out that the others could not predict.
        repeated: The search or the choice that was made again without each fold, if any.
        chosen: For each term that it could choose, the share of the folds in which it did.
    """

    press: float
    nobs: int
    folds: int
    total_weight: float
    method: str
    unpredicted: int = 0
    repeated: str | None = None
    chosen: NamedValues | None = None

    @property
    def mse(self) -> float:
        """The mean squared error of prediction."""
        return self.press / self.total_weight

    @property
    def rmse(self) -> float:
        """Its square root."""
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
        if self.repeated:
            lines.append(f"Each fold repeated {self.repeated}.")
        if self.chosen:
            lines += ["Share of the folds that chose each term:", str(self.chosen.round(2))]
        return "\n".join([*lines, *(wrapped(note, "Note: ", "  ") for note in self.notes)])


def sums_of_errors(weighted_errors: Vector, weights: Vector | None) -> Vector:
    """Their squares, their weight, their count, and the count of those that are NaN."""
    is_known = ~np.isnan(weighted_errors)
    known = is_known if weights is None else weights[is_known]
    squares = np.square(weighted_errors[is_known]).sum()
    return np.array([squares, known.sum(), np.count_nonzero(known), np.count_nonzero(~is_known)])


def leave_one_out(fitted: FittedChunk) -> Vector:
    """Left out, a row is missed by its residual over 1 − h. At h = 1 nothing can predict it."""
    p = fitted.influence
    errors = np.where(p.leverage == 1, np.nan, p.residuals / p.visible)
    return sums_of_errors(errors, fitted.matrix.weights)
