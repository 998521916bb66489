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
    def __init__(
        self,
        design: Design,
        matrix: ModelMatrix,
        groups: Indices,
        count: int,
        weights: Vector | None = None,
    ) -> None:
        """`groups` numbers each row's group, of `count`. Any `weights` multiply the rows."""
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
        """By setting, group and column.

        In place of a part's own columns, `varying` has others for each row, and `fixed` has the
        same for all rows at each of some settings.
        """
        free = [part for part in parts if part.label not in fixed]
        sums = self._summed(free, varying)
        # An axis for each part, the first last, so that it varies fastest.
        slowest_first = list(reversed(parts))
        result = sums.reshape(1, self._count, *(p.width if p in free else 1 for p in slowest_first))
        for part in (part for part in parts if part.label in fixed):
            shape = (other.width if other is part else 1 for other in slowest_first)
            result = result * fixed[part.label].T.reshape(-1, 1, *shape)
        return result.reshape(len(result), self._count, -1)

    def _summed(self, parts: Sequence[Part], varying: Mapping[str, Matrix]) -> NDArray[Any]:
        """With an axis for the group, and one for each part from the last."""
        own = {**self.matrix.variables, **varying}
        factors = [p for p in parts if p.variable.is_factor and p.label not in varying]
        numerics = [p for p in parts if p not in factors]
        cells, counts = self._groups, [len(part.variable.levels) for part in factors]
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
