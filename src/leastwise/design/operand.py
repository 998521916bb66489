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
from leastwise.formula.syntax import Expression, Name
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Matrix, Selector, Vector
from leastwise.support.errors import LeastwiseError

# This key is among the statistics of a model that release 0.1.0 saved. Such a model reads times as
# that release did: dates are those of UTC, and most functions of a time give a plain number.
FORMAT_1 = "times as in format 1"
BY_POSITION = "A vector is never matched to the rows by position, so add it to the data"
_NANOSECONDS = re.compile(r":\d\d\.\d{6}(\d{1,3})")  # the digits after the microseconds
_SINGLE_VALUE = "a single value here. To test for any of several, use %in%"


@dataclass(frozen=True, eq=False)
class Basis:
    """Several columns from one variable, such as `poly(x, 3)`."""

    columns: Matrix  # transposed, so that each column is a row of the array
    suffixes: Sequence[str]  # how the name of each column ends

    @classmethod
    def numbered(cls, columns: Matrix) -> "Basis":
        """Return a basis whose columns have the suffixes 1, 2, and so on."""
        return cls(columns, [str(number + 1) for number in range(len(columns))])

    def __getitem__(self, rows: Selector) -> "Basis":
        return Basis(self.columns[:, rows], self.suffixes)


Constants: TypeAlias = tuple[float | str | Times, ...]  # what c() makes; a date keeps its clock
Value: TypeAlias = Column | Basis | Constants | str | None  # a single number is a 0-d array
Learned: TypeAlias = Mapping[str, Sequence[Any]]  # frozen statistics, by keys such as "moments(x)"


@dataclass(eq=False, slots=True)
class Operand:
    """The value of an expression on one chunk, as the formula functions receive it.

    Each method converts the value to one form, or raises an error that names the expression. A
    *clock*, in these methods, is a `Times` that is used only for its unit and its time zone.
    """

    expression: Expression
    value: Value
    chunk: Chunk
    learned: Learned
    undefined: Mask | None = None  # the rows where arithmetic, and not the data, made a NaN
    # This is the operand before rows were dropped, where an error can still find a non-number.
    unfiltered: "Operand | None" = None

    def numbers(self) -> Vector:
        """Return the value as floats: one number, a vector, or a transposed matrix of columns."""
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
        """Return the value as one number for each row."""
        numbers = self.numbers()
        if numbers.ndim == 2 and len(numbers) == 1:
            return np.asarray(numbers[0])
        if isinstance(self.value, tuple):
            raise self.must_be(f"a column. {BY_POSITION}")
        if numbers.ndim != 1:
            raise self.must_be("one column, with a value for each row")
        return numbers

    def constants(self) -> Constants:
        """Return a constant's items as a tuple, which is empty for NULL. A column is refused."""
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
        """Return a constant's items as numbers, none of which may be missing.

        If `beside` is a column of times, dates are counted in its unit and zone, and not in their
        own.
        """
        items = self.constants()
        if isinstance(beside, Times):
            items = tuple(replace(self, value=items).times(beside).values)
        numbers = np.array([np.nan if isinstance(item, str) else float(item) for item in items])
        if np.isnan(numbers).any():
            raise self.must_be("numeric and not missing")
        return numbers

    def labels(self) -> list[str]:
        """Return a constant's items as text, spelled as the levels of a factor are."""
        return list(map(label_of, self.constants()))

    def number(self, beside: Value = None) -> float:
        """Return a constant as one finite number. A date is counted on the clock of `beside`."""
        numbers = self.constant_numbers(beside)
        if len(numbers) != 1 or not np.isfinite(numbers[0]):
            raise self.must_be("a single number")
        return float(numbers[0])

    def whole_number(self, role: str, least: int, most: int) -> int:
        """Return a constant as an integer from `least` to `most`. An error calls it the `role`."""
        number = self.number()
        if not (number.is_integer() and least <= number <= most):
            raise LeastwiseError(
                f"The {role} must be a whole number from {least} to the limit of {most:,}, "
                f"not {self.expression}."
            )
        return int(number)

    def factor(self) -> Factor:
        """Return a column as a factor, with a level for each distinct value."""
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
        """Return the value as a factor. A constant has one level, and one code for all rows."""
        if not self.is_constant:
            return self.factor()
        if len(self.labels()) != 1:
            raise self.must_be(_SINGLE_VALUE)
        return Factor(np.where(self.missing(), -1, 0), self.labels())

    def times(self, clock: Times) -> Times:
        """Return the value as times on a clock, from times, numbers in its unit, or ISO text."""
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
            finest = [_nanoseconds(text) for text in texts]
            remainders = np.nan_to_num(self.value.mapped(finest)) if any(finest) else None
            return replace(clock, values=with_remainders(self.value.mapped(values), remainders))
        return replace(clock, values=values.reshape(()))

    def comparable(self, constant: "Operand") -> Vector:
        """Return a constant as numbers that can be compared with this column.

        A time is put on the column's clock. A number is rounded to the column's precision, so that
        0.1 equals the 0.1 of a float32 column.
        """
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
        """Return a mask of the missing rows. A row of a matrix is missing if any entry is."""
        if isinstance(self.value, Factor):
            return is_missing(self.value)
        if self.value is None or isinstance(self.value, str | tuple):
            return np.array(False)
        absent = np.isnan(self.numbers())
        return np.asarray(absent.any(axis=0) if absent.ndim == 2 else absent)

    def in_rows(self, rows: Indices, chunk: Chunk) -> "Operand":
        """Return this column in only the selected `rows`. `chunk` must hold just those rows."""
        assert self.value is not None and not isinstance(self.value, str | tuple)
        name = self.expression.name if isinstance(self.expression, Name) else ""
        # The chunk already has these rows of a plain column, which need not be copied again.
        is_plain = self.value is self.chunk.columns.get(name)
        value = chunk.columns[name] if is_plain else self.value[rows]
        return Operand(self.expression, value, chunk, self.learned, unfiltered=self)

    def must_be(self, requirement: str) -> LeastwiseError:
        """Return the error that says what this expression must be."""
        return LeastwiseError(f"{self.expression} must be {requirement}.")


def _nanoseconds(text: str) -> int:
    """Return the nanoseconds after an ISO time's last microsecond, which Python's parser drops."""
    match = _NANOSECONDS.search(text)
    return int(match[1].ljust(3, "0")) if match else 0


def matrix_key(name: str) -> str:
    """Return the key of the statistic that lists the suffixes of a matrix column in the data."""
    return f"columns({name})"


def matrix_columns(name: str, learned: Learned) -> dict[str, str]:
    """Return the suffix of each column of the matrix `name`, or nothing if it is not a matrix."""
    return {matrix_column(name, x): x for x in learned.get(matrix_key(name), ())}


def is_true(option: Operand | None, default: bool = False) -> bool:
    """Return the truth of an optional argument, or `default` if it was not given."""
    return default if option is None else bool(option.number())


def elementwise(function: Callable[..., Any], *operands: Operand) -> Value:
    """Apply a NumPy function to the operands row by row.

    R would recycle a short vector along a column, but that is refused here. The result is a tuple
    if the operands are vectors of constants, and a `Basis` if one of them is.
    """
    arrays = [operand.numbers() for operand in operands]
    vectors = [x for x in operands if isinstance(x.value, tuple)]
    if vectors and not all(x.is_constant for x in operands):
        if any(len(x.constants()) != 1 for x in vectors):
            raise vectors[0].must_be(_SINGLE_VALUE)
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
    """Return `result` in the float type of the `sources`, from whose values it was picked.

    Values from float32 columns then stay float32, and still equal the constants that they were
    typed as. The result is unchanged if the columns differ in type, or if a constant would lose
    digits.
    """
    kinds = {getattr(x.value, "dtype", np.dtype(float)) for x in sources if not x.is_constant}
    if len(kinds) != 1 or not isinstance(result, np.ndarray):
        return result
    (kind,) = kinds
    constants = np.array([x.numbers().item() for x in sources if x.is_constant])
    as_typed = constants.astype(kind).astype(str).astype(float)  # 1e-300 would not survive
    is_exact = np.array_equal(as_typed, constants, equal_nan=True)
    return result.astype(kind, copy=False) if is_exact else result


def on_one_clock(operands: Sequence[Operand]) -> tuple[Times | None, Sequence[Operand]]:
    """Return a common unit and zone, and the operands with their times and text converted to it.

    The clock is that of the first date, or else of the first length of time. It is None, and
    nothing is converted, if no operand is a time.
    """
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
