"""The groups of `by=`: which group each row is in, and what the groups are called.

A *way* is one grouping expression, such as `cyl` in `by=["cyl", "am"]`. A row's value in a way is
its *key*, and a *cell* is the tuple of keys that identifies one group.
"""

import datetime as dt
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor, Logical, SortKey, label_of
from leastwise.data.sources.long_numbers import identity_of, whole_number
from leastwise.data.sources.parts import RowsWhere
from leastwise.data.sources.source import Source
from leastwise.data.sources.spelling import is_number
from leastwise.data.sources.times import EPOCH, Times
from leastwise.design.collation import in_level_order
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.id_variables import require_no_arithmetic
from leastwise.design.ids import Ids
from leastwise.design.learn import learn_design
from leastwise.design.operand import Operand, Value
from leastwise.design.recipe import recipe_for
from leastwise.design.unknown import require_known_functions
from leastwise.formula.formula import Formula
from leastwise.formula.parser import parse_expression, parse_sides
from leastwise.formula.syntax import Chain, Expression, Name
from leastwise.support.arrays import Indices, Mask
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, as_names

Cell: TypeAlias = tuple[Any, ...]  # a level or a number for each way
# The sort keys of levels that have a declared order, by the number of the way and the level.
Ranks: TypeAlias = Mapping[tuple[int, str], SortKey]


def parse_by(by: object, source: Source) -> list[Expression]:
    """Return the expressions of the user's `by`, each of which is a column's name or is parsed."""
    if by is None:
        return []
    ways = [Name(x) if source.has(x) else parse_expression(x) for x in as_names("by", by)]
    if not ways or len(set(ways)) < len(ways):
        raise LeastwiseError("by must name at least one column, and none of them twice.")
    for way in ways:
        require_known_functions(way)
        # A condition or a difference of columns is a plausible group, whereas a product is not.
        if not (isinstance(way, Chain) and way.operators[0] in ("&", "|", "%in%", "-")):
            remedy = f"Or write by={way.names()}. For the arithmetic, write I({way})."
            require_no_arithmetic("by", way, remedy)
    return ways


def cells_of(keys: Sequence[Ids]) -> list[Cell]:
    """Return each group's tuple of keys, from the groups' ids in each way.

    With no ways there is one group, whose tuple is empty.
    """
    values = [key.labels[key.codes].tolist() for key in keys]
    return list(zip(*values, strict=True)) if keys else [()]


def name_of(way: Expression) -> str:
    """Return the name of a way in tables and labels, where a column needs no backticks."""
    return way.name if isinstance(way, Name) else way.text


def columns_for_dot(formula: str | Formula, ways: list[Expression], source: Source) -> list[str]:
    """Return the columns that a dot in the formula may stand for.

    A column of `by` is constant within each group, so it is left out unless the formula's right
    side names it.
    """
    if not ways or isinstance(formula, Formula):
        return source.names
    keys = {name_of(way) for way in ways}.difference(parse_sides(formula)[1].names())
    keys |= {name for name in source.names for x in keys if _is_respelled(x, name, source)}
    return [name for name in source.names if name not in keys]


def _is_respelled(written: str, name: str, source: Source) -> bool:
    """Whether `written` is not itself a column, but is the column `name` in another case."""
    return written.casefold() == name.casefold() and not source.has(written)


@dataclass(frozen=True)
class Grouping:
    """The expressions of `by`, ready to be evaluated on any chunk.

    A statistic in them, as in `x > median(x)`, is learned from all the rows.
    """

    design: Design  # it has no terms, and holds the ways in `recipe.also_complete`
    kinds: list[Value]  # each way's value on a chunk of no rows, which shows its type

    @classmethod
    def learned(cls, ways: Sequence[Expression], source: Source) -> "Grouping":
        """Return the grouping by these ways, after learning any statistics in them."""
        recipe = recipe_for(Formula(None, ()), source, also_complete=tuple(ways))
        return cls.of(learn_design(recipe, source))

    @classmethod
    def of(cls, design: Design) -> "Grouping":
        """Return the grouping whose ways and statistics a design already holds."""
        operands = evaluate(design.recipe.also_complete, design.schema(), design.recipe.learned)
        for x in operands:
            if x.is_constant:
                raise x.must_be("a column, or made from one, to define groups")
        return cls(design, [x.value for x in operands])

    @property
    def ways(self) -> Sequence[Expression]:
        return self.design.recipe.also_complete

    @property
    def columns(self) -> list[str]:
        return self.design.recipe.columns_of(self.ways)

    def split(self, chunk: Chunk) -> tuple[list[Ids], Indices, Ranks]:
        """Find the groups that occur in a chunk.

        The three results are the groups' keys in each way, the number of each row's group, and the
        declared order of any levels. A row with a missing key has the number −1.
        """
        if not self.ways:
            return [], np.zeros(chunk.size, np.intp), {}
        keys = self.design.in_fitted_units(chunk)
        operands = evaluate(self.ways, keys, self.design.recipe.learned)
        is_keyed = ~functools.reduce(np.logical_or, [x.missing() for x in operands])
        are_all_keyed = is_keyed.all()
        if not are_all_keyed:
            rows = np.flatnonzero(is_keyed)
            keyed = keys.narrowed(self.columns)[rows]
            operands = [x.in_rows(rows, keyed) for x in operands]
        ways = list(map(_ids_as_in_fit, operands, self.kinds))
        cells = Ids.crossed(ways)
        if are_all_keyed:
            codes = cells.codes
        else:
            codes = np.full(chunk.size, -1)
            codes[is_keyed] = cells.codes

        ranks = {
            (number, level): rank
            for number, x in enumerate(operands)
            if isinstance(x.value, Factor) and x.value.keys
            for level, rank in zip(x.value.levels, x.value.keys, strict=True)
        }
        return [way.of_cells(cells) for way in ways], codes, ranks

    def order(self, cells: list[Cell], ranks: Ranks) -> Indices:
        """Return the permutation that sorts cells in level order, with the first way slowest."""
        places = []
        for number, values in enumerate(zip(*cells, strict=True)):
            declared = {level: rank for (way, level), rank in ranks.items() if way == number}
            distinct = in_level_order(set(values), declared)
            place = dict(zip(distinct, range(len(distinct)), strict=True))
            places.append([place[x] for x in values])
        return np.lexsort(places[::-1]) if places else np.arange(len(cells))


@np.errstate(invalid="ignore")
def _ids_as_in_fit(x: Operand, kind: Value) -> Ids:
    """Return the ids of one way, as levels or as numbers, whichever its `kind` was in the fit."""
    if isinstance(x.value, Factor) and isinstance(kind, Factor):
        return Ids.of(x, slice(None))
    if isinstance(x.value, Factor) and x.value.is_text and isinstance(kind, np.ndarray):
        ids = Ids.of(x, slice(None))  # a file holds long ids as text
        if all(map(is_number, ids.labels)):
            return Ids.joined([Ids(np.array(list(map(identity_of, ids.labels))), ids.codes)])
    ids = Ids.of(x, slice(None)) if len(x.vector()) else Ids(np.empty(0), np.empty(0, np.intp))
    labels = ids.labels + 0.0  # −0 is 0
    if isinstance(x.value, np.ndarray) and x.value.itemsize < 8:
        # A float32 is labelled as it was typed: 0.2, not 0.200000002980232.
        labels = np.where(
            labels % 1, labels.astype(x.value.dtype).astype(str).astype(float), labels
        )
    if isinstance(kind, Factor):
        labels = np.array([label_of(v) for v in _as_python(labels.tolist(), x.value)], object)
    return Ids(labels, ids.codes)


def _as_python(values: Sequence[Any], kind: Value) -> list[Any]:
    """Return the keys of one way as Python values of its `kind`, such as dates or integers."""
    match kind:
        case Factor():
            return list(values)
        case Logical():
            return list(map(bool, values))
        case Times(is_span=True):
            return [dt.timedelta(**{kind.unit: x}) for x in values]
        case Times(unit="days"):
            return [EPOCH.date() + dt.timedelta(days=x) for x in values]
        case Times():
            return [_instant(x, kind) for x in values]
    are_whole = all(float(x.real).is_integer() for x in values)
    return list(map(whole_number, values) if are_whole else values)


def _instant(identity: complex, clock: Times) -> dt.datetime | str:
    """Return a time as a datetime, or as text if it is finer than Python's microseconds.

    The real part of `identity` is the seconds since 1970. Its imaginary part is any nanoseconds
    that a float cannot hold.
    """
    if identity.imag and clock.zone:
        return f"{replace(clock, zone='UTC').label(identity)}+00:00"
    if identity.imag:
        return clock.label(identity)
    epoch = EPOCH.replace(tzinfo=dt.UTC if clock.zone else None)
    return epoch + dt.timedelta(seconds=identity.real)


@dataclass(frozen=True)
class Groups:
    """The groups of a fit, numbered in their order."""

    grouping: Grouping
    cells: list[Cell]

    def __len__(self) -> int:
        return len(self.cells)

    @cached_property
    def keys(self) -> list[list[Any]]:
        """For each way, every group's value as the user knows it."""
        return list(map(_as_python, zip(*self.cells, strict=True), self.grouping.kinds))

    @cached_property
    def labels(self) -> list[str]:
        """The label of each group, such as `cyl = 4, am = 0`."""
        parts_by_way = []
        for way, keys in zip(self.grouping.ways, self.keys, strict=True):
            name = name_of(way)
            texts = (key if type(key) in (str, int) else label_of(key) for key in keys)
            parts_by_way.append([f"{name} = {text}" for text in texts])
        return [", ".join(parts) for parts in zip(*parts_by_way, strict=True)] or [""]

    def key(self, group: int) -> "GroupKey":
        return GroupKey(self.grouping, self.cells[group])

    def find(self, chunk: Chunk, unknown: int = -1) -> Indices:
        """Return each row's group: −1 if a key is missing, and `unknown` if the group is new."""
        keys, codes, _ = self.grouping.split(chunk)
        cells = cells_of(keys)
        numbers = [self._group_numbers.get(cell, unknown) for cell in cells]
        found = np.array([*numbers, -1])  # the code −1 picks the last item
        return cast(Indices, found[codes])

    @cached_property
    def _group_numbers(self) -> dict[Cell, int]:
        return dict(zip(self.cells, range(len(self)), strict=True))


@dataclass(frozen=True)
class GroupKey:
    """The group to which a model was fitted, by which it can find its own rows in any data."""

    grouping: Grouping
    cell: Cell

    def __str__(self) -> str:
        return Groups(self.grouping, [self.cell]).labels[0]

    def chooses(self, chunk: Chunk) -> Mask:
        """Return a mask of the chunk's rows that are in this group."""
        return np.asarray(Groups(self.grouping, [self.cell]).find(chunk) == 0)

    def rows_in(self, source: Source) -> Source:
        """Return a source of only those rows that are in this group."""
        design = self.grouping.design
        for name in self.grouping.columns:
            if not source.answers_to(name):
                raise LeastwiseError(
                    f"This is the model of the group {self}, and the data has no column '{name}'. "
                    "To fit all its rows, use lw.lm(fit.formula, data)."
                )
        source = source.for_prediction(self._text_levels(), None)
        design.require_same_kinds(source.schema(self.grouping.columns))
        return RowsWhere(source, self.grouping.columns, self.chooses)

    def _text_levels(self) -> dict[str, set[str]]:
        """Map each column of text to this group's text keys, so that a file reads it as text."""
        texts = {x for x in self.cell if isinstance(x, str)}
        return dict.fromkeys(self.grouping.design.text_levels(), texts)
