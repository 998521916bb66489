"""`rlm` and `gls` as remedies. Like a formula, each is offered only if it does its job."""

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

_SET_ASIDE = 3.5  # in robust scales; the weight there is a fifth
_NOTABLE_GAIN = 0.85  # in the standard errors


def robust_for_rows(robust: FittedChunk, suspects: Suspects) -> list[Offer]:
    if (np.abs(robust.weighted_residuals[suspects.rows]) < _SET_ASIDE * robust.fit.scale).any():
        return []
    fit = suspects.fitted.fit
    values = robust.fit.estimated.values
    most = int(sizes_of_moves(fit, values - fit.estimated.values).argmax())
    gain = (
        f"{suspects.either('the row gets', 'they get')} almost no weight, "
        f"and {column_in_prose(fit, most)} is {in_prose(values[most])}"
    )
    return [_offer(robust.fit, gain)]


def robust_for_tails(robust: FittedChunk | None, fitted: FittedChunk) -> list[Offer]:
    if robust is None:
        return []
    errors = robust.fit.default_covariance().std_errors(np.eye(robust.fit.rank))
    share = float(np.median(errors)) / fitted.fit.scale
    gain = f"the standard errors are about {1 - share:.0%} smaller"
    return [_offer(robust.fit, gain)] if share < _NOTABLE_GAIN else []


def autoregressive(fitted: FittedChunk) -> list[Offer]:
    """`fitted` has all the rows."""
    series = fitted_to(fitted.fit.design, fitted.chunk, GeneralizedLeastSquares())
    fit, rho = series.fit, series.fit.figures["rho"]
    fresh = fit.decorrelated(series.weighted_residuals, series.matrix)[1:]
    left = float(np.corrcoef(fresh[1:], fresh[:-1])[0, 1])
    if not abs(left) < max(LEAST_CORRELATION, 2 / len(fresh) ** 0.5) or rho > 0.999:
        return []
    return [_offer(fit, f"rho is {rho:.2f}, and the correlation left is {left:z.2f}")]


def _offer(fit: Fit, gain: str) -> Offer:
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
