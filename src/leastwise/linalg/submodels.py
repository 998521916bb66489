"""What adding or dropping columns does to the residual sum of squares, from the triangle alone."""

import math
from collections.abc import Iterable, Sequence, Set
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.linalg.basics import column_norms, invert_upper, r_factor
from leastwise.linalg.rank import echelon
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Mask, Matrix, Vector

_CLEARLY_INDEPENDENT = 1e6  # times a column's noise


class Change(NamedTuple):
    """From one model to another."""

    rss: float
    rank: int


class Submodel:
    """The regression on some columns of a triangle. Column 0, the constant, is the intercept."""

    def __init__(
        self, triangle: Triangle, columns: Iterable[int], sibling: "Submodel | None" = None
    ) -> None:
        """A `sibling` has already surveyed the same triangle."""
        self.triangle, self.columns = triangle, frozenset(columns)
        self._noise: Vector = sibling._noise if sibling else triangle.noise()
        self._rows: Mask = sibling._rows if sibling else np.asarray(triangle.r.any(axis=1))
        chosen = sorted(self.columns)
        order = chosen + [j for j in range(len(triangle.r)) if j not in self.columns]
        r = triangle.r if 0 in self.columns else triangle.shifted_by(0.0)
        if len(r) > triangle.count:  # with more columns than rows, most of it is empty
            r = r[self._rows]
        r = np.asarray(np.linalg.qr(r[:, order], mode="r"))
        form = echelon(r, self._noise[order], len(chosen), triangle.count)
        self.rank = len(form.kept)
        self._place = {column: place for place, column in enumerate(order)}
        self._fitted, self._left_over = form.r[: self.rank], form.r[self.rank :]
        residuals = self._left_over[:, -1]
        rss = float(residuals @ residuals)
        self.rss = rss if rss**0.5 > self._noise[-1] and self.rank < triangle.count else 0.0

    def of(self, columns: Iterable[int]) -> "Submodel":
        return Submodel(self.triangle, columns, self)

    def change_to(self, columns: Set[int]) -> Change:
        """Computed directly where it can be, since a difference of sums of squares loses digits."""
        dropped, added = self.columns - columns, columns - self.columns
        change = None
        if dropped and not added and self.rank == len(self.columns) and 0 not in dropped:
            lost = self._squares_along(self.inverse[self._places(dropped)], self.qty)
            change = Change(lost, -len(dropped))
        elif not (added or dropped):
            change = Change(0.0, 0)
        elif added and not dropped and 0 not in added:
            change = self._adding(sorted(added))
        if change is None:
            other = self.of(columns)
            has_same_span = other.rank == self.rank and not (added and dropped)
            change = Change(0.0 if has_same_span else other.rss - self.rss, other.rank - self.rank)
        return change

    def gains(self, columns: Sequence[int]) -> Vector:
        """What adding each column alone takes from the RSS. NaN if it is nearly aliased."""
        block = self._left_over[:, self._places(columns)]
        lengths = column_norms(block)
        lengths[~(lengths > _CLEARLY_INDEPENDENT * self._noise[list(columns)])] = np.nan
        return np.square(self._left_over[:, -1] @ (block / lengths))

    @cached_property
    def inverse(self) -> Matrix:
        """R⁻¹ of the columns in ascending order, which must be independent."""
        return invert_upper(self._fitted[:, : self.rank])

    @property
    def qty(self) -> Vector:
        return self._fitted[:, -1]

    def _adding(self, added: list[int]) -> Change | None:
        block = self._left_over[:, self._places(added)]
        if self.rank + len(added) >= self.triangle.count or len(block) < len(added):
            return None
        remainders = column_norms(block) if len(added) == 1 else np.abs(r_factor(block).diagonal())
        if not (remainders > _CLEARLY_INDEPENDENT * self._noise[added]).all():
            return None
        gained = self._squares_along(block.T, self._left_over[:, -1])
        return Change(-min(gained, self.rss), len(added))

    def _places(self, columns: Iterable[int]) -> list[int]:
        return [self._place[column] for column in columns]

    @staticmethod
    def _squares_along(directions: Matrix, vector: Vector) -> float:
        """The squared length of the vector's projection on the span of the rows."""
        if len(directions) == 1:
            return float(directions[0] / math.hypot(*directions[0].tolist()) @ vector) ** 2
        projection = vector @ np.linalg.qr(directions.T).Q
        return float(projection @ projection)
