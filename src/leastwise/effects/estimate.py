"""`estimate`: any function of the coefficients, with its error by the delta method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.inference.coefficients import estimates_table, tidy_columns
from leastwise.inference.expressions import Quantity, flattened
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice, require_probability

_SIDES = {"two-sided": 0, "two.sided": 0, "greater": 1, "less": -1}


def estimate_table(
    covariance: Covariance, given: Sequence[str | Sequence[str]], alternative: str, level: float
) -> Table:
    require_choice("alternative", alternative, list(_SIDES))
    require_probability("level", level)
    texts = flattened(given, 'expressions over coefficient names, such as "TV + 2*Radio"')
    quantities = [Quantity(text, covariance.fit.design) for text in texts]
    linearized = Combinations.joined([x.linearized(covariance.fit) for x in quantities])
    estimates = _with_exact_draws(covariance.estimates(linearized), covariance, quantities)
    notes = [*covariance.notes, *estimates.caveats]
    if estimates.draws is None and not all(quantity.is_linear for quantity in quantities):
        notes.append("Where it is not linear, the error is an approximation by the delta method.")
    if not (side := _SIDES[alternative]):
        return estimates_table(texts, tidy_columns(estimates, level), notes)
    if level <= 0.5:
        raise LeastwiseError(f"A one-sided interval needs a level above 0.5, not {level!r}.")
    columns = tidy_columns(estimates, 2 * level - 1)
    half = columns["p_value"] / 2
    columns["p_value"] = np.where(side * columns["statistic"] > 0, half, 1 - half)
    columns["conf_high" if side > 0 else "conf_low"] = side * np.inf + 0 * estimates.std_errors
    notes.append(f"One-sided: the alternative is that each is {alternative} than 0.")
    return estimates_table(texts, columns, notes)


def _with_exact_draws(
    estimates: Estimates, covariance: Covariance, quantities: Sequence[Quantity]
) -> Estimates:
    """The bootstrap resamples the function itself, and not its tangent."""
    if estimates.draws is None:
        return estimates
    draws, std_errors = estimates.draws.copy(), estimates.std_errors.copy()
    for number, quantity in enumerate(quantities):
        used = (
            None if quantity.is_linear else covariance.estimates(quantity.estimates(covariance.fit))
        )
        if used and used.draws is not None:
            draws[:, number] = quantity.at(used.draws.T)
            std_errors[number] = draws[:, number].std(ddof=1) + 0 * std_errors[number]
    return replace(estimates, std_errors=std_errors, draws=draws)
