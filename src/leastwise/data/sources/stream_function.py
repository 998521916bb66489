"""This source reads the Arrow streams that a function returns, as from an ADBC driver."""

import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from leastwise.data.sources.arrow import declared_levels
from leastwise.data.sources.arrow_stream import ArrowStreamSource, Levels
from leastwise.data.sources.source import Names, Order
from leastwise.data.sources.stream import reading
from leastwise.support.errors import LeastwiseError


class FunctionSource(ArrowStreamSource):
    """This source calls a function for its rows: once to survey them, and once a pass."""

    def __init__(self, function: Callable[[], Any]) -> None:
        _require_no_arguments(function)
        self._function = function
        self._last_reader: Any = None
        description = "the rows of the function"
        # The first stream is read to its end. A cursor that is left midway may later resume there,
        # as SQLite's does, and only a count of the rows can show that some are then lost.
        with reading(description, Exception), self._new_reader() as reader:
            schema = reader.schema
            rows, levels = _surveyed(reader)
        super().__init__(schema, description, levels, rows)

    def _tables(self, columns: Names) -> Generator[Any]:
        with self._new_reader() as reader:
            if not reader.schema.equals(self._arrow_schema):
                raise LeastwiseError(
                    "The data has changed: the function gave other columns, or other types, than "
                    "at its first call. It must give the same rows every time."
                )
            # A reader may fill the same arrays again, while threads still work on the last batch.
            memory = pa.default_cpu_memory_manager()
            yield from (pa.Table.from_batches([batch.copy_to(memory)]) for batch in reader)

    def order(self) -> Order:
        return "doubtful"  # The function's query cannot be seen.

    @contextmanager
    def _new_reader(self) -> Iterator[Any]:
        """Call the function, and yield a PyArrow reader of what it gives, which is then closed."""
        # A cursor must be held while its rows are read, since it closes them when it is deleted.
        given = self._function()
        if isinstance(given, pa.RecordBatchReader):
            self._require_unread(given)
            reader = given
        elif hasattr(given, "__arrow_c_stream__"):
            reader = pa.RecordBatchReader.from_stream(given)
        elif hasattr(given, "fetch_record_batch"):
            reader = given.fetch_record_batch()
        else:
            raise LeastwiseError(
                "A function given as the data must return an Arrow stream, an Arrow table or an "
                f"ADBC cursor, not a {type(given).__name__}."
            )
        try:
            yield reader
        except pa.ArrowInvalid as error:
            if "already been closed" not in str(error):
                raise
            raise LeastwiseError(
                "The function returned a stream that is closed, as it is once its cursor is gone. "
                "Return the open cursor itself, as in lambda: connection.cursor().execute(sql)."
            ) from error
        finally:
            reader.close()

    def _require_unread(self, reader: Any) -> None:
        if reader is self._last_reader:
            raise LeastwiseError(
                "The function returned the same stream twice, and a stream can be read only once. "
                "Run the query inside the function."
            )
        self._last_reader = reader


def _surveyed(reader: Any) -> tuple[int, Levels]:
    """Return the number of rows in a stream, and the levels of each of its dictionary columns."""
    fields = {i: x for i, x in enumerate(reader.schema) if pa.types.is_dictionary(x.type)}
    # Each batch may have its own dictionary, so a part of no rows is kept for each new one.
    parts: dict[int, list[Any]] = {position: [] for position in fields}
    rows = 0
    for batch in reader:
        rows += len(batch)
        for position, seen in parts.items():
            column = batch.column(position)
            if not (seen and seen[-1].dictionary.equals(column.dictionary)):
                seen.append(column.take(pa.array([], pa.int8())))
    return rows, {x.name: declared_levels(x, parts[position]) for position, x in fields.items()}


def _require_no_arguments(function: Callable[[], Any]) -> None:
    try:
        inspect.signature(function).bind()
    except ValueError:  # A compiled function may not show its signature.
        return
    except TypeError:
        raise LeastwiseError(
            "The data is a function that needs arguments. Give a table, a path, or a function of "
            "no arguments that returns an Arrow stream."
        ) from None
