"""`means(contrast=)`: weighted sums of adjusted means, such as planned comparisons and trends."""

from functools import partial
from typing import Any

import numpy as np

from leastwise.effects import means
from leastwise.effects.averaging import Averaging
from leastwise.effects.contrast_weights import contrast_weights
from leastwise.effects.multiplicity import ADJUSTMENTS, adjusted_for_family, family_caveats
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.links import LOG, Link
from leastwise.inference.coefficients import estimates_table, ratio_name, tidy_columns
from leastwise.support.arrays import Indices, Matrix, Vector
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing, require_choice, require_probability

# Tukey's and Dunnett's methods are absent, because they hold only for differences of two means.
_ADJUSTMENTS = ["none", "bonferroni", "holm", "fdr", "scheffe"]


def contrasts_table(
    covariance: Covariance,
    averaging: Averaging,
    contrast: Any,
    adjust: str,
    level: float,
    link: Link,
) -> Table:
    """The estimate, test and interval of each contrast, within each group of `by`.

    Undoing a `link` gives ratios if it is a log or a logit. Under any other link, the contrasts are
    then of the means in the response's units.
    """
    require_probability("level", level)
    require_choice("With contrast=, adjust", adjust, _ADJUSTMENTS)
    families, all_names = means.families_of(averaging), means.cell_names(averaging)
    cell_names = [all_names[cell] for cell in families[0]]
    if any([all_names[cell] for cell in cells] != cell_names for cells in families):
        raise LeastwiseError(
            "The groups of by have different levels, so no one set of weights suits them all. "
            "Name both factors in the first argument, and give a weight for each combination."
        )
    weights = contrast_weights(contrast, cell_names)
    is_trend = isinstance(contrast, str)
    if is_trend and len(averaging.names) > 1:
        raise LeastwiseError("A trend runs along one factor. Give the others in by.")
    unbalanced = [f"'{name}'" for name, each in weights.items() if not _sums_to_zero(each)]
    if unbalanced and link.ratio_name:
        raise LeastwiseError(
            f"The weights of {listing(unbalanced)} do not sum to 0, so there is no ratio. Leave "
            'out type="response", or write a third as 1/3 and not as 0.33.'
        )
    is_linear = link.is_identity or bool(link.ratio_name)
    if unbalanced or not is_linear:  # An absorbed effect cancels only from a true difference.
        averaging.require_not_absorbed([*averaging.by, *averaging.chosen])

    matrix = np.array(list(weights.values()))
    parts, caveats = [], []
    for found in _combined(averaging, families, matrix, None if is_linear else link):
        family = covariance.estimates(found)
        # As in emmeans, Scheffé's method covers the r dimensions that the given contrasts span.
        # That is as many as all the contrasts among r + 1 means have.
        size = 1 + int(np.linalg.matrix_rank(matrix * ~np.isnan(found.values)[:, None]))
        get_covariance = partial(covariance.between, found.coordinates)
        adjusted = adjusted_for_family(adjust, family, size, level, get_covariance)
        parts.append(tidy_columns(family, level) | adjusted)
        caveats += family_caveats(adjust, family)
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    notes = [*means.notes_on(averaging, columns["estimate"], link), *dict.fromkeys(caveats)]
    order = listing(cell_names, most=12)
    if is_trend:
        notes.append(f"The levels are taken as equally spaced, in the order {order}.")
    elif not all(hasattr(given, "keys") for given in contrast.values()):
        notes.append(f"The weights are for the levels in the order {order}.")
    if unbalanced:
        notes.append(f"The weights of {listing(unbalanced)} do not sum to 0.")
    if adjust == "scheffe" and np.linalg.matrix_rank(matrix) < len(cell_names) - 1:
        notes.append(
            "The adjustment covers only these contrasts and their combinations. If the data "
            f"suggested them, add others until {len(cell_names) - 1} are linearly independent."
        )
    if link.ratio_name:
        columns = means.back_transformed(columns, LOG)
        notes.append(f"Each estimate is {ratio_name(covariance.fit)}, and each test is against 1.")
    notes.append(f"P values and {percent(level)} intervals: {ADJUSTMENTS[adjust].rstrip(',')}.")

    # Each row takes the keys of `by` from the first cell of its group.
    firsts = [cells[0] for cells in families for _ in weights]
    names, groups = list(weights) * len(families), means.group_names(averaging)
    by = means.keys_of(averaging, averaging.by)
    return estimates_table(
        [name + groups[cell] for name, cell in zip(names, firsts, strict=True)],
        columns,
        [*notes, *covariance.notes],
        keys={"contrast": names} | {key: [x[cell] for cell in firsts] for key, x in by.items()},
        headings=means.HEADINGS | {"statistic": "z.ratio" if family.are_normal else "t.ratio"},
    )


def _combined(
    averaging: Averaging, families: list[Indices], weights: Matrix, link: Link | None
) -> list[Combinations]:
    """For each family of cells, the combinations of its means that the rows of `weights` give.

    With a `link`, they combine the means in the response's units, linearized by the delta method.
    """
    grid = averaging.grid

    def summed(rows: Matrix) -> Matrix:
        return np.array([_weighted_sum(each, rows) for each in weights])

    if link:
        linear = grid.predictions()
        values = link.mean(linear.values)
        gradients = link.slope(linear.values)[:, None] * linear.coordinates
        return [Combinations(summed(values[x]), summed(gradients[x])) for x in families]
    multipliers, offsets = grid.multipliers(), grid.offsets()
    return [grid.model.combine(summed(multipliers[x])).plus(summed(offsets[x])) for x in families]


def _weighted_sum(weights: Vector, rows: Matrix) -> Vector:
    """The weighted sum of the rows. A row of weight 0 plays no part, even if it is NaN."""
    rows = rows[weights != 0]
    if _sums_to_zero(weights):
        # Whatever the rows share then cancels exactly, even if the weights are thirds.
        rows = rows - rows[0]
    return np.asarray(weights[weights != 0] @ rows)


def _sums_to_zero(weights: Vector) -> bool:
    return bool(abs(weights.sum()) <= 1e-12 * np.abs(weights).sum())
