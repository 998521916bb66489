"""Which rows a model uses, and the values of its variables in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, Logical
from leastwise.data.sources.frames import matrix_column
from leastwise.data.sources.source import Source
from leastwise.design.evaluate import NAMED_CONSTANTS, evaluate
from leastwise.design.functions import names_read, taken_for_levels
from leastwise.design.operand import BY_POSITION, Learned, Operand, matrix_columns, matrix_key
from leastwise.design.unknown import require_known_functions
from leastwise.design.value_labels import declared_labels, is_about_labels
from leastwise.formula.formula import Formula, unknown_column
from leastwise.formula.syntax import Expression, Name
from leastwise.support.arrays import Mask
from leastwise.support.errors import LeastwiseError, misspelt

if TYPE_CHECKING:
    from leastwise.design.grouping import GroupKey

COUNTED_SUBSET = "(subset)"  # heads the name of a column that says how often to use each row


@dataclass(frozen=True)
class ModelFrame:
    """The complete rows of a chunk, with each variable evaluated."""

    chunk: Chunk
    variables: Mapping[Expression, Operand]
    incomplete: int  # how many rows were dropped for a missing value
    fault: str | None = None  # the first value that is infinite or undefined; its row is dropped

    def require_no_fault(self) -> None:
        if self.fault:
            raise LeastwiseError(
                f"{self.fault}. Change the formula, or leave such rows out with subset=."
            )


@dataclass(frozen=True)
class Recipe:
    formula: Formula
    data_columns: frozenset[str]  # which of the names are columns; `pi` and `T` need not be
    weights: Expression | None = None
    subset: Expression | None = None
    also_complete: tuple[Expression, ...] = ()  # holds a submodel to its parent's rows
    learned: Learned = field(default_factory=dict)
    learned_for_subset: Learned = field(default_factory=dict)
    other_responses: tuple[Expression, ...] = ()  # of cbind(), whose complete rows it shares
    group: "GroupKey | None" = field(default=None, compare=False)  # with by=, the source's own

    @cached_property
    def variables(self) -> list[Expression]:
        """Everything that must be present for a row to be used."""
        formula = self.formula
        every = (formula.response, *formula.predictors, *formula.offsets, self.weights)
        others = (*formula.absorbed_variables, *self.other_responses, *self.also_complete)
        return list(dict.fromkeys(filter(None, every + others)))

    @cached_property
    def columns(self) -> list[str]:
        """What a pass over the fitted rows must read."""
        every = [*self.variables, *filter(None, [self.subset])]
        return self._columns_named(name for x in every for name in x.names())

    @property
    def codes(self) -> list[str]:
        """The columns that are absorbed, or of which a function such as `factor` makes levels."""
        absorbed = (x for x in self.formula.absorbed_variables if isinstance(x, Name))
        return self.columns_of([*taken_for_levels(self.variables), *absorbed])

    @property
    def matrices(self) -> Learned:
        """The part of `learned` that says which columns make up each matrix."""
        return {key: x for key, x in self.learned.items() if key.startswith(matrix_key("")[:-1])}

    @property
    def declared(self) -> Learned:
        """The part of `learned` that the source gave without a pass: matrices and value labels."""
        return {**self.matrices, **{k: x for k, x in self.learned.items() if is_about_labels(k)}}

    def reading(self, source: Source) -> "Recipe":
        """The same recipe with its names looked up in a source, and with nothing yet learned."""
        used = columns_used(filter(None, [*self.variables, self.subset]), source)
        matrices = {
            matrix_key(name): list(suffixes)
            for name, suffixes in source.matrices.items()
            if matrix_column(name, suffixes[0]) in used
        }
        labels = {k: x for name in used for k, x in declared_labels(name, source).items()}
        declared = {**matrices, **labels}
        return replace(
            self, data_columns=frozenset(used), learned=declared, learned_for_subset=labels
        )

    def columns_of(self, expressions: Iterable[Expression]) -> list[str]:
        """Those that each row needs."""
        return self._columns_named(name for x in expressions for name in names_read(x))

    def _columns_named(self, names: Iterable[str]) -> list[str]:
        if self.learned:
            names = (x for name in names for x in matrix_columns(name, self.learned) or [name])
        return [name for name in dict.fromkeys(names) if name in self.data_columns]

    def chosen(self, chunk: Chunk) -> tuple[Chunk, int]:
        """The rows of the subset, and the number for which its condition is missing."""
        if self.subset is None:
            return chunk, 0
        (condition,) = evaluate([self.subset], chunk, self.learned_for_subset)
        is_own = isinstance(self.subset, Name) and self.subset.name.startswith(COUNTED_SUBSET)
        if is_own and isinstance(condition.value, np.ndarray):
            chunk = chunk[np.repeat(np.arange(chunk.size), condition.vector().astype(np.intp))]
            once = dict.fromkeys(
                self.subset.names(), np.ones(chunk.size)
            )  # in case it is chosen again
            return replace(chunk, columns={**chunk.columns, **once}), 0
        if not isinstance(condition.value, Logical) and not condition.missing().all():
            raise LeastwiseError(
                f"The subset must be true or false in each row, as in x > 0. {self.subset} is not."
            )
        truth = np.broadcast_to(condition.numbers(), chunk.size)
        return chunk[truth == 1], int(np.isnan(truth).sum())

    def frame(self, chunk: Chunk, assume_finite: bool = False) -> ModelFrame:
        """With `assume_finite`, the caller must notice a NaN or infinity among the predictors."""
        chunk, undecided = self.chosen(chunk)
        trusted = self.formula.predictors if assume_finite else ()
        frame = complete_rows(self.variables, chunk, self.learned, trusted)
        frame.require_no_fault()
        return replace(frame, incomplete=frame.incomplete + undecided) if undecided else frame


def complete_rows(
    variables: Sequence[Expression],
    chunk: Chunk,
    learned: Learned,
    trusted: Sequence[Expression] = (),
) -> ModelFrame:
    operands = dict(zip(variables, evaluate(variables, chunk, learned), strict=True))
    unswept = {v for v in trusted if isinstance(chunk.columns.get(v.text), np.ndarray)}
    with np.errstate(all="ignore"):
        suspects = [x for v, x in operands.items() if v not in unswept and not _is_clean(x)]
        if suspects:
            suspects += [x for v, x in operands.items() if v in unswept and not _is_clean(x)]
    if not suspects:
        return ModelFrame(chunk, operands, 0)
    missing = np.zeros(chunk.size, bool)
    faults = [_faulty_rows(x) for x in suspects]
    for operand, faulty in zip(suspects, faults, strict=True):
        missing |= operand.missing() & ~faulty
    faulty = np.logical_or.reduce(faults) & ~missing
    fault = None
    if faulty.any():
        row = int(faulty.argmax())
        fault = _describe(next(x for x, bad in zip(suspects, faults, strict=True) if bad[row]), row)
    kept = np.flatnonzero(~(missing | faulty))
    complete = chunk[kept]
    operands = {v: x.in_rows(kept, complete) for v, x in operands.items()}
    return ModelFrame(complete, operands, int(missing.sum()), fault)


def _is_clean(x: Operand) -> bool:
    """One quick sweep that settles the usual case, where every value is present and finite."""
    if isinstance(x.value, Factor) and x.value.codes.ndim:
        return bool(x.value.codes.min(initial=0) >= 0)
    if x.is_constant:
        hint = f". {BY_POSITION}" * isinstance(x.value, tuple)
        raise x.must_be(f"a column, or made from one, to be in a model{hint}")
    return math.isfinite(x.numbers().sum())


def _faulty_rows(x: Operand) -> Mask:
    faulty = x.missing() & (False if x.undefined is None else x.undefined)
    if isinstance(x.value, Factor):
        return faulty
    return np.asarray(faulty | np.isinf(np.atleast_2d(x.numbers())).any(axis=0))


def _describe(x: Operand, row: int) -> str:
    problem = "undefined" if x.missing()[row] else "infinite"
    inputs = {name: x.chunk.columns.get(name) for name in x.expression.names()}
    inputs.pop(x.expression.text, None)
    values = [f"{name} is {y[row]:g}" for name, y in inputs.items() if isinstance(y, np.ndarray)]
    cause = f", where {' and '.join(values[:3])}" if values else ""
    return f"{x.expression} is {problem} in {x.chunk.name_row(row)}{cause}"


def recipe_for(
    formula: Formula,
    source: Source,
    weights: Expression | None = None,
    subset: Expression | None = None,
    also_complete: tuple[Expression, ...] = (),
) -> Recipe:
    return Recipe(formula, frozenset(), weights, subset, also_complete).reading(source)


def columns_used(expressions: Iterable[Expression], source: Source) -> list[str]:
    """The columns that the expressions read, having checked that every name means something."""
    names: dict[str, None] = {}
    for expression in expressions:
        require_known_functions(expression)
        for name in expression.names():
            if source.has(name) or name not in NAMED_CONSTANTS:
                require_column(name, source)
                parts = [matrix_column(name, x) for x in source.matrices.get(name, ())]
                names |= dict.fromkeys(parts or [name])
    return list(names)


def require_column(name: str, source: Source, where: str = "the data") -> None:
    if not source.answers_to(name):
        error = unknown_column(name, source.names, where)
        is_typo = misspelt(name, source.names)
        raise error if is_typo else LeastwiseError(f"{error} {source.advice}".strip())
