"""How adding or dropping columns changes the residual sum of squares (RSS).

Everything here is computed from the triangle of the largest model, without reading any rows.
"""

import math
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

import numpy as np

from leastwise.linalg.basics import column_norms, invert_upper, r_factor
from leastwise.linalg.rank import echelon
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Mask, Matrix, Vector
from leastwise.support.caching import cached_property

# A column whose residual is this many times longer than its rounding noise is surely not aliased,
# so that the shortcuts for adding it are safe.
_CLEARLY_INDEPENDENT = 1e6


class Change(NamedTuple):
    """The RSS and the rank of a new model, each minus that of the old model."""

    rss: float
    rank: int


class Submodel:
    """The regression on some columns of a triangle. Column 0, the constant, is the intercept."""

    def __init__(
        self, triangle: Triangle, columns: Iterable[int], sibling: "Submodel | None" = None
    ) -> None:
        """Fit the response on `columns`, which are numbered as in the triangle.

        A `sibling` is another submodel of the same triangle. It saves finding the triangle's noise
        and its nonzero rows again.
        """
        self.triangle = triangle
        self.columns = frozenset(columns)
        self._noise: Vector = sibling._noise if sibling else triangle.noise()
        self._nonzero_rows: Mask = (
            sibling._nonzero_rows if sibling else np.asarray(triangle.r.any(axis=1))
        )
        chosen = sorted(self.columns)
        order = chosen + [j for j in range(len(triangle.r)) if j not in self.columns]
        r = triangle.r if 0 in self.columns else triangle.shifted_by(0.0)
        if len(r) > triangle.count:  # With more columns than rows of data, many rows of R are 0.
            r = r[self._nonzero_rows]
        r = np.asarray(np.linalg.qr(r[:, order], mode="r"))
        form = echelon(r, self._noise[order], len(chosen), triangle.count)
        self.rank = len(form.kept)
        self._place = {column: place for place, column in enumerate(order)}
        # Every column is split into its projection on the chosen columns, and its residual.
        self._fitted = form.r[: self.rank]
        self._left_over = form.r[self.rank :]
        residuals = self._left_over[:, -1]
        rss = float(residuals @ residuals)
        self.rss = rss if rss**0.5 > self._noise[-1] and self.rank < triangle.count else 0.0

    def of(self, columns: Iterable[int]) -> "Submodel":
        """Return the regression on other columns of the same triangle."""
        return Submodel(self.triangle, columns, self)

    def change_to(self, columns: Set[int]) -> Change:
        """Return the change in RSS and rank from this model to the one that has `columns`.

        The change is computed directly where possible, because subtracting one sum of squares
        from another loses digits.
        """
        dropped = self.columns - columns
        added = columns - self.columns
        if not (added or dropped):
            return Change(0.0, 0)
        if not added and self.rank == len(self.columns) and 0 not in dropped:
            lost = self._squares_along(self.inverse[self._places(dropped)], self.qty)
            return Change(lost, -len(dropped))
        if not dropped and 0 not in added:
            change = self._adding(sorted(added))
            if change is not None:
                return change
        other = self.of(columns)
        has_same_span = other.rank == self.rank and not (added and dropped)
        return Change(0.0 if has_same_span else other.rss - self.rss, other.rank - self.rank)

    def gains(self, columns: Sequence[int]) -> Vector:
        """Return the fall in RSS from adding each column alone, or NaN for one nearly aliased."""
        block = self._left_over[:, self._places(columns)]
        lengths = column_norms(block)
        lengths[~(lengths > _CLEARLY_INDEPENDENT * self._noise[list(columns)])] = np.nan
        return np.square(self._left_over[:, -1] @ (block / lengths))

    @cached_property
    def inverse(self) -> Matrix:
        """Return R⁻¹ for the model's columns in ascending order. None of them may be aliased."""
        return invert_upper(self._fitted[:, : self.rank])

    @property
    def qty(self) -> Vector:
        """Return Qᵀy, the projection of the response on the model's orthonormalized columns."""
        return self._fitted[:, -1]

    def _adding(self, added: list[int]) -> Change | None:
        """Return the change from adding these columns, or None if that needs a full refit.

        A refit is needed if a column may be aliased, or if no residual degrees of freedom remain.
        """
        block = self._left_over[:, self._places(added)]
        if self.rank + len(added) >= self.triangle.count or len(block) < len(added):
            return None
        remainders = column_norms(block) if len(added) == 1 else np.abs(r_factor(block).diagonal())
        if not (remainders > _CLEARLY_INDEPENDENT * self._noise[added]).all():
            return None
        gained = self._squares_along(block.T, self._left_over[:, -1])
        return Change(-min(gained, self.rss), len(added))

    def _places(self, columns: Iterable[int]) -> list[int]:
        """Return where some columns of the triangle stand in this model's reordered factor."""
        return [self._place[column] for column in columns]

    @staticmethod
    def _squares_along(directions: Matrix, vector: Vector) -> float:
        """Return the squared length of the projection of `vector` on the rows of `directions`."""
        if len(directions) == 1:
            return float(directions[0] / math.hypot(*directions[0].tolist()) @ vector) ** 2
        projection = vector @ np.linalg.qr(directions.T).Q
        return float(projection @ projection)
