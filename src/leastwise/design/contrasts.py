"""How a factor's levels become columns."""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Matrix
from leastwise.design.polynomials import lanczos

KINDS = ("treatment", "sum", "helmert", "poly")
MOST_POLYNOMIAL_LEVELS = 95  # R's own limit


def contrast_matrix(kind: str, count: int) -> Matrix:
    """A row for each of `count` levels, and one column fewer."""
    if kind == "treatment":
        return np.eye(count, count - 1, -1)
    if kind == "sum":
        return np.vstack([np.eye(count - 1), np.full(count - 1, -1.0)])
    if kind == "helmert":
        return np.eye(count, count - 1, -1) * np.arange(1, count) - np.tri(count - 1, count).T
    scores = np.arange(count) - (count - 1) / 2
    polynomials = lanczos(scores, np.ones(count), count - 1)[2][1:].T
    return np.where(np.abs(polynomials) < 1e-15, 0.0, polynomials)


def contrast_names(kind: str, levels: Sequence[str]) -> list[str]:
    if kind == "treatment":
        return list(levels[1:])
    numbers = range(1, len(levels))
    if kind == "poly":
        return [{1: ".L", 2: ".Q", 3: ".C"}.get(degree, f"^{degree}") for degree in numbers]
    return [str(number) for number in numbers]
