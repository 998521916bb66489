"""How well the model predicts rows that it was not fitted to, and the closed form for one row."""

from dataclasses import dataclass

import numpy as np

from leastwise.display.numbers import format_number
from leastwise.display.prose import Printable
from leastwise.errors import LeastwiseError
from leastwise.fitting.fitted import FittedChunk


@dataclass(frozen=True, repr=False)
class CrossValidation(Printable):
    """With weights, each squared error is weighted as in the fit.

    Attributes:
        press: The sum of the squared errors of prediction.
        nobs: The number of rows.
        folds: The number of folds, which is `nobs` for leave-one-out.
        total_weight: The sum of the weights, which is `nobs` if there are none.
    """

    press: float
    nobs: int
    folds: int
    total_weight: float

    @property
    def mse(self) -> float:
        """The mean squared error of prediction."""
        return self.press / self.total_weight

    @property
    def rmse(self) -> float:
        """Its square root."""
        return float(self.mse**0.5)

    def __str__(self) -> str:
        method = "Leave-one-out" if self.folds == self.nobs else f"{self.folds}-fold"
        figures = f"RMSE: {format_number(self.rmse, 4)},  PRESS: {format_number(self.press, 4)}"
        return f"{method} cross-validation on {self.nobs} rows\n{figures}"


def leave_one_out_press(fitted: FittedChunk) -> float:
    """Left out, a row is missed by its residual over 1 − h."""
    projection = fitted.projection
    if (projection.leverage == 1).any():
        row = fitted.chunk.name_row(int(projection.leverage.argmax()))
        raise LeastwiseError(
            f"Without {row}, which has leverage 1, the model cannot predict it. "
            "Is it alone in its level?"
        )
    return float(np.square(projection.residuals / projection.visible).sum())
