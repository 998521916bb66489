"""From the user's `by` to the ways of clustering, and a pass that knows each row's clusters."""

import copy
import reprlib
from collections.abc import Callable, Sized
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.data.sources.source import Merge, Source, T
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.id_variables import (
    complete_ids,
    joins_columns,
    require_no_arithmetic,
    with_ids_as_codes,
)
from leastwise.design.ids import Ids
from leastwise.design.matrix import ModelMatrix
from leastwise.design.recipe import columns_used
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.problem import Problem
from leastwise.formula.syntax import Chain, Expression, without_parentheses
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, NoRowsError, listing


@dataclass(frozen=True)
class ClusterVariables:
    texts: dict[Expression, str | None]  # None for one that was given as an array
    source: Source  # which holds those arrays

    @classmethod
    def of(cls, by: PerRow, source: Source, fit: Fit | None = None) -> "ClusterVariables":
        variables, rows = (fit.design.recipe.variables, fit.nobs) if fit else ([], 0)
        is_several = _may_be_ways(by) and (len(by) < rows or len(by) < source.count())
        texts: dict[Expression, str | None] = {}
        for number, given in enumerate(by if is_several else [by], 1):
            if isinstance(given, str):
                parsed, _ = per_row("cluster", given.lstrip("~ "), source, variables)
                texts |= {way: way.text for way in _summands(cast(Expression, parsed))}
            else:
                role = "cluster" if number == 1 else f"cluster {number}"
                name, source = per_row(role, given, source, variables)
                texts[cast(Expression, name)] = None
        if len(texts) > limits.CLUSTER_WAYS:
            raise LeastwiseError(f"Errors can be clustered in at most {limits.CLUSTER_WAYS} ways.")
        return cls(texts, source)

    @property
    def columns(self) -> list[str]:
        return columns_used(self.texts, self.source)

    @property
    def own_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.source.attached]

    @property
    def as_text(self) -> tuple[str, ...]:
        """Nothing, if any way was given as an array."""
        texts = tuple(filter(None, self.texts.values()))
        return texts if len(texts) == len(self.texts) else ()

    def require_one(self, needed_for: str) -> None:
        if len(self.texts) > 1:
            raise LeastwiseError(f"{needed_for} takes clusters in one way only.")

    def described(self, counts: list[int]) -> str:
        """As in `firm (12 clusters)`. There must be at least two in each way."""
        names = [text or "the given groups" for text in self.texts.values()]
        if min(counts) < 2:
            lone = names[counts.index(min(counts))]
            raise LeastwiseError(
                f"Clustered errors need at least two clusters, and {lone} has one."
            )
        return listing(f"{x} ({n:,} clusters)" for x, n in zip(names, counts, strict=True))

    def reduce(
        self,
        fit: Fit,
        task: Callable[[FittedChunk, list[Ids]], T],
        merge: Merge[T],
        is_dense: bool = True,
    ) -> T:
        """One pass. The task is given, for each way, the ids of the rows that count."""
        ways, columns = list(self.texts), self.columns

        def with_ids(fitted: FittedChunk) -> T:
            learned = fitted.fit.design.recipe.learned
            operands = (evaluate_frozen(way, fitted.chunk, learned) for way in ways)
            return task(fitted, [complete_ids("cluster", x, fitted.counted) for x in operands])

        return despite_stray_cells(
            self._with_codes(fit),
            lambda source: FittedData(fit, source).reduce(
                with_ids, merge, columns, is_dense=is_dense, any_order=True
            ),
        )

    def null_vectors_without(self, fit: Fit, way: int, marks: Vector) -> Matrix:
        """The combinations of the columns that cannot be estimated without some clusters."""
        key, recipe = list(self.texts)[way], fit.design.recipe
        recipe = replace(
            recipe,
            also_complete=(*recipe.also_complete, key),
            data_columns=recipe.data_columns.union(self.columns),
        )

        def without(matrix: ModelMatrix) -> ModelMatrix:
            ids = Ids.of(evaluate_frozen(key, matrix.chunk, recipe.learned), slice(None))
            return matrix[np.flatnonzero(~np.isin(ids.marks(), marks)[ids.codes])]

        def null_vectors(source: Source) -> Matrix:
            problem = Problem(replace(fit.design, recipe=recipe), source, without)
            try:
                triangle = fit.effects.triangle_of(problem)
                return fit.linearization.of_triangle(triangle).solution.null_vectors
            except NoRowsError:
                return np.eye(len(fit.shift))

        return despite_stray_cells(self._with_codes(fit), null_vectors)

    def _with_codes(self, fit: Fit) -> Source:
        return with_ids_as_codes(self.source, self.columns, fit.design)


class ClusteredKind(CovarianceKind):
    """A dataclass with clusters among its fields. Text compares by value, and arrays never do."""

    @property
    def goes_by_position(self) -> bool:
        return any(_is_array(x) and not _is_text(x) for x in vars(self).values())

    def _remembered(
        self,
        data: FittedData[Fit],
        by: PerRow,
        estimate: Callable[[Fit, ClusterVariables], Covariance],
    ) -> Covariance:
        """A query could give other ids the next time, so its first answer stands."""
        if self in data.remembered:
            return cast(Covariance, data.remembered[self])
        ways = ClusterVariables.of(by, data.problem.source, data.fit)
        covariance = estimate(data.fit, ways)
        if ways.source.is_query and ways.as_text:
            data.remembered[self] = covariance
        return covariance

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _key(other) == _key(self)

    def __hash__(self) -> int:
        return hash(_key(self))


def checked_ids(argument: str, by: Any) -> PerRow:
    """A copy, which later edits to the caller's arrays do not reach."""
    if not (isinstance(by, str) or _is_array(by)):
        raise LeastwiseError(
            f"{argument} must be an expression in quotes, a one-dimensional array or a list of "
            f"them, not {reprlib.repr(by)}."
        )
    return (
        type(by)(map(copy.copy, by))
        if _may_be_ways(by) and type(by) in (list, tuple)
        else copy.copy(by)
    )


def _key(kind: object) -> tuple[object, ...]:
    def key(value: Any) -> object:
        if _is_text(value):
            return tuple(
                each.lstrip("~ ") for each in ([value] if isinstance(value, str) else value)
            )
        return id(value) if _is_array(value) else value

    return tuple(map(key, vars(kind).values()))


def _is_text(by: Any) -> bool:
    return isinstance(by, str) or (_may_be_ways(by) and all(isinstance(way, str) for way in by))


def _is_array(given: object) -> bool:
    is_other = isinstance(given, type | bytes | dict | set | frozenset)
    return isinstance(given, Sized) and getattr(given, "ndim", 1) == 1 and not is_other


def _may_be_ways(by: PerRow) -> bool:
    is_short = isinstance(by, list | tuple) and 0 < len(by) <= 2 * limits.CLUSTER_WAYS
    return is_short and all(map(_is_array, by))  # text has a length too


def _summands(by: Expression) -> list[Expression]:
    """`a + b` is two ways. The other operators cross and nest in a formula, but would not here."""
    node = without_parentheses(by)
    if not joins_columns(node):
        return [by]
    if set(cast(Chain, node).operators) != {"+"}:
        require_no_arithmetic("Cluster", by, 'To cluster in two ways, write ["a", "b"].')
    return [way for child in node.children for way in _summands(child)]
