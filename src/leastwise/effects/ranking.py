"""How well predicted chances rank the events above the other rows: the ROC curve and its area."""

from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Matrix, Vector
from leastwise.support.distributions import ratio

_FINEST = 2.0**-30  # log odds that are closer than this are tied, which absorbs rounding
_MOST_VALUES = 2**20  # with more distinct log odds they are rounded further, to bound the memory


@dataclass(frozen=True)
class Ranking:
    """The weight of the events and of the other outcomes at each predicted value. These merge."""

    log_odds: Vector  # distinct and in ascending order, as multiples of `unit`
    weights: Matrix  # a row for the events, and a row for the others
    unit: float = _FINEST

    @classmethod
    def of(cls, y: Vector, chances: Vector, weights: Vector) -> "Ranking":
        """Rank some rows. Each `y` is 0, 1, or a share of successes."""
        outcomes = np.array([weights * y, weights * (1 - y)])
        return cls._pooled(np.log(chances / (1 - chances)), outcomes, _FINEST)

    @classmethod
    def _pooled(cls, log_odds: Vector, weights: Matrix, unit: float) -> "Ranking":
        values, places = np.unique(np.rint(log_odds / unit) * unit, return_inverse=True)
        pooled = np.array([np.bincount(places, each, len(values)) for each in weights], float)
        if len(values) > _MOST_VALUES:
            return cls._pooled(values, pooled, 256 * unit)
        return cls(values, pooled, unit)

    def merge(self, other: "Ranking") -> "Ranking":
        log_odds = np.concatenate([self.log_odds, other.log_odds])
        weights = np.hstack([self.weights, other.weights])
        return self._pooled(log_odds, weights, max(self.unit, other.unit))

    @property
    def curve(self) -> tuple[Vector, Vector]:
        """Return the false and the true positive rates, as the threshold falls."""
        totals = np.pad(self.weights[:, ::-1].cumsum(axis=1), [(0, 0), (1, 0)])
        true_rates, false_rates = ratio(totals, totals[:, -1:])
        return false_rates, true_rates

    @property
    def area(self) -> float:
        """Return the chance that an event is ranked above another row, with ties counting half."""
        false_rates, true_rates = self.curve
        return float(np.trapezoid(true_rates, false_rates))
