"""Effects for the levels of a grouping, which a fit holds apart from its coefficients.

They are absorbed in `y ~ x | firm`, and random in `y ~ x + (1 | firm)`. `GroupEffects` is the
interface, and also serves as it is for the usual fit that has no such effects. So other code calls
its methods without asking what kind of effects a fit has.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastwise.data.sources.chunk import Chunk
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

    values: Vector | float = 0.0  # The value is NaN for a row whose levels give no prediction.
    # An aliased column is a combination of the kept columns and the effects' dummies. For each row
    # and aliased column, this is the dummies' part of that combination.
    aliased_parts: Matrix | float = 0.0


@dataclass(frozen=True)
class RandomLevels:
    """The predicted random effects of one grouping, with a row for each of their `names`."""

    levels: EffectLevels
    names: Sequence[str]
    values: Matrix
    std_errors: Matrix  # These are the effects' standard deviations, given the data and β.
    covariance: Matrix  # This is the covariance of the effects in the population of levels.
    codes: Callable[[Chunk], Indices]  # This gives the level of each row, or −1 for a new one.
    columns: Callable[[Chunk], Matrix]  # This gives Zᵀ, the columns that the effects multiply.

    @property
    def label(self) -> str:
        return self.levels.effect.label

    def part(self, chunk: Chunk, codes: Indices) -> Vector:
        """Return Zb for some rows, if they were in the known levels with these `codes`."""
        return np.asarray(np.einsum("in,in->n", self.columns(chunk), self.values[:, codes]))


class GroupEffects:
    """The interface of group effects. Each method here gives the answer for having none."""

    # This says whether the effects span the intercept. The fit then keeps a hidden first
    # coefficient, which is the mean of the effects, and the effects are swept from its regressors.
    hold_intercept = False
    # A fit loses the abilities in `rule_out` through these effects. The message that refuses a
    # method then names the model by `kind`, and advises `instead`.
    rule_out = Has.NOTHING
    kind = ""
    instead = ""
    # This explanation is added to the warning about a prediction that is NaN.
    why_no_prediction = (
        "The fit has aliased columns, and can predict only where new rows keep the same relation "
        "between them."
    )

    @property
    def levels(self) -> Sequence[EffectLevels]:
        """Return the levels of each effect that is estimated freely, the largest effect first."""
        return ()

    @property
    def random_levels(self) -> Sequence[RandomLevels]:
        """Return the effects of each grouping whose levels are drawn from a population."""
        return ()

    @property
    def parameters(self) -> int:
        """Return the number of parameters that the effects add to the coefficients."""
        return 0

    def parameters_of(self, chosen: Sequence[int]) -> int:
        """Return the number of parameters in the effects at the `chosen` positions of `levels`."""
        return 0

    @property
    def total_squares(self) -> float | None:
        """Return the response's sum of squares about its mean, before the effects were swept out.

        It is None if nothing was swept out, because the fit's triangle then has that sum.
        """
        return None

    # The rows that were fitted

    def coded(self, matrix: ModelMatrix) -> ModelMatrix:
        """Return the rows that the fit used, with the code of each row's levels attached.

        The other methods for fitted rows, and those for leverage, take a matrix coded in this way.
        """
        return matrix

    def codes(self, matrix: ModelMatrix) -> list[Indices]:
        """Return, for each effect in `levels`, the level of every row."""
        return []

    def of_rows(self, matrix: ModelMatrix) -> Vector | None:
        """Return the effects' part of each row's linear predictor, or None if they have no part."""
        return None

    def regressors(self, matrix: ModelMatrix) -> ModelMatrix:
        """Return the model's columns, minus the part of them that the effects explain."""
        return matrix

    def swept(self, columns: Matrix, matrix: ModelMatrix) -> Matrix:
        """Return some other columns, minus nearly all of the part that the effects explain."""
        return columns

    def triangle_of(self, problem: Problem) -> Triangle:
        """Return the triangle of another problem, with effects of this kind swept out."""
        return weighted_solve(problem)[1]

    # Leverage

    @property
    def has_exact_leverage(self) -> bool:
        return True

    @property
    def leverage_notes(self) -> list[str]:
        """Return the caveats to print wherever leverage is shown."""
        return []

    def leverage(self, matrix: ModelMatrix) -> Vector | float:
        """Return the amount that the effects add to the leverage of each row."""
        return 0.0

    def columns_of_q(self, matrix: ModelMatrix, largest_levels: Indices | None = None) -> Matrix:
        """Return these rows of an orthonormal basis for the effects' weighted dummies, transposed.

        The first vectors are for the `largest_levels` of the largest effect, by default the levels
        that these rows have. The rest span all that the other effects add to the largest.
        """
        return np.empty((0, matrix.size))

    # New rows, and what the user is shown

    def of_new_rows(self, matrix: ModelMatrix) -> EffectsOfNewRows:
        """Return the effects' part in the predictions of any rows, which need not be coded."""
        return EffectsOfNewRows()

    def summary_lines(self, formula: Formula) -> list[str]:
        """Return the lines that describe the effects under a summary's table of coefficients."""
        return []

    @property
    def notes(self) -> list[str]:
        """Return the sentences about the effects that a summary should add at its end."""
        return []

    def fixed_tables(self, fit: "Fit") -> dict[str, Table]:
        """Return, for each effect in `levels`, a table with the estimate of every level."""
        raise LeastwiseError("This model has no absorbed effects. They follow a |: y ~ x | firm.")


NO_EFFECTS = GroupEffects()
