"""This module defines `Source`, through which the rest of the library reads all data.

A *pass* reads a source from start to end, one chunk of rows at a time. It runs a *task* on each
chunk, and either yields the results (`map`) or merges them into one (`reduce`). A task may run in
several threads at once, or on other machines, and so must change nothing outside itself.
"""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column
from leastwise.data.sources.row_order import OrderChecksum
from leastwise.data.sources.stamps import FileStamps
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.caching import cached_property
from leastwise.support.display.progress import progress
from leastwise.support.errors import LeastwiseError
from leastwise.support.threads import in_threads, threads_for

T = TypeVar("T")
Several = TypeVar("Several", bound=Sequence[Any])
Task: TypeAlias = Callable[[Chunk], T]
# A merge combines an earlier result with a later one. It must be associative, because Dask merges
# results in a tree.
Merge: TypeAlias = Callable[[T, T], T]
Names: TypeAlias = Sequence[str]
# The order of the rows is "kept" if every reading gives the same one, "lost" if readings may
# differ, and "doubtful" if only comparing two readings can tell.
Order: TypeAlias = Literal["kept", "doubtful", "lost"]

CHUNK_ROWS = 2**18  # the default limit on the rows of a chunk: 2 MB for each column of floats
CHUNK_CELLS = 2**25  # the limit on rows × columns, which keeps a chunk of floats within 256 MB
WORKING_CELLS = 2**20  # a task that writes out a model's columns makes about this many numbers
LABEL_COLUMN = ""  # a first column without a name holds row labels


class StrayCellError(LeastwiseError):
    """A cell of a file does not fit the type that was guessed from the earlier cells of its column.

    `better` is another format for the column, with which `Source.corrected` can start again. It is
    None if no other format would help.
    """

    def __init__(self, message: str, column: str = "", better: Any = None) -> None:
        super().__init__(message)
        self.column = column
        self.better = better


class Source(ABC):
    """A source holds rows that can be read any number of times. It is immutable.

    A pass reads only the named `columns`, in chunks of at most `most` rows. It sees at least one
    chunk, even if there are no rows. A subclass must provide `names`, `_schema` and `_map`.
    """

    names: list[str]  # the columns that `.` stands for in a formula
    # Arrays that the user passed beside the data, such as weights. They are not among `names`.
    attached: Mapping[str, Column] = {}
    # Other columns that can be read but are not among `names`, such as levels of a pandas index.
    hidden: Names = ()
    # For each variable that is a matrix, the suffixes that name its columns.
    matrices: Mapping[str, Names] = {}
    # The statistics, such as a mean, with which any attached lags were computed.
    lag_statistics: Mapping[str, Sequence[Any]] = {}
    advice = ""  # a sentence to add to the error about a column that is not found
    decimal: str | None = None  # the decimal mark of the source's text files, if it is known
    stamps = FileStamps()  # the files behind the source, which must not change or be overwritten
    index: Any = None  # the pandas index, if the data has one
    in_memory = False
    is_query = False  # whether each pass computes the rows anew
    # Whether the rows cannot change unnoticed. If they can, a fit must keep a checksum of them.
    is_guarded = False
    holds_cells = False  # whether a pickle of the source would hold values, and not just paths
    is_partial = False  # whether the source gives only some rows of the data
    lacks_rows = False  # whether the rows outside a fit's subset were dropped for pickling
    lacks_columns = False  # whether the columns that a fit does not use were dropped for pickling

    @abstractmethod
    def _schema(self, columns: Names) -> Chunk:
        """Do the work of `schema`, for columns that are not attached."""

    @abstractmethod
    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]:
        """Do the work of `map`, for columns that are not attached."""

    def _reduce(self, task: Task[T], columns: Names, most: int, merge: Merge[T]) -> T:
        return functools.reduce(merge, self._map(task, columns, most))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        return dict(zip(added, np.hstack(list(self._map(task, columns, most))), strict=True))

    def schema(self, columns: Names) -> Chunk:
        """Return a chunk of no rows that shows each column's kind, usually without a pass."""
        attach, own = self._attaching(lambda chunk: chunk, columns)
        return attach(self._schema(own))

    def map(self, task: Task[T], columns: Names, most: int = CHUNK_ROWS) -> Iterator[T]:
        """Yield the task's result for each chunk, in the order of the rows."""
        return self._map(*self._attaching(task, columns), most)

    def reduce(self, task: Task[T], merge: Merge[T], columns: Names, most: int = CHUNK_ROWS) -> T:
        """Run the task on each chunk, and return the results merged into one."""
        return self._reduce(*self._attaching(task, columns), most, merge)

    def extended(self, added: Names, task: Task[Matrix], columns: Names, most: int) -> Any:
        """Return the data as the user's own kind of frame, with the new columns named in `added`.

        For each chunk, the task returns a matrix that has one row for each new column.
        """
        return self._extended(*self._attaching(task, columns), most, added)

    def count(self) -> int:
        """Return the number of rows in the whole data, even if this source gives only some."""
        return self.reduce(lambda chunk: chunk.size, int.__add__, self.names[:1])

    def own_positions(self) -> Indices | None:
        """Return the positions of this source's rows in the whole data, or None if it has all."""
        return None

    def unfiltered(self) -> "Source | None":
        """Return the source of all the data's rows, or None if only some of them were kept."""
        return self

    def has(self, name: str) -> bool:
        return name in self._name_set or name in self.attached or name in self.hidden

    def unused(self, names: Names) -> Names:
        """Return the names, with as many leading dots as it takes to clash with no column."""
        if any(map(self.has, names)):
            return self.unused([f".{name}" for name in names])
        return names

    def answers_to(self, name: str) -> bool:
        """Return whether a column can be read by this name. In files, its case may differ."""
        return self.has(name)

    def replaced(self, **attributes: Any) -> Self:
        """Return a shallow copy of this source, with the given attributes changed."""
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def corrected(self, stray: StrayCellError) -> "Source":
        """Return a source that can read the stray cell, or raise `stray` if there is none."""
        raise stray

    def why_text(self, name: str) -> LeastwiseError | None:
        """Return the error about the cell that forced this column to be read as text, if any."""
        return None

    def with_codes(self, columns: Names) -> "Source":
        """Return a source that keeps distinct codes distinct in these columns.

        In a text file, the codes `1.1` and `1.10` would otherwise be read as one number. Sources
        whose columns have declared types return themselves.
        """
        return self

    def chosen_by(self, columns: Names) -> "Source":
        """Return a source that knows that `subset` or `by` chooses rows by these columns.

        Text files refuse a level such as "Total" that sums the other levels. They allow one in
        these columns, since the user is already keeping the levels apart.
        """
        return self

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        """Return the (code, label) pairs of a factor that its file stores as labelled codes."""
        return []

    def written_as_percentages(self, columns: Names) -> Mapping[str, bool]:
        """Return, for each of these columns that a text file has as numbers, whether it uses %."""
        return {}

    def for_prediction(
        self, levels: Mapping[str, Collection[str]], decimal: str | None
    ) -> "Source":
        """Return a source that reads new data as the fitted data was read.

        `levels` has the fit's levels for each column that must be read as text, even if it looks
        numeric. `decimal` is the fit's decimal mark, for files that do not show their own.
        """
        return self

    def only(self, columns: Names) -> "Source":
        """Return a source that is safe to pickle, because it holds no value of any other column."""
        return self

    def require_unchanged(self) -> None:
        """Raise if a quick look shows that the data has changed since the source was opened.

        This makes no pass. A fit also checks its own columns more closely, whenever it reads them.
        """
        self.stamps.require_unchanged()

    def order(self) -> Order:
        """Say whether every reading, the user's included, gives the rows in the same order."""
        return "kept"

    def require_order(self, needed_for: str, remedy: str, columns: Names = ()) -> None:
        """Raise unless the rows come in the same order every time.

        If the order is in doubt, as after a sort or a join, `columns` are read twice and compared.
        With no `columns`, a doubtful order is accepted. `needed_for` names the work that needs the
        order, and `remedy` is added to the message's last sentence.
        """
        order = self.order()
        if order == "doubtful" and columns:
            one, other = (
                self.reduce(OrderChecksum.of_chunk, OrderChecksum.merge, columns) for _ in range(2)
            )
            order = "kept" if one.agrees_with(other, one.total) else "lost"
        if order == "lost":
            raise LeastwiseError(
                f"This query keeps its rows in no fixed order, which {needed_for} would need. "
                f"Sort it by a unique key that it keeps, or collect it first{remedy}."
            )

    @cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def _attaching(self, task: Task[T], columns: Names) -> tuple[Task[T], Names]:
        """Return a task that also sees the attached arrays, and the columns left to be read."""
        extra = {name: column for name, column in self.attached.items() if name in columns}

        def attached(chunk: Chunk) -> T:
            aligned = {name: column[chunk.positions()] for name, column in extra.items()}
            return task(replace(chunk, columns={**chunk.columns, **aligned}))

        if not extra:
            return task, columns
        return attached, [name for name in columns if name not in extra]


def threads_for_chunks(most: int, rows: float = math.inf) -> int:
    """Return how many threads should work on so many `rows`, in chunks of at `most` so many."""
    return threads_for(WORKING_CELLS // most, rows)  # Only wide work asks for short chunks.


def results_for(
    task: Task[T], chunks: Iterable[tuple[Chunk, float | None]], threads: int
) -> Iterator[T]:
    """Yield the task's result for each chunk in order, while threads work on the next few.

    Each chunk comes with the share of the data that has been read, for the progress bar.
    """
    with progress() as report:
        for result, done in in_threads(lambda each: (task(each[0]), each[1]), chunks, threads):
            yield result
            report(done)


def merge_each(first: Several, second: Several) -> Several:
    """Merge two lists of results pair by pair, each with its own `merge` method."""
    return cast(Several, [a.merge(b) for a, b in zip(first, second, strict=True)])


def add_each(first: Several, second: Several) -> Several:
    """Merge two lists of results by adding them pair by pair."""
    return cast(Several, [a + b for a, b in zip(first, second, strict=True)])


def slices(count: int, most: int, width: int) -> list[slice]:
    """Cut `count` rows into at least one slice, of nearly equal lengths of at most `most`.

    The slices are shorter if `width` columns of that length would exceed `CHUNK_CELLS`.
    """
    most = max(1, min(most, CHUNK_CELLS // max(width, 1)))
    pieces = max(1, -(-count // most))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def require_distinct(names: Sequence[str], wanted: Sequence[str], where: str = "the data") -> None:
    """Raise if any `wanted` name occurs twice in `names`. Unused columns may share a name."""
    if len(set(names)) < len(names):
        counts = Counter(names)
        for name in wanted:
            if counts[name] > 1:
                raise LeastwiseError(
                    f"The column name '{name}' is repeated in {where}. "
                    "Give each column its own name, in the data or with the reading option names."
                )
