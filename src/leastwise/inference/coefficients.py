"""Tables with a row for each coefficient."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.profile import profile_limits
from leastwise.inference.summary_notes import inseparable, inseparable_notes
from leastwise.support.arrays import Vector
from leastwise.support.display.layouts import coefficient_layout, estimates_layout
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.distributions import ratio
from leastwise.support.errors import LeastwiseError, require_choice

_STANDARDIZED = (
    "Standardized: in standard deviations of the response, for one of each column, even where "
    "that is a dummy or a product."
)
_R_HEADINGS = {
    "estimate": "Estimate",
    "std_error": "Std. Error",
    "statistic": "t value",
    "p_value": "Pr(>|t|)",
}


def coefficient_estimates(covariance: Covariance) -> Estimates:
    """Each coefficient with its standard error and df, which are NaN for an aliased column."""
    fit = covariance.fit
    kept = covariance.estimates(fit.estimated)
    if fit.effects.hold_intercept:
        # The first coefficient is a hidden intercept. A caveat about it would puzzle the reader.
        kept = replace(kept, caveats=covariance.why_no_error(fit.estimated.coordinates[1:]))
    df = fit.by_coefficient(kept.df) if isinstance(kept.df, np.ndarray) else kept.df
    draws = None if kept.draws is None else fit.by_coefficient(kept.draws.T).T
    tests = kept.own_tests and covariance.own_tests(fit.by_coefficient(fit.estimated.coordinates))
    std_errors = fit.by_coefficient(kept.std_errors)
    return Estimates(fit.coefficients, std_errors, df, kept.caveats, draws, tests)


def coefficient_table(fit: Fit, estimates: Estimates, shows_df: bool = False) -> Table:
    """The table of coefficients in a summary, under R's headings, and perhaps with their df."""
    names = fit.design.names
    headings = _R_HEADINGS
    if not fit.has(Has.TESTS):
        columns = {"estimate": estimates.values}
        return Table(names, columns, headings=headings, layout=estimates_layout)
    if estimates.are_normal:
        headings = headings | {"statistic": "z value", "p_value": "Pr(>|z|)"}
    tests = list(estimates.tests().items())
    if shows_df:
        tests.insert(2, ("df", np.asarray(estimates.df)))
    return Table(names, tests, headings=headings, layout=coefficient_layout)


def tidy_columns(estimates: Estimates, level: float) -> dict[str, Vector]:
    """The columns of `tidy`: tests, confidence limits, and `df` if each estimate has its own."""
    own_df = {"df": estimates.df} if isinstance(estimates.df, np.ndarray) else {}
    return estimates.tests() | estimates.limits(level) | own_df


def estimates_table(
    labels: Sequence[str], columns: Mapping[str, Vector], notes: Sequence[str], **options: Any
) -> Table:
    return Table(labels, columns, layout=estimates_layout, notes=notes, **options)


def tidy(
    covariance: Covariance, level: float, standardized: bool = False, exponentiate: bool = False
) -> Table:
    """The coefficients with their tests and confidence limits, as broom's `tidy` gives them."""
    fit = covariance.fit
    estimates = coefficient_estimates(covariance)
    columns = tidy_columns(estimates, level)
    if standardized:
        fit.require(Has.ADDITIVE_ERRORS, "standardized=True")
        columns = _standardized(fit, columns)
    if exponentiate:
        _require_ratios(fit)
        with np.errstate(over="ignore"):
            columns |= {x: np.exp(columns[x]) for x in ("estimate", "conf_low", "conf_high")}
    if not fit.has(Has.TESTS):
        columns = {"estimate": columns["estimate"]}
    table = _table(covariance, estimates, columns, layout=estimates_layout)
    if standardized and fit.effects.hold_intercept:
        table.notes.append(f"{_STANDARDIZED} Each is that of what the absorbed effects leave.")
    elif standardized:
        table.notes.append(_STANDARDIZED)
    if exponentiate:
        table.notes.append(
            f"The estimates and limits are exponentiated, so that a slope is {ratio_name(fit)}. "
            "The standard errors and tests are of the coefficients themselves."
        )
    return table


def ratio_name(fit: Fit) -> str:
    """Return what exp of a difference in the linear predictor is, such as "an odds ratio"."""
    family = fit.family
    if fit.link.name == "log" and family and family.is_discrete:
        return "a risk ratio" if family.is_of_proportions else "a rate ratio"
    return fit.link_to_data.ratio_name


def _require_ratios(fit: Fit) -> None:
    if not fit.link_to_data.ratio_name:
        raise LeastwiseError(
            f"exponentiate=True has no meaning under the {fit.link.name} link. It is for a logit "
            "or a log. For effects in the units of the response, use slopes()."
        )


def _standardized(fit: Fit, columns: dict[str, Vector]) -> dict[str, Vector]:
    """The columns of `tidy`, with the estimates, errors and limits multiplied by sd(x) / sd(y)."""
    spreads = fit.spreads  # the response's comes last
    in_model = fit.design.in_model
    scales = ratio(spreads[:-1], spreads[-1])[in_model]
    for name in ("estimate", "std_error", "conf_low", "conf_high"):
        columns[name] = columns[name] * scales
    has_intercept = in_model.start == 0
    if has_intercept:  # a standardized intercept is 0 by construction, and has no test
        for name in columns.keys() - {"estimate"}:
            columns[name][0] = np.nan
    return columns


def confint(
    data: FittedData[Fit], covariance: Covariance, level: float, method: str | None = None
) -> Table:
    """The confidence limits of the coefficients, under R's headings such as `2.5 %`."""
    estimates = coefficient_estimates(covariance)
    is_profiled = profiles(data.fit, covariance.is_classical, method)
    columns = profile_limits(data, level) if is_profiled else estimates.limits(level)
    tails = ((1 - level) / 2, (1 + level) / 2)
    headings = {name: percent(tail, " ") for name, tail in zip(columns, tails, strict=True)}
    table = _table(covariance, estimates, columns, headings=headings)
    if is_profiled and (np.isnan(list(columns.values())) & (estimates.std_errors > 0)).any():
        table.notes.append('NA: a fit near that limit did not converge. Try method="wald".')
    return table


def profiles(fit: Fit, is_classical: bool, method: str | None) -> bool:
    """Return whether `confint` should profile the likelihood, given its kind of standard error."""
    require_choice("method", method, [None, "profile", "wald"])
    if method == "profile" and not is_classical:
        raise LeastwiseError(
            'A profile interval trusts the likelihood, and so needs vcov="classical". '
            'With robust errors, use method="wald".'
        )
    # With additive normal errors the profile is exactly quadratic, and the t interval is exact.
    if method == "wald" or not is_classical or fit.has(Has.SUMS_OF_SQUARES):
        return False
    if method == "profile":
        fit.require(Has.DEVIANCE, 'method="profile"')
    return fit.has(Has.DEVIANCE) and not fit.has(Has.ADDITIVE_ERRORS)


def covariance_matrix(covariance: Covariance) -> Table:
    """R's `vcov`, with a row and a column of NaN for each aliased coefficient."""
    fit = covariance.fit
    among_kept = covariance.between(fit.estimated.coordinates)
    matrix = fit.by_coefficient(fit.by_coefficient(among_kept).T)
    columns = zip(fit.design.names, matrix, strict=True)
    return _table(covariance, coefficient_estimates(covariance), columns)


def _table(covariance: Covariance, estimates: Estimates, columns: Any, **options: Any) -> Table:
    """A table of `columns` by coefficient, with notes on the standard errors and on aliasing."""
    fit, design = covariance.fit, covariance.fit.design
    notes = [*covariance.notes, *estimates.caveats, *inseparable_notes(fit, "† ")]
    remarks = [""] * (design.width + 1)
    for column, others in inseparable(fit).items():
        remarks[column] = f"cannot be separated from {others}"
    return Table(design.names, columns, notes=notes, remarks=remarks[design.in_model], **options)
