"""Dividing the rows of a fit into folds for cross-validation.

The rows are divided into *parts*, and each part is reduced to its triangle once. The triangle of a
fold's training rows is then found by merging those of other parts. Usually every part is held out
in turn. In time order, a part is predicted only from earlier ones, so the first `lead` parts are
never held out.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.parts import RowsWhere
from leastwise.data.sources.source import Merge, Source, T, merge_each
from leastwise.design.design import Design
from leastwise.design.functions import traits
from leastwise.design.recipe import columns_used
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.fold_units import (
    BLOCK_ROWS,
    counted_rows,
    key_numbers,
    random_folds,
    row_numbers,
)
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import reduce_chunk
from leastwise.fitting.solve import chunk_rows, observation_recorder, solved
from leastwise.formula.parser import parse_expression
from leastwise.linalg.triangle import Triangle
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError, require_count
from leastwise.support.threads import in_threads, threads_for_triangles

# The description of folds that are not random ends with one of these phrases.
BY_GROUP = " by group"
IN_TIME = " in time order"
# These are the numbers of folds when the user gives none.
USUAL_FOLDS = 10
_USUAL_FOLDS_IN_TIME = 5


@dataclass(frozen=True)
class Folds:
    """The triangle of each part of the rows."""

    parts: Sequence[Triangle]
    lead: int = 0  # In time order, this many parts come first and are used only for training.

    @property
    def whole(self) -> Triangle:
        return functools.reduce(Triangle.merge, self.parts)

    def splits(self) -> Iterator[tuple[Triangle, Triangle, "Folds"]]:
        """Yield, for each fold, the triangles of its training rows and of its held-out rows.

        The third item has the training rows as folds of their own, for a nested cross-validation.
        """
        parts = self.parts
        nothing = Triangle.empty(len(parts[0].r))
        # Running merges from both ends keep the work linear in the number of folds.
        before = itertools.accumulate(parts[:-1], Triangle.merge, initial=nothing)
        later = [] if self.lead else parts[:0:-1]
        after = list(itertools.accumulate(later, Triangle.merge, initial=nothing))
        for k, earlier in enumerate(before):
            if not self.lead:
                yield earlier.merge(after.pop()), parts[k], Folds([*parts[:k], *parts[k + 1 :]])
            elif k >= self.lead:
                yield earlier, parts[k], Folds(parts[:k], 1)


@dataclass(frozen=True)
class FoldAssignment:
    """The part to which each row of a fit belongs."""

    data: FittedData[Fit]
    columns: Sequence[str]  # `part_of` reads these data columns, besides the model's own.
    part_of: Callable[[Chunk], Indices]  # This gives the part of each row of a chunk.
    count: int  # This is the number of parts.
    lead: int  # In time order, this many parts come first and are used only for training.
    description: str

    def reduce(self, task: Callable[[Iterator[Chunk]], T], merge: Merge[T]) -> T:
        """Run `task` on every chunk, and return the results combined by `merge`.

        The task is given the chunk's rows of positive weight, split into a chunk for each part.
        """
        part_of = self.part_of
        count = self.count
        return self.data.reduce(
            lambda fitted: task(_split_by_part(counted_rows(fitted), part_of, count)),
            merge,
            self.columns,
            is_dense=False,
            any_order=bool(self.columns),
        )

    def training_rows(self) -> Iterator[Source]:
        """Yield a source of each fold's training rows, for an estimator that must be refitted."""
        source = self.data.problem.source
        part_of = self.part_of
        source.require_order("cross-validation by refitting", "")

        def assigned(fitted: FittedChunk) -> list[tuple[Indices, Indices]]:
            rows = counted_rows(fitted)
            return [(rows.positions(), part_of(rows))] if rows.size else []

        pieces = self.data.reduce(assigned, list.__add__, self.columns, is_dense=False)
        part_of_row = np.full(source.count(), -1, np.int16)  # A row that is not used stays at −1.
        for positions, parts in pieces:
            part_of_row[positions] = parts
        for k in range(self.lead, self.count):
            is_training = part_of_row < k if self.lead else part_of_row != k
            yield RowsWhere(source, [], partial(_is_marked, is_training & (part_of_row >= 0)))

    def folds(self) -> Folds:
        """Return the triangle of each part, from one pass."""
        fit = self.data.fit
        parts = self.reduce(partial(_triangles, fit.design), merge_each)
        # A column that was only rounding noise in the whole data must stay so in its parts.
        slack = fit.linearization.triangle.slack
        return Folds([replace(x, slack=np.maximum(x.slack, slack)) for x in parts], self.lead)


@dataclass(frozen=True)
class FoldPlan:
    """The folds that the user asked for: random, keeping `groups` together, or in `time` order."""

    folds: int | None = None
    seed: int = 0
    groups: PerRow = None
    time: PerRow = None  # True means that the rows are already in time order.

    def __post_init__(self) -> None:
        if self.time is False:
            object.__setattr__(self, "time", None)
        require_count("seed", self.seed)
        if self.folds is not None:
            require_count("folds", self.folds, least=2 if self.time is None else 1)
        if self.groups is not None and self.time is not None:
            raise LeastwiseError("Give groups or time, not both.")

    @property
    def is_random(self) -> bool:
        return self.groups is None and self.time is None

    def columns(self, source: Source) -> list[str]:
        """Return the columns of the data from which the groups or times are read."""
        texts = (x for x in (self.groups, self.time) if isinstance(x, str))
        return columns_used(map(parse_expression, texts), source)

    def deal(self, data: FittedData[Fit], few: int, least: int = 1) -> FoldAssignment:
        """Return the assignment of a fit's rows to parts.

        The units that are assigned are rows, groups or distinct times. If there are at most `few`
        rows or groups, then by default each is a fold of its own. Every fold must have at least
        `least` parts to train on.
        """
        require_no_peeking(data.fit.design)
        lead = 0 if self.time is None else least
        if self.is_random or self.time is True:
            noun = "rows"
            units = data.fit.nobs
            columns: list[str] = []
            if lead:
                data.problem.source.require_order("folds in time order", "")
            unit_of = Chunk.positions if units > BLOCK_ROWS and not lead else row_numbers(data)
        elif lead:
            noun = "times"
            data, columns, unit_of, units = key_numbers(data, "time", self.time)
        else:
            noun = "groups"
            data, columns, unit_of, units = key_numbers(data, "groups", self.groups)
        fewest = 1 if lead else least + 1
        most = min(units - lead, limits.FOLDS)
        if most < fewest:
            raise LeastwiseError(f"There are too few {noun} to cross-validate: {units}.")
        if lead:
            usual = _USUAL_FOLDS_IN_TIME
        elif units <= few:
            usual = units
        else:
            usual = USUAL_FOLDS
        folds = self.folds or min(usual, most)
        if not fewest <= folds <= most:
            raise LeastwiseError(
                f"With {units:,} {noun}, folds must be at least {fewest} and at most {most:,}."
            )
        count = folds + lead
        seed = self.seed
        _require_room(count, data.fit.design)

        def part_of(chunk: Chunk) -> Indices:
            if lead:
                return unit_of(chunk) * count // units
            return random_folds(unit_of(chunk), count, seed, units)

        method = "Leave-one-out" if folds == data.fit.nobs else f"{folds}-fold"
        description = f"{method} cross-validation"
        if lead:
            description += IN_TIME
        elif not self.is_random:
            description += BY_GROUP
        return FoldAssignment(data, columns, part_of, count, lead, description)


def fit_with_folds(
    estimator: Estimator, problem: Problem, plan: FoldPlan
) -> tuple[Linearization, Folds, str]:
    """Return least squares on all the rows, the triangles of the folds, and their description.

    One pass gives both if the rows can be assigned to folds before they are counted. That is so if
    they are many, or if they are in memory and all turn out to be used. Otherwise the folds are
    made after the fit.
    """
    design = problem.design
    source = problem.source
    count = plan.folds or USUAL_FOLDS
    # The number of rows used is not known yet. A stream is guessed to have many.
    guess = source.count() if source.in_memory else BLOCK_ROWS + 1
    if plan.is_random and not source.is_partial and count < min(guess, limits.FOLDS):
        require_no_peeking(design)
        whole, folds = _fit_and_fold_in_one_pass(problem, count, plan.seed, guess)
        used = whole.triangle.count
        uses_every_row = used == guess and not design.recipe.subset
        if used > BLOCK_ROWS or uses_every_row:
            return whole, folds, f"{count}-fold cross-validation"
    else:
        whole = Linearization.of(problem)
    assignment = plan.deal(FittedData(Fit(estimator, whole), source), USUAL_FOLDS)
    return whole, assignment.folds(), assignment.description


def _fit_and_fold_in_one_pass(
    problem: Problem, count: int, seed: int, total: int
) -> tuple[Linearization, Folds]:
    """Return least squares on all the rows, and the triangles of `count` random folds.

    A row's fold depends on its position in the data, which is taken to have `total` rows.
    """
    design = problem.design
    source = problem.source
    _require_room(count, design)
    note = observation_recorder(design, source)

    def part_of(chunk: Chunk) -> Indices:
        return random_folds(chunk.positions(), count, seed, total)

    def reduced(chunk: Chunk) -> list[Any]:
        matrix = design.encode(chunk)
        parts = _split_by_part(matrix.chunk, part_of, count)
        return [note(matrix), *_triangles(design, parts)]

    most_rows = chunk_rows(design, source)
    observations, *parts = source.reduce(reduced, merge_each, design.recipe.columns, most_rows)
    folds = Folds(parts)
    return Linearization(design, observations, *solved(problem, observations, folds.whole)), folds


def require_no_peeking(design: Design) -> None:
    """Refuse a predictor that has learned from the responses of the rows that will be held out.

    As a factor, `reorder(f, y)` only changes the order of the levels, which changes no prediction.
    """
    responses = set(design.recipe.columns_of(filter(None, [design.formula.response])))
    for variable in design.inputs:
        inner = variable  # Outer calls that only turn their argument into a factor are skipped.
        while traits(inner).makes_levels and traits(inner).keeps_name:
            inner = inner.children[0]
        for node in inner.walk():
            if not traits(node).only_learns:
                continue
            learned_from = (name for argument in node.children[1:] for name in argument.names())
            if seen := responses.intersection(learned_from):
                raise LeastwiseError(
                    f"{node} has learned from {min(seen)} in every row, so no row can be held out "
                    f"from {variable}. Use {node.children[0]} as a factor, or score() new rows."
                )


def _is_marked(marks: Mask, chunk: Chunk) -> Mask:
    return marks[chunk.positions()]


def _split_by_part(
    chunk: Chunk, part_of: Callable[[Chunk], Indices], count: int
) -> Iterator[Chunk]:
    """Return the rows of a chunk in each of `count` parts, one part after another."""
    parts = part_of(chunk).astype(np.int16) if chunk.size else np.empty(0, np.int16)
    # Sorting once and then slicing is far quicker than picking out each part.
    ordered = chunk[parts.argsort(kind="stable")]
    ends = np.bincount(parts, minlength=count).cumsum()
    return (ordered[start:end] for start, end in itertools.pairwise([0, *ends]))


def _triangles(design: Design, parts: Iterator[Chunk]) -> list[Triangle]:
    def triangle(part: Chunk) -> Triangle:
        return reduce_chunk(design, design.encode, part)[1]

    return list(in_threads(triangle, parts, threads_for_triangles(design.width)))


def _require_room(count: int, design: Design) -> None:
    if count * design.width**2 > limits.FOLD_CELLS:
        raise LeastwiseError(
            f"{count:,} folds of {design.width:,} columns would need more than "
            f"{limits.FOLD_CELLS:,} numbers in memory. Use fewer folds."
        )
