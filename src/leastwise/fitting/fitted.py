"""Passes over the rows of a fit, for residuals, leverage, scores and anything else by row.

A fit does not keep its rows, so each pass reads the source again. It also checks that the rows are
still the ones that were fitted.
"""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.parts import for_pickle
from leastwise.data.sources.source import CHUNK_ROWS, Source, T
from leastwise.design.matrix import dense_chunk_rows
from leastwise.fitting.audit import Audit
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.observations import Covariate, Observations, covariate_names
from leastwise.fitting.problem import Problem
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.row_names import RowNames
from leastwise.support.errors import LeastwiseError

AnyFit = TypeVar("AnyFit", bound=Fit, covariant=True)


@dataclass(frozen=True)
class FittedData(Generic[AnyFit]):
    """A fit together with the source of its rows.

    The methods that make a pass take two options. `is_dense` says that the task holds a number for
    each row and column, and so needs smaller chunks. A task that uses only `compact_q` and
    `influence` is not dense if the fit has a large factor. `any_order` says that the result does
    not depend on the order of the rows, so that a query may return them in a new order.
    """

    fit: AnyFit
    source: Source | None  # A model that was loaded from a file has no source.
    # These answers cost a pass, or must not change. A saved model keeps some in place of its rows.
    remembered: dict[object, Any] = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
        """Return the design with the rows that the fit used. A saved model raises an error."""
        if self.source is None:
            raise LeastwiseError(
                "This needs the rows of the data, and a saved model has none. "
                "Fit it again with update(data=...)."
            )
        return Problem(self.fit.design, self.source, self.fit.rows_used)

    def reduce(
        self,
        task: Callable[[FittedChunk], T],
        merge: Callable[[T, T], T],
        columns: Sequence[str] = (),
        *,
        is_dense: bool = True,
        any_order: bool = False,
    ) -> T:
        """Run `task` on every chunk, and return the results combined by `merge`.

        `columns` are data columns to read besides the model's own.
        """
        if columns:  # The audit covers only the model's own columns.
            self.problem.source.require_unchanged()

        def audited(task: Callable[[FittedChunk], Any], merge: Callable[[Any, Any], Any]) -> Any:
            result, audit = self.problem.source.reduce(
                self._audited(task, any_order),
                lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1])),
                *self.columns_and_chunk_rows(columns, is_dense),
            )
            audit.require_unchanged(self.fit)
            return result

        return self.fit.riders.along_with(task, merge, audited)

    def map(
        self, task: Callable[[FittedChunk], T], *, is_dense: bool = True, any_order: bool = False
    ) -> Iterator[T]:
        """Yield the result of `task` for each chunk in turn.

        Unless `any_order` is true, the caller is taken to match the results to the rows by
        position, and so the source must have a fixed order.
        """
        source = self.problem.source
        audits = []
        if not any_order:
            source.require_order("a result for each row", ", or use augment()")
        for result, audit in source.map(
            self._audited(task, any_order), *self.columns_and_chunk_rows((), is_dense)
        ):
            audits.append(audit)
            yield result
        functools.reduce(Audit.merge, audits).require_unchanged(self.fit)

    def gather(self, task: Callable[[FittedChunk], Matrix], **options: bool) -> Matrix:
        """Return the results of `task` joined along their last axis, which runs over the rows."""
        return np.concatenate(list(self.map(task, **options)), axis=-1)

    def named(
        self, task: Callable[[FittedChunk], Matrix], counted_only: bool = True, **options: bool
    ) -> tuple[RowNames, Matrix]:
        """Return the rows' names, and the results of `task` joined as in `gather`.

        With `counted_only`, rows of zero weight are left out.
        """

        def with_names(fitted: FittedChunk) -> tuple[RowNames, Matrix]:
            rows = fitted.counted if counted_only else slice(None)
            return fitted.chunk.names()[rows], task(fitted)[..., rows]

        names, values = zip(*self.map(with_names, **options), strict=True)
        return RowNames.joined(names), np.concatenate(values, axis=-1)

    def require_exact_leverage(self, what: str) -> None:
        """Refuse the method named `what` if absorbed effects make the leverage approximate."""
        # Asking for `problem` first gives a saved model the more apt error, that it has no rows.
        if self.problem and not self.fit.effects.has_exact_leverage:
            raise LeastwiseError(
                f"{what} needs the leverage of each row, which cannot be computed exactly when "
                "several absorbed effects have so many levels."
            )

    def fact(self, name: object, from_rows: Callable[[], T]) -> T:
        """Return the answer remembered under `name`, calling `from_rows` only the first time."""
        if name not in self.remembered:
            self.remembered[name] = from_rows()
        return cast(T, self.remembered[name])

    def extents(self) -> Extents:
        """Return the range of each numeric predictor in the fitted rows.

        A stream's ranges are noted during the fit. For rows in memory that would slow the fit
        noticeably, so their ranges are found when first needed.
        """
        design = self.fit.design
        source = self.source
        if source is None or not source.in_memory:
            return self.fit.observations.extents
        return self.fact(
            Extents,
            lambda: source.reduce(
                lambda chunk: Extents.of(design, design.encode(chunk)),
                Extents.merge,
                design.recipe.columns,
            ),
        )

    def covariates(self, names: Sequence[str]) -> Mapping[str, Covariate]:
        """Return the typical values of some columns, with a pass if the fit did not note them."""
        every = covariate_names(self.fit.design)
        noted = self.fit.observations.covariates

        def from_rows() -> Mapping[str, Covariate]:
            return self.reduce(
                lambda fitted: Observations.of(fitted.matrix, every, False),
                Observations.merge,
                is_dense=False,
                any_order=True,
            ).covariates

        if not noted.keys() >= set(names):
            noted = self.fact(Covariate, from_rows)
        return {name: noted[name] for name in names}

    def column_means(self) -> Vector:
        """Return the unweighted means of [1, X] over the rows used. This may cost a pass."""
        if (means := self.fit.column_means) is not None:
            return means.copy()
        sums = self.reduce(
            lambda fitted: fitted.matrix.dense().sum(axis=1), lambda a, b: a + b, any_order=True
        )
        return np.asarray(sums / sums[0])

    def pickled_source(self, also: Sequence[str] = ()) -> Source | None:
        """Return a source that is safe to pickle with the model.

        It holds only the model's columns and those named in `also`, and no row outside the subset.
        """
        design = self.fit.design
        if self.source is None:
            return None
        columns = list(dict.fromkeys([*design.recipe.columns, *also]))
        attached = {name: x for name, x in self.source.attached.items() if name in columns}
        source = self.source.replaced(attached=attached)
        return for_pickle(source, columns, design.in_subset if design.recipe.subset else None)

    def verified_source(self) -> Source:
        """Return the source, checked to be unchanged, for work that will read it directly.

        The check costs a pass unless the source `is_guarded`, and so would notice a change itself.
        """
        self.problem.source.require_unchanged()
        if not self.problem.source.is_guarded:
            self.reduce(lambda fitted: None, lambda *_: None, is_dense=False, any_order=True)
        return self.problem.source

    def columns_and_chunk_rows(
        self, columns: Sequence[str], is_dense: bool
    ) -> tuple[list[str], int]:
        """Return the columns that a pass must read, and the most rows to read in one chunk."""
        design = self.fit.design
        every = list(dict.fromkeys([*design.recipe.columns, *columns]))
        return every, dense_chunk_rows(design.width) if is_dense else CHUNK_ROWS

    def _audited(
        self, task: Callable[[FittedChunk], T], any_order: bool
    ) -> Callable[[Chunk], tuple[T, Audit]]:
        """Return a function that runs `task` on a raw chunk, and also audits the chunk's rows."""
        # The function may be sent to a cluster, so it must not refer to `self` and its source.
        fit = self.fit
        encode = self.problem.encoder
        # Only a query may reorder its rows without their having changed.
        any_order = any_order and self.problem.source.is_query
        with_order = fit.observations.order is not None and not any_order

        def run(chunk: Chunk) -> tuple[T, Audit]:
            with np.errstate(all="ignore"):
                fitted = FittedChunk(fit, encode(chunk))
                return task(fitted), Audit.of(fitted.matrix.target, fitted.deviance, with_order)

        return run
