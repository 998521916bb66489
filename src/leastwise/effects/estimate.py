"""`estimate`: any function of the coefficients, with its error by the delta method."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.inference.expressions import CoefficientFunction, as_texts
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, require_probability

# For each `alternative`, the sign of the values that it claims, or 0 for either sign.
_SIDES = {"two-sided": 0, "two.sided": 0, "greater": 1, "less": -1}


def estimate_table(
    covariance: Covariance, given: Sequence[Any], alternative: str, level: float
) -> Table:
    """The estimate, test and interval of each expression over the coefficients in `given`."""
    require_choice("alternative", alternative, list(_SIDES))
    require_probability("level", level)
    labels, texts = _labelled(given)
    functions = [CoefficientFunction(text, covariance.fit.design) for text in texts]
    linearized = Combinations.joined([x.linearized(covariance.fit) for x in functions])
    estimates = _with_exact_draws(covariance.estimates(linearized), covariance, functions)
    notes = [*covariance.notes, *estimates.caveats]
    if estimates.draws is None and not all(function.is_linear for function in functions):
        notes.append("Where it is not linear, the error is an approximation by the delta method.")
    side = _SIDES[alternative]
    if side == 0:
        return estimates_table(labels, tidy_columns(estimates, level), notes)
    if level <= 0.5:
        raise LeastwiseError(f"A one-sided interval needs a level above 0.5, not {level!r}.")
    # A one-sided 95% limit is one end of the two-sided 90% interval.
    columns = tidy_columns(estimates, 2 * level - 1)
    half = columns["p_value"] / 2
    columns["p_value"] = np.where(side * columns["statistic"] > 0, half, 1 - half)
    open_end = "conf_high" if side > 0 else "conf_low"
    columns[open_end] = side * np.inf + 0 * estimates.std_errors  # NaN if there is no error
    notes.append(f"One-sided: the alternative is that each is {alternative} than 0.")
    return estimates_table(labels, columns, notes)


def _labelled(given: Sequence[Any]) -> tuple[list[str], list[str]]:
    """The label and the text of each expression. One that no dict names is its own label."""
    example = 'expressions over coefficient names, such as "TV + 2*Radio" or {"gap": "TV - Radio"}'
    groups = [list(each.values()) if isinstance(each, Mapping) else each for each in given]
    texts = as_texts(groups, example)
    names = [list(map(str, each)) if isinstance(each, Mapping) else each for each in given]
    return as_texts(names, example), texts


def _with_exact_draws(
    estimates: Estimates, covariance: Covariance, functions: Sequence[CoefficientFunction]
) -> Estimates:
    """The estimates, with each nonlinear function evaluated at every draw of a bootstrap.

    The draws in `estimates` are of the function's tangent, which would hide any skewness. Without a
    bootstrap, the estimates are returned as they are.
    """
    if estimates.draws is None:
        return estimates
    draws, std_errors = estimates.draws.copy(), estimates.std_errors.copy()
    for number, function in enumerate(functions):
        if function.is_linear:
            continue
        coefficients = covariance.estimates(function.estimates(covariance.fit))
        if coefficients.draws is not None:
            draws[:, number] = function.at(coefficients.draws.T)
            # Adding 0 times the old standard error keeps a NaN where there was one.
            std_errors[number] = draws[:, number].std(ddof=1) + 0 * std_errors[number]
    return replace(estimates, std_errors=std_errors, draws=draws)
