"""R's default random numbers: the Mersenne Twister, inversion for normals, rejection sampling."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastwise.support.arrays import Vector
from leastwise.support.distributions import normal_quantile
from leastwise.support.errors import LeastwiseError, require_count

_STATE_WORDS = 624
_FINE = 2**27  # a normal takes two uniforms, since one has too few bits for the far tails
_SPARSE_POPULATION = 10**7
_MOST_WEIGHTED = 200


class RRandom:
    """The stream that R draws after `set.seed(seed)`, in R 3.6 and later.

    Examples:
        >>> RRandom(1).sample(392, 3)
        array([324, 167, 129])
    """

    def __init__(self, seed: int) -> None:
        if not isinstance(seed, Integral) or abs(int(seed)) >= 2**31:
            raise LeastwiseError(
                f"The seed must be a whole number below 2**31 in size, not {seed!r}."
            )
        words = [int(seed)]
        for _ in range(51 + _STATE_WORDS):
            words.append((69069 * words[-1] + 1) % 2**32)
        self._twister: np.random.MT19937 = np.random.MT19937()
        key = np.array(words[-_STATE_WORDS:], np.uint32)
        self._twister.state = {
            "bit_generator": "MT19937",
            "state": {"key": key, "pos": _STATE_WORDS},
        }

    def runif(self, n: int, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> Vector:
        """`n` uniform numbers. As in R, `min` and `max` are recycled."""
        low, high = _recycled(n, min=min, max=max)
        if (high < low).any():
            raise LeastwiseError("max cannot be less than min.")
        varies = high > low  # R draws nothing for the others
        low[varies] += (high - low)[varies] * self._uniforms(varies.sum())
        return low

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Vector:
        """`n` normal numbers. As in R, `mean` and `sd` are recycled."""
        centre, spread = _recycled(n, mean=mean, sd=sd)
        if (spread < 0).any():
            raise LeastwiseError("sd cannot be negative.")
        varies = spread > 0
        coarse, fine = self._uniforms(2 * varies.sum()).reshape(-1, 2).T
        centre[varies] += spread[varies] * normal_quantile(
            (np.floor(_FINE * coarse) + fine) / _FINE
        )
        return centre

    def sample(
        self,
        x: int | ArrayLike,
        size: int | None = None,
        replace: bool = False,
        prob: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """`size` of the items of `x`, or of the numbers from 1 to `x`. By default, a shuffle."""
        items = np.asarray(x) if isinstance(x, Sized) and not isinstance(x, str) else None
        count: Any = x if items is None else len(items)
        require_count("x, unless it is a sequence with items in it,", count, least=1)
        size = count if size is None else size
        require_count("size", size)
        if size > count and not replace:
            raise LeastwiseError(f"Cannot take {size} of {count} items without replace=True.")
        if prob is not None:
            drawn = self._weighted(
                _probabilities(prob, count, 1 if replace else size), size, replace
            )
        elif replace or size < 2:
            drawn = [self._below(int(count)) for _ in range(size)]
        else:
            drawn = self._distinct(int(count), size)
        places = np.array(drawn, np.int64)
        return places + 1 if items is None else items[places]

    def _uniforms(self, count: Any) -> Vector:
        return np.asarray(
            np.maximum(self._twister.random_raw(int(count)) * 2.0**-32, 0.5 / (2**32 - 1))
        )

    def _below(self, bound: int) -> int:
        """Sixteen bits from each word, cut to length, until the number is in range."""
        bits = (bound - 1).bit_length()
        while True:
            value: int = 0
            for _ in range(bits // 16 + 1):
                value = value << 16 | int(self._twister.random_raw()) >> 16
            if (value := value % (1 << bits)) < bound:
                return value

    def _distinct(self, count: int, size: int) -> list[int]:
        if count > _SPARSE_POPULATION and size <= count / 2:  # repeats are simply drawn again
            seen: dict[int, None] = {}
            while len(seen) < size:
                seen[self._below(count)] = None
            return list(seen)
        moved: dict[int, int] = {}  # each item drawn is replaced by the last one left
        drawn = []
        for left in range(count, count - size, -1):
            place = self._below(left)
            drawn.append(moved.get(place, place))
            moved[place] = moved.get(left - 1, left - 1)
        return drawn

    def _weighted(self, shares: Vector, size: int, replace: bool) -> list[int]:
        if replace and (len(shares) * shares > 0.1).sum() > _MOST_WEIGHTED:
            raise LeastwiseError(
                f"With prob and replace, R's stream is reproduced for at most {_MOST_WEIGHTED} "
                "items."
            )
        order, drawn, left = _heap_order(shares.tolist()), [], 1.0
        for u in self._uniforms(size):
            place = min(int(shares[order].cumsum().searchsorted(u * left)), len(order) - 1)
            drawn.append(order[place])
            if not replace:
                left -= shares[order.pop(place)]
        return drawn


def _heap_order(shares: list[float]) -> list[int]:
    """Largest first, by Williams's heapsort, because R's results show its order of ties."""
    heap = list(range(len(shares)))

    def sift(parent: int, end: int) -> None:
        while (child := 2 * parent + 1) < end:
            child += child + 1 < end and shares[heap[child]] > shares[heap[child + 1]]
            if shares[heap[parent]] <= shares[heap[child]]:
                return
            heap[parent], heap[child], parent = heap[child], heap[parent], child

    for parent in reversed(range(len(heap) // 2)):
        sift(parent, len(heap))
    for end in reversed(range(1, len(heap))):
        heap[0], heap[end] = heap[end], heap[0]
        sift(0, end)
    return heap


def _probabilities(prob: ArrayLike, count: int, least_positive: int) -> Vector:
    shares = _finite("prob", prob)
    if len(shares) != count or (shares < 0).any() or (shares > 0).sum() < max(least_positive, 1):
        raise LeastwiseError(
            f"prob must be {count} numbers, none negative and enough of them positive."
        )
    return np.asarray(shares / shares.sum())


def _recycled(n: int, **parameters: ArrayLike) -> list[Vector]:
    require_count("n", n)
    return [np.resize(_finite(name, values), n) for name, values in parameters.items()]


def _finite(name: str, values: ArrayLike) -> Vector:
    array = np.ravel(values)
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise LeastwiseError(f"{name} must be one or more finite numbers.")
    return array.astype(float)
