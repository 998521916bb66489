"""Work that rides along with the next pass over a fit's rows, so that it needs none of its own."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from leastwise.data.sources.source import Merge, T

if TYPE_CHECKING:
    from leastwise.fitting.fitted_chunk import FittedChunk


class Riders:
    """Some named tasks that wait for a pass, and the results of those that have had one.

    A task must not read a column that the model does not. One that may wait for any pass must not
    depend on the order of the rows either, and must suit chunks of any size.
    """

    def __init__(self) -> None:
        self.waiting: dict[str, tuple[Callable[[FittedChunk], Any], Merge[Any]]] = {}
        self.results: dict[str, Any] = {}

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickle, or a fit that is sent to a cluster, starts with none. They may hold data."""
        return Riders, ()

    @contextmanager
    def carrying(
        self, name: str, task: Callable[["FittedChunk"], T], merge: Merge[T]
    ) -> Iterator[None]:
        """Let a task ride with a pass that is made within this context, and with no later one."""
        self.waiting[name] = task, merge
        try:
            yield
        finally:
            self.waiting.pop(name, None)

    def along_with(
        self,
        task: Callable[["FittedChunk"], T],
        merge: Merge[T],
        reduce: Callable[[Callable[["FittedChunk"], Any], Merge[Any]], Any],
    ) -> T:
        """Return `reduce(task, merge)`, and keep the waiting tasks' results from that pass."""
        waiting = dict(self.waiting)
        tasks = [task, *(own for own, _ in waiting.values())]
        merges = [merge, *(own for _, own in waiting.values())]
        result, *others = reduce(
            lambda fitted: [each(fitted) for each in tasks],
            lambda a, b: [each(x, y) for each, x, y in zip(merges, a, b, strict=True)],
        )
        self.results |= dict(zip(waiting, others, strict=True))
        self.waiting = {name: x for name, x in self.waiting.items() if name not in waiting}
        return cast(T, result)
