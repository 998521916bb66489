"""The rows of a table of slopes, and the sums over the data from which each slope follows."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.columns import Column, label_of
from leastwise.data.sources.source import merge_each
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design, checked_weights
from leastwise.design.evaluate import evaluate_frozen, jumps
from leastwise.design.levels import LevelCounts
from leastwise.design.matrix import ModelMatrix
from leastwise.effects.focus import ColumnSlope, Focus
from leastwise.effects.focus_choice import ColumnValues, NoSlopeError, focus_on, is_categorical
from leastwise.effects.link_slopes import changes_through_link
from leastwise.effects.occupancy import Occupancy
from leastwise.effects.settings import as_keys, written
from leastwise.effects.term_sums import TermSums
from leastwise.fitting.arguments import as_given
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.syntax import Expression, Name, is_call
from leastwise.support.arrays import Indices, Vector
from leastwise.support.errors import LeastwiseError, listing, plural

# The number of slopes times the number of coefficients may be this large. Each chunk holds that
# many sums, which then take 400 MB.
_MOST_CELLS = 50_000_000
AVERAGING_WEIGHTS = "weights= of slopes"  # what messages call that argument


@dataclass(frozen=True)
class SlopePlan:
    """The slopes that a table will have: one for each contrast of a focus, setting and group."""

    design: Design
    foci: Sequence[Focus]  # the predictors whose slopes are taken
    groups: Mapping[Expression, LevelCounts]  # the levels of each expression in `by`
    settings: Mapping[str, Column]  # the values of each column in `at`
    skipped: Sequence[str]  # a sentence for each predictor that has no slope
    weights: Expression | None = None  # how much each row counts in the average, if the user says
    ignores_link: bool = False  # whether the slopes are those of η, and not of the mean

    @classmethod
    def of(
        cls,
        data: FittedData[Fit],
        wanted: Sequence[str] | None,
        groupings: Sequence[Expression],
        settings: Mapping[str, Column],
        columns: Sequence[str],
        occupancy: Occupancy,
    ) -> "SlopePlan":
        """Make the plan, in one pass that finds the groups and each predictor's kind of values.

        `wanted` names the predictors, or is None for all. `groupings` are the expressions in `by`,
        and `columns` are the data's columns that those read.
        """
        design = data.fit.design
        every = design.recipe.columns_of(design.formula.predictors)
        names = [x for x in design.recipe.columns_of(design.inputs) if x in (wanted or every)]
        are_categorical = [is_categorical(design, name) for name in names]

        def survey(fitted: FittedChunk) -> list[Any]:
            chunk = fitted.matrix.without_zero_weights().chunk
            levels = [
                LevelCounts.of(x, evaluate_frozen(x, chunk, design.recipe.learned).factor())
                for x in groupings
            ]
            values = [
                ColumnValues.of(name, chunk, as_levels)
                for name, as_levels in zip(names, are_categorical, strict=True)
            ]
            return levels + values

        found = data.reduce(survey, merge_each, columns, is_dense=False, any_order=True)
        groups = dict(zip(groupings, found[: len(groupings)], strict=True))
        seen = dict(zip(names, found[len(groupings) :], strict=True))
        foci, skipped = [], []
        for name in every if wanted is None else dict.fromkeys(wanted):
            try:
                foci.append(focus_on(design, name, seen, occupancy))
            except NoSlopeError as error:
                if wanted:
                    raise
                if str(error) not in skipped:  # two columns of one variable have the same reason
                    skipped.append(str(error))
        if not foci:
            raise LeastwiseError(" ".join(skipped) or "There is no predictor to take a slope for.")
        plan = cls(design, foci, groups, settings, skipped)
        plan._require_room()
        return plan

    def with_margins(self, completed: Design) -> "SlopePlan":
        """The same plan on the `completed` design, which adds the missing lower-order terms.

        Each focus then also moves any added variable that reads its column.
        """
        margins = [x for x in completed.formula.predictors if x not in self.design.variables]
        foci = []
        for focus in self.foci:
            also_moved = [margin for margin in margins if focus.name in margin.names()]
            foci.append(replace(focus, variables=[*focus.variables, *also_moved]))
        return replace(self, design=completed, foci=foci)

    def sums(self, fitted: FittedChunk) -> tuple[NDArray[Any], NDArray[Any]]:
        """One chunk's sums of the slopes' multipliers, and its number of rows in each group.

        The sums have axes for the contrast, the setting, the group and the column. An extra last
        column holds what the multipliers leave out: the offset's part of the slope or, with a link,
        its whole value. An extra last group holds the rows that belong to no group.
        """
        matrix = fitted.matrix.without_zero_weights()
        groups = self._group_numbers(matrix)
        count = math.prod(self._group_counts) + 1
        weights = self._row_weights(fitted.fit, matrix)
        if weights is not None:  # The size of the last group is reported as a number of rows.
            weights = np.where(groups == count - 1, 1.0, weights)
        by_setting = [
            TermSums(self.design, self._with_settings(matrix, point), groups, count, weights)
            for point in self._setting_combinations()
        ]
        if fitted.fit.link.is_identity or self.ignores_link:
            changes = list(map(self._changes, by_setting))
        else:
            changes = [
                changes_through_link(fitted.fit, self.foci, sums, groups, matrix, weights)
                for sums in by_setting
            ]
        return np.stack(changes, axis=1), by_setting[0].sizes

    def _row_weights(self, fit: Fit, matrix: ModelMatrix) -> Vector | None:
        """How much each row counts in the average, or None if each counts once."""
        if self.weights is None:
            return matrix.weights if _counts_rows(fit) else None
        given = evaluate_frozen(self.weights, matrix.chunk, self.design.recipe.learned)
        if given.is_constant:
            raise given.must_be("a column, to weight the rows")
        if (is_unknown := ~np.isfinite(given.vector())).any():
            row = matrix.chunk.name_row(int(is_unknown.argmax()))
            raise LeastwiseError(f"The weight is missing or infinite in {row}, which the fit uses.")
        return checked_weights(given)

    def _group_numbers(self, matrix: ModelMatrix) -> Indices:
        """The number of each row's group, with the first expression of `by` varying fastest.

        A row in which an expression is missing gets the number after that of the last group.
        """
        groups = np.zeros(matrix.size, np.intp)
        is_ungrouped = np.zeros(matrix.size, bool)
        for grouping, levels in reversed(list(self.groups.items())):
            factor = evaluate_frozen(grouping, matrix.chunk, self.design.recipe.learned).factor()
            codes = factor.codes_among(levels.in_order())
            groups = groups * len(levels.counts) + codes
            is_ungrouped |= codes < 0
        groups[is_ungrouped] = math.prod(self._group_counts)
        return groups

    def rows(self, present: Indices) -> tuple[list[str], dict[str, list[Any]]]:
        """The label of each slope, and the table's key columns.

        `present` holds the numbers of the groups that have rows.
        """
        groups: list[list[Any]] = [[]]  # without `by`, there is one group and it has no keys
        if self.groups:
            levels = [_group_keys(found) for found in self.groups.values()]
            places = zip(*np.unravel_index(present, self._group_counts, order="F"), strict=True)
            groups = [[own[i] for own, i in zip(levels, place, strict=True)] for place in places]
        points = [[as_keys(x)[0] for x in point.values()] for point in self._setting_combinations()]
        names = [*(x.name if isinstance(x, Name) else x.text for x in self.groups), *self.settings]
        contrasts = [(focus.name, text) for focus in self.foci for text in focus.contrasts]
        labels, key_rows = [], []
        for (name, contrast), point, group in itertools.product(contrasts, points, groups):
            where = ", ".join(
                f"{key} = {written(x)}" for key, x in zip(names, group + point, strict=True)
            )
            label = name if contrast == "dY/dX" else f"{name}: {contrast}"
            labels.append(f"{label} | {where}" if where else label)
            key_rows.append([name, contrast, *group, *point])
        key_columns = map(list, zip(*key_rows, strict=True))
        return labels, dict(zip(["term", "contrast", *names], key_columns, strict=True))

    def notes(self, fit: Fit, ungrouped: int, has_gaps: bool) -> list[str]:
        """The notes under the table.

        `ungrouped` counts the rows that belong to no group. `has_gaps` says that some slope is NaN.
        """
        notes = []
        response = self.design.formula.response
        if fit.family and response and is_call(response, "cbind"):
            notes.append("Results are changes in the chance of a success in one trial.")
        elif not isinstance(response, Name):
            notes.append(f"Results are on the scale of {response}.")
        if self.weights:
            weight = as_given(AVERAGING_WEIGHTS, self.weights) or "the given weights"
            notes.append(f"The average is weighted by {weight}.")
        elif fit.is_weighted:
            notes.append(weighting_note(fit))
        if self.design.formula.absorbed and not fit.link.is_identity:
            notes.append(
                "The errors leave out the noise in each absorbed level's own effect, and so "
                "may be a little too small."
            )
        smooth = (focus for focus in self.foci if isinstance(focus, ColumnSlope))
        if stepped := listing(f.name for f in smooth if any(jumps(v, f.name) for v in f.variables)):
            notes.append(f"Where the fit jumps with {stepped}, the jump is not counted.")
        if ungrouped:
            notes.append(f"Left out, with no group: {plural(ungrouped, 'row')}.")
        if has_gaps:
            notes.append(
                "NA: the data cannot estimate this, as when a cell is empty, other terms or "
                "absorbed effects explain the predictor, or the slope is infinite in some row."
            )
        for focus in self.foci:
            kind = self.design.kinds.get(focus.name)
            if kind in ("days", "seconds", "span") and focus.contrasts == ["dY/dX"]:
                unit = "day" if kind == "days" else "second"
                notes.append(f"The slope on {focus.name} is per {unit}.")
        return [*notes, *self.skipped]

    @property
    def _group_counts(self) -> list[int]:
        """The number of levels of each expression in `by`."""
        return [len(levels.counts) for levels in self.groups.values()]

    def _setting_combinations(self) -> list[dict[str, Column]]:
        """Each combination of the `at` values, as columns of one row. The first varies fastest."""
        combinations: list[dict[str, Column]] = [{}]
        for name, column in self.settings.items():
            values = [column[i : i + 1] for i in range(len(as_keys(column)))]
            combinations = [earlier | {name: x} for x in values for earlier in combinations]
        return combinations

    def _with_settings(self, matrix: ModelMatrix, point: Mapping[str, Column]) -> ModelMatrix:
        """The rows coded by the plan's design, with each column in `point` held at its value."""
        if not point and all(x.text in matrix.variables for x in self.design.formula.predictors):
            return matrix
        held = {name: x[np.zeros(matrix.size, np.intp)] for name, x in point.items()}
        frame = self.design.new_frame(
            replace(matrix.chunk, columns={**matrix.chunk.columns, **held})
        )
        if frame.chunk.size < matrix.size:
            raise LeastwiseError(
                f"The model has no value at these settings: {frame.fault or 'one is missing'}."
            )
        return self.design.matrix_of(frame)

    def _changes(self, sums: TermSums) -> NDArray[Any]:
        """One setting's part of `sums` for a fit without a link, by contrast, group and column."""
        design = self.design
        blocks = []
        for focus in self.foci:
            block = np.zeros((len(focus.contrasts), len(sums.sizes), design.width + 2))
            for term in design.terms:
                if focus.moved(term.parts):
                    block[..., term.columns] = focus.change(term.parts, sums)
            for offset in design.formula.offsets:
                if offset in focus.variables:
                    block[..., -1:] += focus.change([Part(Variable(offset))], sums)
            blocks.append(block)
        return np.concatenate(blocks)

    def _require_room(self) -> None:
        """Refuse a `by` with no groups or too many, and more slopes than memory would hold."""
        for x, levels in self.groups.items():
            if levels.overflowed or not levels.counts:
                raise LeastwiseError(
                    f"by must make a few groups, and {x} makes {len(levels.counts):,} or more."
                )
        points = math.prod(len(as_keys(x)) for x in self.settings.values())
        count = (
            sum(len(focus.contrasts) for focus in self.foci)
            * points
            * math.prod(self._group_counts)
        )
        if count * self.design.width > _MOST_CELLS:
            raise LeastwiseError(
                f"That would be {count:,} slopes, too many for this model. Name fewer."
            )


def weighting_note(fit: Fit) -> str:
    """The sentence that says how the rows of a weighted fit count in an average slope."""
    if _counts_rows(fit):
        return "Each row counts in the average as often as its trials and its weight say."
    return "Each row counts once in the average, whatever its weight."


def _counts_rows(fit: Fit) -> bool:
    """Whether a weight says how many like rows a row stands for, as for a binomial or a count."""
    return bool(fit.family and fit.family.is_discrete)


def _group_keys(found: LevelCounts) -> list[Any]:
    """The levels of one expression in `by`, as numbers if they all are, and otherwise as text."""
    levels = found.in_order()
    numbers = [found.keys.get(level, ("",))[0] for level in levels]
    are_numbers = all(
        isinstance(x, float) and label_of(x) == y for x, y in zip(numbers, levels, strict=True)
    )
    return numbers if are_numbers else levels
