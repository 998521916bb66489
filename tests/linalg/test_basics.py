import numpy as np
import pytest
from helpers import close

from leastwise.linalg import basics


@pytest.mark.parametrize("width", [0, 1, 5, 30, 60])
def test_cross_products_in_strips(width):
    block = np.random.default_rng(0).normal(size=(width, 1300))
    close(basics.cross_products(block), block @ block.T, atol=1e-10)
