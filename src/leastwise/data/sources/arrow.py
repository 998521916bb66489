"""This module reads an Arrow table, and restores any pandas index, categories and periods in it."""

import copy
import graphlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from leastwise.data.sources.columns import Column, label_of
from leastwise.data.sources.convert import as_column, period_times
from leastwise.data.sources.frames import Frame, PolarsFrame
from leastwise.data.sources.source import LABEL_COLUMN
from leastwise.data.sources.stream import reading
from leastwise.support.arrays import Vector


class ArrowFrame(Frame):
    """This wraps an Arrow table. Unused columns are never converted, and so may be of any type."""

    def __init__(self, table: Any) -> None:
        super().__init__()
        self.table, self.height = table, table.num_rows
        self.names, self.hidden, labels = stored_index(
            table.column_names, table.schema.pandas_metadata or {}
        )
        if self.names[:1] == [LABEL_COLUMN]:
            labels = self.names.pop(0)
        self.is_labelled = labels is not None
        self.labels = None if labels is None else self.series(labels)

    def snapshot(self) -> Frame:
        return self if self.is_shared else ArrowFrame(copy.deepcopy(self.table))

    def select(self, columns: Sequence[str]) -> Frame:
        labels = {LABEL_COLUMN: self.labels} if self.is_labelled else {}
        return PolarsFrame(pl.DataFrame(labels | {name: self.series(name) for name in columns}))

    def with_columns(self, added: Mapping[str, Vector]) -> Any:
        import pyarrow as pa

        table = self.table.drop_columns([name for name in added if name in self.names])
        for name, values in added.items():
            table = table.append_column(name, pa.array(values, from_pandas=True))
        return table

    def series(self, name: str) -> pl.Series:
        """Return a column as a Polars series, with periods as dates and intervals as categories."""
        import pyarrow as pa

        field, column = self.table.field(name), self.table[name]
        with reading(f"the column {name}"):
            if getattr(field.type, "extension_name", "") == "pandas.period":
                return pl.Series(name, period_times(column.to_pandas().array))
            if getattr(field.type, "extension_name", "") == "pandas.interval":
                column = pa.chunked_array([pa.array(column.to_pandas().astype("category"))])
            if not pa.types.is_dictionary(column.type):
                return pl.Series(name, column)
            return dictionary_series(column, field).alias(name)

    def _convert(self, name: str) -> Column:
        return as_column(self.series(name), name)


def dictionary_series(column: Any, field: Any = None) -> pl.Series:
    """Return an Arrow dictionary column as a Polars Enum, with its levels in declared order.

    The result is plain text if the column declares no order. `field` is the column's entry in the
    table's schema, if there is one.
    """
    levels = declared_levels(field, column.chunks)
    parts = [_labels(x.dictionary).gather(pl.Series(x.indices)) for x in column.chunks]
    text = pl.concat([pl.Series(dtype=pl.String), *parts])
    return text if levels is None else text.cast(pl.Enum(levels))


def stored_index(
    names: list[str], from_pandas: Mapping[str, Any]
) -> tuple[list[str], list[str], str | None]:
    """Tell a table's ordinary columns from those in which pandas or Dask stored an index.

    Return the ordinary columns, the named levels of the index, and the one column that labels the
    rows, or None if there is not exactly one. `from_pandas` is the metadata that pandas saved.
    """
    unnamed = [x for x in names if re.fullmatch(r"__index_level_\d+__|__null_dask_index__", x)]
    levels = [x for x in from_pandas.get("index_columns", []) if isinstance(x, str) and x in names]
    named = [x for x in levels if x not in unnamed]
    labels = [
        x for x in (levels or unnamed) if x != "__null_dask_index__" and LABEL_COLUMN not in names
    ]
    return (
        [x for x in names if x not in unnamed + named],
        named,
        labels[0] if len(labels) == 1 else None,
    )


def declared_levels(field: Any, parts: Iterable[Any]) -> list[str] | None:
    """Return the levels of a dictionary column in their declared order, or None if it has none.

    Each of the column's `parts` has its own dictionary. The dictionaries of a Polars Categorical
    are in no meaningful order.
    """
    if field and any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or {}):
        return None
    return merged_levels([_labels(part.dictionary).drop_nulls().to_list() for part in parts])


def merged_levels(lists: Sequence[list[str]]) -> list[str] | None:
    """Return all the levels in an order that agrees with every list, or None if lists conflict."""
    if all(levels == sorted(levels) for levels in lists):
        return sorted(set().union(*lists))
    order = graphlib.TopologicalSorter[str]({level: [] for levels in lists for level in levels})
    for levels in lists:
        for earlier, later in itertools.pairwise(levels):
            order.add(later, earlier)
    try:
        return list(order.static_order())
    except graphlib.CycleError:
        return None


def enum_levels(relation: Any) -> dict[str, list[str]]:
    """Return the levels of each enum column of a DuckDB relation, in their declared order."""
    kinds = zip(relation.columns, relation.types, strict=True)
    return {name: dict(kind.children)["values"] for name, kind in kinds if kind.id == "enum"}


def period_starts(ordinals: pl.Series, kind: str) -> pl.Series:
    """Return the start of each period that pandas stored as an ordinal number.

    `kind` is the pandas type of the column, such as "period[M]".
    """
    import pandas as pd

    is_wrapped = isinstance(ordinals.dtype, pl.Extension)
    numbers = (ordinals.ext.storage() if is_wrapped else ordinals).fill_null(pd.NaT.value)
    periods = pd.arrays.PeriodArray(numbers.to_numpy(), dtype=pd.api.types.pandas_dtype(kind))
    return pl.Series(ordinals.name, period_times(periods))


def _labels(dictionary: Any) -> pl.Series:
    """Return the values of an Arrow dictionary as the names of levels."""
    values = (
        dictionary.to_pandas()
        if hasattr(dictionary.type, "extension_name")
        else dictionary.to_pylist()
    )
    return pl.Series([None if x is None else label_of(x) for x in values], dtype=pl.String)
