"""`rlm`, `gls` and `glm` as remedies. Like a formula, each is offered only if it is a cure."""

from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.advice.examination import attempted, fitted_to, refitted
from leastwise.advice.findings import Offer, as_code
from leastwise.advice.patterns import LEAST_CORRELATION
from leastwise.advice.suspects import Suspects, column_in_prose, sizes_of_moves
from leastwise.data.sources.chunk import Chunk, Origin
from leastwise.estimators.gls.estimator import GeneralizedLeastSquares
from leastwise.estimators.registry import ESTIMATORS
from leastwise.fitting.arguments import as_given
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.occasions import Occasions
from leastwise.fitting.sample import Sample
from leastwise.formula.formula import Formula
from leastwise.formula.parser import parse_expression
from leastwise.formula.syntax import Expression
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
    return [as_call(robust.fit, gain)]


def robust_for_tails(robust: FittedChunk | None, fitted: FittedChunk) -> list[Offer]:
    """An offer of the MM fit `robust`, if its standard errors are notably smaller."""
    if robust is None:
        return []
    # On axes in which the bread is the identity, every least-squares standard error is the scale.
    std_errors = robust.fit.default_covariance().std_errors(np.eye(robust.fit.rank))
    share = float(np.median(std_errors)) / fitted.fit.scale
    gain = f"the standard errors are about {1 - share:.0%} smaller"
    return [as_call(robust.fit, gain)] if share < _NOTABLE_GAIN else []


def autoregressive(fitted: FittedChunk, sample: Sample) -> list[Offer]:
    """An offer of `gls` with AR(1) errors, if that is stationary and leaves little correlation.

    `fitted` is the model to refit, and must hold all the rows of the data, as `sample` does.
    """
    chunk = fitted.chunk
    # Under by=, the rows of the other groups are no gaps in this group's series.
    if sample.fit.design.recipe.group:
        own = sample.data.problem.source.own_positions()
        if own is not None:
            chunk = Chunk(chunk.columns, chunk.size, Origin(own.searchsorted(chunk.positions())))
    series = attempted(partial(fitted_to, fitted.fit.design, chunk, GeneralizedLeastSquares()))
    if series is None:
        return []
    fit = series.fit
    rho = fit.figures["rho"]
    innovations = fit.decorrelated(series.weighted_residuals, series.matrix)
    if fit.design.recipe.time:
        innovations = innovations[Occasions.of(fit.design, series.chunk).order()]
    innovations = innovations[1:]
    correlation_left = float(np.corrcoef(innovations[1:], innovations[:-1])[0, 1])
    if (
        not abs(correlation_left) < max(LEAST_CORRELATION, 2 / len(innovations) ** 0.5)
        or rho > 0.999
    ):
        return []
    return [as_call(fit, f"rho is {rho:.2f}, and the correlation left is {correlation_left:z.2f}")]


def autoregressive_within(fitted: FittedChunk, unit: Expression) -> list[Offer]:
    """An offer of `gls` with a series of AR(1) errors in each unit, if that can be fitted."""
    formula = fitted.fit.design.formula
    series = attempted(partial(refitted, fitted, formula, GeneralizedLeastSquares(), unit))
    return [as_call(series.fit, f"rho is {series.fit.figures['rho']:.2f}")] if series else []


def for_other_scale(formula: Formula, response: Expression | None = None) -> Formula:
    """The formula for a model with a link. An offset in the response's units is left out."""
    typed = None if formula.offsets else formula.typed
    return replace(formula, response=response or formula.response, offsets=(), typed=typed)


def logistic(
    fitted: FittedChunk, low: float, high: float
) -> tuple[list[Offer], FittedChunk | None]:
    """An offer of logistic regression for a response that is always `low` or `high`, and its fit.

    Firth's penalty is added if the plain fit has separation.
    """
    formula = for_other_scale(fitted.fit.design.formula)
    if (low, high) != (0, 1):
        event = parse_expression(f"I({formula.response} > {(low + high) / 2:.10g})")
        formula = replace(formula, response=event, typed=None)
    choices: list[dict[str, str | bool]] = [{"family": "binomial"}]
    if not formula.absorbed:
        choices.append({"family": "binomial", "firth": True})
    for options in choices:
        estimator = ESTIMATORS["glm"].with_options(options)
        after = attempted(partial(refitted, fitted, formula, estimator))
        if after and not (after.fit.infinite_columns and options is not choices[-1]):
            gain = "the probabilities run from {} to {}".format(
                *(in_prose(float(x), 2) for x in (after.values.min(), after.values.max()))
            )
            return [as_call(after.fit, gain, **options)], after
    return [], None


def as_call(fit: Fit, gain: str, **options: str | bool) -> Offer:
    """An offer that is written as the call which makes `fit`, with the estimator's `options`."""
    recipe = fit.design.recipe
    arguments = [f"{name}={as_code(value)}" for name, value in options.items()]
    for name in ("unit", "time", "weights", "subset"):
        if given := recipe.arguments[name]:
            text = as_given(name, given)  # an array cannot be printed
            arguments.append(f"{name}={as_code(text) if text else '...'}")
    if recipe.group:  # the call must fit this group's rows, and not all of them
        ways = [str(way) for way in recipe.group.grouping.ways]
        arguments.append(f"by={as_code(ways[0] if len(ways) == 1 else ways)}")
    return Offer(
        str(recipe.formula), gain, function=fit.estimator.function, arguments=("data", *arguments)
    )
