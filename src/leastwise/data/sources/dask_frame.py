"""This source reads a Dask DataFrame, and inspects its graph for its files and its row order."""

from collections.abc import Iterator
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.core import flatten

from leastwise.data.sources.addresses import is_address
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, is_missing
from leastwise.data.sources.frames import PandasFrame
from leastwise.data.sources.scheduled import Reader, ScheduledSource
from leastwise.data.sources.source import CHUNK_ROWS, Names, Order, Source, Task
from leastwise.data.sources.stamps import FileStamps
from leastwise.support.arrays import Matrix


class DaskSource(ScheduledSource):
    """This source computes a Dask DataFrame again at every pass, one task for each partition."""

    is_query = True

    def __init__(self, frame: Any) -> None:
        super().__init__()
        self.frame = frame.copy()
        self.names = [str(name) for name in frame.columns]
        scans = [step.path for step in frame.expr.walk() if _is_a(step, "ReadParquet")]
        patterns = [f"{x}{below}" for x in flatten(scans) for below in ("", "/**")]
        files = (Path(x) for each in patterns for x in glob(each, recursive=True))  # noqa: PTH207
        self.stamps = FileStamps(filter(Path.is_file, files))

    def _schema(self, columns: Names) -> Chunk:
        meta = self.frame._meta
        declared = next(self.reader(columns, CHUNK_ROWS)(meta, 0))
        objects = [str(k) for k in meta.columns[meta.dtypes == "object"] if str(k) in columns]
        # Only its values say what an `object` column holds.
        found = self.reduce(_kinds_seen, lambda a, b: a | b, objects) if objects else {}
        return replace(declared, columns={**declared.columns, **found})

    def partitions(self, columns: Names) -> list[Any]:
        return list(self._selected(columns or self.names[:1]).to_delayed())

    def reader(self, columns: Names, most: int) -> Reader:
        meta = self.frame._meta
        # Unknown categories differ from partition to partition, and so declare no order.
        undeclared = [
            str(key)
            for key, kind in meta.dtypes.items()
            if isinstance(kind, pd.CategoricalDtype)
            and not (kind.ordered or self.frame[key].cat.known)
        ]
        # An unnamed integer index often restarts in each partition, and so labels nothing.
        is_labelled = meta.index.name is not None or meta.index.dtype.kind not in "iu"

        def chunks(partition: Any, start: int | None) -> Iterator[Chunk]:
            frame = PandasFrame(partition)
            frame.is_labelled = is_labelled
            for run in frame.runs(columns, most):
                chunk = frame.chunk(columns, run, start)
                resorted = {
                    name: _sorted_by_value(column)
                    for name, column in chunk.columns.items()
                    if name in undeclared and isinstance(column, Factor)
                }
                yield replace(chunk, columns={**chunk.columns, **resorted})

        return chunks

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        reader = self.reader(columns, most)

        def extend(partition: Any, start: int | None) -> Any:
            values = np.hstack([task(chunk) for chunk in reader(partition, start)])
            return partition.assign(**dict(zip(added, values, strict=True)))

        meta = self.frame._meta.assign(**dict.fromkeys(added, np.nan))
        parts = self.positioned_tasks(extend, self.names)
        return dd.from_delayed(parts, meta=meta, verify_meta=False)

    def only(self, columns: Names) -> Source:
        """Return a source of only these columns, for a pickle.

        Unless a graph starts from local Parquet files, it may hold every column's values, or the
        credentials of an address, so it is run.
        """
        frame = self._selected(columns)
        leaves = (step for step in frame.expr.walk() if not step.dependencies())
        if holds_cells := not all(map(_reads_local_parquet, leaves)):
            parts = [dask.delayed(part) for part in dask.compute(*frame.to_delayed())]
            frame = dd.from_delayed(parts, meta=frame._meta, verify_meta=False)
        narrow = DaskSource(frame)
        return narrow.replaced(attached=self.attached, stamps=self.stamps, holds_cells=holds_cells)

    def order(self) -> Order:
        """Judge from the graph whether the rows come in the same order each time.

        Only a shuffle or a broadcast join loses the order. A final sort restores one, unless its
        key has ties.
        """
        steps = _steps_to_rows(self.frame.expr.lower_completely())
        if not any(_is_a(step, "ShuffleBase", "BroadcastJoin") for step in steps):
            return "kept"
        last = self.frame.expr
        while _is_a(last, "Blockwise") and last.dependencies():
            last = last.dependencies()[0]
        if not _is_a(last, "SortValues", "SetIndex"):
            return "lost"
        rows = type(self.frame)(last)
        key = rows[last.by] if _is_a(last, "SortValues") else rows.index.to_frame()
        return "doubtful" if len(key.drop_duplicates()) == len(key) else "lost"

    def _selected(self, columns: Names) -> Any:
        return self.frame[[key for key in self.frame.columns if str(key) in columns]]


def _steps_to_rows(last: Any) -> list[Any]:
    """Return the steps of a Dask plan that lead to the rows of its `last` step.

    Steps that only feed a single number, such as `nunique()`, cannot affect the order of the rows,
    and are left out.
    """
    steps, waiting = {}, [last]
    for step in waiting:  # the loop also visits the steps that it appends
        if step._name not in steps and getattr(step, "ndim", 1) > 0:
            steps[step._name] = step
            waiting += step.dependencies()
    return list(steps.values())


def _reads_local_parquet(step: Any) -> bool:
    if not _is_a(step, "ReadParquet") or step.operand("storage_options"):
        return False
    return not any(is_address(str(path)) for path in flatten([step.path]))


def _is_a(step: object, *kinds: str) -> bool:
    """Return whether a step has a class of one of these names. Dask keeps those classes private."""
    return any(kind.__name__ in kinds for kind in type(step).__mro__)


def _sorted_by_value(factor: Factor) -> Factor:
    """Return the factor with its levels ordered as numbers if all are, and else alphabetically."""
    try:
        return Factor(factor.codes, factor.levels, [(float(level),) for level in factor.levels])
    except ValueError:
        return Factor(factor.codes, factor.levels)


def _kinds_seen(chunk: Chunk) -> dict[str, Column]:
    """Return an empty column of the right kind for each column that has a value in this chunk."""
    return {name: x[:0] for name, x in chunk.columns.items() if not is_missing(x).all()}
