"""The variables that define clusters, and passes over the rows that know each row's clusters.

Each such variable is a *way*, as in two-way clustering. The user gives a way as the text of an
expression, or as an array with a value for each row.
"""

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
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.problem import Problem
from leastwise.formula.syntax import Chain, Expression, without_parentheses
from leastwise.support import limits
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.errors import LeastwiseError, NoRowsError, listing


@dataclass(frozen=True)
class ClusterVariables:
    """The ways of clustering, as expressions that can be evaluated on any chunk of `source`."""

    texts: dict[Expression, str | None]  # each way with its text, or with None if it was an array
    source: Source  # the data, with any such arrays attached as columns

    @classmethod
    def of(cls, by: PerRow, source: Source, fit: Fit | None = None) -> "ClusterVariables":
        """Parse the user's `by`, which is one way, a list of ways, or text such as "a + b"."""
        variables = fit.design.recipe.variables if fit else []
        rows = fit.nobs if fit else 0
        # A list with an item for each row holds ids, not ways. The fit's count is tried first,
        # because counting the source may cost a pass.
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
        """The columns of the data that the ways read, without the attached arrays."""
        return [name for name in self.columns if name not in self.source.attached]

    @property
    def as_text(self) -> tuple[str, ...]:
        """The text of each way, or an empty tuple if any way was given as an array."""
        texts = tuple(filter(None, self.texts.values()))
        return texts if len(texts) == len(self.texts) else ()

    def require_one(self, needed_for: str) -> None:
        if len(self.texts) > 1:
            raise LeastwiseError(f"{needed_for} takes clusters in one way only.")

    def described(self, counts: list[int]) -> str:
        """Return words such as `firm (12 clusters)`, from the number of clusters in each way.

        A way with fewer than two clusters is refused.
        """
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
        """Call `task(fitted, ids)` on every chunk, and merge the results.

        `ids` has, for each way, the clusters of the chunk's rows of positive weight. `is_dense`
        says that the task holds a number for each row and column, and so needs smaller chunks.
        """
        ways, columns = list(self.texts), self.columns

        def with_ids(fitted: FittedChunk) -> T:
            learned = fitted.fit.design.recipe.learned
            operands = (evaluate_frozen(way, fitted.chunk, learned) for way in ways)
            return task(fitted, [complete_ids("cluster", x, fitted.counted) for x in operands])

        return retry_on_stray_cells(
            self._with_codes(fit),
            lambda source: FittedData(fit, source).reduce(
                with_ids, merge, columns, is_dense=is_dense, any_order=True
            ),
        )

    def null_vectors_without(self, fit: Fit, way: int, marks: Vector) -> Matrix:
        """Refit without some clusters, and return the combinations of columns that then vanish.

        Each combination is a column of the result, and marks something that cannot be estimated
        without those clusters. They belong to the way numbered `way`, and are named by their
        `marks`, the hashes that `Ids.marks` gives.
        """
        key = list(self.texts)[way]
        recipe = fit.design.recipe
        # Listing the way among the recipe's variables makes the refit read its columns.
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

        return retry_on_stray_cells(self._with_codes(fit), null_vectors)

    def _with_codes(self, fit: Fit) -> Source:
        """Return the source, set to keep ids such as 01 and 1 apart in the ways' columns."""
        return with_ids_as_codes(self.source, self.columns, fit.design)


class ClusteredKind(CovarianceKind):
    """The base of the kinds of covariance that are dataclasses with clusters among their fields.

    Two kinds are equal if their fields are. Clusters that were given as text are compared by value,
    and those given as an array only by identity.
    """

    @property
    def goes_by_position(self) -> bool:
        return any(_is_array(x) and not _is_text(x) for x in vars(self).values())

    def _remembered(
        self,
        data: FittedData[Fit],
        by: PerRow,
        estimate: Callable[[Fit, ClusterVariables], Covariance],
    ) -> Covariance:
        """Return `estimate(fit, ways)` for the clusters `by`, or the answer from an earlier call.

        Only the answer for a query is remembered. A query could give other ids each time that it
        runs, so its first answer stands.
        """
        if self in data.remembered:
            return cast(Covariance, data.remembered[self])
        ways = ClusterVariables.of(by, data.problem.source, data.fit)
        covariance = estimate(data.fit, ways)
        if ways.source.is_query and ways.as_text:
            data.remembered[self] = covariance
        return covariance

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _comparison_key(other) == _comparison_key(self)

    def __hash__(self) -> int:
        return hash(_comparison_key(self))


def checked_ids(argument: str, by: Any) -> PerRow:
    """Check the type of `by`, and return a copy that later edits by the caller do not reach.

    `argument` is the name by which an error message calls it.
    """
    if not (isinstance(by, str) or _is_array(by)):
        raise LeastwiseError(
            f"{argument} must be an expression in quotes, a one-dimensional array or a list of "
            f"them, not {reprlib.repr(by)}."
        )
    if _may_be_ways(by) and type(by) in (list, tuple):
        return type(by)(map(copy.copy, by))
    return copy.copy(by)


def _comparison_key(kind: object) -> tuple[object, ...]:
    """Return the fields of a kind, in the form in which they are compared and hashed."""

    def comparable(value: Any) -> object:
        if _is_text(value):
            texts = [value] if isinstance(value, str) else value
            return tuple(text.lstrip("~ ") for text in texts)
        return id(value) if _is_array(value) else value

    return tuple(map(comparable, vars(kind).values()))


def _is_text(by: Any) -> bool:
    """Return whether `by` is a string, or a list of ways that are all strings."""
    return isinstance(by, str) or (_may_be_ways(by) and all(isinstance(way, str) for way in by))


def _is_array(given: object) -> bool:
    """Return whether a value is a one-dimensional sequence. A string counts as one."""
    is_other = isinstance(given, type | bytes | dict | set | frozenset)
    return isinstance(given, Sized) and getattr(given, "ndim", 1) == 1 and not is_other


def _may_be_ways(by: PerRow) -> bool:
    """Return whether `by` is a short list of strings or arrays, each of which could be a way.

    The list may be longer than the limit on ways, so that too many get the error that says so.
    """
    is_short = isinstance(by, list | tuple) and 0 < len(by) <= 2 * limits.CLUSTER_WAYS
    return is_short and all(map(_is_array, by))


def _summands(by: Expression) -> list[Expression]:
    """Split an expression such as `a + b` into its ways, and refuse other arithmetic on columns.

    An operator such as `*` or `/` crosses or nests in a formula, but here it would compute a
    number.
    """
    node = without_parentheses(by)
    if not joins_columns(node):
        return [by]
    if set(cast(Chain, node).operators) != {"+"}:
        require_no_arithmetic("Cluster", by, 'To cluster in two ways, write ["a", "b"].')
    return [way for child in node.children for way in _summands(child)]
