"""The rows of one group as a source, so that its model is like any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, only_used_levels
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.parts import RowsWhere, only_rows
from leastwise.data.sources.source import Names, Order, Source, T, Task, slices
from leastwise.design.grouping import Groups
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.fitting.cluster_rows import in_order_of
from leastwise.fitting.group_summaries import GROUP, groups_in, most_rows, with_groups
from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError

HELD_CELLS = 2**24


@dataclass(frozen=True)
class _CachedRows:
    """The rows of some groups, one group after another."""

    has: Mask
    rows: Chunk
    starts: Indices
    codes: frozenset[str]  # the columns that were read as codes


class GroupRowCache:
    """One pass fetches the rows of as many groups as fit in `HELD_CELLS`, and not just of one.

    A group that is too large for that is picked out of the data at each of its passes.
    """

    def __init__(self, source: Source, groups: Groups, sizes: Indices, columns: Names) -> None:
        self.source, self.groups, self.sizes, self.columns = source, groups, sizes, columns
        self._most_rows = HELD_CELLS // (len(columns) + 2)
        self._expected: Mask = np.ones(len(sizes), bool)
        self._cached: _CachedRows | None = None

    def source_of(self, group: int) -> Source:
        return GroupSource(self, group) if self.groups.grouping.ways else self.source

    @contextmanager
    def expecting(self, groups: Indices) -> Iterator[None]:
        """While only these are wanted, the rows of no others are fetched."""
        self._expected = np.isin(np.arange(len(self.sizes)), groups)
        try:
            yield
        finally:
            self._expected = np.ones(len(self.sizes), bool)

    def chunks(self, group: int, columns: Names, codes: frozenset[str]) -> Iterator[Chunk]:
        if self.sizes[group] > self._most_rows:
            only = np.arange(len(self.sizes)) == group
            yield from self._picked(self.source.with_codes(list(codes)), only, columns)
            return
        cached = self._cached
        if not (
            cached
            and cached.has[group]
            and cached.rows.columns.keys() >= {*columns}
            and cached.codes >= codes
        ):
            cached = self._cached = self._fetch(group, columns, codes)
        yield cached.rows.narrowed(columns)[cached.starts[group] : cached.starts[group + 1]]

    @cached_property
    def order(self) -> Order:
        try:
            self.source.require_order("", "", [*self.groups.grouping.columns, *self.columns])
        except LeastwiseError:
            return "lost"
        return "kept"

    def _fetch(self, group: int, columns: Names, codes: frozenset[str]) -> _CachedRows:
        if self._cached:  # what one model has needed, the next will
            columns, codes = [*columns, *self._cached.rows.columns], codes | self._cached.codes
        columns = [x for x in dict.fromkeys([*self.columns, *columns]) if x != GROUP]
        wanted = self._expected & (self.sizes <= self._most_rows)
        wanted[group] = True
        portions = (self.sizes * wanted).cumsum() // self._most_rows
        has = wanted & (portions == portions[group])
        rows = despite_stray_cells(
            self.source.with_codes(list(codes)),
            lambda source: joined(list(self._picked(source, has, [*columns, GROUP]))),
        )
        found = groups_in(rows)
        starts = np.append(0, np.bincount(found, minlength=len(has)).cumsum())
        return _CachedRows(has, rows[in_order_of(found)], starts, codes)

    def _picked(self, source: Source, wanted: Mask, columns: Names) -> Iterator[Chunk]:
        groups, is_wanted = self.groups, np.append(wanted, False)

        def pick(chunk: Chunk) -> Chunk:
            found = groups.find(chunk)
            return joined([with_groups(chunk, found).narrowed(columns)[is_wanted[found]]])

        source.require_unchanged()
        read = dict.fromkeys([*groups.grouping.columns, *columns])
        return source.map(pick, [name for name in read if name != GROUP], most_rows())

    def for_pickle(self, chooses: Callable[[Chunk], Mask] | None) -> "GroupRowCache":
        """As for one model, a pickle holds no other column, and no row that a subset left out."""
        read = list(dict.fromkeys([*self.groups.grouping.columns, *self.columns]))
        source = only_rows(self.source, read, chooses) if chooses else self.source.only(read)
        return GroupRowCache(source, self.groups, self.sizes, self.columns)


class GroupSource(RowsWhere):
    """The rows of one group, which come from the cache."""

    def __init__(self, row_cache: GroupRowCache, group: int) -> None:
        key = row_cache.groups.key(group)
        super().__init__(row_cache.source, key.grouping.columns, key.chooses)
        self.row_cache, self.group, self.codes = row_cache, group, frozenset[str]()

    def _schema(self, columns: Names) -> Chunk:
        return _by_itself(next(self._chunks(columns))[:0])

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        for chunk in self._chunks(columns):
            for run in slices(chunk.size, most, len(columns)):
                yield task(_by_itself(chunk[run]))

    def with_codes(self, columns: Names) -> Source:
        return self.replaced(codes=self.codes | {*columns}) if columns else self

    def require_unchanged(self) -> None:
        """The cache looks whenever it reads."""

    def order(self) -> Order:
        return self.row_cache.order

    def _chunks(self, columns: Names) -> Iterator[Chunk]:
        return self.row_cache.chunks(self.group, columns, self.codes)


def _by_itself(rows: Chunk) -> Chunk:
    columns = {name: _own_levels(column) for name, column in rows.columns.items()}
    return replace(rows.detached(), columns=columns)


def _own_levels(column: Column) -> Column:
    """Text has only the levels that occur. Those of the other groups could be very many."""
    return column if getattr(column, "keeps_unused", False) else only_used_levels(column)
