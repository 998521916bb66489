"""Predictions in which each row goes to the models of its own group."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.api.groups.fits import Fits
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.grouping import Groups
from leastwise.design.matrix import dense_rows
from leastwise.design.recipe import columns_used, require_column
from leastwise.effects.new_rows import require_percent_signs, weights_in
from leastwise.estimators.ols.batch import Batch
from leastwise.fitting.arguments import per_row
from leastwise.fitting.extents import FAR, measured
from leastwise.fitting.group_rows import GroupRowCache
from leastwise.fitting.group_summaries import GroupSummaries, encoded, groups_in, with_groups
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import (
    LeastwiseError,
    LeastwiseWarning,
    listing,
    plural,
    suggestion,
    warn,
)

_UNSEEN = -2


def predictions(fits: Fits, new: Source | None, options: Mapping[str, Any]) -> Table:
    """`options` are those of one model's forecast. Without `new`, the rows are those used."""
    source, recipe, count = fits.row_cache.source, fits.recipes[0], len(fits.recipes)
    columns = list(recipe.columns)
    if new is not None:
        weights, source = per_row("weights", options["weights"], _as_in_the_fit(fits, new), ())
        options = {**options, "weights": weights}
        columns = recipe.columns_of(
            [*fits.formula.predictors, *fits.formula.offsets, *fits.formula.absorbed_variables]
        )
        if options["interval"] == "prediction":
            weights = weights or weights_in(source, recipe)
        columns += columns_used(filter(None, [weights]), source)
    read = list(dict.fromkeys([*fits.groups.grouping.columns, *columns]))
    for name in read:
        require_column(name, source, "the new data")
    source.require_order("a prediction for each row", "", read)

    # The first model's forecast checks the options, and shows what is asked for.
    first = fits.model(int(fits.numbers[0]))._forecast(new, **options)
    asked = first.predictions.columns
    is_plain = asked == ["fit"] and not options["back_transform"] and options["weights"] is None
    batch = fits.batch if is_plain else None
    router = _Router(
        fits.groups, batch, fits.extents if batch and new else None, count, new is not None
    )
    names, *parts = zip(*source.map(router.route, read, dense_rows(len(read))), strict=True)
    groups, is_waiting, bare = (np.concatenate(each, axis=-1) for each in parts)
    values = np.full((count, len(asked), len(groups)), np.nan)
    values[:, 0] = bare

    rows = RowNames.joined(names)
    sizes = np.bincount(groups + 1, minlength=len(fits.groups) + 1)

    row_cache = (
        fits.row_cache if new is None else GroupRowCache(source, fits.groups, sizes[1:], columns)
    )
    waiting = fits.numbers[np.isin(fits.numbers // count, groups[is_waiting])]
    cautions: dict[int, list[str]] = {}
    for number in fits.in_turn(waiting, row_cache):
        group, response = divmod(number, count)
        own = None if new is None else row_cache.source_of(group)
        table, cautions[number] = _of_model(fits, number, own, options)
        assert isinstance(table._rows, RowNames)
        values[response][:, rows.positions.searchsorted(table._rows.positions)] = np.transpose(
            table
        )
    _warn_once(fits, cautions)

    failed = [number // count for number in fits.failures]
    if new is None:
        used = ~np.isnan(values[:, 0]).all(axis=0)
        rows, values = rows[used], values[..., used]
    elif lost := int(np.isin(groups, failed).sum()):
        warn(f"The prediction is NaN for {plural(lost, 'row')} whose model could not be fitted.")
    if fits.responses:
        asked = [y if len(asked) == 1 else f"{y}_{x}" for y in fits.responses for x in asked]
    notes = [] if options["back_transform"] else first.notes
    inputs = [*fits.row_cache.source.stamps.paths, *source.stamps.paths]
    return Table.of_matrix(
        rows, asked, values.reshape(len(asked), -1).T, notes=notes, inputs=inputs
    )


@dataclass(frozen=True)
class _Router:
    """It may travel to a cluster, and so holds no source."""

    groups: Groups
    batch: Batch | None
    extents: GroupSummaries | None
    responses: int
    is_new: bool

    def route(self, chunk: Chunk) -> tuple[RowNames, Indices, Mask, Matrix]:
        """The rows' names and groups, which are left to their models, and the others' values."""
        self.groups.grouping.design.require_same_kinds(chunk)
        found = self.groups.find(chunk, _UNSEEN if self.is_new else -1)
        if (found == _UNSEEN).any():
            raise self._unseen(chunk, int(found.argmin()))
        values, is_waiting = np.full((self.responses, chunk.size), np.nan), found >= 0
        if self.batch:
            is_safe = self.batch.is_safe.reshape(-1, self.responses).all(axis=1)
            is_easy = np.append(is_safe, False)[found]
            is_waiting &= ~is_easy
            self._predict(self.batch, with_groups(chunk, found)[is_easy], values, is_waiting)
        return chunk.names(), found, is_waiting, values

    def _predict(self, batch: Batch, rows: Chunk, values: Matrix, is_waiting: Mask) -> None:
        """A row that deserves a warning is left waiting, since its model can word that."""
        design = batch.design
        if self.is_new:
            design.require_same_kinds(rows)
            frame = design.new_frame(rows)
            matrix = design.matrix_of(frame)
        else:
            chosen = design.recipe.chosen(design.in_fitted_units(rows))[0]
            frame, matrix, _ = encoded(design, chosen)
        places, groups, x = frame.chunk.offsets(), groups_in(frame.chunk), matrix.dense().T
        if frame.fault:
            is_waiting[np.setdiff1d(rows.offsets(), places)] = True
        if self.extents:
            for name, column in measured(design, matrix).items():
                low, high = self.extents.least[name][groups], self.extents.greatest[name][groups]
                is_waiting[places] |= np.maximum(low - column, column - high) > FAR * (high - low)
        for response in range(self.responses):
            models = groups * self.responses + response
            shift = batch.shift[models]
            shifted = (x - shift[:, :-1])[:, design.in_model]
            fitted = np.vecdot(shifted, batch.shifted_coefficients[models]) + shift[:, -1]
            values[response, places] = fitted if matrix.offset is None else fitted + matrix.offset

    def _unseen(self, chunk: Chunk, row: int) -> LeastwiseError:
        grouping = self.groups.grouping
        (label,) = Groups(grouping, grouping.split(chunk[row : row + 1])[0]).labels
        return LeastwiseError(
            f"The fit has no group {label}, which is that of {chunk.name_row(row)}. "
            f"{suggestion(label, self.groups.labels[:2000])}"
        )


def _as_in_the_fit(fits: Fits, new: Source) -> Source:
    """A file must be read with the fit's columns of text, which may look like numbers in it."""
    grouping, designs = fits.groups.grouping, fits.designs
    require_percent_signs(designs[0], new)
    levels = {name: set[str]() for name in grouping.design.text_levels() | designs[0].text_levels()}
    known = [(v.expression, v.levels) for design in designs for v in design.variables.values()]
    for expression, values in [*known, *zip(grouping.ways, fits.groups.keys, strict=True)]:
        for name in levels.keys() & expression.names():
            levels[name].update(values)
    return new.for_prediction(levels, designs[0].decimal)


def _of_model(
    fits: Fits, number: int, new: Source | None, options: Mapping[str, Any]
) -> tuple[Table, list[str]]:
    """With its warnings."""
    try:
        with warnings.catch_warnings(
            record=True, action="always", category=LeastwiseWarning
        ) as seen:
            table = fits.model(number)._forecast(new, **options).table()
    except LeastwiseError as error:
        raise LeastwiseError(f"For {fits.labels[number]}: {error}") from None
    return table, [str(each.message) for each in seen]


def _warn_once(fits: Fits, cautions: Mapping[int, list[str]]) -> None:
    if numbers := [number for number, messages in cautions.items() if messages]:
        first, others = numbers[0], listing((fits.labels[i] for i in numbers[1:]), most=3)
        more = f" There are warnings for {others} too." * bool(others)
        warn(f"For {fits.labels[first]}: {' '.join(cautions[first])}{more}")
