"""All that absorbing needs of the rows: cross products, group sums and cross-tabulations."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.source import add_each
from leastwise.design.ids import add_by_group
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import codes_in
from leastwise.estimators.absorbed.sparse_columns import (
    sparse_columns_of,
    sparse_sums,
)
from leastwise.fitting.cross_products import GroupedColumns
from leastwise.linalg.basics import cross_products
from leastwise.linalg.crosstab import Crosstab
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.caching import cached_property


@dataclass(frozen=True)
class LevelSums:
    """The weighted cross products of the shifted `[1, X, y]`, and its weighted sums by level."""

    products: Matrix
    tables: list[Any]  # `by_level`, but as sparse arrays if the model has large factors

    @classmethod
    @np.errstate(all="ignore")  # overflow shows in the result, where it can be named
    def of(cls, matrix: ModelMatrix, shift: Vector, sizes: Sequence[int]) -> "LevelSums":
        """Sum one chunk. `shift` is subtracted from the columns, and `sizes` counts the levels."""
        if matrix.size and sparse_columns_of(matrix.terms):
            pairs = zip(codes_in(matrix), sizes, strict=True)
            tables = [sparse_sums(matrix, shift, codes, size) for codes, size in pairs]
            return cls(GroupedColumns(matrix).products_about(shift), tables)
        products = np.zeros((len(shift), len(shift)))
        by_level: list[Matrix] = [np.zeros((len(shift), size)) for size in sizes]
        for rows, block in matrix.blocks(matrix.terms, shift):
            roots = None if matrix.weights is None else np.sqrt(matrix.weights[rows])
            if roots is not None:
                block *= roots
            products += cross_products(block)
            if roots is not None:  # cross products need √w on each side, but plain sums need w
                block *= roots
            for sums, codes in zip(by_level, codes_in(matrix), strict=True):
                add_by_group(sums, codes[rows], block)
        return cls(products, by_level)

    def merge(self, other: "LevelSums") -> "LevelSums":
        return LevelSums(self.products + other.products, add_each(self.tables, other.tables))

    @cached_property
    def by_level(self) -> list[Matrix]:
        """For each effect, the sums with a row for each column and a column for each level."""
        return [x if isinstance(x, np.ndarray) else x.toarray() for x in self.tables]

    @property
    def means(self) -> Vector:
        """The weighted means of the shifted columns of `[X, y]`."""
        return np.asarray(self.products[0, 1:] / self.products[0, 0])


def pairs_of(count: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(count), 2))


def crosstabs(matrix: ModelMatrix, sizes: Sequence[int], rows: int) -> list[Crosstab]:
    """Return one chunk's table of total weight by pair of levels, for each pair of effects.

    `sizes` has the number of levels of each effect, and `rows` is the number of rows in all the
    data.
    """
    codes = codes_in(matrix)
    return [
        Crosstab.of((codes[j], codes[k], matrix.weights), (sizes[j], sizes[k]), rows)
        for j, k in pairs_of(len(sizes))
    ]
