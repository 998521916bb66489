"""`slopes`: how the prediction changes with each predictor, on average over the rows.

Without a link, a mean slope is linear in the coefficients, so one pass gives its multipliers at any
size. With a link, the same pass gives its value and its gradient, for the delta method.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.columns import Column, label_of
from leastwise.data.sources.source import add_each, merge_each
from leastwise.design.coding import Part, Variable
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate_frozen, jumps
from leastwise.design.levels import LevelCounts
from leastwise.design.matrix import ModelMatrix
from leastwise.design.recipe import columns_used
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.effects.focus import (
    DERIVATIVE_PRECISION,
    ColumnValues,
    Derivative,
    Focus,
    NoSlopeError,
    focus_on,
    is_categorical,
)
from leastwise.effects.occupancy import Occupancy, occupancy_of
from leastwise.effects.settings import as_fitted, as_keys, settings_of, written
from leastwise.effects.term_sums import TermSums
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.margins import CompletedModel
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression, Name
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, as_names, listing, plural, require_probability

_MOST_CELLS = 50_000_000  # slopes times coefficients


def slopes_table(
    data: FittedData[Fit], covariance: Covariance, names: Any, by: Any, at: Any, level: float
) -> Table:
    require_probability("level", level)
    data.fit.require(Has.TESTS, "slopes()")
    design, source = data.fit.design, data.problem.source
    wanted = None if names is None else as_names("The predictor", names)
    texts = [] if by is None else as_names("by", by)
    groupings = [Name(text) if source.has(text) else parse_expression(text) for text in texts]
    settings = {name: _set_column(design, name, x) for name, x in settings_of(design, at).items()}
    columns = columns_used(groupings, source)

    model, occupancy = CompletedModel(data), occupancy_of(data)

    def work(data: FittedData[Fit]) -> tuple[_Plan, NDArray[Any], NDArray[Any]]:
        plan = _Plan.of(data, wanted, groupings, settings, columns, occupancy).over(model.design)
        sums, sizes = data.reduce(plan.sums, add_each, columns, is_dense=False, any_order=True)
        return plan, sums, sizes

    plan, sums, sizes = despite_stray_cells(source, lambda s: work(FittedData(data.fit, s)))
    present = np.flatnonzero(sizes[:-1])
    means = (sums[:, :, present] / sizes[present, None]).reshape(-1, model.design.width + 2)
    labels, keys = plan.rows(present)
    slopes = model.combine(means[:, :-1], precision=DERIVATIVE_PRECISION)
    differences = model.difference(means[:, :-1])
    is_slope = np.equal(keys["contrast"], "dY/dX")  # and so in units of its own
    found = Combinations(
        np.where(is_slope, slopes.values, differences.values),
        np.where(is_slope[:, None], slopes.coordinates, differences.coordinates),
    )
    if not data.fit.link.is_identity:  # the multipliers were only the gradient
        found = replace(found, values=0 * found.values)
    estimates = covariance.estimates(found.plus(means[:, -1]))
    notes = plan.notes(data.fit, int(sizes[-1]), bool(np.isnan(estimates.values).any()))
    notes += estimates.caveats + covariance.notes
    return estimates_table(labels, tidy_columns(estimates, level), notes, keys=keys)


@dataclass(frozen=True)
class _Plan:
    design: Design
    foci: Sequence[Focus]
    groups: Mapping[Expression, LevelCounts]
    settings: Mapping[str, Column]
    skipped: Sequence[str]  # why some predictors have no slope

    @classmethod
    def of(
        cls,
        data: FittedData[Fit],
        wanted: Sequence[str] | None,
        groupings: Sequence[Expression],
        settings: Mapping[str, Column],
        columns: Sequence[str],
        occupancy: Occupancy,
    ) -> "_Plan":
        """A first pass finds the groups, and what kind of values each predictor has."""
        design = data.fit.design
        every = design.recipe.columns_of(design.formula.predictors)
        names = [x for x in design.recipe.columns_of(design.inputs) if x in (wanted or every)]
        kinds = [is_categorical(design, name) for name in names]

        def survey(fitted: FittedChunk) -> list[Any]:
            chunk = fitted.matrix.without_zero_weights().chunk
            levels = [
                LevelCounts.of(x, evaluate_frozen(x, chunk, design.recipe.learned).factor())
                for x in groupings
            ]
            return levels + [
                ColumnValues.of(x, chunk, kind) for x, kind in zip(names, kinds, strict=True)
            ]

        found = data.reduce(survey, merge_each, columns, is_dense=False, any_order=True)
        groups, seen = (
            dict(zip(groupings, found, strict=False)),
            dict(zip(names, found[len(groupings) :], strict=True)),
        )
        foci, skipped = [], []
        for name in every if wanted is None else dict.fromkeys(wanted):
            try:
                foci.append(focus_on(design, name, seen, occupancy))
            except NoSlopeError as error:
                if wanted:
                    raise
                skipped.append(str(error))
        if not foci:
            raise LeastwiseError(" ".join(skipped) or "There is no predictor to take a slope for.")
        plan = cls(design, foci, groups, settings, skipped)
        plan._require_room()
        return plan

    def over(self, completed: Design) -> "_Plan":
        """The same slopes, which also move the margins that the formula leaves out."""
        margins = [x for x in completed.formula.predictors if x not in self.design.variables]
        foci = [
            replace(x, variables=[*x.variables, *(v for v in margins if x.name in v.names())])
            for x in self.foci
        ]
        return replace(self, design=completed, foci=foci)

    def sums(self, fitted: FittedChunk) -> tuple[NDArray[Any], NDArray[Any]]:
        """The sums of the slopes' multipliers, and the sizes of the groups.

        The sums are by contrast, setting, group and column. The last column is what the multipliers
        leave out: the offset's part or, with a link, the whole value.

        A last group holds the rows that belong to none.
        """
        matrix, learned = fitted.matrix.without_zero_weights(), self.design.recipe.learned
        groups, count = np.zeros(matrix.size, np.intp), math.prod(self._shape)
        is_ungrouped = np.zeros(matrix.size, bool)
        for x, levels in list(self.groups.items())[::-1]:
            codes = (
                evaluate_frozen(x, matrix.chunk, learned).factor().codes_among(levels.in_order())
            )
            groups, is_ungrouped = groups * len(levels.counts) + codes, is_ungrouped | (codes < 0)
        groups[is_ungrouped] = count
        each = [
            TermSums(self.design, self._at(matrix, x), groups, count + 1) for x in self._points()
        ]
        if fitted.fit.link.is_identity:
            changes = list(map(self._changes, each))
        else:
            own = fitted.fit.effects.of_rows(matrix)
            changes = [self._through_link(fitted.fit, x, groups, own) for x in each]
        return np.stack(changes, axis=1), each[0].sizes

    def rows(self, present: Indices) -> tuple[list[str], dict[str, list[Any]]]:
        """The label and the keys of each slope."""
        levels = [_group_keys(found) for found in self.groups.values()]
        places = (
            zip(*np.unravel_index(present, self._shape, order="F"), strict=True) if levels else [()]
        )
        groups = [[own[i] for own, i in zip(levels, place, strict=True)] for place in places]
        points = [[as_keys(x)[0] for x in point.values()] for point in self._points()]
        names = [*(x.name if isinstance(x, Name) else x.text for x in self.groups), *self.settings]
        contrasts = [(focus.name, text) for focus in self.foci for text in focus.contrasts]
        labels, keys = [], []
        for (name, contrast), point, group in itertools.product(contrasts, points, groups):
            where = ", ".join(
                f"{k} = {written(x)}" for k, x in zip(names, group + point, strict=True)
            )
            label = name if contrast == "dY/dX" else f"{name}: {contrast}"
            labels.append(f"{label} | {where}" if where else label)
            keys.append([name, contrast, *group, *point])
        return labels, dict(
            zip(["term", "contrast", *names], map(list, zip(*keys, strict=True)), strict=True)
        )

    def notes(self, fit: Fit, ungrouped: int, has_gaps: bool) -> list[str]:
        response = self.design.formula.response
        smooth = (focus for focus in self.foci if isinstance(focus, Derivative))
        stepped = listing(f.name for f in smooth if any(jumps(v, f.name) for v in f.variables))
        applies = {
            f"Results are on the scale of {response}.": not isinstance(response, Name),
            "Each row counts once in the average, whatever its weight.": fit.is_weighted,
            f"Where the fit jumps with {stepped}, the jump is not counted.": stepped,
            f"Left out, with no group: {plural(ungrouped, 'row')}.": ungrouped,
            "NA: the data cannot estimate this, as when a cell is empty, other terms or absorbed "
            "effects explain the predictor, or the slope is infinite in some row.": has_gaps,
        }
        units = [
            f"The slope on {focus.name} is per {'day' if kind == 'days' else 'second'}."
            for focus in self.foci
            if (kind := self.design.kinds.get(focus.name)) in ("days", "seconds", "span")
            and focus.contrasts == ["dY/dX"]
        ]
        return [note for note, is_true in applies.items() if is_true] + units + list(self.skipped)

    @property
    def _shape(self) -> list[int]:
        return [len(levels.counts) for levels in self.groups.values()]

    def _points(self) -> list[dict[str, Column]]:
        """Each combination of the settings, the first varying fastest."""
        ranges = (range(len(as_keys(x))) for x in list(self.settings.values())[::-1])
        return [
            {
                name: x[i : i + 1]
                for (name, x), i in zip(self.settings.items(), reversed(places), strict=True)
            }
            for places in itertools.product(*ranges)
        ]

    def _at(self, matrix: ModelMatrix, point: Mapping[str, Column]) -> ModelMatrix:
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
        design, blocks = self.design, []
        for focus in self.foci:
            block = np.zeros((len(focus.contrasts), len(sums.sizes), design.width + 2))
            for term in (term for term in design.terms if focus.moved(term.parts)):
                block[..., term.columns] = focus.change(term.parts, sums)
            for offset in (x for x in design.formula.offsets if x in focus.variables):
                block[..., -1:] += focus.change([Part(Variable(offset))], sums)
            blocks.append(block)
        return np.concatenate(blocks)

    def _through_link(
        self, fit: Fit, rows: TermSums, groups: Indices, effects: Vector | None
    ) -> NDArray[Any]:
        """As `_changes`, for the mean μ(η). Its gradient in the coefficients is μ′(η) x."""
        design, count = self.design, len(rows.sizes)

        def totals(scenario: ModelMatrix, size: Any) -> Matrix:
            linear = fit.without_effects(replace(scenario, terms=fit.design.terms))[0]
            linear = linear if effects is None else linear + effects
            sums = TermSums(design, scenario, groups, count, fit.link.slope(linear) / size)
            by_term = [sums.of(term.parts)[0] for term in design.terms]
            means = np.bincount(groups, fit.link.mean(linear) / size, count)
            return np.column_stack([sums.sizes, *by_term, means])

        blocks = []
        for focus in self.foci:
            scenarios, size = focus.scenarios(design, rows.matrix)
            first, *others = (totals(scenario, size) for scenario in scenarios)
            blocks += [each - first for each in others]
        return np.array(blocks)

    def _require_room(self) -> None:
        for x, levels in self.groups.items():
            if levels.overflowed or not levels.counts:
                raise LeastwiseError(
                    f"by must make a few groups, and {x} makes {len(levels.counts):,} or more."
                )
        points = math.prod(len(as_keys(x)) for x in self.settings.values())
        count = sum(len(focus.contrasts) for focus in self.foci) * points * math.prod(self._shape)
        if count * self.design.width > _MOST_CELLS:
            raise LeastwiseError(
                f"That would be {count:,} slopes, too many for this model. Name fewer."
            )


def _set_column(design: Design, name: str, values: list[Any]) -> Column:
    if name not in design.kinds:
        raise LeastwiseError(f"at must name the column behind {name}.")
    return as_fitted(design, name, values)


def _group_keys(found: LevelCounts) -> list[Any]:
    """Numbers stay numbers."""
    levels = found.in_order()
    numbers = [found.keys.get(level, ("",))[0] for level in levels]
    are_numbers = all(
        isinstance(x, float) and label_of(x) == y for x, y in zip(numbers, levels, strict=True)
    )
    return numbers if are_numbers else levels
