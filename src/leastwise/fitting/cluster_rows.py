"""The cross products of each cluster, held as a matrix with no more rows than columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leastwise.design.ids import Ids
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError

_BATCH_CELLS = 2**22  # A batch of clusters holds about this many numbers, to bound the memory used.


@dataclass(frozen=True)
class ClusterRows:
    """For each cluster, a few rows that have the same cross products as all of its rows.

    A cluster with more rows than columns keeps their R factor, and a smaller one keeps the rows
    themselves. Merging only collects the parts. They are pooled once the later parts outgrow the
    first, so that many small chunks cost little more than a few large ones.
    """

    ids: list[Ids]  # For each part, this gives the cluster of every row.
    parts: list[Matrix]

    @classmethod
    def of(cls, ids: Ids, rows: Matrix) -> "ClusterRows":
        """Return the condensed form of `rows`, whose clusters are given by `ids`."""
        codes = [ids.codes[:0]]
        parts = [rows[:0]]
        for clusters, batch in cls([ids], [rows]).batches():
            is_tall = batch.shape[1] > batch.shape[2]
            short = np.asarray(np.linalg.qr(batch, mode="r")) if is_tall else batch
            codes.append(clusters.repeat(short.shape[1]))
            parts.append(short.reshape(-1, rows.shape[1]))
        require_room(sum(part.size for part in parts))
        return cls([Ids(ids.labels, np.concatenate(codes))], [np.vstack(parts)])

    def merge(self, other: "ClusterRows") -> "ClusterRows":
        both = ClusterRows(self.ids + other.ids, self.parts + other.parts)
        return both.pooled() if sum(map(len, both.parts[1:])) > len(both.parts[0]) else both

    def pooled(self) -> "ClusterRows":
        """Return the same clusters as a single part, with each cluster condensed again."""
        return ClusterRows.of(Ids.joined(self.ids), np.vstack(self.parts))

    @property
    def count(self) -> int:
        """Return the number of clusters. The parts must have been pooled."""
        return self.ids[0].count

    def batches(self) -> Iterator[tuple[Indices, Matrix]]:
        """Yield the numbers of some clusters of equal size, together with their rows.

        The rows are indexed by cluster, row and column. The parts must have been pooled.
        """
        (ids,) = self.ids
        (rows,) = self.parts
        for clusters, places in alike_in_size(ids.codes, rows.shape[1], _BATCH_CELLS):
            yield clusters, rows[places]


def alike_in_size(codes: Indices, width: int, cells: int) -> Iterator[tuple[Indices, Indices]]:
    """Yield batches of groups of equal size, so that NumPy can work on a whole batch at once.

    Each batch is the groups' numbers, and a matrix with the positions of each group's rows.
    `codes` gives the group of every row. With `width` columns, the rows of a batch hold about
    `cells` numbers at most.
    """
    order = in_order_of(codes)
    sizes = np.bincount(codes)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        step = max(cells // (max(size, width) * width), 1)
        for groups in np.split(alike, range(step, len(alike), step)):
            yield groups, sliding_window_view(order, size)[starts[groups]]


def in_order_of(codes: Indices) -> Indices:
    """Return the stable order that sorts nonnegative codes, as `argsort` would.

    Sorting the codes with their positions packed into the low bits is far quicker than `argsort`.
    """
    places = np.arange(len(codes))
    if (codes[1:] >= codes[:-1]).all():
        return places
    bits = len(codes).bit_length()
    places |= codes << bits
    places.sort()
    places &= (1 << bits) - 1
    return places


def require_room(cells: int) -> None:
    """Refuse to hold more numbers for the clusters than the memory limit allows."""
    if cells > limits.CLUSTER_CELLS:
        raise LeastwiseError(
            f"So many clusters and columns would need more than {limits.CLUSTER_CELLS:,} numbers "
            'in memory. Use lw.Cluster with kind="CR1", which serves well with many clusters.'
        )
