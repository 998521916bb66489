"""The inverse square roots of very many small matrices, by matrix products alone.

For matrices of a few columns, that takes a third of the time of their eigendecompositions.
"""

import numpy as np

from leastwise.support.arrays import Matrix

_MOST_STEPS = 10  # That is enough for eigenvalues of A up to about 1 − 10⁻⁵.
_SETTLED = 1e-14


def inverse_roots(matrices: Matrix, steps: int = _MOST_STEPS) -> Matrix:
    """Return (I − A)^−½ for each symmetric A, whose eigenvalues are from 0 to 1.

    The result is NaN if an eigenvalue is too near 1. Four terms of the binomial series give an
    approximation T. Define B by T² (I − A) = I − B, so that B is of the order of A⁴. The answer is
    then T (I − B)^−½, whose second factor is found in the same way.
    """
    if not steps:
        return np.full(matrices.shape, np.nan)
    identity = np.eye(matrices.shape[-1])
    squares = matrices @ matrices
    roots = identity + matrices / 2 + squares @ (3 / 8 * identity + 5 / 16 * matrices)
    # The trace of A² bounds its greatest eigenvalue, and the series leaves out about A⁴ / 4.
    is_rough = np.einsum("...ii->...", squares) ** 2 > 4 * _SETTLED
    if is_rough.any():
        rough = roots[is_rough]
        left = identity - rough @ rough @ (identity - matrices[is_rough])
        roots[is_rough] = rough @ inverse_roots(left, steps - 1)
    return np.asarray(roots)
