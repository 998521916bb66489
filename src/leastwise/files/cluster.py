"""Files read by the workers of a Dask cluster, by the same rules as at home."""

from collections.abc import Sequence
from typing import Any

from leastwise.files.source import FileSource
from leastwise.sources.chunk import Chunk
from leastwise.sources.scheduled import Reader, ScheduledSource, graph_node
from leastwise.sources.source import StrayCellError
from leastwise.sources.stream import chunks_of

PARTITION_ROWS = 2**21


class ClusterFiles(ScheduledSource):
    """Every worker must see the files at the same paths."""

    is_guarded = True

    def __init__(self, files: FileSource) -> None:
        super().__init__()
        self.files, self.names, self.paths = files, files.names, files.paths
        self.strays = files.strays

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.files.schema(columns)

    def reread_as_text(self, stray: StrayCellError) -> None:
        self.files.reread_as_text(stray)

    def for_prediction(self, text_columns: Sequence[str]) -> "ClusterFiles":
        return ClusterFiles(self.files.for_prediction(text_columns))

    def partitions(self, columns: Sequence[str]) -> list[Any]:
        pieces = self.files.pieces(columns or self.names[:1], PARTITION_ROWS)
        return [graph_node(piece) for piece in pieces]

    def reader(self, columns: Sequence[str], rows: int) -> Reader:
        return lambda piece, start: (c for c, _ in chunks_of(piece(), columns, rows, start))
