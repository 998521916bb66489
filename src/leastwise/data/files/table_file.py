"""One file, as named and typed columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from leastwise.data.files.column_format import Schema
from leastwise.data.sources.stream import Batch


@dataclass(frozen=True)
class Reading:
    """What holds for all the files in one pass."""

    schema: Schema
    decimal: str | None = None  # for a file that does not show its own
    keeps_totals: bool = False
    chosen_by: frozenset[str] = frozenset()  # those of subset and by may have a level Total
    keeps_empty_rows: bool = False  # in new data, so that each prediction stays beside its row
    spellings: dict[str, pl.Series] = field(default_factory=dict)  # of the codes met so far


class TableFile(ABC):
    """All files of a source are read by one schema, so that a column means the same in each."""

    name: str
    names: list[str]
    hidden: Sequence[str] = ()  # the levels of a pandas index
    decimal: str | None = None
    advice = ""  # for a user who looks for a column in vain

    @abstractmethod
    def settled(self, schema: Schema) -> Schema:
        """The schema, after as much of this file as it takes to tell what its columns hold."""

    @abstractmethod
    def batches(self, reading: Reading) -> Iterator[Batch]: ...

    def split(self, most_rows: int) -> list["TableFile"]:
        return [self]

    def value_labels(self, name: str) -> Mapping[Any, str]:
        """For a factor that the file stores as codes, the label of each code."""
        return {}

    def own_name(self, name: str) -> str | None:
        """A name that differs only in case is found, if it is the only one."""
        if name in self.names or name in self.hidden:
            return name
        alike = [own for own in self.names if own.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None
