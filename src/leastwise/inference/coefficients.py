"""Tables with a row for each coefficient."""

from leastwise.arrays import Vector
from leastwise.covariance.covariance import Covariance
from leastwise.display.layouts import coefficient_layout, estimates_layout
from leastwise.display.numbers import percent_heading
from leastwise.display.table import Table
from leastwise.distributions import ratio, t_multiplier, t_p_value

_R_HEADINGS = {
    "estimate": "Estimate",
    "std_error": "Std. Error",
    "statistic": "t value",
    "p_value": "Pr(>|t|)",
}


def t_tests(estimates: Vector, errors: Vector, df: int) -> dict[str, Vector]:
    statistic = ratio(estimates, errors)
    return {
        "estimate": estimates,
        "std_error": errors,
        "statistic": statistic,
        "p_value": t_p_value(statistic, df),
    }


def limits(estimates: Vector, errors: Vector, df: int, level: float) -> dict[str, Vector]:
    margin = t_multiplier(level, df) * errors
    return {"conf_low": estimates - margin, "conf_high": estimates + margin}


def coefficient_table(covariance: Covariance) -> Table:
    tests = t_tests(*_estimates(covariance), covariance.df)
    return Table(
        covariance.estimate.design.names, tests, headings=_R_HEADINGS, layout=coefficient_layout
    )


def tidy(covariance: Covariance, level: float) -> Table:
    arguments = (*_estimates(covariance), covariance.df)
    columns = t_tests(*arguments) | limits(*arguments, level)
    return Table(
        covariance.estimate.design.names, columns, layout=estimates_layout, notes=covariance.notes
    )


def confint(covariance: Covariance, level: float) -> Table:
    columns = limits(*_estimates(covariance), covariance.df, level)
    headings = {
        "conf_low": percent_heading((1 - level) / 2),
        "conf_high": percent_heading((1 + level) / 2),
    }
    return Table(
        covariance.estimate.design.names, columns, headings=headings, notes=covariance.notes
    )


def covariance_matrix(covariance: Covariance) -> Table:
    estimate = covariance.estimate
    matrix = estimate.by_coefficient(
        estimate.by_coefficient(covariance.between(estimate.solution.root)).T
    )
    return Table.of_matrix(
        estimate.design.names, estimate.design.names, matrix, notes=covariance.notes
    )


def _estimates(covariance: Covariance) -> tuple[Vector, Vector]:
    estimate = covariance.estimate
    errors = covariance.standard_errors(estimate.solution.root)
    return estimate.coefficients, estimate.by_coefficient(errors)
