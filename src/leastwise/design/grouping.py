"""Which group each row is in, and what the groups are called."""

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
from leastwise.support.errors import LeastwiseError, as_names

Cell: TypeAlias = tuple[Any, ...]  # a group, as a level or a number for each way of grouping
Ranks: TypeAlias = Mapping[tuple[int, str], SortKey]  # of levels that are not in alphabetical order


def ways_of(by: object, source: Source) -> list[Expression]:
    if by is None:
        return []
    ways = [Name(x) if source.has(x) else parse_expression(x) for x in as_names("by", by)]
    if not ways or len(set(ways)) < len(ways):
        raise LeastwiseError("by must name at least one column, and none of them twice.")
    for way in ways:
        require_known_functions(way)
        if not (isinstance(way, Chain) and way.operators[0] in ("&", "|", "%in%", "-")):
            remedy = f"Or write by={way.names()}. For the arithmetic, write I({way})."
            require_no_arithmetic("by", way, remedy)
    return ways


def cells_of(keys: Sequence[Ids]) -> list[Cell]:
    """Each group as a tuple of its keys. With no keys, there is one group."""
    values = [key.labels[key.codes].tolist() for key in keys]
    return list(zip(*values, strict=True)) if keys else [()]


def name_of(way: Expression) -> str:
    return way.name if isinstance(way, Name) else way.text


def columns_for_dot(formula: str | Formula, ways: list[Expression], source: Source) -> list[str]:
    """A column of `by` is constant in each model, and so is no predictor unless it is named."""
    if not ways or isinstance(formula, Formula):
        return source.names
    keys = {name_of(way) for way in ways}.difference(parse_sides(formula)[1].names())
    keys |= {name for name in source.names for x in keys if _is_respelled(x, name, source)}
    return [name for name in source.names if name not in keys]


def _is_respelled(written: str, name: str, source: Source) -> bool:
    return written.casefold() == name.casefold() and not source.has(written)


@dataclass(frozen=True)
class Grouping:
    """The expressions of `by`. Any statistic in them, as in `x > median(x)`, is of all the rows."""

    design: Design  # of no terms
    kinds: list[Value]  # the ways' values in no rows

    @classmethod
    def learned(cls, ways: Sequence[Expression], source: Source) -> "Grouping":
        recipe = recipe_for(Formula(None, ()), source, also_complete=tuple(ways))
        return cls.of(learn_design(recipe, source))

    @classmethod
    def of(cls, design: Design) -> "Grouping":
        ways, learned = design.recipe.also_complete, design.recipe.learned
        operands = evaluate(ways, design.schema(), learned)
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
        """The keys of the chunk's groups, each row's group, and the declared order of any levels.

        A row with a missing key is in the group −1.
        """
        if not self.ways:
            return [], np.zeros(chunk.size, np.intp), {}
        operands = evaluate(
            self.ways, self.design.in_fitted_units(chunk), self.design.recipe.learned
        )
        is_keyed = ~functools.reduce(np.logical_or, [x.missing() for x in operands])
        if not (is_whole := is_keyed.all()):
            operands = [x.in_rows(np.flatnonzero(is_keyed), chunk) for x in operands]
        ways = list(map(_ids, operands, self.kinds))
        cells = Ids.crossed(ways)
        codes = cells.codes if is_whole else np.full(chunk.size, -1)
        if not is_whole:
            codes[is_keyed] = cells.codes

        ranks = {
            (number, level): rank
            for number, x in enumerate(operands)
            if isinstance(x.value, Factor) and x.value.keys
            for level, rank in zip(x.value.levels, x.value.keys, strict=True)
        }
        return [way.of_cells(cells) for way in ways], codes, ranks

    def order(self, cells: list[Cell], ranks: Ranks) -> Indices:
        """By levels, as a factor would have them, with the first way varying slowest."""
        places = []
        for number, values in enumerate(zip(*cells, strict=True)):
            declared = {level: rank for (way, level), rank in ranks.items() if way == number}
            distinct = in_level_order(set(values), declared)
            place = dict(zip(distinct, range(len(distinct)), strict=True))
            places.append([place[x] for x in values])
        return np.lexsort(places[::-1]) if places else np.arange(len(cells))


@np.errstate(invalid="ignore")
def _ids(x: Operand, kind: Value) -> Ids:
    """As levels or as numbers, whichever the way was in the fit."""
    if isinstance(x.value, Factor) and isinstance(kind, Factor):
        return Ids.of(x, slice(None))
    if isinstance(x.value, Factor) and x.value.is_text and isinstance(kind, np.ndarray):
        ids = Ids.of(x, slice(None))  # a file holds long ids as text
        if all(map(is_number, ids.labels)):
            return Ids.joined([Ids(np.array(list(map(identity_of, ids.labels))), ids.codes)])
    ids = Ids.of(x, slice(None)) if len(x.vector()) else Ids(np.empty(0), np.empty(0, np.intp))
    labels = ids.labels + 0.0  # −0 is 0
    if isinstance(x.value, np.ndarray) and x.value.itemsize < 8:  # 0.2, not 0.200000002980232
        labels = np.where(
            labels % 1, labels.astype(x.value.dtype).astype(str).astype(float), labels
        )
    if isinstance(kind, Factor):
        labels = np.array([label_of(v) for v in _as_python(labels.tolist(), x.value)], object)
    return Ids(labels, ids.codes)


def _as_python(values: Sequence[Any], kind: Value) -> list[Any]:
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
    """Python's times stop at the microsecond, so a finer one goes by its text."""
    if identity.imag:
        return (
            clock.label(identity)
            if not clock.zone
            else f"{replace(clock, zone='UTC').label(identity)}+00:00"
        )
    return EPOCH.replace(tzinfo=dt.UTC if clock.zone else None) + dt.timedelta(
        seconds=identity.real
    )


@dataclass(frozen=True)
class Groups:
    """The groups of a fit, numbered in their order."""

    grouping: Grouping
    cells: list[Cell]

    def __len__(self) -> int:
        return len(self.cells)

    @functools.cached_property
    def keys(self) -> list[list[Any]]:
        """For each way, every group's value as the user knows it."""
        return list(map(_as_python, zip(*self.cells, strict=True), self.grouping.kinds))

    @functools.cached_property
    def labels(self) -> list[str]:
        """As in `cyl = 4, am = 0`."""
        names = map(name_of, self.grouping.ways)
        parts = (
            [f"{name} = {x if type(x) in (str, int) else label_of(x)}" for x in v]
            for name, v in zip(names, self.keys, strict=True)
        )
        return list(map(", ".join, zip(*parts, strict=True))) or [""]

    def key(self, group: int) -> "GroupKey":
        return GroupKey(self.grouping, self.cells[group])

    def find(self, chunk: Chunk, unknown: int = -1) -> Indices:
        """Each row's group: -1 if a key is missing, and `unknown` if it is none of these."""
        keys, codes, _ = self.grouping.split(chunk)
        cells = cells_of(keys)
        found = np.array([*(self._numbers.get(cell, unknown) for cell in cells), -1])
        return cast(Indices, found[codes])

    @functools.cached_property
    def _numbers(self) -> dict[Cell, int]:
        return dict(zip(self.cells, range(len(self)), strict=True))


@dataclass(frozen=True)
class GroupKey:
    """The group that a model is of, so that it can find its own rows in any data."""

    grouping: Grouping
    cell: Cell

    def __str__(self) -> str:
        return Groups(self.grouping, [self.cell]).labels[0]

    def chooses(self, chunk: Chunk) -> Mask:
        return np.asarray(Groups(self.grouping, [self.cell]).find(chunk) == 0)

    def rows_in(self, source: Source) -> Source:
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
        """A file must be read with the keys that were text as text."""
        texts = {x for x in self.cell if isinstance(x, str)}
        return dict.fromkeys(self.grouping.design.text_levels(), texts)
