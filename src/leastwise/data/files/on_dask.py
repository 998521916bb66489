"""This source has the workers of a Dask cluster read files, by the same rules as `FileSource`."""

from collections.abc import Collection, Mapping
from typing import Any

from leastwise.data.files.file_source import FileSource
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.scheduled import Reader, ScheduledSource, graph_node
from leastwise.data.sources.source import Names, Source, StrayCellError
from leastwise.data.sources.stream import chunks_of
from leastwise.support.errors import LeastwiseError

PARTITION_ROWS = 2**21  # the most rows of a Parquet file that one task reads


class ClusterFiles(ScheduledSource):
    """This source spreads files over a cluster. Every worker must see them at the same paths."""

    is_guarded = True

    def __init__(self, files: FileSource) -> None:
        super().__init__()
        self.files, self.names, self.stamps = files, files.names, files.stamps
        self.hidden, self.advice, self.decimal = files.hidden, files.advice, files.decimal

    def _schema(self, columns: Names) -> Chunk:
        return self.files.schema(columns)

    def corrected(self, stray: StrayCellError) -> Source:
        return self.replaced(files=self.files.corrected(stray))

    def why_text(self, name: str) -> LeastwiseError | None:
        return self.files.why_text(name)

    def answers_to(self, name: str) -> bool:
        return self.has(name) or self.files.answers_to(name)

    def with_codes(self, columns: Names) -> Source:
        return self.replaced(
            files=self.files.with_codes([x for x in columns if x not in self.attached])
        )

    def for_prediction(self, levels: Mapping[str, Collection[str]], decimal: str | None) -> Source:
        return self.replaced(files=self.files.for_prediction(levels, decimal))

    def chosen_by(self, columns: Names) -> Source:
        return self.replaced(files=self.files.chosen_by(columns))

    def value_labels(self, name: str) -> list[tuple[Any, str]]:
        return self.files.value_labels(name)

    def written_as_percentages(self, columns: Names) -> Mapping[str, bool]:
        return self.files.written_as_percentages([x for x in columns if x not in self.attached])

    def partitions(self, columns: Names) -> list[Any]:
        pieces = self.files.pieces(columns or self.names[:1], PARTITION_ROWS)
        return [graph_node(piece) for piece in pieces]

    def reader(self, columns: Names, most: int) -> Reader:
        return lambda piece, start: (chunk for chunk, _ in chunks_of(piece(), columns, most, start))
