"""This module defines `TableFile`, the interface that the reader of each file format implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from leastwise.data.files.column_format import Schema
from leastwise.data.sources.stream import Batch


@dataclass(frozen=True)
class ReadPlan:
    """A plan holds the settings that apply to every file in one pass."""

    schema: Schema  # the columns to read, each with its format
    decimal: str | None = None  # the decimal mark for a file that does not show its own
    keeps_totals: bool = False  # whether to accept rows that look like totals
    # These columns are read by `subset` or `by`, and so may have a level such as "Total".
    chosen_by: frozenset[str] = frozenset()
    # New data keeps its empty rows, so that each prediction stays beside its row.
    keeps_empty_rows: bool = False
    # For each column of numeric codes, the pass collects here the spellings that it has met.
    spellings: dict[str, pl.Series] = field(default_factory=dict)


class TableFile(ABC):
    """A table file presents one file as named and typed columns.

    All files of a source are read by one schema, so that a column means the same in each.
    """

    name: str
    names: list[str]
    hidden: Sequence[str] = ()  # the levels of a pandas index
    decimal: str | None = None
    advice = ""  # a sentence to add to the error about a column that is not found

    @abstractmethod
    def settled(self, schema: Schema) -> Schema:
        """Return the schema, with its undecided formats decided as far as this file allows."""

    @abstractmethod
    def batches(self, plan: ReadPlan) -> Iterator[Batch]:
        """Yield at least one batch of the plan's columns, with any row labels first."""

    def split(self, most_rows: int) -> list["TableFile"]:
        """Return parts of about `most_rows` rows that can be read apart, if the format has any."""
        return [self]

    def value_labels(self, name: str) -> Mapping[Any, str]:
        """Return the label of each code, for a factor that the file stores as labelled codes."""
        return {}

    def own_name(self, name: str) -> str | None:
        """Return the file's own spelling of a column's name, or None if it has no such column.

        A name that differs only in case is accepted, if just one column matches it.
        """
        if name in self.names or name in self.hidden:
            return name
        alike = [own for own in self.names if own.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else None
