"""Replayable chunks of rows: all that the rest of the package knows about data."""

import functools
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from leastwise.arrays import Matrix
from leastwise.errors import LeastwiseError
from leastwise.sources.chunk import Chunk

T = TypeVar("T")
Several = TypeVar("Several", bound=Sequence[Any])
ChunkTask: TypeAlias = Callable[[Chunk], T]

CHUNK_ROWS = 2**18
CHUNK_CELLS = 2**25
LABEL_COLUMN = ""  # a first column without a name holds row labels


class StrayCellError(LeastwiseError):
    """A cell of a file is not of the kind that the cells before it were."""

    def __init__(self, message: str, column: str = "", is_unclear: bool = False) -> None:
        super().__init__(message)
        self.column = column
        self.is_unclear = is_unclear  # whether the column is of no use even as categories


class Source(ABC):
    """Rows that can be read any number of times, always in the same order.

    A pass reads only `columns`, in chunks of at most `rows` rows, and sees at least one chunk.
    """

    names: list[str]
    paths: Sequence[Path] = ()  # the files behind it, which no output may overwrite
    index: Any = None  # that of a pandas frame
    strays: Mapping[str, StrayCellError] = {}  # why columns were read as text
    in_memory = False
    is_query = False  # whether each pass computes the rows anew, from files that are unknown to us
    is_guarded = False  # whether its rows cannot change without its noticing

    @abstractmethod
    def schema(self, columns: Sequence[str]) -> Chunk:
        """A chunk of no rows that shows what kind each column is. It costs no pass."""

    @abstractmethod
    def map(
        self, task: ChunkTask[T], columns: Sequence[str], rows: int = CHUNK_ROWS
    ) -> Iterator[T]:
        """The task's result for each chunk, in order."""

    def reduce(
        self,
        task: ChunkTask[T],
        merge: Callable[[T, T], T],
        columns: Sequence[str],
        rows: int = CHUNK_ROWS,
    ) -> T:
        """The task's results merged into one. `merge(earlier, later)` must be associative."""
        return functools.reduce(merge, self.map(task, columns, rows))

    def reread_as_text(self, stray: StrayCellError) -> None:
        raise stray

    def for_prediction(self, text_columns: Sequence[str]) -> "Source":
        """Where the kinds of column are guessed, a source that takes these for text."""
        return self

    def has(self, name: str) -> bool:
        return name in self._name_set

    @functools.cached_property
    def _name_set(self) -> frozenset[str]:
        return frozenset(self.names)

    def count(self) -> int:
        return self.reduce(lambda chunk: chunk.size, int.__add__, self.names[:1])

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        """The caller's kind of frame, with a new column for each row of the task's result."""
        raise NotImplementedError

    def _collected(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> dict[str, Any]:
        return dict(zip(added, np.hstack(list(self.map(task, columns, rows))), strict=True))


def merge_each(first: Several, second: Several) -> Several:
    """The merge for a task that gives several results, each with a `merge` of its own."""
    return cast(Several, [a.merge(b) for a, b in zip(first, second, strict=True)])


def add_each(first: Several, second: Several) -> Several:
    return cast(Several, [a + b for a, b in zip(first, second, strict=True)])


def slices(count: int, rows: int, width: int) -> list[slice]:
    """Equal runs of at most `rows` rows, and fewer if there are very many columns."""
    most = max(1, min(rows, CHUNK_CELLS // max(width, 1)))
    pieces = max(1, -(-count // most))
    return [slice(count * i // pieces, count * (i + 1) // pieces) for i in range(pieces)]


def require_distinct(names: Sequence[str], wanted: Sequence[str], where: str = "the data") -> None:
    if len(set(names)) < len(names):
        counts = Counter(names)
        for name in wanted:
            if counts[name] > 1:
                raise LeastwiseError(
                    f"The column name '{name}' is repeated in {where}. "
                    "Give each column its own name."
                )
