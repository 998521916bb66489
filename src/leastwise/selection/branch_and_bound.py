"""The best subset of each size, by branch and bound over batches of nodes.

A node has decided the first terms and still holds all the others. It keeps the rows of R⁻¹ for the
undecided columns: dropping a column projects its row out of the rest, and raises the RSS by the
square of the qty along that row. Dropping d more terms costs at least the d-th smallest of
their separate costs, which bounds every model below the node (after Furnival and Wilson, 1974).
It also costs at least the sum of their squared coefficients over the largest eigenvalue that their
rows' cross products could have, which is the better bound if the terms are nearly independent.
All nodes at one depth have the same shape, so NumPy expands thousands in one operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.support.arrays import Mask, Matrix, Vector

_BATCH_CELLS = 2**18


@dataclass(frozen=True)
class _Nodes:
    depth: int
    inverse: Matrix  # node × undecided column × coordinate
    rss: Vector
    dropped: NDArray[np.uint64]  # a bit for each term

    def __getitem__(self, chosen: Mask | slice) -> "_Nodes":
        return _Nodes(self.depth, self.inverse[chosen], self.rss[chosen], self.dropped[chosen])


class BranchAndBound:
    """Terms are numbered as they are decided: important first, margins before interactions."""

    def __init__(self, widths: Sequence[int], margins: Sequence[int], most_terms: int) -> None:
        self.widths, self.count = widths, len(widths)
        self.margins = [np.uint64(bits) for bits in margins]
        # Indexed by the number of terms dropped. Unwanted sizes can never be improved on.
        self.least_rss = np.full(2 * self.count + 1, -np.inf)
        self.least_rss[self.count - most_terms : self.count] = np.inf
        self.dropped = [0] * (self.count + 1)

    def offer(self, rss: float, dropped: int) -> None:
        if rss < self.least_rss[size := dropped.bit_count()]:
            self.least_rss[size], self.dropped[size] = rss, dropped

    def run(self, inverse: Matrix, qty: Vector, rss: float) -> None:
        """The rows of `inverse` have length 1."""
        self.qty, self.starts = qty, np.cumsum([0, *self.widths])
        self.overlaps = [self._overlaps(inverse, depth) for depth in range(self.count)]
        self.offer(rss, 0)
        stack = [_Nodes(0, inverse[None], np.array([rss]), np.zeros(1, np.uint64))]
        while stack:
            nodes = self._promising(stack.pop())
            if len(nodes.rss):
                children = self._children(nodes)
                step = max(1, _BATCH_CELLS // max(children.inverse[0].size, 1))
                if children.depth < self.count:
                    stack += [children[i : i + step] for i in range(0, len(children.rss), step)]

    def _overlaps(self, inverse: Matrix, depth: int) -> Vector:
        """Bounds on that eigenvalue for 1, 2, ... undecided terms. Dropping others lowers it."""
        rows = inverse[self.starts[depth] :]
        products = rows @ rows.T
        circles = np.sort(np.abs(products))[:, ::-1].cumsum(axis=1).max(axis=0)  # Gershgorin's
        columns = np.cumsum(sorted(self.widths[depth:], reverse=True))
        largest: Vector = np.minimum(circles[columns - 1], np.linalg.eigvalsh(products)[-1])
        return largest * (1 + 1e-9)

    def _promising(self, nodes: _Nodes) -> _Nodes:
        squared_lengths = np.einsum("nij,nij->ni", nodes.inverse, nodes.inverse)
        squares = (nodes.inverse @ self.qty) ** 2
        costs = squares / squared_lengths
        widths = self.widths[nodes.depth :]
        if max(widths) > 1:  # a term costs at least as much as any one of its columns
            starts = np.cumsum([0, *widths[:-1]])
            costs = np.maximum.reduceat(costs, starts, axis=1)
            squares = np.add.reduceat(squares, starts, axis=1)
        costs = np.maximum(
            np.sort(costs), np.sort(squares).cumsum(axis=1) / self.overlaps[nodes.depth]
        )
        sizes = np.bitwise_count(nodes.dropped)[:, None] + np.arange(1, len(widths) + 1)
        return nodes[(nodes.rss[:, None] + costs < self.least_rss[sizes]).any(axis=1)]

    def _children(self, nodes: _Nodes) -> _Nodes:
        width = self.widths[nodes.depth]
        axes, inverse = projected_out(nodes.inverse[:, :width], nodes.inverse[:, width:])
        rss = nodes.rss + np.square(axes @ self.qty).sum(axis=1)
        without = _Nodes(nodes.depth + 1, inverse, rss, nodes.dropped | np.uint64(1 << nodes.depth))
        self._record(without)
        margins = self.margins[nodes.depth]
        keeping = nodes[nodes.dropped & margins == 0] if margins else nodes
        return _Nodes(
            without.depth,
            np.concatenate([without.inverse, keeping.inverse[:, width:]]),
            np.concatenate([without.rss, keeping.rss]),
            np.concatenate([without.dropped, keeping.dropped]),
        )

    def _record(self, nodes: _Nodes) -> None:
        better = nodes.rss < self.least_rss[np.bitwise_count(nodes.dropped)]
        for margins in filter(None, self.margins[nodes.depth :]):  # undecided terms are still in
            better &= nodes.dropped & margins == 0
        for node in np.flatnonzero(better):
            self.offer(float(nodes.rss[node]), int(nodes.dropped[node]))


def projected_out(dropped: Matrix, rest: Matrix) -> tuple[Matrix, Matrix]:
    """Orthonormal axes for the dropped rows, and the rest at right angles to them, by the stack."""
    if dropped.shape[-2] > 1:
        axes = np.linalg.qr(dropped.mT).Q.mT
        return axes, rest - rest @ axes.mT @ axes
    axes = dropped / np.sqrt(np.vecdot(dropped, dropped))[..., None]
    return axes, rest - np.einsum("...ij,...jk->...ik", rest @ axes.mT, axes)
