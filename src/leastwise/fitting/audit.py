"""Noticing that the rows of a later pass are not those that were fitted."""

from dataclasses import dataclass

import numpy as np

from leastwise.data.sources.row_order import OrderChecksum
from leastwise.fitting.fit import Fit
from leastwise.support.arrays import Vector
from leastwise.support.errors import CHANGED_DATA, LeastwiseError


@dataclass(frozen=True)
class Audit:
    """Totals of the rows that a pass read, to be compared with those that the fit recorded."""

    used: int
    deviance: float
    order: OrderChecksum | None  # This checksum of the response changes if the rows are reordered.
    magnitude: float  # The sum of |y| sets the scale of rounding in that checksum.

    @classmethod
    def of(cls, y: Vector, deviance: float, with_order: bool) -> "Audit":
        if not with_order:
            return cls(len(y), deviance, None, 0)
        return cls(len(y), deviance, OrderChecksum.of(y), float(np.abs(y).sum()))

    def merge(self, other: "Audit") -> "Audit":
        order = self.order and other.order and self.order.merge(other.order)
        magnitude = self.magnitude + other.magnitude
        return Audit(self.used + other.used, self.deviance + other.deviance, order, magnitude)

    def require_unchanged(self, fit: Fit) -> None:
        """Raise an error if the rows' count, deviance or order is not what the fit recorded."""
        recorded = fit.observations
        if self.used != recorded.used or not fit.has_deviance(self.deviance):
            raise LeastwiseError(CHANGED_DATA)
        now, then = self.order, recorded.order
        if now and then and not now.agrees_with(then, self.magnitude):
            raise LeastwiseError(
                "The rows have changed their order since the model was fitted. If they come from "
                "a join or a grouping, which keep no order, sort them or collect them first."
            )
