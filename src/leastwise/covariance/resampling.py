"""Refitting to resamples, from their cross products: counts times each unit's outer product.

Units, which are rows or clusters, come in blocks of a fixed size. A binomial gives each block its
share of a draw's picks. So the counts are exactly multinomial, and do not depend on the chunks.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.support.arrays import Indices, Matrix
from leastwise.support.display.progress import progress

_BLOCK = 512  # units. Changing this or the next changes what a seed gives.
_GROUP = 128  # draws that share a generator
_SLAB = 512  # products formed at once
_NARROW, _STRIP = 64, 8  # so few products go in strips of draws, which BLAS gives to one thread
_HELD_CELLS = 2**24  # past so many sums, the draws take several passes
_SINGULAR = 1e-10  # the whole sample's cross products are I


@dataclass(frozen=True)
class Units:
    count: int
    read: Callable[[], Iterable[Matrix]]  # a column for each unit, in pieces of any size
    are_products: bool  # whether those are the lower triangles of [Q, e]ᵀ[Q, e], or rows [q, e]


def resample(units: Units, rank: int, draws: int, seed: int) -> tuple[Matrix, Matrix]:
    """How each draw moves the coefficients, and a random direction in which it cannot see them."""
    pairs, probe, solved = np.tril_indices(rank + 1), np.random.default_rng(0).normal(size=rank), []
    step = _GROUP * max(_HELD_CELLS // (_GROUP * len(pairs[0])), 1)
    with progress("Resampling") as report:
        for start in range(0, draws, step):
            stop = min(start + step, draws)
            groups = [
                _Draws(
                    np.random.default_rng([seed, first]), min(_GROUP, stop - first), units, pairs
                )
                for first in range(start, stop, _GROUP)
            ]
            for block in _in_blocks(units.read()):
                for group in groups:
                    group.add(block)
                report((stop - (stop - start) * groups[0].units_left / units.count) / draws)
            for group in groups:
                parts = np.array_split(group.sums, group.sums.size // 2**20 + 1)
                solved += [_solved(sums, probe) for sums in parts]
    moves, blind = np.concatenate(solved, axis=1)
    return moves, blind


class _Draws:
    """Some draws, each of which picks as many units as there are, with replacement."""

    def __init__(
        self, generator: np.random.Generator, draws: int, units: Units, pairs: tuple[Indices, ...]
    ) -> None:
        self.generator, self.pairs, self.are_products = generator, pairs, units.are_products
        self.units_left, self.picks_left = units.count, np.full(draws, units.count)
        self.sums = np.zeros((draws, len(pairs[0])))

    def add(self, block: Matrix) -> None:
        (i, j), counts = self.pairs, self._counts(block.shape[1])
        if len(i) <= _NARROW and len(counts) == _GROUP:
            counts = counts.reshape(_GROUP // _STRIP, _STRIP, -1)
        for first in range(0, len(i), _SLAB):
            slab = slice(first, first + _SLAB)
            products = block[slab] if self.are_products else block[i[slab]] * block[j[slab]]
            by_unit = np.ascontiguousarray(products.T) if counts.ndim == 3 else products.T
            self.sums[:, slab] += (counts @ by_unit).reshape(len(self.sums), -1)

    def _counts(self, size: int) -> Matrix:
        """How often each draw (a row) picks each of the next units."""
        picks = self.generator.binomial(self.picks_left, size / max(self.units_left, size))
        self.picks_left, self.units_left = self.picks_left - picks, self.units_left - size
        cells = np.repeat(np.arange(len(picks)) * size, picks)
        cells += self.generator.integers(size, size=len(cells), dtype=np.uint16)
        counts = np.zeros((len(picks), size))
        np.add.at(counts.ravel(), cells, 1.0)
        return counts


def _in_blocks(pieces: Iterable[Matrix]) -> Iterator[Matrix]:
    rest = None
    for piece in pieces:
        rest = piece if rest is None else np.hstack([rest, piece])
        while rest.shape[1] >= _BLOCK:
            yield rest[:, :_BLOCK]
            rest = rest[:, _BLOCK:]
    if rest is not None and rest.shape[1]:
        yield rest


def _solved(sums: Matrix, probe: Matrix) -> Matrix:
    """By a pseudo-inverse, since a draw may lack a level. The probe lands in its null space."""
    rank = len(probe)
    products = np.zeros((len(sums), rank + 1, rank + 1))
    products[:, np.tri(rank + 1, dtype=bool)] = sums
    values, axes = np.linalg.eigh(products[:, :rank, :rank])
    is_null = values < _SINGULAR
    effects = np.einsum("di,dij->dj", products[:, rank, :rank], axes)
    along = [effects / np.where(is_null, np.inf, values), probe @ axes * is_null]
    return np.asarray(np.einsum("dij,kdj->kdi", axes, along))
