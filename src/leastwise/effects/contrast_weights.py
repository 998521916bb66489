"""The weights of contrasts among means: the user's own, or those of polynomial trends."""

import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.support.arrays import Vector
from leastwise.support.errors import LeastwiseError, listing, suggestion

# As in emmeans, trends go no higher than the sixth degree.
_TRENDS = ("linear", "quadratic", "cubic", "quartic", "degree 5", "degree 6")


def contrast_weights(contrast: Any, cells: Sequence[str]) -> dict[str, Vector]:
    """Return, by the name of each contrast, its weight for each of the `cells`.

    `contrast` is the argument of `means`, and `cells` are the names of the means to be combined.
    """
    if isinstance(contrast, str) and contrast == "poly":
        if len(cells) < 2:
            raise LeastwiseError("A trend needs two or more levels.")
        return dict(zip(_TRENDS, trend_weights(len(cells)), strict=False))
    if not (isinstance(contrast, Mapping) and contrast):
        raise LeastwiseError(
            'contrast must be "poly", or map names to weights, as in {"b less a": [-1, 1, 0]}.'
        )
    return {str(name): _checked(str(name), given, cells) for name, given in contrast.items()}


def trend_weights(count: int) -> list[Vector]:
    """Return the orthogonal polynomials on `count` equally spaced points, from degree 1 upward.

    Each is scaled to the smallest whole numbers, as in the textbooks' tables. They follow exactly
    from the recurrence P₊ = x P − k² (n² − k²) / (4 (4k² − 1)) P₋, where P has degree k.
    """
    points = [Fraction(2 * i - count + 1, 2) for i in range(count)]
    earlier, current = [Fraction(1)] * count, points
    trends = []
    for k in range(1, min(count - 1, len(_TRENDS)) + 1):
        denominator = math.lcm(*(value.denominator for value in current))
        whole = [int(value * denominator) for value in current]
        trends.append(np.array(whole, float) / math.gcd(*whole))
        step = Fraction(k**2 * (count**2 - k**2), 4 * (4 * k**2 - 1))
        triples = zip(points, current, earlier, strict=True)
        earlier, current = current, [x * now - step * before for x, now, before in triples]
    return trends


def _checked(name: str, given: Any, cells: Sequence[str]) -> Vector:
    """Return one contrast's weights, which the user gave in the cells' order or by their names."""
    if isinstance(given, Mapping) or hasattr(given, "to_dict"):
        given = _in_order(name, dict(given), cells)
    weights = list(given) if isinstance(given, Iterable) else []
    are_numbers = all(isinstance(x, Real) and math.isfinite(x) for x in weights)
    if len(weights) != len(cells) or not are_numbers:
        order = listing(f"'{cell}'" for cell in cells)
        raise LeastwiseError(
            f"The contrast '{name}' needs a list of {len(cells)} numbers, one for each of {order}, "
            "or a dict of numbers by those names."
        )
    if not any(weights):
        raise LeastwiseError(f"The contrast '{name}' needs a weight other than 0.")
    return np.array(weights, float)


def _in_order(name: str, by_cell: Mapping[Any, Any], cells: Sequence[str]) -> list[Any]:
    """Return the weights that were given by the cells' names as a list, with 0 for the others."""
    weights = {}
    for key, weight in by_cell.items():
        cell = ", ".join(map(label_of, key if isinstance(key, tuple) else [key]))
        if cell not in cells:
            raise LeastwiseError(
                f"The contrast '{name}' has '{cell}', which is no level. {suggestion(cell, cells)}"
            )
        weights[cell] = weight
    return [weights.get(cell, 0) for cell in cells]
