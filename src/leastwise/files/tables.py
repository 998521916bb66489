"""One file, as named and typed columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from leastwise.files.kinds import Readers
from leastwise.sources.stream import Batch


class TableFile(ABC):
    """All files of a source share their `readers`, so that a column means the same in each."""

    name: str
    names: list[str]

    @abstractmethod
    def settle(self, columns: Sequence[str], readers: Readers) -> None:
        """Show the readers as much of the file as they need to tell what the columns hold."""

    @abstractmethod
    def batches(self, columns: Sequence[str], readers: Readers) -> Iterator[Batch]: ...

    def split(self, most_rows: int) -> list["TableFile"]:
        return [self]
