"""Each cluster's cross products, held as no more rows than there are columns."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from leastwise.design.ids import Ids
from leastwise.support import limits
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError

_BATCH_CELLS = 2**22


@dataclass(frozen=True)
class ClusterRows:
    """A small cluster keeps its rows. A large one keeps their R factor, which merges like them."""

    ids: list[Ids]
    parts: list[Matrix]  # pooled now and then, to merge quickly

    @classmethod
    def of(cls, ids: Ids, rows: Matrix) -> "ClusterRows":
        codes, parts = [ids.codes[:0]], [rows[:0]]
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
        return ClusterRows.of(Ids.joined(self.ids), np.vstack(self.parts))

    @property
    def count(self) -> int:
        return self.ids[0].count

    def batches(self) -> Iterator[tuple[Indices, Matrix]]:
        """Once pooled: some clusters of one size, and their rows by cluster, row and column."""
        (ids,), (rows,) = self.ids, self.parts
        for clusters, places in alike_in_size(ids.codes, rows.shape[1], _BATCH_CELLS):
            yield clusters, rows[places]


def alike_in_size(codes: Indices, width: int, cells: int) -> Iterator[tuple[Indices, Indices]]:
    """Some groups of one size, and the places of their rows: about `cells` numbers at a time."""
    order, sizes = in_order_of(codes), np.bincount(codes)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        step = max(cells // (max(size, width) * width), 1)
        for groups in np.split(alike, range(step, len(alike), step)):
            yield groups, sliding_window_view(order, size)[starts[groups]]


def in_order_of(codes: Indices) -> Indices:
    """A stable order. Sorting codes with places in their low bits is far quicker than argsort."""
    places = np.arange(len(codes))
    if (codes[1:] >= codes[:-1]).all():
        return places
    bits = len(codes).bit_length()
    places |= codes << bits
    places.sort()
    places &= (1 << bits) - 1
    return places


def require_room(cells: int) -> None:
    if cells > limits.CLUSTER_CELLS:
        raise LeastwiseError(
            f"So many clusters and columns would need more than {limits.CLUSTER_CELLS:,} numbers "
            'in memory. Use lw.Cluster with kind="CR1", which serves well with many clusters.'
        )
