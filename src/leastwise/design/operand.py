"""An evaluated piece of a formula, and the forms in which a function can ask for it."""

import datetime as dt
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Column, Factor, Logical, is_missing, label_of
from leastwise.data.sources.frames import matrix_column
from leastwise.data.sources.long_numbers import (
    identities,
    may_have_merged,
    remainders_of,
    with_remainders,
)
from leastwise.data.sources.times import Times
from leastwise.design.stray_cells import NotNumericError, first_stray_cell
from leastwise.formula.syntax import Expression
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Matrix, Selector, Vector
from leastwise.support.errors import LeastwiseError

# Among the statistics of a model from release 0.1.0, which goes on reading times as that did:
# their dates are those of UTC, and nearly all that is computed from them is a plain number.
FORMAT_1 = "times as in format 1"
BY_POSITION = "A vector is never matched to the rows by position, so add it to the data"
_NANOSECONDS = re.compile(r":\d\d\.\d{6}(\d{1,3})")
_SINGLE = "a single value here. To test for any of several, use %in%"


@dataclass(frozen=True, eq=False)
class Basis:
    """Several columns from one variable, such as `poly(x, 3)`."""

    columns: Matrix  # a row for each
    suffixes: Sequence[str]

    @classmethod
    def numbered(cls, columns: Matrix) -> "Basis":
        return cls(columns, [str(number + 1) for number in range(len(columns))])

    def __getitem__(self, rows: Selector) -> "Basis":
        return Basis(self.columns[:, rows], self.suffixes)


Constants: TypeAlias = tuple[float | str | Times, ...]  # what c() makes; a date keeps its clock
Value: TypeAlias = Column | Basis | Constants | str | None  # a single number is a 0-d array
Learned: TypeAlias = Mapping[str, Sequence[Any]]  # statistics frozen at the fit, by description


@dataclass(eq=False, slots=True)
class Operand:
    expression: Expression
    value: Value
    chunk: Chunk
    learned: Learned
    undefined: Mask | None = None  # rows where arithmetic, not the data, made a NaN
    unfiltered: "Operand | None" = None  # a stray cell may lie in a row that was dropped

    def numbers(self) -> Vector:
        """As numbers of any shape."""
        match self.value:
            case np.ndarray():
                return self.value.astype(float, copy=False)
            case Logical() | Times():
                return self.value.values
            case Basis():
                return self.value.columns
            case Factor() if is_missing(self.value).all():
                return np.full(len(self.value.codes), np.nan)
            case Factor() if self.value.is_text:
                whole = self.unfiltered or self
                raise first_stray_cell(self.expression, whole.factor(), whole.chunk)
            case Factor():
                raise self.must_be("numeric, not a factor")
            case tuple() if not any(isinstance(item, str | Times) for item in self.value):
                return np.array(self.value, float)
        raise self.must_be("numeric")

    def vector(self) -> Vector:
        """As one number for each row."""
        numbers = self.numbers()
        if numbers.ndim == 2 and len(numbers) == 1:
            return np.asarray(numbers[0])
        if isinstance(self.value, tuple):
            raise self.must_be(f"a column. {BY_POSITION}")
        if numbers.ndim != 1:
            raise self.must_be("one column, with a value for each row")
        return numbers

    def constants(self) -> Constants:
        if isinstance(self.value, tuple):
            return self.value
        if isinstance(self.value, str):
            return (self.value,)
        if self.value is None:
            return ()
        if not self.is_constant:
            raise self.must_be("a constant here, not a column")
        number = float(self.numbers())
        if isinstance(self.value, Times) and not (self.value.is_span or np.isnan(number)):
            return (number if FORMAT_1 in self.learned else self.value,)
        is_truth = isinstance(self.value, Logical) and not np.isnan(number)
        return (bool(number) if is_truth else number,)

    def constant_numbers(self, beside: Value = None) -> Vector:
        """Dates count on the clock of the times that they stand `beside`, or else on their own."""
        items = self.constants()
        if isinstance(beside, Times):
            items = tuple(replace(self, value=items).times(beside).values)
        numbers = np.array([np.nan if isinstance(item, str) else float(item) for item in items])
        if np.isnan(numbers).any():
            raise self.must_be("numeric and not missing")
        return numbers

    def labels(self) -> list[str]:
        """The constants, spelled as levels are."""
        return list(map(label_of, self.constants()))

    def number(self, beside: Value = None) -> float:
        numbers = self.constant_numbers(beside)
        if len(numbers) != 1 or not np.isfinite(numbers[0]):
            raise self.must_be("a single number")
        return float(numbers[0])

    def whole_number(self, role: str, least: int, most: int) -> int:
        number = self.number()
        if not (number.is_integer() and least <= number <= most):
            raise LeastwiseError(
                f"The {role} must be a whole number from {least} to the limit of {most:,}, "
                f"not {self.expression}."
            )
        return int(number)

    def factor(self) -> Factor:
        """As categories, with a level for each distinct value."""
        if isinstance(self.value, Factor):
            return self.value
        if self.is_constant:
            raise self.must_be(f"a column. {BY_POSITION}")
        values = self.vector()
        if isinstance(self.value, Logical):
            return Factor.declared(np.nan_to_num(values, nan=-1).astype(np.intp), ["FALSE", "TRUE"])
        distinct = np.unique(identities(values)[~np.isnan(values)])
        if len(distinct) > limits.MODEL_COLUMNS:
            raise too_many_levels(self.expression, len(distinct))
        if may_have_merged(distinct if remainders_of(values) is None else values):
            raise self.must_be("text to serve as a factor: its numbers are too long to tell apart")
        if isinstance(self.value, Times) and not self.value.is_span:
            return Factor.of_numbers(values, self.value.label)
        return Factor.of_numbers(self.value if isinstance(self.value, np.ndarray) else values)

    def text(self) -> Factor:
        """As categories, where a constant is one level with one code for all rows."""
        if not self.is_constant:
            return self.factor()
        if len(self.labels()) != 1:
            raise self.must_be(_SINGLE)
        return Factor(np.where(self.missing(), -1, 0), self.labels())

    def times(self, clock: Times) -> Times:
        """As times on the given clock, from times, from numbers in its unit, or from ISO text."""
        if FORMAT_1 in self.learned:
            clock = replace(clock, zone="UTC")
        if isinstance(self.value, Times):
            return self.value.on_clock_of(clock)
        if isinstance(self.value, tuple):
            items = (x if isinstance(x, str | Times) else np.array(x) for x in self.value)
            each = [float(replace(self, value=item).times(clock)) for item in items]
            return replace(clock, values=np.array(each))
        if not isinstance(self.value, Factor | str):
            return replace(clock, values=self.numbers())
        texts = self.value.levels if isinstance(self.value, Factor) else self.labels()
        try:
            moments = list(map(dt.datetime.fromisoformat, texts))
        except ValueError as error:
            raise self.must_be(f"dates written like 2024-01-31 ({error})") from None
        values = clock.counted(moments, self.expression)
        if isinstance(self.value, Factor):
            finest = [
                int(x[1].ljust(3, "0")) if (x := _NANOSECONDS.search(t)) else 0 for t in texts
            ]
            remainders = np.nan_to_num(self.value.mapped(finest)) if any(finest) else None
            return replace(clock, values=with_remainders(self.value.mapped(values), remainders))
        return replace(clock, values=values.reshape(()))

    def comparable(self, constant: "Operand") -> Vector:
        """A constant in this column's own terms: on its clock, or rounded as its float32 is."""
        if isinstance(self.value, Times):
            return constant.times(self.value).values
        if isinstance(self.value, np.ndarray) and constant.is_constant:
            return constant.numbers().astype(self.value.dtype).astype(float)
        return constant.numbers()

    @property
    def is_constant(self) -> bool:
        if isinstance(self.value, Factor | Basis):
            return False
        return self.value is None or isinstance(self.value, str | tuple) or self.numbers().ndim == 0

    def missing(self) -> Mask:
        if isinstance(self.value, Factor):
            return is_missing(self.value)
        if self.value is None or isinstance(self.value, str | tuple):
            return np.array(False)
        absent = np.isnan(self.numbers())
        return np.asarray(absent.any(axis=0) if absent.ndim == 2 else absent)

    def in_rows(self, rows: Indices, chunk: Chunk) -> "Operand":
        """A column in some of its rows, which make up `chunk`."""
        assert self.value is not None and not isinstance(self.value, str | tuple)
        return Operand(self.expression, self.value[rows], chunk, self.learned, unfiltered=self)

    def must_be(self, requirement: str) -> LeastwiseError:
        return LeastwiseError(f"{self.expression} must be {requirement}.")


def matrix_key(name: str) -> str:
    """Where the statistics keep the suffixes of a matrix that the data has as one column."""
    return f"columns({name})"


def matrix_columns(name: str, learned: Learned) -> dict[str, str]:
    """Each column of such a matrix, with its suffix. Empty for any other name."""
    return {matrix_column(name, x): x for x in learned.get(matrix_key(name), ())}


def is_true(option: Operand | None, default: bool = False) -> bool:
    return default if option is None else bool(option.number())


def elementwise(function: Callable[..., Any], *operands: Operand) -> Value:
    """Apply a NumPy function row by row. R would recycle a short vector; that is refused."""
    arrays = [operand.numbers() for operand in operands]
    vectors = [x for x in operands if isinstance(x.value, tuple)]
    if vectors and not all(x.is_constant for x in operands):
        if any(len(x.constants()) != 1 for x in vectors):
            raise vectors[0].must_be(_SINGLE)
        vectors = []
    try:
        result = np.asarray(function(*arrays), float)
    except ValueError:
        raise LeastwiseError(
            f"{operands[0].expression} and {operands[-1].expression} differ in size."
        ) from None
    if vectors:
        return tuple(result.tolist())
    bases = (x.value for x in operands if isinstance(x.value, Basis))
    suffixes = next((x.suffixes for x in bases if len(x.suffixes) == len(result)), None)
    return Basis(result, suffixes) if suffixes else result


def as_stored(result: Value, *sources: Operand) -> Value:
    """Values picked from float32 columns stay float32, and so still compare as they were typed."""
    kinds = {getattr(x.value, "dtype", np.dtype(float)) for x in sources if not x.is_constant}
    if len(kinds) != 1 or not isinstance(result, np.ndarray):
        return result
    (kind,) = kinds
    constants = np.array([x.numbers().item() for x in sources if x.is_constant])
    as_typed = constants.astype(kind).astype(str).astype(float)  # 1e-300 would not survive
    is_exact = np.array_equal(as_typed, constants, equal_nan=True)
    return result.astype(kind, copy=False) if is_exact else result


def on_one_clock(operands: Sequence[Operand]) -> tuple[Times | None, Sequence[Operand]]:
    """The clock of the first date or else length of time among them, and all on that clock."""
    times = [x.value for x in operands if isinstance(x.value, Times)]
    if not times:
        return None, operands
    clock = min(times, key=lambda each: each.is_span)
    return clock, [
        replace(x, value=x.times(clock)) if isinstance(x.value, Times | str) else x
        for x in operands
    ]


def too_many_levels(variable: Expression, count: int) -> LeastwiseError:
    return NotNumericError(
        f"{variable} has at least {count:,} levels, and a model is limited to "
        f"{limits.MODEL_COLUMNS:,} columns. If it is an ID, leave it out of the formula, "
        f"or absorb its effects by ending the formula with | {'^'.join(variable.names())}.",
        variable.names(),
    )
