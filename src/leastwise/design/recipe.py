"""Which rows a model uses, and the values of its variables in them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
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
from leastwise.formula.column_names import unknown_column
from leastwise.formula.formula import Formula
from leastwise.formula.lags import lags_in
from leastwise.formula.syntax import Expression, Name
from leastwise.support.arrays import Mask
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, misspelt

if TYPE_CHECKING:
    from leastwise.design.grouping import GroupKey

# A subset given as row numbers becomes a column of counts, which say how often to use each row.
# The name of that column starts with this.
COUNTED_SUBSET = "(subset)"


@dataclass(frozen=True)
class ModelFrame:
    """The complete rows of a chunk, with each variable evaluated."""

    chunk: Chunk
    variables: Mapping[Expression, Operand]
    incomplete: int  # how many rows were dropped for a missing value
    # This describes the first value that is infinite or undefined. All such rows are dropped too.
    fault: str | None = None

    def require_no_fault(self) -> None:
        if self.fault:
            raise LeastwiseError(
                f"{self.fault}. Change the formula, or leave such rows out with subset=."
            )


@dataclass(frozen=True)
class Recipe:
    """What a model reads from the data: its formula, weights, subset and frozen statistics."""

    formula: Formula
    data_columns: frozenset[str]  # the names that are columns, which `pi` and `T` need not be
    weights: Expression | None = None
    subset: Expression | None = None
    # A row must also have these variables, so that a submodel uses the same rows as its parent.
    also_complete: tuple[Expression, ...] = ()
    learned: Learned = field(default_factory=dict)  # from the rows that the subset chooses
    learned_for_subset: Learned = field(default_factory=dict)  # from all rows, for it and lags
    # A row must also have the other responses of a cbind(), so that their models share their rows.
    other_responses: tuple[Expression, ...] = ()
    unit: Expression | None = None  # whose repeated measures a row belongs to
    time: Expression | None = None  # when a row was measured
    # This says whether the response may be two levels, or counts of successes and failures.
    takes_outcomes: bool = field(default=False, compare=False)
    # Under by=, this is the model's group. The source, and not the recipe, selects its rows.
    group: "GroupKey | None" = field(default=None, compare=False)

    @cached_property
    def variables(self) -> list[Expression]:
        """Every variable that must be present for a row to be used."""
        formula = self.formula
        every = (formula.response, *formula.predictors, *formula.offsets, self.weights)
        of_effects = (*formula.grouping_variables, self.unit, self.time)
        others = (*formula.coded_variables, *self.other_responses, *self.also_complete)
        return list(dict.fromkeys(filter(None, every + of_effects + others)))

    @property
    def arguments(self) -> dict[str, Expression | None]:
        """The fitting function's arguments that have a value for each row, by name."""
        return {
            "subset": self.subset,
            "weights": self.weights,
            "unit": self.unit,
            "time": self.time,
        }

    @property
    def possible_factors(self) -> list[Expression]:
        """The variables that have levels to be learned, if they prove to be factors."""
        predictors, response = self.formula.coded_variables, self.formula.response
        return [*predictors, response] if response and self.takes_outcomes else list(predictors)

    @cached_property
    def columns(self) -> list[str]:
        """The columns of the data that a pass over the fitted rows must read."""
        every = [*self.variables, *filter(None, [self.subset])]
        return self._columns_named(name for x in every for name in x.names())

    @property
    def codes(self) -> list[str]:
        """The columns whose values are categories: groupings, or in a function such as `factor`."""
        groupings = (
            x for x in (*self.formula.grouping_variables, self.unit) if isinstance(x, Name)
        )
        return self.columns_of([*taken_for_levels(self.variables), *groupings])

    @property
    def matrices(self) -> Learned:
        """The part of `learned` that says which columns make up each matrix."""
        prefix = matrix_key("").removesuffix(")")
        return {key: suffixes for key, suffixes in self.learned.items() if key.startswith(prefix)}

    @property
    def declared(self) -> Learned:
        """The part of `learned` that the source gave without a pass: matrices and value labels."""
        labels = {key: values for key, values in self.learned.items() if is_about_labels(key)}
        return {**self.matrices, **labels}

    def reading(self, source: Source) -> "Recipe":
        """Return this recipe with its names looked up in a source, and no statistics yet."""
        used = columns_used(filter(None, [*self.variables, self.subset]), source)
        matrices = {
            matrix_key(name): list(suffixes)
            for name, suffixes in source.matrices.items()
            if matrix_column(name, suffixes[0]) in used
        }
        labels = {k: x for name in used for k, x in declared_labels(name, source).items()}
        declared, of_all_rows = {**matrices, **labels}, {**source.lag_statistics, **labels}
        return replace(
            self, data_columns=frozenset(used), learned=declared, learned_for_subset=of_all_rows
        )

    def columns_of(self, expressions: Iterable[Expression]) -> list[str]:
        """Return the data's columns that the expressions read, once their statistics are frozen."""
        return self._columns_named(name for x in expressions for name in names_read(x))

    def _columns_named(self, names: Iterable[str]) -> list[str]:
        """Return the data's columns among these names, with each matrix replaced by its columns."""
        if self.learned:
            names = (x for name in names for x in matrix_columns(name, self.learned) or [name])
        return [name for name in dict.fromkeys(names) if name in self.data_columns]

    def chosen(self, chunk: Chunk) -> tuple[Chunk, int]:
        """Return the rows that the subset chooses, and the count where its condition is NA."""
        if self.subset is None:
            return chunk, 0
        (condition,) = evaluate([self.subset], chunk, self.learned_for_subset)
        is_attached = isinstance(self.subset, Name) and self.subset.name.startswith(COUNTED_SUBSET)
        if is_attached and isinstance(condition.value, np.ndarray):
            chunk = chunk[np.repeat(np.arange(chunk.size), condition.vector().astype(np.intp))]
            # The counts become 1, so that applying the subset again repeats no row a second time.
            once = dict.fromkeys(self.subset.names(), np.ones(chunk.size))
            return replace(chunk, columns={**chunk.columns, **once}), 0
        if not isinstance(condition.value, Logical) and not condition.missing().all():
            raise LeastwiseError(
                f"The subset must be true or false in each row, as in x > 0. {self.subset} is not."
            )
        truth = np.broadcast_to(condition.numbers(), chunk.size)
        return chunk[truth == 1], int(np.isnan(truth).sum())

    def frame(self, chunk: Chunk, assume_finite: bool = False) -> ModelFrame:
        """Return the complete rows of the chunk's subset, refusing infinite or undefined values.

        With `assume_finite`, the caller must notice a NaN or infinity among the predictors.
        """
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
    """Evaluate the variables, and drop each row with a missing, infinite or undefined value.

    Plain numeric columns among the `trusted` variables are checked only if another variable proves
    to have such a value. A row that has a missing value counts as incomplete, and never as a fault.
    """
    operands = dict(zip(variables, evaluate(variables, chunk, learned), strict=True))
    unchecked = {v for v in trusted if isinstance(chunk.columns.get(v.text), np.ndarray)}
    with np.errstate(all="ignore"):
        suspects = [x for v, x in operands.items() if v not in unchecked and not _is_clean(x)]
        if suspects:
            suspects += [x for v, x in operands.items() if v in unchecked and not _is_clean(x)]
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
        culprit = next(x for x, is_faulty in zip(suspects, faults, strict=True) if is_faulty[row])
        fault = _describe_fault(culprit, row)
    kept = np.flatnonzero(~(missing | faulty))
    complete = chunk[kept]
    operands = {v: x.in_rows(kept, complete) for v, x in operands.items()}
    return ModelFrame(complete, operands, int(missing.sum()), fault)


def _is_clean(x: Operand) -> bool:
    """Whether one quick sweep shows that every value is present and finite, as is usual.

    A constant is refused, since it cannot be a variable of a model.
    """
    if isinstance(x.value, Factor) and x.value.codes.ndim:
        return bool(x.value.codes.min(initial=0) >= 0)
    if x.is_constant:
        hint = f". {BY_POSITION}" if isinstance(x.value, tuple) else ""
        raise x.must_be(f"a column, or made from one, to be in a model{hint}")
    return math.isfinite(x.numbers().sum())


def _faulty_rows(x: Operand) -> Mask:
    """Return a mask of the rows where `x` is infinite, or undefined as `log(-1)` is."""
    faulty = x.missing() & (False if x.undefined is None else x.undefined)
    if isinstance(x.value, Factor):
        return faulty
    return np.asarray(faulty | np.isinf(np.atleast_2d(x.numbers())).any(axis=0))


def _describe_fault(x: Operand, row: int) -> str:
    """Return a clause such as "log(x) is infinite in row 3, where x is 0"."""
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
    """Return the recipe for a formula on a source, with its names checked and nothing learned."""
    return Recipe(formula, frozenset(), weights, subset, also_complete).reading(source)


def columns_used(expressions: Iterable[Expression], source: Source) -> list[str]:
    """Return the columns that the expressions read, refusing any unknown name or function."""
    names: dict[str, None] = {}
    for expression in expressions:
        require_known_functions(expression)
        for lag in lags_in([expression]):
            if not (source.has(lag.name) or lag.name in source.matrices):
                raise LeastwiseError(
                    f"{lag} needs to know when each row was measured. Put it in the formula of a "
                    'fit, and give time=, as in time="year". For a panel, give unit= too.'
                )
        for name in expression.names():
            if source.has(name) or name not in NAMED_CONSTANTS:
                require_column(name, source)
                parts = [matrix_column(name, x) for x in source.matrices.get(name, ())]
                names |= dict.fromkeys(parts or [name])
    return list(names)


def require_column(name: str, source: Source, where: str = "the data") -> None:
    """Refuse a name that is not a column. The source's advice is added unless it is a typo."""
    if not (source.answers_to(name) or name in source.matrices):
        error = unknown_column(name, source.names, where)
        is_typo = misspelt(name, source.names)
        raise error if is_typo else LeastwiseError(f"{error} {source.advice}".strip())
