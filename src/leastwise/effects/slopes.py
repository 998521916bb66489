"""`slopes`: how the prediction changes with each predictor, on average over the rows.

Without a link, a mean slope is a linear combination of the coefficients, and one pass over the rows
gives its multipliers. With a link, the same pass gives its value and its gradient, for the delta
method. `slope_plan.py` makes that pass.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leastwise.data.sources.columns import Column
from leastwise.data.sources.source import add_each
from leastwise.design.design import Design
from leastwise.design.recipe import columns_used
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.effects.focus import DERIVATIVE_PRECISION
from leastwise.effects.occupancy import occupancy_of
from leastwise.effects.settings import as_fitted, settings_of
from leastwise.effects.slope_plan import AVERAGING_WEIGHTS, SlopePlan
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow, per_row
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.margins import CompletedModel
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Name
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, as_names, require_probability

_FORGIVES_ALL = 2.0  # With this relative error in its multipliers, any combination is estimable.


def slopes_table(
    data: FittedData[Fit],
    covariance: Covariance,
    names: Any,
    by: Any,
    at: Any,
    level: float,
    weights: PerRow = None,
) -> Table:
    """The average slope of each predictor, with its test and its confidence interval.

    `names` are the predictors, or None for all. Each slope is averaged within the groups of rows
    that `by` makes, and at each combination of the values at which `at` holds some columns. Any
    `weights` say how much each row counts in the average.
    """
    require_probability("level", level)
    data.fit.require(Has.TESTS, "slopes()")
    design = data.fit.design
    source = data.problem.source
    wanted = None if names is None else as_names("The predictor", names)
    texts = [] if by is None else as_names("by", by)
    groupings = [Name(text) if source.has(text) else parse_expression(text) for text in texts]
    settings = {name: _set_column(design, name, x) for name, x in settings_of(design, at).items()}
    # An array is attached under a name of its own, so as not to displace the fit's weights.
    weight, source = per_row(AVERAGING_WEIGHTS, weights, source, design.recipe.variables)
    columns = columns_used([*groupings, weight] if weight else groupings, source)

    # The completed model adds the lower-order terms that the formula leaves out, so as to judge
    # which slopes the data can estimate.
    model = CompletedModel(data)
    occupancy = occupancy_of(data)
    has_link = not data.fit.link.is_identity
    is_dense = has_link and bool(design.formula.absorbed)
    # Through a link, the gradient in an aliased column may be all rounding, or unknown, so the same
    # slope of η decides what is estimable. But under separation that is infinite, and this is not.
    is_judged_on_eta = has_link and model.has_aliased_columns and not data.fit.infinite_columns

    def work(data: FittedData[Fit]) -> tuple[SlopePlan, list[NDArray[Any]], NDArray[Any]]:
        plan = SlopePlan.of(data, wanted, groupings, settings, columns, occupancy)
        plan = replace(plan.with_margins(model.design), weights=weight)
        reduce = partial(data.reduce, is_dense=is_dense, any_order=True)
        sums, sizes = reduce(plan.sums, add_each, columns)
        if not is_judged_on_eta:
            return plan, [sums], sizes
        of_eta, _ = reduce(replace(plan, ignores_link=True).sums, add_each, columns)
        return plan, [sums, of_eta], sizes

    plan, sums, sizes = retry_on_stray_cells(source, lambda s: work(FittedData(data.fit, s)))
    present = np.flatnonzero(sizes[:-1])  # the last group holds the rows that belong to none
    if weight and not len(present):
        raise LeastwiseError("The weights are 0 in every row, so there is nothing to average.")
    # Each slope has a row: its multipliers of the coefficients, and then a known amount to add.
    all_means = [
        (each[:, :, present] / sizes[present, None]).reshape(-1, model.design.width + 2)
        for each in sums
    ]
    means, judged = all_means[0], all_means[-1]
    is_at_bound = np.isinf(means[:, 0]) & bool(data.fit.infinite_columns)
    means[is_at_bound, :-1] = 0
    labels, keys = plan.rows(present)
    slopes = model.combine(judged[:, :-1], precision=DERIVATIVE_PRECISION)
    differences = model.difference(judged[:, :-1])
    # A tiny difference between levels is rounding noise, which `difference` sets to 0. But a tiny
    # derivative may be real, since its size depends on the predictor's units.
    is_slope = np.equal(keys["contrast"], "dY/dX")
    found = Combinations(
        np.where(is_slope, slopes.values, differences.values),
        np.where(is_slope[:, None], slopes.coordinates, differences.coordinates),
    )
    if is_judged_on_eta:
        gradients = data.fit.combine(means[:, : design.width + 1], precision=_FORGIVES_ALL)
        found = gradients.plus(0 * found.values)
    if has_link:
        # The multipliers are only the gradient, and the known amount is the whole slope.
        # Multiplying by 0 keeps the NaN of a slope that cannot be estimated.
        found = replace(found, values=0 * found.values)
    found.coordinates[is_at_bound] = found.values[is_at_bound & is_slope] = np.nan
    estimates = covariance.estimates(found.plus(means[:, -1]))
    has_gaps = bool(np.isnan(estimates.values).any())
    notes = plan.notes(data.fit, ungrouped=int(sizes[-1]), has_gaps=has_gaps)
    if is_at_bound.any():
        notes.append(
            "A change to or from a level that is predicted without fail has no standard error. "
            "Test it with drop1(), or give firth=True."
        )
    notes += estimates.caveats + covariance.notes
    return estimates_table(labels, tidy_columns(estimates, level), notes, keys=keys)


def _set_column(design: Design, name: str, values: list[Any]) -> Column:
    """The values that `at` gives for `name`, which must be a column and not a factor's label."""
    if name not in design.kinds:
        raise LeastwiseError(f"at must name the column behind {name}.")
    return as_fitted(design, name, values)
