"""Passes over the rows of a fit. Each also proves that they are still the rows that were fitted."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.parts import only_rows
from leastwise.data.sources.row_order import RowOrder
from leastwise.data.sources.source import CHUNK_ROWS, Source, T
from leastwise.design.matrix import ModelMatrix, dense_rows
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit, WorkingRows
from leastwise.fitting.observations import Covariate, Observations, covariate_names
from leastwise.fitting.problem import Problem
from leastwise.linalg.factored import Compact
from leastwise.linalg.projection import Influence, Projection
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.row_names import RowNames
from leastwise.support.errors import CHANGED_DATA, LeastwiseError

AnyFit = TypeVar("AnyFit", bound=Fit, covariant=True)


class FittedChunk:
    """Some of the rows used, and what the fit says of each. Rows of zero weight are among them."""

    def __init__(self, fit: Fit, matrix: ModelMatrix) -> None:
        self.fit, self.matrix, self.chunk, self.counted = fit, matrix, matrix.chunk, matrix.counted
        self.linear, self.residuals = fit.linear_predictor(matrix)
        self.values = fit.link.mean(self.linear)
        self.weighted_residuals = fit.weighted_residuals(matrix, self.linear, self.residuals)
        self.residual_squares = float(np.square(self.weighted_residuals).sum())
        if not fit.residual_squares:  # what is left in the rows that count is rounding noise
            self.residuals[self.counted] = self.weighted_residuals[self.counted] = 0

    @cached_property
    def working(self) -> WorkingRows:
        return self.fit.working_rows(self.matrix, self.linear, self.residuals)

    @property
    def regressors(self) -> ModelMatrix:
        return self.working.regressors

    @cached_property
    def score_factors(self) -> Vector:
        """The weighted working residuals. Each row's score is its column of `q` times this."""
        return self.regressors.weighted(self.working.residuals)

    @property
    def scores(self) -> Matrix:
        """The score of each row that counts, in coordinates, as a column."""
        return (self.q * self.score_factors)[:, self.counted]

    @cached_property
    def q(self) -> Matrix:
        """These rows of Q in √W X = QR, transposed, for the working weights and regressors."""
        return self.regressors.weighted(self.fit.coordinates(self.regressors))

    @cached_property
    def compact_q(self) -> Compact:
        """`q` for the rows that count, in factors if that is quicker."""
        factor = self.fit.large_factor
        if factor and self.matrix.size > 4 * self.fit.rank:
            return factor.q(self.regressors.without_zero_weights())
        return self.q[:, self.counted]

    @cached_property
    def influence(self) -> Influence:
        """The leverage and the standardized residuals. With a large factor they need no Q."""
        fit, factor = self.fit, self.fit.large_factor
        if factor:
            leverage = factor.leverage(self.regressors)
        else:
            leverage = np.einsum("ij,ij->j", self.q, self.q)
        leverage += fit.effects.leverage(self.regressors)
        squares = fit.scale**2 * fit.df_residual if fit.df_residual else 0.0
        return Influence(
            self.weighted_residuals, leverage, squares, fit.parameters, fit.df_residual
        )

    @cached_property
    def projection(self) -> Projection:
        own = self.influence
        return Projection(own.residuals, own.leverage, own.rss, own.rank, own.df, self.q)

    def as_regressors(self, columns: Matrix) -> Matrix:
        """Other columns, treated as the model's own were, so that `projection` can add them."""
        return self.regressors.weighted(self.fit.effects.swept(columns, self.regressors))


@dataclass(frozen=True)
class _Audit:
    """What a pass saw, to compare with what the fit saw."""

    used: int
    rss: float
    order: RowOrder | None
    magnitude: float

    @classmethod
    def of(cls, fitted: FittedChunk, with_order: bool) -> "_Audit":
        y = fitted.matrix.target
        order, magnitude = (RowOrder.of(y), float(np.abs(y).sum())) if with_order else (None, 0)
        return cls(len(y), fitted.residual_squares, order, magnitude)

    def merge(self, other: "_Audit") -> "_Audit":
        order = self.order and other.order and self.order.merge(other.order)
        magnitude = self.magnitude + other.magnitude
        return _Audit(self.used + other.used, self.rss + other.rss, order, magnitude)


@dataclass(frozen=True)
class FittedData(Generic[AnyFit]):
    """A fit and its data.

    A pass that holds a number for each row and column `is_dense`, and gets smaller chunks. One
    that keeps to `compact_q` and `influence` is not, if the fit has a large factor.
    """

    fit: AnyFit
    source: Source | None  # None for a model that was loaded
    # Answers that cost a pass, or must not change. A saved model keeps some in place of its rows.
    remembered: dict[object, Any] = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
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
        """`columns` are read as well as the model's own."""
        if columns:
            self.problem.source.require_unchanged()
        result, audit = self.problem.source.reduce(
            self._audited(task, any_order),
            lambda a, b: (merge(a[0], b[0]), a[1].merge(b[1])),
            *self._reading(columns, is_dense),
        )
        self._require_unchanged(audit)
        return result

    def map(
        self, task: Callable[[FittedChunk], T], *, is_dense: bool = True, any_order: bool = False
    ) -> Iterator[T]:
        """Unless `any_order` will do, the caller matches the results to the rows by position."""
        audits, source = [], self.problem.source
        if not any_order:
            source.require_order("a result for each row", ", or use augment()")
        for result, audit in source.map(
            self._audited(task, any_order), *self._reading((), is_dense)
        ):
            audits.append(audit)
            yield result
        self._require_unchanged(functools.reduce(_Audit.merge, audits))

    def gather(self, task: Callable[[FittedChunk], Matrix], **options: bool) -> Matrix:
        """A number, or a column of numbers, for each row."""
        return np.concatenate(list(self.map(task, **options)), axis=-1)

    def named(
        self, task: Callable[[FittedChunk], Matrix], counted_only: bool = True, **options: bool
    ) -> tuple[RowNames, Matrix]:
        def with_names(fitted: FittedChunk) -> tuple[RowNames, Matrix]:
            rows = fitted.counted if counted_only else slice(None)
            return fitted.chunk.names()[rows], task(fitted)[..., rows]

        names, values = zip(*self.map(with_names, **options), strict=True)
        return RowNames.joined(names), np.concatenate(values, axis=-1)

    def require_exact_leverage(self, what: str) -> None:
        # A saved model lacks the rows, which `problem` says first.
        if self.problem and not self.fit.effects.has_exact_leverage:
            raise LeastwiseError(
                f"{what} needs the leverage of each row, which cannot be computed exactly when "
                "several absorbed effects have so many levels."
            )

    def fact(self, name: object, from_rows: Callable[[], T]) -> T:
        """Something that is found from the rows once, and then remembered."""
        if name not in self.remembered:
            self.remembered[name] = from_rows()
        return cast(T, self.remembered[name])

    def extents(self) -> Extents:
        """Rows in memory are swept when this is first needed, since it would slow their fit."""
        design, source = self.fit.design, self.source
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
        """The typical values of some numeric columns. Any that were not noted cost a pass."""
        every, noted = covariate_names(self.fit.design), self.fit.observations.covariates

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
        """Of the constant and the terms' columns over the rows used, whatever their weights."""
        if (means := self.fit.column_means) is not None:
            return means.copy()
        sums = self.reduce(
            lambda fitted: fitted.matrix.dense().sum(axis=1), lambda a, b: a + b, any_order=True
        )
        return np.asarray(sums / sums[0])

    def pickled_source(self, also: Sequence[str] = ()) -> Source | None:
        """A source with no cell but those of the fit's rows, in its columns and in those `also`."""
        design = self.fit.design
        if self.source is None:
            return None
        columns = list(dict.fromkeys([*design.recipe.columns, *also]))
        if design.recipe.subset is None:
            return self.source.only(columns)
        return only_rows(self.source, columns, design.in_subset)

    def verified_source(self) -> Source:
        """For work that reads the source by itself. An unguarded source costs a pass."""
        self.problem.source.require_unchanged()
        if not self.problem.source.is_guarded:
            self.reduce(lambda fitted: None, lambda *_: None, is_dense=False, any_order=True)
        return self.problem.source

    def _reading(self, columns: Sequence[str], is_dense: bool) -> tuple[list[str], int]:
        design = self.fit.design
        every = list(dict.fromkeys([*design.recipe.columns, *columns]))
        return every, dense_rows(design.width) if is_dense else CHUNK_ROWS

    def _audited(
        self, task: Callable[[FittedChunk], T], any_order: bool
    ) -> Callable[[Chunk], tuple[T, _Audit]]:
        fit, encode = self.fit, self.problem.encoder
        # Only a query may reorder its rows without their having changed.
        any_order = any_order and self.problem.source.is_query
        with_order = fit.observations.order is not None and not any_order

        def run(chunk: Chunk) -> tuple[T, _Audit]:
            with np.errstate(all="ignore"):
                fitted = FittedChunk(fit, encode(chunk))
                return task(fitted), _Audit.of(fitted, with_order)

        return run

    def _require_unchanged(self, audit: _Audit) -> None:
        fitted = self.fit.observations
        if audit.used != fitted.used or not self.fit.has_residual_squares(audit.rss):
            raise LeastwiseError(CHANGED_DATA)
        now, then = audit.order, fitted.order
        if now and then and not now.agrees_with(then, audit.magnitude):
            raise LeastwiseError(
                "The rows have changed their order since the model was fitted. If they come from "
                "a join or a grouping, which keep no order, sort them or collect them first."
            )
