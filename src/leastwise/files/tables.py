"""One file, as named and typed columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from leastwise.files.column_format import Schema
from leastwise.sources.stream import Batch


class TableFile(ABC):
    """All files of a source are read by one schema, so that a column means the same in each."""

    name: str
    names: list[str]

    @abstractmethod
    def settled(self, schema: Schema) -> Schema:
        """The schema, after as much of this file as it takes to tell what its columns hold."""

    @abstractmethod
    def batches(self, schema: Schema, keep_totals: bool) -> Iterator[Batch]: ...

    def split(self, most_rows: int) -> list["TableFile"]:
        return [self]
