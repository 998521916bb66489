"""This source reads a Polars query, and inspects its plan for its files and its order of rows."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from leastwise.data.sources.addresses import is_address
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.memory import MemorySource
from leastwise.data.sources.source import LABEL_COLUMN, Names, Order, Source, Task
from leastwise.data.sources.stamps import FileStamps
from leastwise.data.sources.stream import Batch, StreamSource, reading
from leastwise.support.arrays import Matrix

# In the text of a query's plan, these steps may give their rows in another order each time.
_MAY_REORDER = re.compile(r"maintain_order: false|JOIN:|\.(unique|shuffle|sample\w*)\(")
# A sort of which only the top rows are wanted puts ties in any order.
_TOP_ROWS = re.compile(r"SORT BY \[slice(?!.*maintain_order: true)")


class LazySource(StreamSource):
    """This source runs a Polars LazyFrame again at every pass, and streams its rows."""

    is_query = True

    def __init__(self, query: pl.LazyFrame, description: str = "the LazyFrame") -> None:
        self.query, self.description = query, description
        with reading(description):
            self.empty = PolarsFrame(pl.DataFrame(schema=query.collect_schema()))
        self.names = self.empty.names

    @classmethod
    def watching_files(cls, query: pl.LazyFrame) -> "LazySource":
        """Return a source for the query that notices changes to the files that it scans."""
        return cls(query).replaced(stamps=FileStamps(path for path in _inputs(query) if path))

    def _schema(self, columns: Names) -> Chunk:
        return self.empty.chunk(columns, slice(0, 0))

    def batches(self, columns: Names) -> Iterator[Batch]:
        with reading(self.description):
            frames = iter(self.query.select(self._selector(columns)).collect_batches())
            yield Batch(next(frames, self.empty.frame.select(self._selector(columns))))
            yield from map(Batch, frames)

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        # The query is collected, because a second run might give its rows in another order.
        with reading(self.description):
            source = MemorySource(PolarsFrame(self.query.collect()))
        return source.extended(added, task, columns, most).lazy()

    def count(self) -> int:
        with reading(self.description):
            return int(self.query.select(pl.len()).collect().item())

    def only(self, columns: Names) -> Source:
        """Return a source of only these columns, for a pickle.

        A query that starts from a frame in memory holds that whole frame, and one that starts from
        an address holds its credentials, so either is run first.
        """
        query = self.query.select(self._selector([x for x in columns if x not in self.attached]))
        holds_cells = not all(_inputs(query))
        narrow = LazySource(query.collect().lazy() if holds_cells else query)
        return narrow.replaced(attached=self.attached, stamps=self.stamps, holds_cells=holds_cells)

    def order(self) -> Order:
        """Judge from the query's plan whether its rows come in the same order each time.

        After a step that may reorder the rows, a sort restores an order only if its key is unique.
        """
        # The optimizer drops a request to keep an order if it knows that the input has none.
        with reading(self.description):
            request, _, plan = self.query.unique(maintain_order=True).explain().partition("\n")
        if "maintain_order: false" in request:
            return "lost"
        # A plan is printed from its last step to its first.
        _, _, before_sort = plan.partition("SORT BY")
        may_reorder = _MAY_REORDER.search(before_sort) or _TOP_ROWS.search(plan)
        if may_reorder and (key := _sort_key(self.query)) is not None:
            with reading(self.description):
                is_unique = pl.struct(pl.selectors.by_name(key)).n_unique() == pl.len()
                if not (key and self.query.select(is_unique).collect().item()):
                    return "lost"
        return "doubtful" if may_reorder or _MAY_REORDER.search(plan) else "kept"

    def _selector(self, columns: Names) -> pl.Expr:
        """Return an expression that selects these columns, after any row labels.

        It selects by position, because Polars reads names such as `^x$` and `*` as patterns.
        """
        every = self.empty.frame.columns
        wanted = [LABEL_COLUMN, *columns] if self.empty.is_labelled else columns
        return pl.nth([every.index(name) for name in wanted])


def _sort_key(query: pl.LazyFrame) -> list[str] | None:
    """Return the result's columns that the last sort went by, or None if there is no sort."""
    plan = query._ldf.visit()

    def column(expression: Any) -> Any:
        node = plan.view_expression(expression.node)
        return node.name if type(node).__name__ == "Column" else None

    # Walking back through the plan, this maps each column of the result to its name at that step.
    origins = {name: name for name in plan.get_schema()}
    while (step := type(_step(plan)).__name__) != "Sort":
        if not plan.get_inputs():
            return None
        # These steps can rename a key, or overwrite it.
        outputs = plan.get_exprs() if step in ("Select", "HStack", "GroupBy") else []
        made = {x.output_name: column(x) for x in outputs}
        plan.set_node(plan.get_inputs()[0])
        before = plan.get_schema()
        earlier = {name: made.get(origin, origin) for name, origin in origins.items()}
        origins = {name: origin for name, origin in earlier.items() if origin in before}
    key = set(map(column, _step(plan).by_column))
    return [name for name, origin in origins.items() if origin in key]


def _inputs(query: pl.LazyFrame) -> Iterator[Path | None]:
    """Yield each local file that a query scans, and None for any other input, such as a frame."""
    with reading("the LazyFrame"):
        plan = query._ldf.visit()
    nodes = [plan.get_node()]
    while nodes:
        plan.set_node(nodes.pop())
        if inputs := plan.get_inputs():
            nodes += inputs
        elif paths := getattr(_step(plan), "paths", []):
            yield from (None if is_address(str(path)) else Path(path) for path in paths)
        else:
            yield None


def _step(plan: Any) -> Any:
    """Return the current step of a plan, or None if Polars cannot show it."""
    try:
        return plan.view_current_node()
    except NotImplementedError:  # as for a Python function
        return None
