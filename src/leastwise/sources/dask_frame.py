"""A Dask frame, as a source."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from leastwise.arrays import Matrix
from leastwise.sources.chunk import Chunk
from leastwise.sources.columns import Column, Factor, is_missing
from leastwise.sources.frames import PandasFrame
from leastwise.sources.scheduled import Reader, ScheduledSource
from leastwise.sources.source import CHUNK_ROWS, ChunkTask


class DaskSource(ScheduledSource):
    is_query = True

    def __init__(self, frame: Any) -> None:
        super().__init__()
        self.frame = frame.copy()
        self.names = [str(name) for name in frame.columns]

    def schema(self, columns: Sequence[str]) -> Chunk:
        meta = self.frame._meta
        declared = next(self.reader(columns, CHUNK_ROWS)(meta, 0))
        objects = [
            str(k) for k, kind in meta.dtypes.items() if str(kind) == "object" and str(k) in columns
        ]
        # Only its values say what an `object` column holds.
        found = self.reduce(_kinds, lambda a, b: a | b, objects) if objects else {}
        return replace(declared, columns={**declared.columns, **found})

    def partitions(self, columns: Sequence[str]) -> list[Any]:
        wanted = set(columns or self.names[:1])
        return list(
            self.frame[[key for key in self.frame.columns if str(key) in wanted]].to_delayed()
        )

    def reader(self, columns: Sequence[str], rows: int) -> Reader:
        meta = self.frame._meta
        # Unknown categories differ from partition to partition, and so declare no order.
        undeclared = [
            str(key)
            for key, kind in meta.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype)
            and not (kind.ordered or self.frame[key].cat.known)
        ]
        # An unnamed integer index often restarts in each partition, and so labels nothing.
        has_labels = meta.index.name is not None or meta.index.dtype.kind not in "iu"

        def chunks(partition: Any, start: int | None) -> Iterator[Chunk]:
            frame = PandasFrame(partition)
            frame.has_labels = has_labels
            for run in frame.runs(columns, rows):
                chunk = frame.chunk(columns, run, start)
                resorted = {
                    name: _sorted_by_value(column)
                    for name, column in chunk.columns.items()
                    if name in undeclared and isinstance(column, Factor)
                }
                yield replace(chunk, columns={**chunk.columns, **resorted})

        return chunks

    def extended(
        self, added: Sequence[str], task: ChunkTask[Matrix], columns: Sequence[str], rows: int
    ) -> Any:
        reader = self.reader(columns, rows)

        def extend(partition: Any, start: int | None) -> Any:
            values = np.hstack([task(chunk) for chunk in reader(partition, start)])
            return partition.assign(**dict(zip(added, values, strict=True)))

        meta = self.frame._meta.assign(**dict.fromkeys(added, np.nan))
        return dd.from_delayed(
            self.positioned_tasks(extend, self.names), meta=meta, verify_meta=False
        )


def _sorted_by_value(factor: Factor) -> Factor:
    try:
        return Factor(factor.codes, factor.levels, [(float(level),) for level in factor.levels])
    except ValueError:
        return Factor(factor.codes, factor.levels)


def _kinds(chunk: Chunk) -> dict[str, Column]:
    return {
        name: column[:0] for name, column in chunk.columns.items() if not is_missing(column).all()
    }
