"""The best subset of each size, by branch and bound over batches of nodes.

The search starts from the whole model, and decides for each term in turn whether to drop it. A node
has decided the first terms, and still holds all the others. It keeps the rows of R⁻¹ for the
undecided columns, where X = QR. Dropping a column projects its row out of the other rows, and
raises the RSS by the square of the component of Qᵀy along that row.

Two lower bounds on the cost of dropping d more terms rule out every model below a node:

 1. The d-th smallest of the terms' separate costs (after Furnival and Wilson, 1974).
 2. The sum of the d smallest squared coefficients, over the largest eigenvalue that the cross
    products of their rows could have. This bound is the better if the terms are nearly independent.

All nodes at one depth have the same shape, so NumPy expands thousands in one operation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leastwise.support.arrays import Mask, Matrix, Vector

# A batch of nodes holds about this many numbers (2 MB), which bounds the memory of the search.
_BATCH_CELLS = 2**18


@dataclass(frozen=True)
class _Nodes:
    """A batch of nodes that have all decided the first `depth` terms."""

    depth: int
    inverse: Matrix  # the rows of R⁻¹, with axes for the node, undecided column and coordinate
    rss: Vector
    dropped: NDArray[np.uint64]  # bit i is set if term i has been dropped

    def __getitem__(self, chosen: Mask | slice) -> "_Nodes":
        return _Nodes(self.depth, self.inverse[chosen], self.rss[chosen], self.dropped[chosen])


class BranchAndBound:
    """The search, and the best model of each size that it has found so far.

    Terms are numbered in the order in which they are decided. The important terms should come
    first, and a term's margins (its lower-order terms) must come before it. A set of terms is an
    integer with a bit for each.

    Attributes:
        least_rss: For each number of terms dropped, the least RSS so far.
        dropped: For each number of terms dropped, the set of them that gives that RSS.
    """

    def __init__(self, widths: Sequence[int], margins: Sequence[int], most_terms: int) -> None:
        """Prepare a search for the models of 1 to `most_terms` terms.

        For each term, `widths` has its number of columns and `margins` the set of its margins.
        """
        self.widths, self.count = widths, len(widths)
        self.margins = [np.uint64(bits) for bits in margins]
        # A size that is not wanted starts at −∞, so that no model can improve on it.
        self.least_rss = np.full(2 * self.count + 1, -np.inf)
        self.least_rss[self.count - most_terms : self.count] = np.inf
        self.dropped = [0] * (self.count + 1)

    def offer(self, rss: float, dropped: int) -> None:
        """Record the model that lacks the terms in `dropped`, if it is the best of its size."""
        if rss < self.least_rss[size := dropped.bit_count()]:
            self.least_rss[size], self.dropped[size] = rss, dropped

    def run(self, inverse: Matrix, qty: Vector, rss: float) -> None:
        """Search all the subsets, depth first, from the whole model's R⁻¹, Qᵀy and RSS.

        The rows of `inverse` must follow the order of the terms, and be scaled to length 1.
        """
        self.qty = qty
        self.starts = np.cumsum([0, *self.widths])  # the first row of each term in `inverse`
        self.eigenvalue_bounds = [
            self._largest_eigenvalues(inverse, depth) for depth in range(self.count)
        ]
        self.offer(rss, 0)
        stack = [_Nodes(0, inverse[None], np.array([rss]), np.zeros(1, np.uint64))]
        while stack:
            nodes = self._promising(stack.pop())
            if len(nodes.rss):
                children = self._children(nodes)
                step = max(1, _BATCH_CELLS // max(children.inverse[0].size, 1))
                if children.depth < self.count:
                    stack += [children[i : i + step] for i in range(0, len(children.rss), step)]

    def _largest_eigenvalues(self, inverse: Matrix, depth: int) -> Vector:
        """Upper bounds on the eigenvalues of the rows' cross products, for any 1, 2, ... terms.

        The terms are among those undecided at `depth`. Dropping other terms can only lower the
        eigenvalues, so the bounds hold for every node at that depth.
        """
        rows = inverse[self.starts[depth] :]
        products = rows @ rows.T
        # By Gershgorin's theorem, no eigenvalue for k columns exceeds a row's k largest entries
        # added in absolute value.
        circles = np.sort(np.abs(products))[:, ::-1].cumsum(axis=1).max(axis=0)
        columns = np.cumsum(sorted(self.widths[depth:], reverse=True))
        largest: Vector = np.minimum(circles[columns - 1], np.linalg.eigvalsh(products)[-1])
        return largest * (1 + 1e-9)  # the margin keeps rounding from ruling out the best model

    def _promising(self, nodes: _Nodes) -> _Nodes:
        """The nodes below which, by both bounds, some model might beat the best of its size."""
        squared_lengths = np.einsum("nij,nij->ni", nodes.inverse, nodes.inverse)
        squares = (nodes.inverse @ self.qty) ** 2
        costs = squares / squared_lengths
        widths = self.widths[nodes.depth :]
        if max(widths) > 1:  # a term costs at least as much as any one of its columns
            starts = np.cumsum([0, *widths[:-1]])
            costs = np.maximum.reduceat(costs, starts, axis=1)
            squares = np.add.reduceat(squares, starts, axis=1)
        costs = np.maximum(
            np.sort(costs), np.sort(squares).cumsum(axis=1) / self.eigenvalue_bounds[nodes.depth]
        )
        sizes = np.bitwise_count(nodes.dropped)[:, None] + np.arange(1, len(widths) + 1)
        return nodes[(nodes.rss[:, None] + costs < self.least_rss[sizes]).any(axis=1)]

    def _children(self, nodes: _Nodes) -> _Nodes:
        """The nodes one level down: each with the next term dropped and, if allowed, with it kept.

        A term may be kept only if none of its margins has been dropped.
        """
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
        """Offer each node's own model, unless it lacks a margin of a term that it still holds."""
        better = nodes.rss < self.least_rss[np.bitwise_count(nodes.dropped)]
        for margins in filter(None, self.margins[nodes.depth :]):  # undecided terms are still in
            better &= nodes.dropped & margins == 0
        for node in np.flatnonzero(better):
            self.offer(float(nodes.rss[node]), int(nodes.dropped[node]))


def projected_out(dropped: Matrix, rest: Matrix) -> tuple[Matrix, Matrix]:
    """Orthonormal axes for the `dropped` rows, and the `rest` with those directions removed.

    Both arguments may be stacks of matrices, which are then treated one by one.
    """
    if dropped.shape[-2] > 1:
        axes = np.linalg.qr(dropped.mT).Q.mT
        return axes, rest - rest @ axes.mT @ axes
    axes = dropped / np.sqrt(np.vecdot(dropped, dropped))[..., None]
    return axes, rest - np.einsum("...ij,...jk->...ik", rest @ axes.mT, axes)
