"""Files read by the workers of a Dask cluster, by the same rules as at home."""

from collections.abc import Sequence
from typing import Any

from leastwise.data.chunk import Chunk
from leastwise.data.files.source import FileSource
from leastwise.data.scheduled import Reader, ScheduledSource, graph_node

PARTITION_ROWS = 2**21


class ClusterFiles(ScheduledSource):
    """Every worker must see the files at the same paths."""

    is_guarded = True

    def __init__(self, files: FileSource) -> None:
        super().__init__()
        self.files, self.names, self.paths = files, files.names, files.paths
        self._pieces = files.pieces(PARTITION_ROWS)

    def schema(self, columns: Sequence[str]) -> Chunk:
        return self.files.schema(columns)

    def partitions(self, columns: Sequence[str]) -> list[Any]:
        self.files.require_unchanged()
        return [graph_node(piece) for piece in self._pieces]

    def reader(self, columns: Sequence[str], rows: int) -> Reader:
        return lambda piece, start: (chunk for chunk, _ in piece.chunks(columns, rows, start))
