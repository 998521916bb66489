"""Replayable chunks of rows: all that the rest of the package knows about data."""

import copy
import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column
from leastwise.data.sources.row_order import RowOrder
from leastwise.data.sources.stamps import Stamps
from leastwise.support.arrays import Indices, Matrix
from leastwise.support.errors import LeastwiseError

T = TypeVar("T")
Several = TypeVar("Several", bound=Sequence[Any])
Task: TypeAlias = Callable[[Chunk], T]
Merge: TypeAlias = Callable[[T, T], T]  # of an earlier result and a later; it must be associative
Names: TypeAlias = Sequence[str]
Order: TypeAlias = Literal["kept", "doubtful", "lost"]

CHUNK_ROWS = 2**18
CHUNK_CELLS = 2**25
LABEL_COLUMN = ""  # a first column without a name holds row labels


class StrayCellError(LeastwiseError):
    """A cell of a file does not fit the schema that the cells before it gave."""

    def __init__(self, message: str, column: str = "", better: Any = None) -> None:
        super().__init__(message)
        self.column = column
        self.better = better  # another way to read the column, for `Source.corrected`


class Source(ABC):
    """Rows that can be read any number of times. Nothing done with a source changes it.

    A pass reads only `columns`, in chunks of at most `most` rows, and sees at least one chunk.
    """

    names: list[str]
    attached: Mapping[str, Column] = {}  # the caller's own arrays; `names` and `.` leave them out
    hidden: Names = ()  # the levels of a pandas index, which are left out too
    matrices: Mapping[str, Names] = {}  # columns that are matrices, with their parts' suffixes
    advice = ""  # for a user who looks for a column in vain
    decimal: str | None = None  # the mark in its files
    stamps = Stamps()  # of the files behind it, which no output may overwrite
    index: Any = None  # that of a pandas frame
    in_memory = False
    is_query = False  # whether each pass computes the rows anew
    is_guarded = False  # whether its rows cannot change without its noticing
    holds_cells = False  # whether a pickle of it would, and not just the paths of files
    is_partial = False  # whether it gives only some rows of the data
    lacks_rows = False  # whether it is what a pickle kept of the rows, after a subset

    @abstractmethod
    def _schema(self, columns: Names) -> Chunk: ...

    @abstractmethod
    def _map(self, task: Task[T], columns: Names, most: int) -> Iterator[T]: ...

    def _reduce(self, task: Task[T], columns: Names, most: int, merge: Merge[T]) -> T:
        return functools.reduce(merge, self._map(task, columns, most))

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        return dict(zip(added, np.hstack(list(self._map(task, columns, most))), strict=True))

    def schema(self, columns: Names) -> Chunk:
        """A chunk of no rows that shows what kind each column is. It costs no pass."""
        attach, own = self._attaching(lambda chunk: chunk, columns)
        return attach(self._schema(own))

    def map(self, task: Task[T], columns: Names, most: int = CHUNK_ROWS) -> Iterator[T]:
        """The task's result for each chunk, in order."""
        return self._map(*self._attaching(task, columns), most)

    def reduce(self, task: Task[T], merge: Merge[T], columns: Names, most: int = CHUNK_ROWS) -> T:
        """The task's results merged into one."""
        return self._reduce(*self._attaching(task, columns), most, merge)

    def extended(self, added: Names, task: Task[Matrix], columns: Names, most: int) -> Any:
        """The caller's kind of frame, with a new column for each row of the task's result."""
        return self._extended(*self._attaching(task, columns), most, added)

    def count(self) -> int:
        """The number of rows in the whole data, even if this source gives only some of them."""
        return self.reduce(lambda chunk: chunk.size, int.__add__, self.names[:1])

    def own_positions(self) -> Indices | None:
        """Where its rows stand in the whole data, if it gives only some of them."""
        return None

    def has(self, name: str) -> bool:
        return name in self._name_set or name in self.attached or name in self.hidden

    def unused(self, names: Names) -> Names:
        """With dots before them if need be, so that no column of the user's is overwritten."""
        return self.unused([f".{name}" for name in names]) if any(map(self.has, names)) else names

    def answers_to(self, name: str) -> bool:
        """In files, a name may be written in another case."""
        return self.has(name)

    def replaced(self, **attributes: Any) -> Self:
        twin = copy.copy(self)
        vars(twin).update(attributes)
        return twin

    def corrected(self, stray: StrayCellError) -> "Source":
        """A source whose schema allows for the cell."""
        raise stray

    def why_text(self, name: str) -> LeastwiseError | None:
        """The stray cell for which a column is read as text."""
        return None

    def with_codes(self, columns: Names) -> "Source":
        """Where the kinds of column are guessed, a source that merges no two codes in these."""
        return self

    def chosen_by(self, columns: Names) -> "Source":
        """Where totals are refused, a source that leaves these columns' levels to the user."""
        return self

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        """For a factor that a file stores as codes, each code with its label."""
        return []

    def written_as_percentages(self, columns: Names) -> Mapping[str, bool]:
        """For each of these that is a column of numbers in text, whether they have a % sign."""
        return {}

    def for_prediction(
        self, levels: Mapping[str, Collection[str]], decimal: str | None
    ) -> "Source":
        """Likewise, one that reads as the fit did: with its columns of text, and its mark."""
        return self

    def only(self, columns: Names) -> "Source":
        """A source for a pickle, which holds no cell of any other column."""
        return self

    def require_unchanged(self) -> None:
        """A quick look at all the columns. A fit checks its own exactly, at every pass."""
        self.stamps.require_unchanged()

    def order(self) -> Order:
        """Whether the rows come in the same order for us and for the user, each time."""
        return "kept"

    def require_order(self, needed_for: str, remedy: str, columns: Names = ()) -> None:
        """If the order is in doubt, as after a sort or a join, two readings of `columns` decide."""
        order = self.order()
        if order == "doubtful" and columns:
            one, other = (self.reduce(RowOrder.of_chunk, RowOrder.merge, columns) for _ in range(2))
            order = "kept" if one.agrees_with(other, one.total) else "lost"
        if order == "lost":
            raise LeastwiseError(
                f"This query keeps its rows in no fixed order, which {needed_for} would need. "
                f"Sort it by a unique key that it keeps, or collect it first{remedy}."
            )

    @functools.cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def _attaching(self, task: Task[T], columns: Names) -> tuple[Task[T], Names]:
        extra = {name: column for name, column in self.attached.items() if name in columns}

        def attached(chunk: Chunk) -> T:
            aligned = {name: column[chunk.positions()] for name, column in extra.items()}
            return task(replace(chunk, columns={**chunk.columns, **aligned}))

        return (attached, [x for x in columns if x not in extra]) if extra else (task, columns)


def merge_each(first: Several, second: Several) -> Several:
    """The merge for a task that gives several results, each with a `merge` of its own."""
    return cast(Several, [a.merge(b) for a, b in zip(first, second, strict=True)])


def add_each(first: Several, second: Several) -> Several:
    return cast(Several, [a + b for a, b in zip(first, second, strict=True)])


def slices(count: int, most: int, width: int) -> list[slice]:
    """Equal runs of at most `most` rows, and fewer if there are very many columns."""
    most = max(1, min(most, CHUNK_CELLS // max(width, 1)))
    pieces = max(1, -(-count // most))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def require_distinct(names: Sequence[str], wanted: Sequence[str], where: str = "the data") -> None:
    if len(set(names)) < len(names):
        counts = Counter(names)
        for name in wanted:
            if counts[name] > 1:
                raise LeastwiseError(
                    f"The column name '{name}' is repeated in {where}. "
                    "Give each column its own name, in the data or with the reading option names."
                )
