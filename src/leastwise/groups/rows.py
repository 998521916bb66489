"""The rows of one group as a source, so that its model is like any other."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from leastwise.arrays import Indices, Mask, Matrix
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.errors import LeastwiseError
from leastwise.fitting.cluster_rows import in_order_of
from leastwise.groups.census import GROUP, groups_in, most_rows, with_groups
from leastwise.groups.keys import Groups
from leastwise.sources.chunk import Chunk, Origin
from leastwise.sources.columns import Column, Factor
from leastwise.sources.convert import library_of
from leastwise.sources.excerpts import joined
from leastwise.sources.memory import ChunkSource
from leastwise.sources.source import Names, Order, Source, T, Task, slices

HELD_CELLS = 2**24


@dataclass(frozen=True)
class _Lot:
    """The rows of some groups, one group after another."""

    has: Mask
    rows: Chunk
    starts: Indices
    codes: frozenset[str]  # the columns that were read as codes


class Shelf:
    """One pass fetches the rows of as many groups as fit in `HELD_CELLS`, and not just of one.

    A group that is too large for that is picked out of the data at each of its passes.
    """

    def __init__(self, source: Source, groups: Groups, sizes: Indices, columns: Names) -> None:
        self.source, self.groups, self.sizes, self.columns = source, groups, sizes, columns
        self._most_rows = HELD_CELLS // (len(columns) + 2)
        self._expected: Mask = np.ones(len(sizes), bool)
        self._lot: _Lot | None = None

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
        lot = self._lot
        if not (
            lot and lot.has[group] and lot.rows.columns.keys() >= {*columns} and lot.codes >= codes
        ):
            lot = self._lot = self._fetch(group, columns, codes)
        yield _narrowed(lot.rows, columns)[lot.starts[group] : lot.starts[group + 1]]

    @cached_property
    def order(self) -> Order:
        try:
            self.source.require_order("", "", [*self.groups.grouping.columns, *self.columns])
        except LeastwiseError:
            return "lost"
        return "kept"

    def _fetch(self, group: int, columns: Names, codes: frozenset[str]) -> _Lot:
        if self._lot:  # what one model has needed, the next will
            columns, codes = [*columns, *self._lot.rows.columns], codes | self._lot.codes
        columns = [x for x in dict.fromkeys([*self.columns, *columns]) if x != GROUP]
        wanted = self._expected & (self.sizes <= self._most_rows)
        wanted[group] = True
        lots = (self.sizes * wanted).cumsum() // self._most_rows
        has = wanted & (lots == lots[group])
        rows = despite_stray_cells(
            self.source.with_codes(list(codes)),
            lambda source: joined(list(self._picked(source, has, [*columns, GROUP]))),
        )
        found = groups_in(rows)
        starts = np.append(0, np.bincount(found, minlength=len(has)).cumsum())
        return _Lot(has, rows[in_order_of(found)], starts, codes)

    def _picked(self, source: Source, wanted: Mask, columns: Names) -> Iterator[Chunk]:
        groups, is_wanted = self.groups, np.append(wanted, False)

        def pick(chunk: Chunk) -> Chunk:
            found = groups.find(chunk)
            return joined([_narrowed(with_groups(chunk, found), columns)[is_wanted[found]]])

        source.require_unchanged()
        read = dict.fromkeys([*groups.grouping.columns, *columns])
        return source.map(pick, [name for name in read if name != GROUP], most_rows())

    def __getstate__(self) -> dict[str, Any]:
        """As for one model, a pickle holds no other column."""
        read = dict.fromkeys([*self.groups.grouping.columns, *self.columns])
        return vars(self) | {"source": self.source.only(list(read)), "_lot": None}


class GroupSource(Source):
    """Its rows have positions from 0, but keep the names that they have in the whole data."""

    def __init__(self, shelf: Shelf, group: int) -> None:
        whole = shelf.source
        self.shelf, self.group, self.codes = shelf, group, frozenset[str]()
        self.names, self.matrices, self.advice = whole.names, whole.matrices, whole.advice
        self.hidden, self.decimal = [*whole.hidden, *whole.attached], whole.decimal
        self.stamps, self.in_memory = whole.stamps, whole.in_memory
        self.is_query, self.is_guarded = whole.is_query, whole.is_guarded
        self._has_index = whole.index is not None

    def _schema(self, columns: Names) -> Chunk:
        return _by_itself(next(self._chunks(columns))[:0], 0, self._has_index)

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        start = 0
        for chunk in self._chunks(columns):
            for run in slices(chunk.size, most, len(columns)):
                yield task(_by_itself(chunk[run], start + run.start, self._has_index))
            start += chunk.size

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        """The whole is extended and then cut down, since only it knows its kind of frame."""
        groups, group, has_index = self.shelf.groups, self.group, self._has_index
        # Only arrays that were given for this group's rows need to know their positions.
        positions = joined(list(self._chunks([]))).positions() if self.attached else np.empty(0)

        def marked(chunk: Chunk) -> Matrix:
            is_own = groups.find(chunk) == group
            start = int(positions.searchsorted(chunk.positions()[:1]).sum())
            values = np.zeros((1 + len(added), chunk.size))
            values[0] = is_own
            values[1:, is_own] = task(_by_itself(chunk[is_own], start, has_index))
            return values

        read = list(dict.fromkeys([*groups.grouping.columns, *columns]))
        return _marked_rows(self.shelf.source.extended([GROUP, *added], marked, read, most))

    @cached_property
    def index(self) -> Any:
        return self._whole([]).origin.index if self._has_index else None

    def count(self) -> int:
        return int(self.shelf.sizes[self.group])

    def answers_to(self, name: str) -> bool:
        return self.has(name) or self.shelf.source.answers_to(name)

    def why_text(self, name: str) -> LeastwiseError | None:
        return self.shelf.source.why_text(name)

    def with_codes(self, columns: Names) -> Source:
        return self.replaced(codes=self.codes | {*columns}) if columns else self

    def only(self, columns: Names) -> Source:
        rows = self._whole([name for name in columns if name not in self.attached])
        return _KeptRows(rows).replaced(attached=self.attached)

    def require_unchanged(self) -> None:
        """The shelf looks whenever it reads."""

    def order(self) -> Order:
        return self.shelf.order

    def _chunks(self, columns: Names) -> Iterator[Chunk]:
        return self.shelf.chunks(self.group, columns, self.codes)

    def _whole(self, columns: Names) -> Chunk:
        return _by_itself(joined(list(self._chunks(columns))), 0, self._has_index)


class _KeptRows(ChunkSource):
    """What a pickle keeps of a group."""

    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        yield task(_narrowed(self.chunk, columns))

    def _schema(self, columns: Names) -> Chunk:
        return _narrowed(self.chunk, columns)[:0]

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        raise LeastwiseError(
            "A pickle of one group's model has no frame to add to. Use influence()."
        )


def _by_itself(rows: Chunk, start: int, has_index: bool) -> Chunk:
    """Labelled as in the whole data: by its labels or pandas index, or else by their numbers."""
    names = rows.names()
    origin = Origin(start, names.index if names.is_labelled or has_index else names.labels, True)
    return Chunk({k: _own_levels(x) for k, x in rows.columns.items()}, rows.size, origin)


def _narrowed(chunk: Chunk, columns: Names) -> Chunk:
    return Chunk({x: chunk.columns[x] for x in columns}, chunk.size, chunk.origin, chunk.kept)


def _own_levels(column: Column) -> Column:
    """Text has only the levels that occur. Those of the other groups could be very many."""
    if not isinstance(column, Factor) or column.keeps_unused:
        return column
    used = np.unique(column.codes[column.codes >= 0])
    return replace(
        column,
        codes=np.where(column.codes < 0, -1, used.searchsorted(column.codes)),
        levels=[column.levels[code] for code in used],
        keys=column.keys and [column.keys[code] for code in used],
    )


def _marked_rows(frame: Any) -> Any:
    """Of whatever kind of frame `Source.extended` gives."""
    import polars as pl

    match library_of(frame):
        case "polars":
            return frame.filter(pl.col(GROUP) == 1).drop(GROUP)
        case "pyarrow":  # which cannot filter its own string views
            return _marked_rows(pl.DataFrame(frame)).to_arrow()
        case "pandas" | "dask":
            return frame[frame[GROUP] == 1].drop(columns=GROUP)
    rows = np.flatnonzero(frame.pop(GROUP))
    return {name: _rows_of(values, rows) for name, values in frame.items()}


def _rows_of(values: Any, rows: Indices) -> Any:
    is_list = library_of(values) == "python"
    return [values[row] for row in rows] if is_list else getattr(values, "iloc", values)[rows]
