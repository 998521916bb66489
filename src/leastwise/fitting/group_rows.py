"""The rows of one `by=` group as a source, so that the group's model works like any other."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, only_used_levels
from leastwise.data.sources.excerpts import joined
from leastwise.data.sources.parts import RowsWhere, for_pickle
from leastwise.data.sources.source import Names, Order, Source, T, Task, slices
from leastwise.design.grouping import Groups
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.fitting.cluster_rows import in_order_of
from leastwise.fitting.group_summaries import GROUP, groups_in, most_rows, with_groups
from leastwise.support.arrays import Indices, Mask
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError

HELD_CELLS = 2**24  # The cache holds about this many values: rows × columns.


@dataclass(frozen=True)
class _CachedRows:
    """The rows of some groups, one group after another."""

    is_held: Mask  # This says, for each group, whether its rows are here.
    rows: Chunk
    starts: Indices  # The rows of group g run from starts[g] up to starts[g + 1].
    codes: frozenset[str]  # These columns were read as codes for categories, not as quantities.


class GroupRowCache:
    """A cache of the rows of several groups, so that each group does not cost a pass of its own.

    One pass fetches the rows of as many groups as fit in `HELD_CELLS`. A group that is too large
    for the cache is picked out of the data again at each of its passes.
    """

    def __init__(self, source: Source, groups: Groups, sizes: Indices, columns: Names) -> None:
        """`sizes` is the number of rows in each group, and `columns` are those the models read."""
        self.source = source
        self.groups = groups
        self.sizes = sizes
        self.columns = columns
        self._most_rows = HELD_CELLS // (len(columns) + 2)
        self._expected: Mask = np.ones(len(sizes), bool)
        self._cached: _CachedRows | None = None

    def source_of(self, group: int) -> Source:
        """Return the source of one group's rows. Without `by`, the one group is the whole data."""
        return GroupSource(self, group) if self.groups.grouping.ways else self.source

    @contextmanager
    def expecting(self, groups: Indices) -> Iterator[None]:
        """Limit fetching, within a `with` block, to these groups and any that is asked for."""
        self._expected = np.isin(np.arange(len(self.sizes)), groups)
        try:
            yield
        finally:
            self._expected = np.ones(len(self.sizes), bool)

    def chunks(self, group: int, columns: Names, codes: frozenset[str]) -> Iterator[Chunk]:
        """Yield the rows of one group, fetching them first if the cache lacks them.

        `codes` names the columns that must be read as codes for categories.
        """
        if self.sizes[group] > self._most_rows:
            only = np.arange(len(self.sizes)) == group
            yield from self._picked(self.source.with_codes(list(codes)), only, columns)
            return
        cached = self._cached
        if not (
            cached
            and cached.is_held[group]
            and cached.rows.columns.keys() >= {*columns}
            and cached.codes >= codes
        ):
            cached = self._cached = self._fetch(group, columns, codes)
        yield cached.rows.narrowed(columns)[cached.starts[group] : cached.starts[group + 1]]

    @cached_property
    def order(self) -> Order:
        """Return "kept" if the source gives its rows in a fixed order, and otherwise "lost"."""
        try:
            self.source.require_order("", "", [*self.groups.grouping.columns, *self.columns])
        except LeastwiseError:
            return "lost"
        return "kept"

    def _fetch(self, group: int, columns: Names, codes: frozenset[str]) -> _CachedRows:
        """Return the rows of `group` and of as many neighbouring groups as fit, from one pass."""
        if self._cached:  # The next group's model will probably need what the last one needed.
            columns = [*columns, *self._cached.rows.columns]
            codes = codes | self._cached.codes
        columns = [x for x in dict.fromkeys([*self.columns, *columns]) if x != GROUP]
        wanted = self._expected & (self.sizes <= self._most_rows)
        wanted[group] = True
        # The wanted groups are cut, in order, into portions that each about fill the cache.
        portions = (self.sizes * wanted).cumsum() // self._most_rows
        is_held = wanted & (portions == portions[group])
        rows = retry_on_stray_cells(
            self.source.with_codes(list(codes)),
            lambda source: joined(list(self._picked(source, is_held, [*columns, GROUP]))),
        )
        group_of_row = groups_in(rows)
        starts = np.append(0, np.bincount(group_of_row, minlength=len(is_held)).cumsum())
        return _CachedRows(is_held, rows[in_order_of(group_of_row)], starts, codes)

    def _picked(self, source: Source, wanted: Mask, columns: Names) -> Iterator[Chunk]:
        """Return the rows of the `wanted` groups, a chunk at a time, from one pass."""
        groups = self.groups
        is_wanted = np.append(wanted, False)  # A row that is in no group has the number −1.

        def pick(chunk: Chunk) -> Chunk:
            found = groups.find(chunk)
            return joined([with_groups(chunk, found).narrowed(columns)[is_wanted[found]]])

        source.require_unchanged()
        read = dict.fromkeys([*groups.grouping.columns, *columns])
        return source.map(pick, [name for name in read if name != GROUP], most_rows())

    def for_pickle(self, chooses: Callable[[Chunk], Mask] | None) -> "GroupRowCache":
        """Return an empty cache whose source is safe to pickle, as `pickled_source` is for a fit.

        The source holds only the columns that the models read. If there is a subset, `chooses`
        marks its rows, and the source holds no others.
        """
        read = list(dict.fromkeys([*self.groups.grouping.columns, *self.columns]))
        source = for_pickle(self.source, read, chooses)
        return GroupRowCache(source, self.groups, self.sizes, self.columns)


class GroupSource(RowsWhere):
    """The rows of one group, which come from the cache."""

    def __init__(self, row_cache: GroupRowCache, group: int) -> None:
        key = row_cache.groups.key(group)
        super().__init__(row_cache.source, key.grouping.columns, key.chooses)
        self.row_cache = row_cache
        self.group = group
        self.codes = frozenset[str]()

    def _schema(self, columns: Names) -> Chunk:
        return _standalone(next(self._chunks(columns))[:0])

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        for chunk in self._chunks(columns):
            for run in slices(chunk.size, most, len(columns)):
                yield task(_standalone(chunk[run]))

    def with_codes(self, columns: Names) -> Source:
        return self.replaced(codes=self.codes | {*columns}) if columns else self

    def require_unchanged(self) -> None:
        """Do nothing, because the cache checks the source whenever it reads from it."""

    def order(self) -> Order:
        return self.row_cache.order

    def _chunks(self, columns: Names) -> Iterator[Chunk]:
        return self.row_cache.chunks(self.group, columns, self.codes)


def _standalone(rows: Chunk) -> Chunk:
    """Return a group's rows as a chunk of their own, without the levels of the other groups."""
    columns = {name: _own_levels(column) for name, column in rows.columns.items()}
    return replace(rows.detached(), columns=columns)


def _own_levels(column: Column) -> Column:
    """Return a text column with only the levels that occur, since the others could be very many.

    A factor that is declared to keep its unused levels is left as it is.
    """
    return column if getattr(column, "keeps_unused", False) else only_used_levels(column)
