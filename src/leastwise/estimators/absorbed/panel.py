"""The rows of a panel, coded by level, without those that are alone in a level."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import CHUNK_ROWS, Merge, T, add_each, merge_each
from leastwise.design.design import Design
from leastwise.design.effect_levels import EffectLevels, ids_of
from leastwise.design.ids import Ids
from leastwise.design.level_pass import no_rows_error
from leastwise.design.matrix import ModelMatrix
from leastwise.estimators.absorbed.coded_rows import codes_in, with_levels
from leastwise.fitting.cross_products import WrittenColumns
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.problem import Encoder, Problem
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import NoRowsError

_HELD_ROWS = 2**23  # so many rows of a frame keep their codes from pass to pass


@dataclass(frozen=True)
class _Rows:
    matrix: ModelMatrix
    ids: list[list[Ids]]  # by effect and variable

    @classmethod
    def of(cls, design: Design, encode: Encoder, chunk: Chunk) -> "_Rows":
        matrix, learned = encode(chunk).without_zero_weights(), design.recipe.learned
        return cls(matrix, [ids_of(x, matrix.chunk, learned) for x in design.formula.absorbed])


@dataclass(frozen=True)
class _Shift:
    """Near the means of the columns, as the first rows show them."""

    values: Vector | None

    def merge(self, other: "_Shift") -> "_Shift":
        return other if self.values is None else self


class Panel:
    """Making one takes a pass, and another if several effects have levels of one row."""

    def __init__(self, problem: Problem) -> None:
        design, source = self.design, self.source = problem.design, problem.source
        self._rows_of = functools.partial(_Rows.of, design, problem.encoder)
        self._held: list[_Rows] | None = None
        if source.in_memory and source.count() <= _HELD_ROWS:
            self._held = list(source.map(self._rows_of, *self._reading))
        shift, *counted = self._reduce(_count_levels, merge_each)
        if shift.values is None:
            raise no_rows_error(design.recipe, source)
        self.shift: Vector = shift.values
        found = [each.total() for each in counted]
        self._order = sorted(range(len(found)), key=lambda k: -found[k][1].size)
        self.levels = [EffectLevels(design.formula.absorbed[k], found[k][0]) for k in self._order]
        counts = [found[k][1][0].astype(np.intp) for k in self._order]
        before = int(counts[0].sum())
        self._coded: list[ModelMatrix] = []
        if any(each.min() == 1 for each in counts):
            self._drop_singletons(counts)
        self.count, self.singletons = int(counts[0].sum()), before - int(counts[0].sum())
        if not self.count:
            raise NoRowsError(
                "No rows are left to fit: once those alone in a level of an absorbed effect are "
                "dropped, so are all the others. Is one of the effects an ID for each row?"
            )

    def reduce(self, task: Callable[[ModelMatrix], T], merge: Merge[T]) -> T:
        levels, order = self.levels, self._order

        def coded(rows: _Rows) -> ModelMatrix:
            return with_levels(rows.matrix, levels, [rows.ids[k] for k in order])

        if self._held is None:
            return self._reduce(lambda rows: task(coded(rows)), merge)
        self._coded = self._coded or list(map(coded, self._held))
        return functools.reduce(merge, map(task, self._coded))

    def _reduce(self, task: Callable[[_Rows], T], merge: Merge[T]) -> T:
        if self._held is not None:
            return functools.reduce(merge, map(task, self._held))
        rows_of = self._rows_of
        return self.source.reduce(lambda chunk: task(rows_of(chunk)), merge, *self._reading)

    @property
    def _reading(self) -> tuple[list[str], int]:
        """Each chunk costs a sum for every level, so chunks are long if they are narrow."""
        return self.design.recipe.columns, min(4 * CHUNK_ROWS, 2**24 // (self.design.width + 2))

    def _drop_singletons(self, counts: list[Any]) -> None:
        if len(counts) == 1:
            counts[0][counts[0] == 1] = 0
        else:
            sizes = [len(each) for each in counts]
            _peel(counts, self.reduce(functools.partial(_partner_sums, sizes), add_each))
        alive: list[Mask] = [each > 0 for each in counts]
        self.levels, self._coded = list(map(EffectLevels.only, self.levels, alive)), []


def _count_levels(rows: _Rows) -> list[Any]:
    matrix, counted = rows.matrix, []
    for variables in rows.ids:
        cells = Ids.crossed(variables)
        counts = np.bincount(cells.codes, minlength=cells.count).astype(float)
        counted.append(GroupSums.of(variables, cells, counts[None]))
    return [_Shift(WrittenColumns(matrix, matrix.terms).shift if matrix.size else None), *counted]


def _partner_sums(sizes: Sequence[int], matrix: ModelMatrix) -> list[Any]:
    """For each level, the sums of its rows' codes in every effect. They reveal a lone row."""
    codes = codes_in(matrix)
    sums = [np.zeros((len(codes), size), np.int64) for size in sizes]
    for own, at in zip(sums, codes, strict=True):
        for total, values in zip(own, codes, strict=True):
            np.add.at(total, at, values)
    return sums


def _peel(counts: list[Any], partners: list[Any]) -> None:
    """Take lone rows from the counts. Each may leave another alone, and none needs a new pass."""
    lone = [np.flatnonzero(each == 1) for each in counts]
    while any(map(len, lone)):
        for k, levels in enumerate(lone):
            rows, lone[k] = partners[k][:, levels[counts[k][levels] == 1]], levels[:0]
            for j, at in enumerate(rows):
                np.subtract.at(counts[j], at, 1)
                np.subtract.at(partners[j].T, at, rows.T)
                lone[j] = np.union1d(lone[j], at[counts[j][at] == 1])
