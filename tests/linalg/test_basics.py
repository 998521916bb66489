from fractions import Fraction

import numpy as np
import pytest
from helpers import close

from leastwise.linalg import basics, exact_products


@pytest.mark.parametrize("width", [0, 1, 5, 30, 60])
def test_cross_products_in_strips(width):
    block = np.random.default_rng(0).normal(size=(width, 1300))
    close(basics.cross_products(block), block @ block.T, atol=1e-10)


@pytest.mark.parametrize("count", [3, 300])
def test_exact_products_are_as_precise_as_they_claim(count):
    columns = np.random.default_rng(0).normal(size=(3, count)) * [[1], [1e9], [1e-9]]
    found = exact_products.ExactProducts.of(columns)
    lengths = np.linalg.norm(columns, axis=1)
    for i, j in np.ndindex(3, 3):
        exact = sum(Fraction(a) * Fraction(b) for a, b in zip(columns[i], columns[j], strict=True))
        error = Fraction(found.high[i, j]) + Fraction(found.low[i, j]) - exact
        assert abs(error) <= exact_products.PRECISION * lengths[i] * lengths[j]
