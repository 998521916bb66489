"""The bootstrap of least squares, from cross products and without refitting to the rows.

A *unit* is a row or a cluster. A draw's cross products of [Q, e] are the sum over the units of each
unit's own, times how often the draw picked it. Here √W X = QR, and e holds the weighted residuals.
Regressing e on Q in the draw gives its estimate less the fit's own, in the fit's coordinates.

Units come in blocks of a fixed size, and a binomial variate gives each block its share of a draw's
picks. So the counts are exactly multinomial, and do not depend on how the rows are chunked.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import methodcaller

import numpy as np

from leastwise.support.arrays import Indices, Matrix
from leastwise.support.display.progress import progress
from leastwise.support.threads import in_threads

# Changing either of these two constants changes the answer that a seed gives.
_BLOCK = 512  # the number of units in a block
_GROUP = 128  # the number of draws that share a random generator

_SLAB = 256  # about the number of cross products formed at once, so that they stay in the cache
_SPAN = 64 * _BLOCK  # the most units that a thread is given at once
_HELD_CELLS = 2**24  # if draws × cross products is more than this, the draws take several passes
# An eigenvalue of a draw's QᵀQ below this is 0. For the whole sample they are all 1.
_SINGULAR = 1e-10


@dataclass(frozen=True)
class Units:
    """The rows or clusters that are resampled."""

    count: int
    read: Callable[[], Iterable[Matrix]]  # gives a column for each unit, in pieces of any size
    # Whether a unit's column is the lower triangle of its [Q, e]ᵀ[Q, e], or else a row of [Q, e].
    are_products: bool


def resample(units: Units, rank: int, draws: int, seed: int) -> tuple[Matrix, Matrix]:
    """Return how each draw moves the coefficients, and a direction that it cannot determine.

    Both have a row for each draw, in the fit's coordinates. The direction is a random one in the
    draw's null space, and so is 0 for a draw of full rank.
    """
    pairs = np.tril_indices(rank + 1)
    probe = np.random.default_rng(0).normal(size=rank)
    draws_per_pass = _GROUP * max(_HELD_CELLS // (_GROUP * len(pairs[0])), 1)
    solved: list[Matrix] = []
    with progress("Resampling") as report:
        for start in range(0, draws, draws_per_pass):
            stop = min(start + draws_per_pass, draws)
            groups = []
            for first in range(start, stop, _GROUP):
                generator = np.random.default_rng([seed, first])
                groups.append(_Draws(generator, min(_GROUP, stop - first), units, pairs))
            for span in _in_whole_blocks(units.read()):
                # Each group of draws has its own generator and sums, so they can be added at once.
                list(in_threads(methodcaller("add", span), groups))
                report((stop - (stop - start) * groups[0].units_left / units.count) / draws)
            # Solving about 2²⁰ numbers at a time bounds the memory.
            parts = (np.array_split(x.sums, x.sums.size // 2**20 + 1) for x in groups)
            solved += in_threads(partial(_solved, probe=probe), chain.from_iterable(parts))
    moves, blind = np.concatenate(solved, axis=1)
    return moves, blind


class _Draws:
    """The running cross products of some draws. Each picks n of the n units, with replacement."""

    def __init__(
        self, generator: np.random.Generator, draws: int, units: Units, pairs: tuple[Indices, ...]
    ) -> None:
        """`pairs` holds the row and column indices of the lower triangle of cross products."""
        self.generator = generator
        self.pairs = pairs
        self.are_products = units.are_products
        self.units_left = units.count
        self.picks_left = np.full(draws, units.count)
        self.sums = np.zeros((draws, len(pairs[0])))

    def add(self, span: Matrix) -> None:
        """Add the next units to the sums, each as often as each draw picks it."""
        i, j = self.pairs
        for start in range(0, span.shape[1], _BLOCK):
            block = np.ascontiguousarray(span[:, start : start + _BLOCK])
            counts = self._counts(block.shape[1])
            for first in range(0, len(i), _SLAB):
                slab = slice(first, first + _SLAB)
                products = block[slab] if self.are_products else block[i[slab]] * block[j[slab]]
                self.sums[:, slab] += counts @ products.T

    def _counts(self, size: int) -> Matrix:
        """Return how often each draw (a row) picks each of the next `size` units."""
        picks = self.generator.binomial(self.picks_left, size / max(self.units_left, size))
        self.picks_left = self.picks_left - picks
        self.units_left -= size
        cells = np.repeat(np.arange(len(picks)) * size, picks)
        cells += self.generator.integers(size, size=len(cells), dtype=np.uint16)
        counts = np.zeros((len(picks), size))
        np.add.at(counts.ravel(), cells, 1.0)
        return counts


def _in_whole_blocks(pieces: Iterable[Matrix]) -> Iterator[Matrix]:
    """Regroup the columns of pieces of any size, so that all but the last hold whole blocks."""
    rest = None
    for piece in pieces:
        rest = piece if rest is None else np.hstack([rest, piece])
        while whole := min(rest.shape[1] // _BLOCK * _BLOCK, _SPAN):
            yield rest[:, :whole]
            rest = rest[:, whole:]
    if rest is not None and rest.shape[1]:
        yield rest


def _solved(sums: Matrix, probe: Matrix) -> Matrix:
    """Solve some draws, and return their moves stacked on their undetermined directions.

    `sums` has the lower triangle of each draw's cross products. A draw may lack a level, so it is
    solved by a pseudo-inverse. Its undetermined direction is the projection of the random vector
    `probe` on its null space.
    """
    rank = len(probe)
    products = np.zeros((len(sums), rank + 1, rank + 1))
    products[:, np.tri(rank + 1, dtype=bool)] = sums
    eigenvalues, axes = np.linalg.eigh(products[:, :rank, :rank])
    is_null = eigenvalues < _SINGULAR
    qte = np.einsum("di,dij->dj", products[:, rank, :rank], axes)
    on_axes = [qte / np.where(is_null, np.inf, eigenvalues), probe @ axes * is_null]
    return np.asarray(np.einsum("dij,kdj->kdi", axes, on_axes))
