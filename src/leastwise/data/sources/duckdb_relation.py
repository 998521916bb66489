"""This source reads a DuckDB relation, and inspects its plan for its order of rows."""

import json
import re
from collections.abc import Generator
from typing import Any, TypeAlias

import pyarrow as pa

from leastwise.data.sources.arrow import enum_levels
from leastwise.data.sources.arrow_stream import ArrowStreamSource
from leastwise.data.sources.source import Names, Order
from leastwise.data.sources.stream import reading

Step: TypeAlias = dict[str, Any]  # one operator of a plan, as DuckDB's EXPLAIN gives it in JSON

# These operators pass on the rows of their inputs in the order in which they came.
_KEEPS_ORDER = re.compile(r"PROJECTION|FILTER|(STREAMING_)?LIMIT|STREAMING_WINDOW|UNNEST|UNION")
_SORTS = ("ORDER_BY", "TOP_N")
# This matches a sort key that is a plain column, such as `main.sales."unit price"`.
_NAME = r'(?:"(?:[^"]|"")+"|\w+)'
_COLUMN = re.compile(rf"(?:{_NAME}\.)*(?P<column>{_NAME})")


class DuckDBSource(ArrowStreamSource):
    """This source runs a relation again at every pass, for only the columns that the pass needs."""

    def __init__(self, relation: Any) -> None:
        self._relation = relation
        description = "the DuckDB relation"
        with reading(description, Exception):
            empty = pa.table(relation.limit(0)).rename_columns(relation.columns)
        super().__init__(empty.schema, description, enum_levels(relation))

    def _tables(self, columns: Names) -> Generator[Any]:
        every = self._arrow_schema.names
        # A column that is not among `names` holds the labels of the rows.
        wanted = [name for name in every if name in columns or not self.has(name)]
        narrow = self._relation.select(self._positions(wanted))
        with pa.RecordBatchReader.from_stream(narrow) as reader:
            for batch in reader:
                yield pa.Table.from_batches([batch]).rename_columns(wanted)

    def order(self) -> Order:
        """Judge from the relation's plan whether its rows come in the same order each time.

        DuckDB keeps the order of a table or a file unless it is set not to. It sorts in parallel,
        and so a sort gives an order only if its key is unique.
        """
        with reading(self.description, Exception):
            (plan,) = json.loads(self._relation.explain(format="json"))
            match _reordering_steps(plan):
                case []:
                    setting = "SELECT current_setting('preserve_insertion_order')"
                    [(is_kept,)] = self._relation.query("rows", setting).fetchall()
                    return "kept" if is_kept else "lost"
                case [step] if step["name"] in _SORTS and self._is_unique(self._sort_key(step)):
                    return "doubtful"
        return "lost"

    def _sort_key(self, sort: Step) -> list[str]:
        """Return those columns of the result that a sort went by."""
        keys = sort["extra_info"]["Order By"]
        names = set()
        for key in [keys] if isinstance(keys, str) else keys:
            expression = re.sub(r" (ASC|DESC)[A-Z ]*$", "", key)
            if found := _COLUMN.fullmatch(expression):
                names.add(found["column"].strip('"').replace('""', '"'))
            else:
                names.add(expression)  # An alias is shown without quotes.
        return [name for name in self.names if name in names]

    def _is_unique(self, key: Names) -> bool:
        if not key:
            return False
        distinct = self._relation.select(self._positions(key)).distinct()
        return bool(distinct.count("*").fetchall() == self._relation.count("*").fetchall())

    def _positions(self, columns: Names) -> str:
        """Return SQL that selects these columns by position, so that no name needs quoting."""
        return ", ".join(f"#{self._arrow_schema.names.index(name) + 1}" for name in columns)


def _reordering_steps(step: Step) -> list[Step]:
    """Return the last step that may reorder the rows, on each branch of a plan that has one."""
    inputs = step["children"]
    # A mark join only tests each row of its first input, as for a long list after IN.
    if step["extra_info"].get("Join Type") == "MARK":
        return _reordering_steps(inputs[0])
    if inputs and not _KEEPS_ORDER.fullmatch(step["name"]):
        return [step]
    return [found for each in inputs for found in _reordering_steps(each)]
