"""A term's columns summed over each group of rows, without writing out those of its factors."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.design.coding import Part
from leastwise.design.design import Design
from leastwise.design.matrix import ModelMatrix
from leastwise.linalg.basics import row_products
from leastwise.support.arrays import Indices, Matrix, Vector


class TermSums:
    """Sums of any term's columns over each group of the rows of one model matrix.

    Attributes:
        sizes: The number of rows in each group or, with weights, their total weight.
        remembered: A cache for callers, so that terms can share the derivative of a variable.
    """

    def __init__(
        self,
        design: Design,
        matrix: ModelMatrix,
        groups: Indices,
        count: int,
        weights: Vector | None = None,
    ) -> None:
        """`groups` gives each row a number below `count`. Any `weights` multiply the rows."""
        self._weights = weights
        self.design, self.matrix, self.chunk = design, matrix, matrix.chunk
        self._groups, self._count = groups, count
        self.sizes = np.bincount(groups, weights, count).astype(float)
        self.remembered: dict[object, Matrix] = {}

    def of(
        self,
        parts: Sequence[Part],
        fixed: Mapping[str, Matrix] = {},
        varying: Mapping[str, Matrix] = {},
    ) -> NDArray[Any]:
        """The sums of the term with these `parts`, with axes for the setting, group and column.

        Both mappings go by a part's label, and replace its own columns. `varying` gives them other
        values in each row. `fixed` gives all rows the same values, at each of several settings,
        with a column for each setting. Without `fixed` there is one setting.
        """
        free = [part for part in parts if part.label not in fixed]
        sums = self._summed(free, varying)
        # Each part gets an axis. The first part's comes last, so that its columns vary fastest.
        slowest_first = list(reversed(parts))
        result = sums.reshape(1, self._count, *(p.width if p in free else 1 for p in slowest_first))
        for part in (part for part in parts if part.label in fixed):
            shape = (other.width if other is part else 1 for other in slowest_first)
            result = result * fixed[part.label].T.reshape(-1, 1, *shape)
        return result.reshape(len(result), self._count, -1)

    def _summed(self, parts: Sequence[Part], varying: Mapping[str, Matrix]) -> NDArray[Any]:
        """The sums of the products of the parts' columns, with an axis for the group and each part.

        The parts' axes are in reverse order. The numeric parts are summed within each combination
        of the factors' levels, and the factors' contrasts are then applied to those sums.
        """
        own = {**self.matrix.variables, **varying}
        factors = [p for p in parts if p.variable.is_factor and p.label not in varying]
        numerics = [p for p in parts if p not in factors]
        counts = [len(part.variable.levels) for part in factors]
        cells = self._groups  # this comes to number each combination of a group and the levels
        for part, count in zip(factors, counts, strict=True):
            cells = cells * count + own[part.label]
        size = self._count * math.prod(counts)
        if not numerics:
            sums = np.bincount(cells, self._weights, size) if factors else self.sizes
        else:
            columns = reduce(row_products, [own[p.label] for p in numerics])
            if self._weights is not None:
                columns = columns * self._weights
            each = [np.bincount(cells, x, size) if size > 1 else [x.sum()] for x in columns]
            sums = np.transpose(each)
        sums = sums.reshape(self._count, *counts, *(part.width for part in reversed(numerics)))
        for axis, part in enumerate(factors, 1):
            sums = np.moveaxis(np.tensordot(sums, part.coding(), (axis, 0)), -1, axis)
        axes = [*factors, *reversed(numerics)]
        return sums.transpose(0, *(1 + axes.index(part) for part in reversed(parts)))
