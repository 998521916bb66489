"""R's default random numbers: the Mersenne Twister, inversion for normals, rejection sampling."""

from collections.abc import Sized
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leastwise.support.arrays import Vector
from leastwise.support.distributions import normal_quantile
from leastwise.support.errors import LeastwiseError, require_count

_STATE_WORDS = 624  # the 32-bit words in the state of the Mersenne Twister
# One uniform has too few bits for the far tails of the normal, so R joins two. The first chooses
# one of this many equal slices of (0, 1), and the second a place within the slice.
_SLICES = 2**27
# From a larger population than this, R samples without replacement by redrawing any repeats.
_SPARSE_POPULATION = 10**7
# With replacement, R uses Walker's alias method if more items than this have a probability above a
# tenth of the average. That method is not reproduced here.
_MOST_WEIGHTED = 200


class RRandom:
    """A generator of the same random numbers that R 3.6 and later draw after `set.seed(seed)`.

    Examples:
        >>> RRandom(1).sample(392, 3)
        array([324, 167, 129])
    """

    def __init__(self, seed: int) -> None:
        if not isinstance(seed, Integral) or abs(int(seed)) >= 2**31:
            raise LeastwiseError(
                f"The seed must be a whole number below 2**31 in size, not {seed!r}."
            )
        # R fills the state from a linear congruential generator, skipping its first 51 values.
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
        """Draw `n` uniform numbers between `min` and `max`, which are recycled as in R."""
        low, high = _recycled(n, min=min, max=max)
        if (high < low).any():
            raise LeastwiseError("max cannot be less than min.")
        varies = high > low  # where min equals max, R uses up no random number
        low[varies] += (high - low)[varies] * self._uniforms(varies.sum())
        return low

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Vector:
        """Draw `n` normal numbers with this `mean` and `sd`, which are recycled as in R."""
        centre, spread = _recycled(n, mean=mean, sd=sd)
        if (spread < 0).any():
            raise LeastwiseError("sd cannot be negative.")
        varies = spread > 0
        coarse, fine = self._uniforms(2 * varies.sum()).reshape(-1, 2).T
        uniforms = (np.floor(_SLICES * coarse) + fine) / _SLICES
        centre[varies] += spread[varies] * normal_quantile(uniforms)
        return centre

    def sample(
        self,
        x: int | ArrayLike,
        size: int | None = None,
        replace: bool = False,
        prob: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """Draw a random sample, as R's `sample` does.

        Args:
            x: The items to draw from, or a whole number for the numbers from 1 to `x`.
            size: How many to draw. By default, as many as there are items, which shuffles them.
            replace: Whether an item may be drawn more than once.
            prob: A weight for each item, in proportion to its chance of being drawn.
        """
        items = np.asarray(x) if isinstance(x, Sized) and not isinstance(x, str) else None
        count: Any = x if items is None else len(items)
        require_count("x, unless it is a sequence with items in it,", count, least=1)
        size = count if size is None else size
        require_count("size", size)
        if size > count and not replace:
            raise LeastwiseError(f"Cannot take {size} of {count} items without replace=True.")
        if prob is not None:
            shares = _probabilities(prob, count, least_positive=1 if replace else size)
            drawn = self._weighted(shares, size, replace)
        elif replace or size < 2:
            drawn = [self._below(int(count)) for _ in range(size)]
        else:
            drawn = self._distinct(int(count), size)
        places = np.array(drawn, np.int64)
        return places + 1 if items is None else items[places]

    def _uniforms(self, count: Any) -> Vector:
        """Draw uniforms on (0, 1), one from each 32-bit word. As in R, none is exactly 0."""
        return np.asarray(
            np.maximum(self._twister.random_raw(int(count)) * 2.0**-32, 0.5 / (2**32 - 1))
        )

    def _below(self, bound: int) -> int:
        """Draw a whole number from 0 to `bound` − 1, by R's rejection sampling.

        A candidate is built from the top 16 bits of successive words, and cut to the number of bits
        that the bound needs. It is drawn again if it is too large.
        """
        bits = (bound - 1).bit_length()
        while True:
            value: int = 0
            for _ in range(bits // 16 + 1):
                value = (value << 16) | (int(self._twister.random_raw()) >> 16)
            value %= 1 << bits
            if value < bound:
                return value

    def _distinct(self, count: int, size: int) -> list[int]:
        """Draw `size` different positions from 0 to `count` − 1, each equally likely."""
        if count > _SPARSE_POPULATION and size <= count / 2:  # repeats are simply drawn again
            seen: dict[int, None] = {}
            while len(seen) < size:
                seen[self._below(count)] = None
            return list(seen)
        # Each item drawn is replaced by the last one left. Only the places whose item has changed
        # are stored, so that a large population needs no array.
        moved: dict[int, int] = {}
        drawn = []
        for left in range(count, count - size, -1):
            place = self._below(left)
            drawn.append(moved.get(place, place))
            moved[place] = moved.get(left - 1, left - 1)
        return drawn

    def _weighted(self, shares: Vector, size: int, replace: bool) -> list[int]:
        """Draw `size` positions with the probabilities `shares`.

        As in R, each draw inverts the cumulative probabilities, taken from the largest down.
        """
        if replace and (len(shares) * shares > 0.1).sum() > _MOST_WEIGHTED:
            raise LeastwiseError(
                f"With prob and replace, R's stream is reproduced for at most {_MOST_WEIGHTED} "
                "items."
            )
        order = _heap_order(shares.tolist())
        drawn = []
        left = 1.0  # the total probability of the items that can still be drawn
        for u in self._uniforms(size):
            place = min(int(shares[order].cumsum().searchsorted(u * left)), len(order) - 1)
            drawn.append(order[place])
            if not replace:
                left -= shares[order.pop(place)]
        return drawn


def _heap_order(shares: list[float]) -> list[int]:
    """Return the positions of the shares, from the largest share to the smallest.

    The sort must be Williams's heapsort, because R's draws depend on the order in which that leaves
    ties.
    """
    heap = list(range(len(shares)))

    def sift(parent: int, end: int) -> None:
        while (child := 2 * parent + 1) < end:
            if child + 1 < end and shares[heap[child]] > shares[heap[child + 1]]:
                child += 1
            if shares[heap[parent]] <= shares[heap[child]]:
                return
            heap[parent], heap[child] = heap[child], heap[parent]
            parent = child

    for parent in reversed(range(len(heap) // 2)):
        sift(parent, len(heap))
    for end in reversed(range(1, len(heap))):
        heap[0], heap[end] = heap[end], heap[0]
        sift(0, end)
    return heap


def _probabilities(prob: ArrayLike, count: int, least_positive: int) -> Vector:
    """Scale `prob` to sum to 1, after checking that it has `count` weights and enough above 0."""
    shares = _finite("prob", prob)
    if len(shares) != count or (shares < 0).any() or (shares > 0).sum() < max(least_positive, 1):
        raise LeastwiseError(
            f"prob must be {count} numbers, none negative and enough of them positive."
        )
    return np.asarray(shares / shares.sum())


def _recycled(n: int, **parameters: ArrayLike) -> list[Vector]:
    """Return each parameter repeated or cut to length `n`, as R recycles arguments."""
    require_count("n", n)
    return [np.resize(_finite(name, values), n) for name, values in parameters.items()]


def _finite(name: str, values: ArrayLike) -> Vector:
    """Return an argument as a vector of floats, or raise an error unless all are finite numbers."""
    array = np.ravel(values)
    if array.dtype.kind not in "iuf" or not array.size or not np.isfinite(array).all():
        raise LeastwiseError(f"{name} must be one or more finite numbers.")
    return array.astype(float)
