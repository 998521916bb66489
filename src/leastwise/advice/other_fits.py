"""`rlm` and `gls` as remedies. Like a formula, each is offered only if it cures the problem."""

import json

import numpy as np

from leastwise.advice.examination import fitted_to
from leastwise.advice.findings import Offer
from leastwise.advice.patterns import LEAST_CORRELATION
from leastwise.advice.suspects import Suspects, column_in_prose, sizes_of_moves
from leastwise.estimators.gls.estimator import GeneralizedLeastSquares
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedChunk
from leastwise.support.display.number_formats import in_prose

_SET_ASIDE = 3.5  # a row this many robust scales from the MM fit keeps only a fifth of its weight
_NOTABLE_GAIN = 0.85  # a robust fit must bring the standard errors below this share of their size


def robust_for_rows(robust: FittedChunk, suspects: Suspects) -> list[Offer]:
    """An offer of the MM fit `robust`, if it gives every suspect almost no weight."""
    if (np.abs(robust.weighted_residuals[suspects.rows]) < _SET_ASIDE * robust.fit.scale).any():
        return []
    fit = suspects.fitted.fit
    values = robust.fit.estimated.values
    most_moved = int(sizes_of_moves(fit, values - fit.estimated.values).argmax())
    gain = (
        f"{suspects.either('the row gets', 'they get')} almost no weight, "
        f"and {column_in_prose(fit, most_moved)} is {in_prose(values[most_moved])}"
    )
    return [_offer(robust.fit, gain)]


def robust_for_tails(robust: FittedChunk | None, fitted: FittedChunk) -> list[Offer]:
    """An offer of the MM fit `robust`, if its standard errors are notably smaller."""
    if robust is None:
        return []
    # On axes in which the bread is the identity, every least-squares standard error is the scale.
    std_errors = robust.fit.default_covariance().std_errors(np.eye(robust.fit.rank))
    share = float(np.median(std_errors)) / fitted.fit.scale
    gain = f"the standard errors are about {1 - share:.0%} smaller"
    return [_offer(robust.fit, gain)] if share < _NOTABLE_GAIN else []


def autoregressive(fitted: FittedChunk) -> list[Offer]:
    """An offer of `gls` with AR(1) errors, if that is stationary and leaves little correlation.

    `fitted` must hold all the rows of the data, since sampled rows are not neighbours.
    """
    series = fitted_to(fitted.fit.design, fitted.chunk, GeneralizedLeastSquares())
    fit = series.fit
    rho = fit.figures["rho"]
    innovations = fit.decorrelated(series.weighted_residuals, series.matrix)[1:]
    correlation_left = float(np.corrcoef(innovations[1:], innovations[:-1])[0, 1])
    if (
        not abs(correlation_left) < max(LEAST_CORRELATION, 2 / len(innovations) ** 0.5)
        or rho > 0.999
    ):
        return []
    return [_offer(fit, f"rho is {rho:.2f}, and the correlation left is {correlation_left:z.2f}")]


def _offer(fit: Fit, gain: str) -> Offer:
    """An offer that is written as the call which makes `fit`."""
    recipe = fit.design.recipe
    arguments = [f"{name}=..." for name in ("weights", "subset") if getattr(recipe, name)]
    if recipe.group:  # the call must fit this group's rows, and not all of them
        ways = [str(way) for way in recipe.group.grouping.ways]
        arguments.append(
            f"by={json.dumps(ways[0] if len(ways) == 1 else ways, ensure_ascii=False)}"
        )
    return Offer(
        str(recipe.formula), gain, function=fit.estimator.function, arguments=("data", *arguments)
    )
