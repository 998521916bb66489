"""A Polars query, as a source."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.memory import MemorySource
from leastwise.data.sources.source import LABEL_COLUMN, Names, Order, Source, Task
from leastwise.data.sources.stamps import Stamps
from leastwise.data.sources.stream import Batch, StreamSource, reading
from leastwise.support.arrays import Matrix

_MAY_REORDER = re.compile(r"maintain_order: false|JOIN:|\.(unique|shuffle|sample\w*)\(")


_TOP_ROWS = re.compile(r"SORT BY \[slice(?!.*maintain_order: true)")  # it puts ties in any order


class LazySource(StreamSource):
    is_query = True

    def __init__(self, query: pl.LazyFrame, description: str = "the LazyFrame") -> None:
        self.query, self.description = query, description
        with reading(description):
            self.empty = PolarsFrame(pl.DataFrame(schema=query.collect_schema()))
        self.names = self.empty.names

    @classmethod
    def watching_files(cls, query: pl.LazyFrame) -> "LazySource":
        return cls(query).replaced(stamps=Stamps(path for path in _inputs(query) if path))

    def _schema(self, columns: Names) -> Chunk:
        return self.empty.chunk(columns, slice(0, 0))

    def batches(self, columns: Names) -> Iterator[Batch]:
        with reading(self.description):
            frames = iter(self.query.select(self._selector(columns)).collect_batches())
            yield Batch(next(frames, self.empty.frame.select(self._selector(columns))))
            yield from map(Batch, frames)

    def _extended(self, task: Task[Matrix], columns: Names, most: int, added: Names) -> Any:
        # Collected, because a second run of the query might give its rows in another order.
        with reading(self.description):
            source = MemorySource(PolarsFrame(self.query.collect()))
        return source.extended(added, task, columns, most).lazy()

    def count(self) -> int:
        with reading(self.description):
            return int(self.query.select(pl.len()).collect().item())

    def only(self, columns: Names) -> Source:
        """A query that starts from a frame holds all of it, and so is run."""
        query = self.query.select(self._selector([x for x in columns if x not in self.attached]))
        holds_cells = not all(_inputs(query))
        narrow = LazySource(query.collect().lazy() if holds_cells else query)
        return narrow.replaced(attached=self.attached, stamps=self.stamps, holds_cells=holds_cells)

    def order(self) -> Order:
        """Polars drops a request to keep an order that it knows its input does not have."""
        with reading(self.description):
            request, _, plan = self.query.unique(maintain_order=True).explain().partition("\n")
        if "maintain_order: false" in request:
            return "lost"
        _, _, before_sort = plan.partition("SORT BY")
        may_reorder = _MAY_REORDER.search(before_sort) or _TOP_ROWS.search(plan)
        if may_reorder and (key := _sort_key(self.query)) is not None:
            with reading(self.description):
                is_unique = pl.struct(pl.selectors.by_name(key)).n_unique() == pl.len()
                if not (key and self.query.select(is_unique).collect().item()):
                    return "lost"
        return "doubtful" if may_reorder or _MAY_REORDER.search(plan) else "kept"

    def _selector(self, columns: Names) -> pl.Expr:
        """By position, because Polars reads names such as `^x$` and `*` as patterns."""
        every = self.empty.frame.columns
        return pl.nth(
            [every.index(x) for x in [LABEL_COLUMN] * self.empty.is_labelled + [*columns]]
        )


def _sort_key(query: pl.LazyFrame) -> list[str] | None:
    """The columns of the result that the last sort went by, or None if there is no sort."""
    plan = query._ldf.visit()

    def column(expression: Any) -> Any:
        node = plan.view_expression(expression.node)
        return node.name if type(node).__name__ == "Column" else None

    origins = {name: name for name in plan.get_schema()}
    while (step := type(_step(plan)).__name__) != "Sort":
        if not plan.get_inputs():
            return None
        # These steps can rename a key, or overwrite it.
        outputs = plan.get_exprs() if step in ("Select", "HStack", "GroupBy") else []
        made = {x.output_name: column(x) for x in outputs}
        plan.set_node(plan.get_inputs()[0])
        before = plan.get_schema()
        origins = {name: was for name, x in origins.items() if (was := made.get(x, x)) in before}
    key = set(map(column, _step(plan).by_column))
    return [name for name, origin in origins.items() if origin in key]


def _inputs(query: pl.LazyFrame) -> Iterator[Path | None]:
    """Each file that a query scans, and None for each other input, from the plan for engines."""
    with reading("the LazyFrame"):
        plan = query._ldf.visit()
    nodes = [plan.get_node()]
    while nodes:
        plan.set_node(nodes.pop())
        nodes += (inputs := plan.get_inputs())
        paths = [] if inputs else getattr(_step(plan), "paths", [])
        yield from map(Path, paths) if inputs or paths else [None]


def _step(plan: Any) -> Any:
    try:
        return plan.view_current_node()
    except NotImplementedError:  # as for a Python function
        return None
