"""Effects for the levels of a grouping, which a fit holds apart from its coefficients.

This class is the interface, and also the usual case of a fit that has no such effects. So other
code calls its methods without asking what kind of effects a fit has.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.design.effect_levels import EffectLevels
from leastwise.design.matrix import ModelMatrix
from leastwise.fitting.abilities import Has
from leastwise.fitting.problem import Problem
from leastwise.fitting.solve import weighted_solve
from leastwise.formula.formula import Formula
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError

if TYPE_CHECKING:
    from leastwise.fitting.fit import Fit


@dataclass(frozen=True)
class EffectsOfNewRows:
    """What the effects add to the predictions of some new rows."""

    values: Vector | float = 0.0  # NaN for a row whose levels give no prediction
    # For each row and aliased column, the effects' part in the dependency of that column.
    aliased_parts: Matrix | float = 0.0


class GroupEffects:
    # Whether the effects hold the intercept. The fit then keeps a hidden first coefficient, which
    # is the mean of the effects, and its regressors are what the effects leave of the columns.
    hold_intercept = False
    # The abilities that a fit loses through these effects, and the words for refusing those.
    rule_out, kind, instead = Has.NOTHING, "", ""
    why_no_prediction = (
        "The fit has aliased columns, and can predict only where new rows keep the same relation "
        "between them."
    )

    @property
    def levels(self) -> Sequence[EffectLevels]:
        """The levels of each effect that is estimated freely, the largest effect first."""
        return ()

    @property
    def parameters(self) -> int:
        """How many parameters the effects add to the coefficients."""
        return 0

    def parameters_of(self, chosen: Sequence[int]) -> int:
        """The same for some of the effects, which are given by their places in `levels`."""
        return 0

    @property
    def total_squares(self) -> float | None:
        """The response's sum of squares about its mean, if the effects have taken part of it."""
        return None

    # The rows that were fitted

    def coded(self, matrix: ModelMatrix) -> ModelMatrix:
        """The rows that the fit used, with their levels. The next methods take such a matrix."""
        return matrix

    def codes(self, matrix: ModelMatrix) -> list[Indices]:
        """For each effect in `levels`, the level of every row."""
        return []

    def of_rows(self, matrix: ModelMatrix) -> Vector | None:
        """The effects' part of each row's linear predictor, or None if they have no part."""
        return None

    def regressors(self, matrix: ModelMatrix) -> ModelMatrix:
        """The model's columns, less what the effects explain of them."""
        return matrix

    def swept(self, columns: Matrix, matrix: ModelMatrix) -> Matrix:
        """Some other columns, less nearly all that the effects explain of them."""
        return columns

    def triangle_of(self, problem: Problem) -> Triangle:
        """The triangle of other columns or other rows, with effects of this kind taken out."""
        return weighted_solve(problem)[1]

    # Leverage

    @property
    def has_exact_leverage(self) -> bool:
        return True

    @property
    def leverage_notes(self) -> list[str]:
        """What must be admitted wherever the leverage is shown."""
        return []

    def leverage(self, matrix: ModelMatrix) -> Vector | float:
        """What the effects add to the leverage of each row."""
        return 0.0

    def columns_of_q(self, matrix: ModelMatrix, largest_levels: Indices | None = None) -> Matrix:
        """Orthonormal columns for the effects, transposed.

        They are for some levels of the largest effect, by default those that these rows have, and
        then for all that the other effects add to it.
        """
        return np.empty((0, matrix.size))

    # New rows, and what the user is shown

    def of_new_rows(self, matrix: ModelMatrix) -> EffectsOfNewRows:
        return EffectsOfNewRows()

    def summary_lines(self, formula: Formula) -> list[str]:
        return []

    @property
    def notes(self) -> list[str]:
        return []

    def fixed_tables(self, fit: "Fit") -> dict[str, Table]:
        """For each effect in `levels`, a table with the estimate of every level."""
        raise LeastwiseError("This model has no absorbed effects. They follow a |: y ~ x | firm.")


NO_EFFECTS = GroupEffects()
