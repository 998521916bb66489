"""Predictions and scores in which each row goes to the models of its own group.

One pass finds every row's group and, where it can, predicts the row from the batch of models that
were solved together. The remaining rows "wait", and are then predicted a model at a time.
"""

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
from leastwise.design.matrix import dense_chunk_rows
from leastwise.design.recipe import columns_used
from leastwise.effects import holdout
from leastwise.effects.new_rows import (
    require_new_columns,
    require_percent_signs,
    weights_in,
    with_fitted_lags,
)
from leastwise.estimators.ols.batch import Batch
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.extents import FAR, measured
from leastwise.fitting.group_rows import GroupRowCache
from leastwise.fitting.group_summaries import GroupSummaries, encoded, groups_in, with_groups
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.display.named import NamedValues
from leastwise.support.display.row_names import RowNames
from leastwise.support.display.table import Table
from leastwise.support.distributions import t_multiplier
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

_UNSEEN = -2  # the group number of a key that the fit did not see; −1 is that of a missing key


def predictions(fits: Fits, new: Source | None, options: Mapping[str, Any]) -> Table:
    """Return a table that predicts each row of `new` from the models of that row's group.

    `options` are the keyword arguments of `LinearModel.predict`. If `new` is None, the rows are
    those that were fitted.
    """
    recipe = fits.recipes[0]
    response_count = len(fits.recipes)
    if new is None:
        source = fits.row_cache.source
        columns = list(recipe.columns)
    else:
        weights, source = per_row("weights", options["weights"], _as_in_the_fit(fits, new), ())
        options = {**options, "weights": weights}
        formula = fits.formula
        variables = [*formula.predictors, *formula.offsets, *formula.absorbed_variables]
        if options["random"]:
            variables += formula.grouping_variables
        if options["random"] or options["interval"] == "prediction":
            variables += formula.random_slopes
        columns = recipe.columns_of(variables)
        if options["interval"] == "prediction":
            weights = weights or weights_in(source, recipe)
        columns += columns_used(filter(None, [weights]), source)
    read = _with_keys(fits, source, columns)
    source.require_order("a prediction for each row", "", read)

    # Making a forecast reads no rows. The first model's checks the options, and says which columns
    # the result has.
    first = fits.model(int(fits.numbers[0]))._forecast(new, **options)
    outputs = first.predictions.columns
    # The batch can give fitted values, with classical errors if the rows have no weights.
    is_classical = first.predictions.covariance.is_classical and not recipe.weights
    batch_will_do = (
        (outputs == ["fit"] or is_classical)
        and not options["simultaneous"]
        and not options["back_transform"]
        and options["weights"] is None
        and options["type"] != "terms"
        and options["unseen"] == "error"
    )
    batch = fits.batch if batch_will_do else None
    extents = fits.extents if batch and new else None
    asked = first.predictions.interval, first.predictions.level, tuple(outputs)
    router = _Router(
        fits.groups, batch, extents, response_count, new is not None, options["unseen"], *asked
    )
    names, *parts = zip(*source.map(router.route, read, dense_chunk_rows(len(read))), strict=True)
    groups, is_waiting, values = (np.concatenate(each, axis=-1) for each in parts)
    rows = RowNames.joined(names)

    # A group with any waiting row is predicted in full by its own models.
    if new is None:
        row_cache = fits.row_cache
    else:
        sizes = np.bincount(groups + 1, minlength=len(fits.groups) + 1)[1:]  # less the group −1
        row_cache = GroupRowCache(source, fits.groups, sizes, columns)
    waiting = fits.numbers[np.isin(fits.numbers // response_count, groups[is_waiting])]
    cautions: dict[int, list[str]] = {}
    for number in fits.prefetching(waiting, row_cache):
        group, response = divmod(number, response_count)
        group_rows = None if new is None else row_cache.source_of(group)
        table, cautions[number] = _predict_with_model(fits, number, group_rows, options)
        assert isinstance(table._rows, RowNames)
        places = rows.positions.searchsorted(table._rows.positions)
        values[response][:, places] = np.transpose(table)
    _warn_once(fits, cautions)

    failed_groups = [number // response_count for number in fits.failures]
    if new is None:
        used = ~np.isnan(values[:, 0]).all(axis=0)
        rows, values = rows[used], values[..., used]
    elif lost := int(np.isin(groups, failed_groups).sum()):
        warn(f"The prediction is NaN for {plural(lost, 'row')} whose model could not be fitted.")
    if fits.responses and len(outputs) == 1:
        outputs = list(fits.responses)
    elif fits.responses:
        outputs = [f"{y}_{output}" for y in fits.responses for output in outputs]
    notes = [] if options["back_transform"] or options["type"] == "terms" else first.notes
    inputs = [*fits.inputs, *source.stamps.paths]
    matrix = values.reshape(len(outputs), -1).T
    return Table.of_matrix(rows, outputs, matrix, notes=notes, inputs=inputs)


def scores(fits: Fits, new: Source, weights: PerRow, unseen: str) -> dict[int, NamedValues]:
    """Return, by model number, how well each model predicts the rows of `new` in its group.

    A model whose group has no row to score is left out.
    """
    require_choice("unseen", unseen, ["error", "nan"])
    weights, source = per_row("weights", weights, _as_in_the_fit(fits, new), ())
    read = _with_keys(fits, source, [])
    router = _Router(fits.groups, None, None, 1, True, unseen)
    count = len(fits.groups) + 1  # the first count is of the rows that are in no group
    sizes: Indices = source.reduce(
        lambda chunk: np.bincount(router.groups_of(chunk) + 1, minlength=count), operator.add, read
    )
    # The cache fetches the models' own columns too, when scoring first asks for them.
    row_cache = GroupRowCache(source, fits.groups, sizes[1:], read)
    present = fits.numbers[sizes[1:][fits.numbers // len(fits.recipes)] > 0]
    found = {}
    for number in fits.prefetching(present, row_cache):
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
    """Return the columns of `by` and then `columns`, after checking that the source has them."""
    read = list(dict.fromkeys([*fits.groups.grouping.columns, *columns]))
    require_new_columns(read, source)
    return read


@dataclass(frozen=True)
class _Router:
    """The task that finds the group of each row in a chunk, and predicts the rows that it can.

    It may be sent to the workers of a Dask cluster, and so holds no data source.
    """

    groups: Groups
    batch: Batch | None  # None if every row must wait for its own model
    extents: GroupSummaries | None  # the range of each predictor in each fitted group
    responses: int  # how many models each group has
    is_new: bool  # whether the rows are new ones, and not those that were fitted
    unseen: str  # "error" or "nan", for a group that the fit did not see
    interval: str | None = None
    level: float = 0.95
    outputs: tuple[str, ...] = ("fit",)  # the names of each response's columns in the result

    def groups_of(self, chunk: Chunk) -> Indices:
        """Return the number of each row's group, or −1 if it has none."""
        self.groups.grouping.design.require_same_kinds(chunk)
        is_strict = self.is_new and self.unseen == "error"
        found = self.groups.find(chunk, _UNSEEN if is_strict else -1)
        if (found == _UNSEEN).any():
            raise self._unseen_group_error(chunk, int(found.argmin()))
        return found

    def route(self, chunk: Chunk) -> tuple[RowNames, Indices, Mask, Matrix]:
        """Return the rows' names, their groups, which of them must wait, and the predictions.

        The predictions are indexed by response, output and row. They are NaN where the batch gave
        none.
        """
        found = self.groups_of(chunk)
        values = np.full((self.responses, len(self.outputs), chunk.size), np.nan)
        is_waiting = found >= 0
        if self.batch:
            is_safe = self.batch.is_safe.reshape(-1, self.responses).all(axis=1)
            in_batch = np.append(is_safe, False)[found]  # the group −1 finds the added False
            is_waiting &= ~in_batch
            self._predict(self.batch, with_groups(chunk, found)[in_batch], values, is_waiting)
        return chunk.names(), found, is_waiting, values

    def _predict(self, batch: Batch, rows: Chunk, values: Matrix, is_waiting: Mask) -> None:
        """Write the batch's predictions for these rows into `values`.

        A row that deserves a warning, for an undefined value or for lying far outside its group's
        data, is marked in `is_waiting`, so that its own model will word the warning.
        """
        design = batch.design
        if self.is_new:
            design.require_same_kinds(rows)
            frame = design.new_frame(rows)
            matrix = design.matrix_of(frame)
        else:
            chosen = design.recipe.chosen(design.in_fitted_units(rows))[0]
            frame, matrix, _ = encoded(design, chosen)
        places = frame.chunk.offsets()
        groups = groups_in(frame.chunk)
        x = matrix.dense().T
        if frame.fault:
            is_waiting[np.setdiff1d(rows.offsets(), places)] = True
        if self.extents:
            for name, column in measured(design, matrix).items():
                low, high = self.extents.least[name][groups], self.extents.greatest[name][groups]
                is_waiting[places] |= np.maximum(low - column, column - high) > FAR * (high - low)
        for response in range(self.responses):
            models = groups * self.responses + response
            # Each model was solved with its columns, and lastly its response, shifted to near their
            # means. Predicting on that scale loses no digits to a large mean.
            shift = batch.shift[models]
            shifted = (x - shift[:, :-1])[:, design.in_model]
            fitted = np.vecdot(shifted, batch.shifted_coefficients[models]) + shift[:, -1]
            found = {"fit": fitted if matrix.offset is None else fitted + matrix.offset}
            if len(self.outputs) > 1:
                found["se_fit"] = std_errors = batch.mean_std_errors(models, shifted)
                if self.interval == "prediction":
                    std_errors = np.hypot(std_errors, batch.sigma[models])
                margins = t_multiplier(self.level, batch.df_residual)[models] * std_errors
                found |= {"lwr": found["fit"] - margins, "upr": found["fit"] + margins}
            for row, name in zip(values[response], self.outputs, strict=True):
                row[places] = found[name]

    def _unseen_group_error(self, chunk: Chunk, row: int) -> LeastwiseError:
        grouping = self.groups.grouping
        (label,) = Groups(grouping, cells_of(grouping.split(chunk[row : row + 1])[0])).labels
        return LeastwiseError(
            f"The fit has no group {label}, which is that of {chunk.name_row(row)}. "
            f"{suggestion(label, self.groups.labels[:2000])}"
        )


def _as_in_the_fit(fits: Fits, new: Source) -> Source:
    """Return the new data, set to be read as the fitted data was.

    A column that was text in the fit must be read as text, even if it looks numeric in a new file.
    """
    grouping, designs = fits.groups.grouping, fits.designs
    require_percent_signs(designs[0], new)
    # A file has one reading for all the groups, so the levels that any model or group knows are
    # pooled. `ways` are the variables of `by`, and `keys` has their values in each group.
    levels = {name: set[str]() for name in grouping.design.text_levels() | designs[0].text_levels()}
    known = [(v.expression, v.levels) for design in designs for v in design.variables.values()]
    for expression, values in [*known, *zip(grouping.ways, fits.groups.keys, strict=True)]:
        for name in levels.keys() & expression.names():
            levels[name].update(values)
    return with_fitted_lags(designs[0].recipe, new.for_prediction(levels, designs[0].decimal))


def _predict_with_model(
    fits: Fits, number: int, new: Source | None, options: Mapping[str, Any]
) -> tuple[Table, list[str]]:
    """Return one model's predictions, and the warnings that it would have given."""
    try:
        with warnings.catch_warnings(
            record=True, action="always", category=LeastwiseWarning
        ) as seen:
            table = fits.model(number)._forecast(new, **options).table()
    except LeastwiseError as error:
        raise LeastwiseError(f"For {fits.labels[number]}: {error}") from None
    return table, [str(each.message) for each in seen]


def _warn_once(fits: Fits, cautions: Mapping[int, list[str]]) -> None:
    """Give the warnings of the first model that has any, and only name the other such models."""
    numbers = [number for number, messages in cautions.items() if messages]
    if not numbers:
        return
    first = numbers[0]
    others = listing((fits.labels[i] for i in numbers[1:]), most=3)
    more = f" There are warnings for {others} too." if others else ""
    warn(f"For {fits.labels[first]}: {' '.join(cautions[first])}{more}")
