"""What a summary says beyond R's text."""

import math
import unicodedata

from leastwise.design.design import Design
from leastwise.errors import listing
from leastwise.fitting.fit import Fit

_MOST_ALIASES = 6


def summary_notes(fit: Fit) -> list[str]:
    design = fit.design
    notes = alias_notes(fit)
    if not fit.df_residual:
        notes.append(
            "There are as many coefficients as rows, so the fit is exact and nothing can be tested."
        )
        notes += [
            f"{variable} has a level for every row. If it is an ID, leave it out."
            for variable in design.formula.predictors
            if len(design.variables[variable].levels) == fit.nobs
        ]
    elif math.isnan(fit.r_squared):
        notes.append("The response is constant, so R-squared is undefined.")
    elif not fit.rss:
        notes.append(
            "The fit is exact up to rounding, so the tests mean nothing. "
            "Is the response computed from the predictors?"
        )
    if not design.formula.intercept and fit.rank and not math.isnan(fit.centred_r_squared):
        notes.append(
            "With no intercept, R-squared is measured about zero and cannot be compared with "
            "that of a model that has one. "
            f"Centred about the mean, it is {fit.centred_r_squared:.4g}."
        )
    if design.recipe.also_complete and fit.observations.incomplete:
        notes.append(
            "The rows are those of the search, so some may have been deleted for a missing value "
            "in a variable that is not in this model. update() refits on all that are complete."
        )
    return notes + lookalike_levels(design)


def lookalike_levels(design: Design) -> list[str]:
    notes = []
    for variable in design.formula.predictors:
        groups: dict[str, list[str]] = {}
        for level in design.variables[variable].levels:
            groups.setdefault(_essence(level), []).append(level)
        alike = [group for group in groups.values() if len(group) > 1]
        notes += [
            f"The levels {listing(map(repr, group))} of {variable} differ only in case, spaces or "
            "small marks, but are fitted as different levels."
            for group in alike[:3]
        ]
    return notes


def _essence(level: str) -> str:
    return "".join(unicodedata.normalize("NFKC", level).casefold().split()).removesuffix(".")


def alias_notes(fit: Fit) -> list[str]:
    names, notes = fit.design.column_names, []
    for column, involved in list(fit.dependencies.items())[:_MOST_ALIASES]:
        others = listing(names[j] for j in involved)
        cause = f"a linear combination of {others}" if involved else "zero in every row"
        notes.append(f"{names[column]} has no estimate, because it is {cause}.")
    if rest := [names[column] for column in fit.aliased[_MOST_ALIASES:]]:
        notes.append(f"Also aliased: {listing(rest)}.")
    return notes
