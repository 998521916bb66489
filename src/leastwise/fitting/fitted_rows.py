"""Passes over the rows of a fit. Each also proves that they are still the rows that were fitted."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from leastwise.arrays import Labels, Matrix, Selector, Vector
from leastwise.design.rows import ModelRows, dense_rows
from leastwise.errors import LeastwiseError
from leastwise.fitting.estimate import Estimate, RowOrder
from leastwise.linalg.basics import column_norms
from leastwise.sources.chunk import Chunk
from leastwise.sources.source import CHUNK_ROWS, Source

T = TypeVar("T")


class FittedChunk:
    """Some of the rows used, and what the fit says of each. Rows of zero weight are among them."""

    def __init__(self, estimate: Estimate, rows: ModelRows) -> None:
        self.estimate, self.rows = estimate, rows
        solution = estimate.solution
        coefficients = solution.spread(solution.shifted_coefficients[:, None])
        shifted = rows.times(coefficients, solution.shift[:-1])[0]
        self.residuals: Vector = (rows.target - solution.shift[-1]) - shifted
        self._shifted_fit = shifted
        self.rss = float(np.square(self.weighted(self.residuals)).sum())
        if not estimate.rss:  # what is left in the rows that count is rounding noise
            self.residuals[self.counted] = 0

    @cached_property
    def fitted(self) -> Vector:
        fitted: Vector = self._shifted_fit + self.estimate.solution.shift[-1]
        return fitted if self.rows.offset is None else fitted + self.rows.offset

    @cached_property
    def errors(self) -> Vector:
        """The weighted residuals, which all have about the same variance."""
        return self.weighted(self.residuals)

    @cached_property
    def q(self) -> Matrix:
        """These rows of Q in √W X = QR, transposed."""
        solution = self.estimate.solution
        return self.weighted(
            self.rows.times(solution.spread(solution.inverse), solution.shift[:-1])
        )

    @cached_property
    def hat(self) -> Vector:
        """The leverages. One within rounding of 1 is exactly 1."""
        hat: Vector = np.einsum("ij,ij->j", self.q, self.q)
        hat[hat > 1 - 1e-10] = 1
        return hat

    @cached_property
    def counted(self) -> Selector:
        """The rows of positive weight."""
        return slice(None) if self.rows.weights is None else self.rows.weights > 0

    def labels(self) -> Labels:
        return self.rows.chunk.labels()

    def weighted(self, values: Matrix) -> Matrix:
        return values if self.rows.weights is None else values * np.sqrt(self.rows.weights)


@dataclass(frozen=True)
class _Audit:
    """What a pass saw, to compare with what the fit saw."""

    used: int
    rss: float
    order: RowOrder | None

    def merge(self, other: "_Audit") -> "_Audit":
        order = self.order and other.order and self.order.merge(other.order)
        return _Audit(self.used + other.used, self.rss + other.rss, order)


@dataclass(frozen=True)
class FittedRows:
    estimate: Estimate
    source: Source

    def reduce(
        self,
        task: Callable[[FittedChunk], T],
        merge: Callable[[T, T], T],
        columns: Sequence[str] = (),
        *,
        needs_q: bool = True,
        any_order: bool = False,
    ) -> T:
        """`columns` are read as well as the model's own."""
        result, audit = self.source.reduce(
            self._audited(task, any_order),
            lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1])),
            *self._reading(columns, needs_q),
        )
        self._require_unchanged(audit)
        return result

    def map(self, task: Callable[[FittedChunk], T], *, needs_q: bool = True) -> Iterator[T]:
        audits = []
        for result, audit in self.source.map(self._audited(task), *self._reading((), needs_q)):
            audits.append(audit)
            yield result
        self._require_unchanged(functools.reduce(_Audit.merge, audits))

    def gather(self, task: Callable[[FittedChunk], Matrix], *, needs_q: bool = True) -> Matrix:
        """A number, or a column of numbers, for each row."""
        return np.concatenate(list(self.map(task, needs_q=needs_q)), axis=-1)

    def labelled(
        self, task: Callable[[FittedChunk], Matrix], *, counted_only: bool = True
    ) -> tuple[Labels, Matrix]:
        def with_labels(chunk: FittedChunk) -> tuple[Labels, Matrix]:
            rows = chunk.counted if counted_only else slice(None)
            return chunk.labels()[rows], task(chunk)[..., rows]

        labels, values = zip(*self.map(with_labels), strict=True)
        return np.concatenate(labels), np.concatenate(values, axis=-1)

    def verified_source(self) -> Source:
        """For work that reads the source by itself. An unguarded source costs a pass."""
        if not self.source.is_guarded:
            self.reduce(lambda chunk: None, lambda *_: None, needs_q=False, any_order=True)
        return self.source

    def _reading(self, columns: Sequence[str], needs_q: bool) -> tuple[list[str], int]:
        design = self.estimate.design
        every = list(dict.fromkeys([*design.recipe.columns, *columns]))
        return every, dense_rows(design.width) if needs_q else CHUNK_ROWS

    def _audited(
        self, task: Callable[[FittedChunk], T], any_order: bool = False
    ) -> Callable[[Chunk], tuple[T, _Audit]]:
        estimate = self.estimate  # the task may travel to a cluster, and the source must not

        def run(chunk: Chunk) -> tuple[T, _Audit]:
            with np.errstate(all="ignore"):  # a leverage of 1 gives NaN, as in R
                fitted = FittedChunk(estimate, estimate.design.encode(chunk))
                order = RowOrder.of(fitted.rows) if estimate.order and not any_order else None
                return task(fitted), _Audit(fitted.rows.size, fitted.rss, order)

        return run

    def _require_unchanged(self, audit: _Audit) -> None:
        estimate, solution = self.estimate, self.estimate.solution
        length = estimate.rss**0.5
        # Cross products err in proportion to the squares of the parts that cancel in a residual.
        parts = np.abs(solution.shifted_coefficients) @ column_norms(solution.r)
        share = min(1e-10 + 1e-13 * (parts / (length or 1)) ** 2, 1e-6)
        allowed = share * length + 10 * solution.rounding
        if audit.used != estimate.tally.used or not abs(audit.rss**0.5 - length) <= allowed:
            raise LeastwiseError("The data has changed since the model was fitted. Fit it again.")
        if audit.order and estimate.order and not audit.order.agrees_with(estimate.order):
            raise LeastwiseError(
                "The rows have changed their order since the model was fitted. If they come from "
                "a join or a grouping, which keep no order, sort them or collect them first."
            )
