"""Files read by the workers of a Dask cluster, by the same rules as at home."""

from typing import Any

from leastwise.errors import LeastwiseError
from leastwise.files.source import FileSource
from leastwise.sources.chunk import Chunk
from leastwise.sources.scheduled import Reader, ScheduledSource, graph_node
from leastwise.sources.source import Names, Source, StrayCellError
from leastwise.sources.stream import chunks_of

PARTITION_ROWS = 2**21


class ClusterFiles(ScheduledSource):
    """Every worker must see the files at the same paths."""

    is_guarded = True

    def __init__(self, files: FileSource) -> None:
        super().__init__()
        self.files, self.names, self.stamps = files, files.names, files.stamps

    def _schema(self, columns: Names) -> Chunk:
        return self.files.schema(columns)

    def corrected(self, stray: StrayCellError) -> Source:
        return self.replaced(files=self.files.corrected(stray))

    def why_text(self, name: str) -> LeastwiseError | None:
        return self.files.why_text(name)

    def for_prediction(self, text_columns: Names) -> Source:
        return self.replaced(files=self.files.for_prediction(text_columns))

    def partitions(self, columns: Names) -> list[Any]:
        pieces = self.files.pieces(columns or self.names[:1], PARTITION_ROWS)
        return [graph_node(piece) for piece in pieces]

    def reader(self, columns: Names, most: int) -> Reader:
        return lambda piece, start: (c for c, _ in chunks_of(piece(), columns, most, start))
