"""Predictions in which each row goes to the models of its own group."""

import operator
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.api.groups.fits import Fits
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.grouping import Groups, cells_of
from leastwise.design.matrix import dense_rows
from leastwise.design.recipe import columns_used, require_column
from leastwise.effects import holdout
from leastwise.effects.new_rows import require_percent_signs, weights_in
from leastwise.estimators.ols.batch import Batch
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.extents import FAR, measured
from leastwise.fitting.group_rows import GroupRowCache
from leastwise.fitting.group_summaries import GroupSummaries, encoded, groups_in, with_groups
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.display.named import NamedValues
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.errors import (
    LeastwiseError,
    LeastwiseWarning,
    NoRowsError,
    listing,
    plural,
    require_choice,
    suggestion,
    warn,
)

_UNSEEN = -2


def predictions(fits: Fits, new: Source | None, options: Mapping[str, Any]) -> Table:
    """`options` are those of one model's forecast. Without `new`, the rows are those used."""
    recipe, count = fits.recipes[0], len(fits.recipes)
    if new is None:
        source, columns = fits.row_cache.source, list(recipe.columns)
    else:
        weights, source = per_row("weights", options["weights"], _as_in_the_fit(fits, new), ())
        options = {**options, "weights": weights}
        columns = recipe.columns_of(
            [*fits.formula.predictors, *fits.formula.offsets, *fits.formula.absorbed_variables]
        )
        if options["interval"] == "prediction":
            weights = weights or weights_in(source, recipe)
        columns += columns_used(filter(None, [weights]), source)
    read = _with_keys(fits, source, columns)
    source.require_order("a prediction for each row", "", read)

    # The first model's forecast checks the options, and shows what is asked for.
    first = fits.model(int(fits.numbers[0]))._forecast(new, **options)
    asked = first.predictions.columns
    is_plain = asked == ["fit"] and not options["back_transform"] and options["weights"] is None
    is_usual = options["type"] != "terms" and options["unseen"] == "error"
    batch = fits.batch if is_plain and is_usual else None
    extents = fits.extents if batch and new else None
    router = _Router(fits.groups, batch, extents, count, new is not None, options["unseen"])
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
    notes = [] if options["back_transform"] or options["type"] == "terms" else first.notes
    inputs = [*fits.inputs, *source.stamps.paths]
    return Table.of_matrix(
        rows, asked, values.reshape(len(asked), -1).T, notes=notes, inputs=inputs
    )


def scores(fits: Fits, new: Source, weights: PerRow, unseen: str) -> dict[int, NamedValues]:
    """How well each model predicts the rows of its own group, if `new` has any."""
    require_choice("unseen", unseen, ["error", "nan"])
    weights, source = per_row("weights", weights, _as_in_the_fit(fits, new), ())
    read = _with_keys(fits, source, [])
    router = _Router(fits.groups, None, None, 1, True, unseen)
    count = len(fits.groups) + 1
    sizes: Indices = source.reduce(
        lambda chunk: np.bincount(router.groups_of(chunk) + 1, minlength=count), operator.add, read
    )
    row_cache = GroupRowCache(source, fits.groups, sizes[1:], read)
    found, present = {}, fits.numbers[sizes[1:][fits.numbers // len(fits.recipes)] > 0]
    for number in fits.in_turn(present, row_cache):
        rows = row_cache.source_of(number // len(fits.recipes))
        try:
            found[number] = holdout.score(fits.model(number)._data, rows, weights, unseen)
        except NoRowsError:  # none of the group's rows has both a response and a prediction
            continue
        except LeastwiseError as error:
            raise LeastwiseError(f"For {fits.labels[number]}: {error}") from None
    if not found:
        raise LeastwiseError("No row of the new data has both a response and a prediction.")
    return found


def _with_keys(fits: Fits, source: Source, columns: Sequence[str]) -> list[str]:
    """These columns and those of `by`, which the source must all have."""
    read = list(dict.fromkeys([*fits.groups.grouping.columns, *columns]))
    for name in read:
        require_column(name, source, "the new data")
    return read


@dataclass(frozen=True)
class _Router:
    """It may travel to a cluster, and so holds no source."""

    groups: Groups
    batch: Batch | None
    extents: GroupSummaries | None
    responses: int
    is_new: bool
    unseen: str

    def groups_of(self, chunk: Chunk) -> Indices:
        """Each row's group, or −1 if it has none."""
        self.groups.grouping.design.require_same_kinds(chunk)
        is_strict = self.is_new and self.unseen == "error"
        found = self.groups.find(chunk, _UNSEEN if is_strict else -1)
        if (found == _UNSEEN).any():
            raise self._unseen(chunk, int(found.argmin()))
        return found

    def route(self, chunk: Chunk) -> tuple[RowNames, Indices, Mask, Matrix]:
        """The rows' names and groups, which are left to their models, and the others' values."""
        found = self.groups_of(chunk)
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
        (label,) = Groups(grouping, cells_of(grouping.split(chunk[row : row + 1])[0])).labels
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
