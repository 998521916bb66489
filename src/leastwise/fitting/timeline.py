"""Finding the row that the same unit has some steps earlier or later."""

import numpy as np

from leastwise.fitting.occasions import Occasions
from leastwise.support.arrays import Indices
from leastwise.support.errors import LeastwiseError


class Timeline:
    """A lookup from a unit and a time to the row that has them.

    `occasions` are those of the rows at `positions`, which are all that have a unit and a time.
    """

    def __init__(self, occasions: Occasions, positions: Indices, count: int) -> None:
        self._positions, self._count = positions, count
        self._times = occasions.steps().counts
        self._span = int(self._times.max(initial=0)) + 1
        cells = occasions.units.count * self._span
        if cells >= 2**62:
            raise LeastwiseError("The times span too many steps. Round them to a longer step.")
        self._keys = occasions.units.codes * self._span + self._times
        self._table = self._order = None
        if cells <= 8 * count:  # Most units have most times, so a full table is small.
            self._table = np.full(cells, -1)
            self._table[self._keys] = positions
        if self._table is None or np.count_nonzero(self._table >= 0) < len(positions):
            self._order = occasions.order()  # This also refuses a repeated time.

    def rows_at(self, steps: int) -> Indices:
        """Return, for every row, the position of its unit's row so many steps later, or else −1."""
        wanted = self._keys + steps
        if self._table is not None:
            found = self._table.take(wanted, mode="clip")
        else:
            assert self._order is not None
            places = self._order.take(self._keys[self._order].searchsorted(wanted), mode="clip")
            found = np.where(self._keys[places] == wanted, self._positions[places], -1)
        found[self._times >= self._span - steps if steps > 0 else self._times < -steps] = -1
        if len(found) == self._count:
            return found
        every = np.full(self._count, -1)
        every[self._positions] = found
        return every
