"""The rows of a panel, coded by their levels in the absorbed effects, without the singletons.

A singleton is a row that is alone in a level. That level's effect fits it exactly, so it says
nothing about the slopes. Dropping one singleton may leave another row alone in another effect.
"""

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
from leastwise.estimators.absorbed.sparse_columns import sparse_columns_of
from leastwise.fitting.cross_products import WrittenColumns
from leastwise.fitting.group_sums import GroupSums
from leastwise.fitting.problem import Encoder, Problem
from leastwise.support import limits
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import LeastwiseError, NoRowsError
from leastwise.support.threads import in_threads

_HELD_ROWS = 2**23  # data in memory with up to this many rows are encoded once, for all passes


@dataclass(frozen=True)
class _Rows:
    """A chunk's rows of positive weight, with their values of the absorbed variables."""

    matrix: ModelMatrix
    ids: list[list[Ids]]  # by effect and variable

    @classmethod
    def of(cls, design: Design, encode: Encoder, chunk: Chunk) -> "_Rows":
        matrix = encode(chunk).without_zero_weights()
        learned = design.recipe.learned
        return cls(matrix, [ids_of(x, matrix.chunk, learned) for x in design.formula.absorbed])


@dataclass(frozen=True)
class _Shift:
    """Values near the means of the columns, which are subtracted so that offsets cost no digits.

    They come from the first chunk that has rows, and are None for a chunk that has none.
    """

    values: Vector | None

    def merge(self, other: "_Shift") -> "_Shift":
        return other if self.values is None else self


class Panel:
    """The rows that a model with absorbed effects is fitted to, and the levels of those effects.

    Making a panel takes one pass, and a second if there are several effects and any singleton.

    Attributes:
        levels: The levels of each effect, with the effect that has the most levels first.
        shift: Values near the means of `[1, X, y]`, with 0 for the constant and large factors.
        count: The number of rows that are fitted.
        all_rows: The number of complete rows of positive weight, before any were dropped.
        singletons: The number of rows that were dropped as alone in a level.
    """

    def __init__(self, problem: Problem) -> None:
        design, source = problem.design, problem.source
        self.design, self.source = design, source
        self._rows_of = functools.partial(_Rows.of, design, problem.encoder)
        self._held: list[_Rows] | None = None
        if source.in_memory and source.count() <= _HELD_ROWS:
            self._held = list(source.map(self._rows_of, *self._reading))
        shift, *counted = self._reduce(_count_levels, merge_each)
        if shift.values is None:
            raise no_rows_error(design.recipe, source)
        self.shift: Vector = shift.values
        self.shift[sparse_columns_of(design.terms)] = 0  # any other shift would fill them

        ids, row_counts = zip(*(each.total() for each in counted), strict=True)
        # The solver eliminates the first effect exactly, so the largest one goes first.
        self._order = sorted(range(len(ids)), key=lambda k: -row_counts[k].size)
        self.levels = [EffectLevels(design.formula.absorbed[k], ids[k]) for k in self._order]
        counts = [row_counts[k][0].astype(np.intp) for k in self._order]

        self.all_rows = int(counts[0].sum())
        self._coded: list[ModelMatrix] = []
        if any(each.min() == 1 for each in counts):
            self._drop_singletons(counts)
        self.count = int(counts[0].sum())
        self.singletons = self.all_rows - self.count
        if not self.count:
            raise NoRowsError(
                "No rows are left to fit: once those alone in a level of an absorbed effect are "
                "dropped, so are all the others. Is one of the effects an ID for each row?"
            )

    @property
    def sizes(self) -> list[int]:
        """The number of levels of each effect."""
        return [levels.count for levels in self.levels]

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def require_room(self) -> None:
        """Refuse a panel whose sums by level would take too much memory."""
        if sum(self.sizes) * len(self.shift) > limits.ABSORBED_CELLS:
            raise LeastwiseError(
                f"{sum(self.sizes):,} absorbed levels and {self.design.width:,} columns are too "
                f"many: their product is limited to {limits.ABSORBED_CELLS:,}. Move a large factor "
                "after the |."
            )

    def keep_levels(self, is_kept: Sequence[Mask]) -> None:
        """Forget the other levels of each effect. Later passes leave out their rows."""
        self.levels = list(map(EffectLevels.only, self.levels, is_kept))
        self._coded = []  # the codes have changed

    def reduce(self, task: Callable[[ModelMatrix], T], merge: Merge[T]) -> T:
        """Call `task` on each chunk's matrix, coded by level, and merge the results."""
        levels, order = self.levels, self._order

        def coded(rows: _Rows) -> ModelMatrix:
            return with_levels(rows.matrix, levels, [rows.ids[k] for k in order])

        if self._held is None:
            return self._reduce(lambda rows: task(coded(rows)), merge)
        self._coded = self._coded or list(in_threads(coded, self._held))
        return functools.reduce(merge, in_threads(task, self._coded))

    def _reduce(self, task: Callable[[_Rows], T], merge: Merge[T]) -> T:
        """Call `task` on each chunk's rows before they are coded, and merge the results."""
        if self._held is not None:
            return functools.reduce(merge, in_threads(task, self._held))
        rows_of = self._rows_of  # the task may go to other machines, so it must not hold `self`
        return self.source.reduce(lambda chunk: task(rows_of(chunk)), merge, *self._reading)

    @property
    def _reading(self) -> tuple[list[str], int]:
        """The columns to read, and the most rows in a chunk.

        Each chunk costs a sum for every level, so chunks are as long as their width allows.
        """
        return self.design.recipe.columns, min(4 * CHUNK_ROWS, 2**24 // (self.design.width + 2))

    def _drop_singletons(self, counts: list[Any]) -> None:
        """Subtract the singletons from the `counts` in place, and forget the emptied levels.

        `counts` has the number of rows in every level, for each effect.
        """
        if len(counts) == 1:
            counts[0][counts[0] == 1] = 0
        else:
            sizes = [len(each) for each in counts]
            code_sums = self.reduce(functools.partial(_code_sums, sizes), add_each)
            _peel_singletons(counts, code_sums)
        self.keep_levels([each > 0 for each in counts])


def _count_levels(rows: _Rows) -> list[Any]:
    """Return a chunk's `_Shift`, followed by each effect's counts of rows by level."""
    matrix, counted = rows.matrix, []
    for variables in rows.ids:
        cells = Ids.crossed(variables)
        counts = np.bincount(cells.codes, minlength=cells.count).astype(float)
        counted.append(GroupSums.of(variables, cells, counts[None]))
    shift = WrittenColumns(matrix, matrix.terms).shift if matrix.size else None
    return [_Shift(shift), *counted]


def _code_sums(sizes: Sequence[int], matrix: ModelMatrix) -> list[Any]:
    """Return, for each level of each effect, the sums of its rows' codes in every effect.

    Entry [k][j, level] sums the codes in effect j over the rows of that level of effect k. Once a
    level has just one row left, its sums are that row's codes, which identifies the row's levels.
    """
    codes = codes_in(matrix)
    sums = [np.zeros((len(codes), size), np.int64) for size in sizes]
    for effect_sums, own_codes in zip(sums, codes, strict=True):
        for total, other_codes in zip(effect_sums, codes, strict=True):
            np.add.at(total, own_codes, other_codes)
    return sums


def _peel_singletons(counts: list[Any], code_sums: list[Any]) -> None:
    """Subtract singletons from `counts` and `code_sums` in place, until none is left.

    Each one that goes may leave another row alone. The sums from `_code_sums` say which levels a
    singleton belongs to, so that no round needs a new pass over the data.
    """
    lone_levels = [np.flatnonzero(each == 1) for each in counts]
    while any(map(len, lone_levels)):
        for k, levels in enumerate(lone_levels):
            # A level's one row may already have gone, as a singleton of another effect.
            still_lone = levels[counts[k][levels] == 1]
            singletons = code_sums[k][:, still_lone]  # a column of codes for each
            lone_levels[k] = levels[:0]
            for j, codes in enumerate(singletons):
                np.subtract.at(counts[j], codes, 1)
                np.subtract.at(code_sums[j].T, codes, singletons.T)
                lone_levels[j] = np.union1d(lone_levels[j], codes[counts[j][codes] == 1])
