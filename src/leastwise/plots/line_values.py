"""The values of a second predictor at which a plot of the fit draws its lines."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from leastwise.data.sources.columns import label_of
from leastwise.effects.predictors import Predictor
from leastwise.plots.looks import MOST_GROUPS
from leastwise.support.arrays import Indices, Vector
from leastwise.support.errors import LeastwiseError, require_choice


def values_with_lines(by: Predictor | None, at: Sequence[Any] | None) -> list[float]:
    """The value of `by` for each line, as a number or as the code of a level.

    Without `at`, a factor gets every level. A number gets each of its values if it has up to
    four, and otherwise its 10th, 50th and 90th percentiles.
    """
    if by is None:
        if at is not None:
            raise LeastwiseError("at gives values of the second predictor, so it needs by.")
        return [np.nan]
    wanted = None if at is None else np.ravel(np.array(at, object)).tolist()
    if by.levels:
        labels = list(map(label_of, by.levels if wanted is None else wanted))
        for label in labels:
            require_choice(f"A level of {by.name}", label, by.levels)
        groups = [float(by.levels.index(label)) for label in labels]
    elif wanted is None:
        distinct = np.unique(by.values[~np.isnan(by.values)])
        groups = distinct.tolist() if len(distinct) <= 4 else by.low_to_high()
    elif all(isinstance(value, Real) and np.isfinite(float(value)) for value in wanted):
        groups = list(map(float, wanted))
    else:
        raise LeastwiseError(f"{by.name} is numeric, so at must hold numbers.")
    if not 1 <= len(groups) <= MOST_GROUPS:
        raise LeastwiseError(
            f"{by.name} would need {len(groups)} lines. "
            f"Choose from 1 to {MOST_GROUPS} values with at=."
        )
    return list(dict.fromkeys(groups))


def nearest_lines(
    values: Vector, groups: Sequence[float], are_levels: bool, is_logged: bool
) -> Indices:
    """The position among the `groups` of the nearest to each value, or -1 for another level."""
    places = np.array(groups)
    if is_logged:
        values, places = np.log(values), np.log(places)
    distances = np.abs(values - places[:, None])
    has_line = distances.min(axis=0) < (0.5 if are_levels else np.inf)
    return np.where(has_line, distances.argmin(axis=0), -1)
