"""Adjusted means of a factor's levels, and their differences, as emmeans defines them.

Each is the prediction averaged equally over the levels of the other factors, with numeric columns
at their means (Searle, Speed and Milliken, 1980).
"""

from collections.abc import Sequence

import numpy as np

from leastwise.arrays import Vector
from leastwise.covariance.covariance import Covariance, Estimates
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.display.layouts import estimates_layout
from leastwise.display.numbers import in_prose, percent
from leastwise.display.table import Table
from leastwise.effects.grid import ReferenceGrid
from leastwise.effects.tukey import range_p_value, range_quantile
from leastwise.errors import LeastwiseError, listing, require_probability
from leastwise.fitting.fit import Fit
from leastwise.fitting.observations import covariate_names
from leastwise.formula.syntax import Name

MOST_ROWS = 50_000
_HEADINGS = {
    "std_error": "SE",
    "conf_low": "lower.CL",
    "conf_high": "upper.CL",
    "statistic": "t.ratio",
    "p_value": "p.value",
}


def means_table(covariance: Covariance, name: str, by: str | None, level: float) -> Table:
    cells = _Cells(covariance.fit, name, by)
    means = covariance.estimates(cells.grid.predictions(covariance.fit))
    df = np.full(cells.grid.size, means.df)
    columns = {"estimate": means.values, "std_error": means.std_errors, "df": df}
    columns |= means.limits(level)
    notes = [*cells.notes(means), f"Confidence level used: {level:.12g}", *covariance.notes]
    return cells.table(cells.factor.levels, columns, "emmean", notes)


def pairwise_table(covariance: Covariance, name: str, by: str | None, level: float) -> Table:
    require_probability("level", level)
    cells = _Cells(covariance.fit, name, by)
    levels, count = cells.factor.levels, len(cells.factor.levels)
    if cells.grid.size * (count - 1) // 2 > MOST_ROWS:
        raise LeastwiseError(
            f"The {count:,} levels of {name} make more than the limit of {MOST_ROWS:,} pairs."
        )
    first, second = np.triu_indices(count, 1)
    by_group = np.split(cells.grid.multipliers(), cells.grid.size // count)
    contrasts = np.vstack([means[first] - means[second] for means in by_group])
    differences = covariance.estimates(covariance.fit.combine(contrasts))
    columns = differences.tests()
    # The studentized range of two means is √2 times their t statistic.
    if count > 2:
        ranges = np.abs(columns["statistic"]) * 2**0.5
        columns["p_value"] = range_p_value(ranges, count, covariance.df)
    margin = range_quantile(level, count, covariance.df) / 2**0.5 * differences.std_errors
    columns |= {"conf_low": differences.values - margin, "conf_high": differences.values + margin}
    method = f"Tukey's method for a family of {count} estimates"
    notes = [*cells.notes(differences), f"P values and {percent(level)} intervals: {method}."]
    pairs = [f"{levels[i]} - {levels[j]}" for i, j in zip(first, second, strict=True)]
    return cells.table(pairs, columns, "estimate", notes + covariance.notes)


class _Cells:
    """The levels of one factor, within each level of another if there is one."""

    def __init__(self, fit: Fit, name: str, by: str | None) -> None:
        design = fit.design
        self.factor, self.by = design.factor(name), None if by is None else design.factor(by)
        if self.by == self.factor:
            raise LeastwiseError("by must name a second factor.")
        slowest_first = [self.by, self.factor] if self.by else [self.factor]
        shape = [len(factor.levels) for factor in slowest_first]
        if (size := int(np.prod(shape))) > MOST_ROWS:
            raise LeastwiseError(
                f"{name} and {by} have more than the limit of {MOST_ROWS:,} cells."
            )
        typical = {x: fit.observations.covariates[x].typical for x in covariate_names(design)}
        if gaps := [name for name, values in typical.items() if not values]:
            raise LeastwiseError(
                f"Means hold each numeric column at its mean, and {gaps[0]} has none."
            )
        for factor in slowest_first:
            _require_own_columns(factor, design)
        levels = dict(zip(slowest_first, np.unravel_index(np.arange(size), shape), strict=True))
        self.grid = ReferenceGrid(design, size, levels=levels, averaged=typical)

    def table(
        self, labels: Sequence[str], columns: dict[str, Vector], heading: str, notes: list[str]
    ) -> Table:
        """`labels` name the rows within one level of `by`."""
        if by := self.by:
            labels = [f"{x} | {by.expression} = {group}" for group in by.levels for x in labels]
        headings = _HEADINGS | {"estimate": heading}
        return Table(labels, columns, headings=headings, layout=estimates_layout, notes=notes)

    def notes(self, estimates: Estimates) -> list[str]:
        design, typical = self.grid.design, self.grid.averaged
        formula, shown = design.formula, {factor.expression for factor in self.grid.levels}
        averaged = listing(
            [v for v in formula.predictors if design.variables[v].is_factor and v not in shown]
            + [Name(name) for name, values in typical.items() if len(values) == 2]
        )
        held = listing(f"{x} = {in_prose(at[0], 5)}" for x, at in typical.items() if len(at) == 1)
        own = (term for term in formula.terms if self.factor.expression in term.variables)
        crossed = listing(term for term in own if not shown.issuperset(term.variables))
        is_transformed = not isinstance(formula.response, Name)
        has_gaps = np.isnan(estimates.values).any()
        applies = {
            f"Results are averaged over the levels of: {averaged}.": averaged,
            f"Held at the mean: {held}.": held,
            f"Because of {crossed}, the differences depend on the other variables.": crossed,
            f"Results are on the scale of {formula.response}.": is_transformed,
            "NA: the data cannot estimate this, as when a cell is empty.": has_gaps,
        }
        return [note for note, is_true in applies.items() if is_true] + estimates.caveats


def _require_own_columns(factor: Variable, design: Design) -> None:
    own = set(design.recipe.columns_of([factor.expression]))
    for other in design.inputs:
        if other != factor.expression and (shared := own.intersection(other.names())):
            raise LeastwiseError(
                f"{factor.expression} cannot vary while {other} stays fixed, "
                f"since both use {min(shared)}. Use predict()."
            )
