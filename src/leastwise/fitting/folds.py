"""Dealing rows into folds. Each fold is reduced once, and the others merge to train for it."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import Factor
from leastwise.data.sources.parts import RowsWhere
from leastwise.data.sources.source import Merge, Source, T, merge_each
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.functions import traits
from leastwise.design.id_variables import complete_ids, require_no_arithmetic, with_ids_as_codes
from leastwise.design.ids import Ids, Numbering
from leastwise.design.recipe import columns_used
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.fitting.reduce import reduce_chunk
from leastwise.fitting.solve import chunk_rows, noting, solved
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression
from leastwise.linalg.triangle import Triangle
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask
from leastwise.support.errors import LeastwiseError, require_count

BY_GROUP, IN_TIME = " by group", " in time order"
USUAL_FOLDS, _USUAL_FOLDS_IN_TIME = 10, 5
# Up to so many rows are dealt into exactly equal folds, for which they must first be counted. More
# are dealt by their positions in the data, in blocks of about this size, and need no count.
_BLOCK_ROWS = 2**16


@dataclass(frozen=True)
class Folds:
    parts: Sequence[Triangle]
    lead: int = 0  # in time order, so many parts come first and are only trained on

    @property
    def whole(self) -> Triangle:
        return functools.reduce(Triangle.merge, self.parts)

    def splits(self) -> Iterator[tuple[Triangle, Triangle, "Folds"]]:
        """The training rows, those held out, and the training rows again as folds."""
        parts, nothing = self.parts, Triangle.empty(len(self.parts[0].r))
        # Running merges from both ends, so that the work is linear in the number of folds.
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
    columns: Sequence[str]  # that the dealer reads
    dealer: Callable[[Chunk], Indices]
    count: int
    lead: int
    description: str

    def reduce(self, task: Callable[[Iterator[Chunk]], T], merge: Merge[T]) -> T:
        """One pass. The task is given a chunk's rows of each part in turn."""
        dealer, count = self.dealer, self.count
        return self.data.reduce(
            lambda fitted: task(_dealt(_counted(fitted), dealer, count)),
            merge,
            self.columns,
            is_dense=False,
            any_order=bool(self.columns),
        )

    def training_rows(self) -> Iterator[Source]:
        """For each part that is held out, the rows from which it is predicted."""
        source, dealer = self.data.problem.source, self.dealer
        source.require_order("cross-validation by refitting", "")

        def dealt(fitted: FittedChunk) -> list[tuple[Indices, Indices]]:
            rows = _counted(fitted)
            return [(rows.positions(), dealer(rows))] if rows.size else []

        pieces = self.data.reduce(dealt, list.__add__, self.columns, is_dense=False)
        part_of_row = np.full(source.count(), -1, np.int16)
        for positions, parts in pieces:
            part_of_row[positions] = parts
        for k in range(self.lead, self.count):
            is_other = part_of_row < k if self.lead else part_of_row != k
            yield RowsWhere(source, [], partial(_is_marked, is_other & (part_of_row >= 0)))

    def folds(self) -> Folds:
        fit = self.data.fit
        parts = self.reduce(partial(_triangles, fit.design), merge_each)
        # What was rounding noise in the whole data is so in its parts.
        slack = fit.linearization.triangle.slack
        return Folds([replace(x, slack=np.maximum(x.slack, slack)) for x in parts], self.lead)


@dataclass(frozen=True)
class FoldPlan:
    """The folds that the user asked for."""

    folds: int | None = None
    seed: int = 0
    groups: PerRow = None
    time: PerRow = None  # True for the order of the rows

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
        """The columns of the data that the groups or times are read from."""
        texts = (x for x in (self.groups, self.time) if isinstance(x, str))
        return columns_used(map(parse_expression, texts), source)

    def deal(self, data: FittedData[Fit], few: int, least: int = 1) -> FoldAssignment:
        """By default a `few` rows or groups get a fold each. Training needs at `least` so many."""
        require_no_peeking(data.fit.design)
        lead = 0 if self.time is None else least
        if self.is_random or self.time is True:
            units, noun, columns = data.fit.nobs, "rows", list[str]()
            if lead:
                data.problem.source.require_order("folds in time order", "")
            number = Chunk.positions if units > _BLOCK_ROWS and not lead else _row_numbers(data)
        else:
            role, given = ("time", self.time) if lead else ("groups", self.groups)
            data, columns, number, units = _key_numbers(data, role, given)
            noun = "times" if lead else "groups"
        fewest, most = 1 if lead else least + 1, min(units - lead, limits.FOLDS)
        if most < fewest:
            raise LeastwiseError(f"There are too few {noun} to cross-validate: {units}.")
        usual = _USUAL_FOLDS_IN_TIME if lead else units if units <= few else USUAL_FOLDS
        folds = self.folds or min(usual, most)
        if not fewest <= folds <= most:
            raise LeastwiseError(
                f"With {units:,} {noun}, folds must be at least {fewest} and at most {most:,}."
            )
        count, seed = folds + lead, self.seed
        _require_room(count, data.fit.design)

        def dealer(chunk: Chunk) -> Indices:
            if lead:
                return number(chunk) * count // units
            return _by_blocks(number(chunk), count, seed, units)

        how = IN_TIME if lead else "" if self.is_random else BY_GROUP
        method = "Leave-one-out" if folds == data.fit.nobs else f"{folds}-fold"
        return FoldAssignment(data, columns, dealer, count, lead, f"{method} cross-validation{how}")


def fit_with_folds(
    estimator: Estimator, problem: Problem, plan: FoldPlan
) -> tuple[Linearization, Folds, str]:
    """Least squares on all the rows, the triangles of the folds, and those folds in words.

    One pass serves for both if the rows can be dealt before they are counted. That is so if they
    are many, or if they are in memory and turn out all to be used.
    """
    design, source, count = problem.design, problem.source, plan.folds or USUAL_FOLDS
    guess = source.count() if source.in_memory else _BLOCK_ROWS + 1
    if plan.is_random and not source.is_partial and count < min(guess, limits.FOLDS):
        require_no_peeking(design)
        whole, folds = _dealt_by_position(problem, count, plan.seed, guess)
        if (used := whole.triangle.count) > _BLOCK_ROWS or (
            used == guess and not design.recipe.subset
        ):
            return whole, folds, f"{count}-fold cross-validation"
    else:
        whole = Linearization.of(problem)
    assignment = plan.deal(FittedData(Fit(estimator, whole), source), USUAL_FOLDS)
    return whole, assignment.folds(), assignment.description


def _dealt_by_position(
    problem: Problem, count: int, seed: int, total: int
) -> tuple[Linearization, Folds]:
    design, source = problem.design, problem.source
    _require_room(count, design)
    note = noting(design, source)

    def reduced(chunk: Chunk) -> list[Any]:
        matrix = design.encode(chunk)
        parts = _dealt(matrix.chunk, lambda x: _by_blocks(x.positions(), count, seed, total), count)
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
        inner = variable
        while traits(inner).makes_levels and traits(inner).keeps_name:
            inner = inner.children[0]
        for node in (node for node in inner.walk() if traits(node).only_learns):
            if seen := responses.intersection(x for by in node.children[1:] for x in by.names()):
                raise LeastwiseError(
                    f"{node} has learned from {min(seen)} in every row, so no row can be held out "
                    f"from {variable}. Use {node.children[0]} as a factor, or score() new rows."
                )


def _by_blocks(numbers: Indices, folds: int, seed: int, total: int) -> Indices:
    """The random fold of each of some rows or groups, which are numbered from 0 among `total`."""
    size = folds * -(-_BLOCK_ROWS // folds)  # a whole number of rows for each fold
    blocks = range(numbers.min() // size, numbers.max() // size + 1)

    def shuffled(block: int) -> Indices:
        return np.random.default_rng([seed, block]).permutation(
            size if total > _BLOCK_ROWS else total
        )

    dealt: Indices = np.concatenate(list(map(shuffled, blocks))) % folds
    return dealt.take(numbers - blocks[0] * size)


def _row_numbers(data: FittedData[Fit]) -> Callable[[Chunk], Indices]:
    """From 0, however the rows are chunked. If some are not used, a pass counts the others."""
    fit = data.fit
    recipe = fit.design.recipe
    is_partial = recipe.subset or data.problem.source.is_partial or fit.effects.levels
    if not (fit.observations.incomplete or is_partial or fit.is_weighted):
        return Chunk.positions

    def size_by_start(fitted: FittedChunk) -> dict[int, int]:
        positions = fitted.chunk.positions()[fitted.counted]
        return {positions[0]: len(positions)} if len(positions) else {}

    sizes = data.reduce(size_by_start, lambda a, b: a | b, is_dense=False)
    firsts = dict(zip(sizes, itertools.accumulate(sizes.values(), initial=0), strict=False))
    return lambda chunk: firsts[chunk.positions()[0]] + np.arange(chunk.size)


def _key_numbers(
    data: FittedData[Fit], role: str, given: PerRow
) -> tuple[FittedData[Fit], list[str], Callable[[Chunk], Indices], int]:
    """Data that can read the groups or times, their columns, each row's rank, and their count."""
    fit = data.fit
    key, source = per_row(role, given, data.problem.source, fit.design.recipe.variables)
    assert key is not None
    columns, ids = columns_used([key], source), partial(_ids, role, key, fit.design)
    if role == "groups":
        require_no_arithmetic("groups", key)
        source = with_ids_as_codes(source, columns, fit.design)

    def distinct(fitted: FittedChunk) -> Ids:
        found = ids(_counted(fitted))
        return Ids.joined([Ids(found.labels, found.codes[:0])])

    def found_in(source: Source) -> tuple[FittedData[Fit], Ids]:
        read = FittedData(fit, source)
        options = {"is_dense": False, "any_order": True}
        return read, read.reduce(distinct, lambda *both: Ids.joined(both), columns, **options)

    data, known = despite_stray_cells(source, found_in)
    numbering = Numbering(known.labels)
    return data, columns, lambda chunk: numbering.places_of(ids(chunk)), known.count


def _ids(role: str, key: Expression, design: Design, chunk: Chunk) -> Ids:
    x = evaluate_frozen(key, chunk, design.recipe.learned)

    if role == "time" and isinstance(x.value, Factor):
        raise x.must_be("numbers or dates, to put the rows in order")
    return complete_ids("group" if role == "groups" else "time", x)


def _is_marked(marks: Mask, chunk: Chunk) -> Mask:
    return marks[chunk.positions()]


def _counted(fitted: FittedChunk) -> Chunk:
    return fitted.chunk[fitted.counted]


def _dealt(chunk: Chunk, dealer: Callable[[Chunk], Indices], count: int) -> Iterator[Chunk]:
    """One sort and then slices, which is far quicker than picking out each part."""
    parts = dealer(chunk).astype(np.int16) if chunk.size else np.empty(0, np.int16)
    ordered, ends = chunk[parts.argsort(kind="stable")], np.bincount(parts, minlength=count)
    return (ordered[start:end] for start, end in itertools.pairwise([0, *ends.cumsum()]))


def _triangles(design: Design, parts: Iterator[Chunk]) -> list[Triangle]:
    return [reduce_chunk(design, design.encode, part)[1] for part in parts]


def _require_room(count: int, design: Design) -> None:
    if count * design.width**2 > limits.FOLD_CELLS:
        raise LeastwiseError(
            f"{count:,} folds of {design.width:,} columns would need more than "
            f"{limits.FOLD_CELLS:,} numbers in memory. Use fewer folds."
        )
