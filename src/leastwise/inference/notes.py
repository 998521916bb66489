"""What a summary says beyond R's text."""

import math
import unicodedata

import numpy as np

from leastwise.design.design import Design
from leastwise.errors import listing
from leastwise.fitting.estimate import Estimate
from leastwise.linalg.basics import column_norms

_MOST_ALIASES = 6


def summary_notes(estimate: Estimate) -> list[str]:
    design = estimate.design
    notes = alias_notes(estimate)
    if not estimate.df_residual:
        notes.append(
            "There are as many coefficients as rows, so the fit is exact and nothing can be tested."
        )
        notes += [
            f"{variable} has a level for every row. If it is an ID, leave it out."
            for variable in design.formula.predictors
            if len(design.variables[variable].levels) == estimate.nobs
        ]
    elif math.isnan(estimate.r_squared):
        notes.append("The response is constant, so R-squared is undefined.")
    elif not estimate.rss:
        notes.append(
            "The fit is exact up to rounding, so the tests mean nothing. "
            "Is the response computed from the predictors?"
        )
    if not design.formula.intercept and estimate.rank and not np.isnan(estimate.centred_r_squared):
        notes.append(
            "With no intercept, R-squared is measured about zero and cannot be compared with "
            "that of a model that has one. "
            f"Centred about the mean, it is {estimate.centred_r_squared:.4g}."
        )
    if design.recipe.also_complete and estimate.tally.incomplete:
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


def alias_notes(estimate: Estimate) -> list[str]:
    solution, names = estimate.solution, estimate.design.column_names
    if not len(solution.aliased):
        return []
    # The dependencies are of the shifted columns. Undoing the shift changes the constant's part.
    slopes = solution.dependencies.copy()
    slopes[:1] += solution.shift[solution.aliased] - solution.shift[solution.kept] @ slopes
    shares = np.abs(slopes) * column_norms(solution.r)[:, None]
    floors = 1e3 * (solution.noise[:-1] @ np.abs(solution.null_vectors))
    notes = []
    for j, column in enumerate(solution.aliased[:_MOST_ALIASES]):
        involved = [names[k] for k in solution.kept[shares[:, j] > floors[j]]]
        cause = f"a linear combination of {listing(involved)}" if involved else "zero in every row"
        notes.append(f"{names[column]} has no estimate, because it is {cause}.")
    if rest := [names[column] for column in solution.aliased[_MOST_ALIASES:]]:
        notes.append(f"Also aliased: {listing(rest)}.")
    return notes
