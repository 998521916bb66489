from fractions import Fraction
from unittest import mock

import numpy as np
import pytest
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from leastwise.linalg import basics, exact_products, rank
from leastwise.linalg.inverse_roots import inverse_roots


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


@given(st.lists(st.floats(0, 0.9999) | st.just(0.0), min_size=1, max_size=8), st.integers(0, 2**32))
def test_inverse_roots_are_those_of_the_eigenvalues(eigenvalues, seed):
    size = len(eigenvalues)
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(size, size))).Q
    values = np.outer([1, 0.1, 1e-5], eigenvalues)[:, None]
    wanted = axes / np.sqrt(1 - values) @ axes.T
    close(inverse_roots(axes * values @ axes.T), wanted, 0, 1e-11 * wanted.max())


def test_an_eigenvalue_of_one_has_no_inverse_root_and_spoils_no_other_matrix():
    found = inverse_roots(np.array([np.diag([1, 0.5]), np.diag([0.75, 0])]))
    assert np.isnan(found[0]).all()
    close(found[1], np.diag([2, 1]), 1e-13)


@given(st.integers(0, 2**32), st.floats(-17, -8), st.booleans())
def test_the_short_cut_for_many_columns_keeps_the_same_ones(seed, log_gap, is_rotated):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(80, 41)) + 3
    columns[:, 20] = columns[:, 3] - columns[:, 7] + 10**log_gap * columns[:, 20]
    r = columns if is_rotated else basics.r_factor(columns)
    arguments = r, 1e-14 * basics.column_norms(r), 40, 80
    found = rank.echelon(*arguments)
    with mock.patch.object(rank, "_FEW_COLUMNS", 1_000):
        wanted = rank.echelon(*arguments)
    assert found.kept.tolist() == wanted.kept.tolist()
    close(found.r, wanted.r, 0)
