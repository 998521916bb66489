"""What R's `summary` and `print` show of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.fitting.arguments import as_given
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.fit import Fit
from leastwise.inference.coefficients import (
    coefficient_estimates,
    coefficient_table,
    estimates_table,
)
from leastwise.inference.residual_quartiles import FEW_DF, ResidualSummary
from leastwise.inference.summary_notes import inseparable_notes, summary_notes
from leastwise.support.display.escape import as_html
from leastwise.support.display.number_formats import (
    format_general,
    format_number,
    format_numbers,
    format_p_values,
    zap_small,
)
from leastwise.support.display.prose import Printable, html_lines, wrapped
from leastwise.support.display.table import Table
from leastwise.support.display.text_table import named_vector
from leastwise.support.errors import visible

DIGITS = 4


class Summary(Printable):
    """R's summary of a model. Any notes of ours follow R's text.

    Attributes:
        coefficients: A table of `estimate`, `std_error`, `statistic` and `p_value`.
        f_test: The test that all slopes are zero, with `statistic` and `p_value`, if there are any.
        sigma: The residual standard error.
        r_squared: R².
        adj_r_squared: Adjusted R².
        notes: The notes.
    """

    def __init__(
        self, covariance: Covariance, residuals: ResidualSummary, notes: Sequence[str] = ()
    ) -> None:
        fit = self._fit = covariance.fit
        self.residuals, self._call = residuals, call_text(fit.design.recipe, fit.call)
        estimates = coefficient_estimates(covariance)
        self.coefficients: Table = coefficient_table(fit.design.names, estimates)
        self.f_test = overall_f_test(covariance)
        self.sigma = fit.sigma
        self.r_squared, self.adj_r_squared = fit.r_squared, fit.adj_r_squared
        robust = _robust_notes(covariance, self.f_test)
        self.notes = [
            *robust,
            *covariance.cautions,
            *estimates.caveats,
            *summary_notes(fit),
            *notes,
        ]

    def __str__(self) -> str:
        lines = ["", "Call:", self._call, "", *self._residual_lines(), ""]
        if len(self.coefficients):
            lines += [self._coefficients_heading(), self.coefficients.to_text()]
        else:
            lines.append("No Coefficients")
        lines += ["", *self._fit_lines(), ""]
        return "\n".join(lines + [wrapped(note, "Note: ", "  ") for note in self.notes])

    def _repr_html_(self) -> str:
        heading, *residuals = self._residual_lines()
        return (
            f"<div>\n<p><code>{as_html(self._call)}</code></p>\n"
            f"<p><b>{heading}</b></p>\n<pre>{'<br>'.join(map(as_html, residuals))}</pre>\n"
            f"<p><b>{self._coefficients_heading()}</b></p>\n{self.coefficients.to_html()}\n"
            + html_lines(line.replace("\t", " ") for line in self._fit_lines())
            + html_lines((f"Note: {note}" for note in self.notes), small=True)
            + "</div>"
        )

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python values."""
        fit, table = self._fit, self.coefficients
        columns = [(name, values.tolist()) for name, values in table.items()]
        return {
            "formula": str(fit.design.formula),
            "coefficients": [
                {"term": term} | {name: values[row] for name, values in columns}
                for row, term in enumerate(table.rows)
            ],
            "nobs": fit.nobs,
            "missing": fit.observations.incomplete,
            "df_residual": fit.df_residual,
            "sigma": self.sigma,
            "r_squared": self.r_squared,
            "adj_r_squared": self.adj_r_squared,
            **fit.figures,
            "f_test": self.f_test and vars(self.f_test) | {"p_value": self.f_test.p_value},
            "notes": self.notes,
        }

    def _residual_lines(self) -> list[str]:
        fit, values = self._fit, self.residuals.values
        is_weighted = fit.observations.has_uneven_weights
        heading = "Weighted Residuals:" if is_weighted else "Residuals:"
        if not fit.df_residual:
            return [heading, f"ALL {fit.nobs} residuals are 0: no residual degrees of freedom!"]
        shown = zap_small(values, DIGITS + 1) if fit.df_residual > FEW_DF else values
        text = named_vector(self.residuals.names, format_numbers(shown, DIGITS))
        return [heading, *text.split("\n")]

    def _coefficients_heading(self) -> str:
        if aliased := len(self._fit.aliased):
            return f"Coefficients: ({aliased} not defined because of singularities)"
        return "Coefficients:"

    def _fit_lines(self) -> list[str]:
        fit, test = self._fit, self.f_test
        sigma = format_number(float(f"{self.sigma:.{DIGITS}g}"), missing="NaN")
        lines = [
            *map(visible, fit.details),
            f"Residual standard error: {sigma} on {fit.df_residual} degrees of freedom",
        ]
        if dropped := fit.observations.incomplete:
            lines.append(
                f"  ({dropped} observation{'s' * (dropped > 1)} deleted due to missingness)"
            )
        if (test or fit.absorption) and fit.is_least_squares:
            lines += [
                f"Multiple R-squared:  {format_general(self.r_squared)},"
                f"\tAdjusted R-squared:  {format_general(self.adj_r_squared)} ",
            ]
        if test:
            lines += [
                f"F-statistic: {format_general(test.statistic)} "
                f"on {test.df} and {round(test.df_residual, 1):.12g} DF,"
                f"  p-value: {format_p_values([test.p_value], DIGITS)[0]}",
            ]
        return lines


def overall_f_test(covariance: Covariance) -> FTest | None:
    fit = covariance.fit
    if not fit.df_model:
        return None
    basis = np.eye(fit.df_model, fit.rank, fit.rank - fit.df_model)
    return covariance.joint_test(basis, fit.qty)


def glance_table(covariance: Covariance) -> Table:
    fit, test = covariance.fit, overall_f_test(covariance) or FTest(np.nan, 0, np.nan)
    figures = {
        "r_squared": fit.r_squared,
        "adj_r_squared": fit.adj_r_squared,
        **fit.figures,
        "sigma": fit.sigma,
        "statistic": test.statistic,
        "p_value": test.p_value,
        "df": fit.df_model,
        "log_likelihood": fit.log_likelihood,
        "aic": fit.information_criterion(2),
        "bic": fit.information_criterion(np.log(fit.nobs)),
        "rss": fit.rss,
        "df_residual": fit.df_residual,
        "nobs": fit.nobs,
    }
    return estimates_table(["1"], {k: np.array([x]) for k, x in figures.items()}, covariance.notes)


def call_text(recipe: Recipe, function: str = "lm") -> str:
    given = {"subset": recipe.subset, "weights": recipe.weights}
    texts = [f"{role} = {as_given(role, x) or '<array>'}" for role, x in given.items() if x]
    return visible(f"{function}({', '.join([f'formula = {recipe.formula}', *texts])})")


def brief_text(fit: Fit) -> str:
    """R's `print` of a model."""
    names, values = fit.design.names, format_numbers(fit.coefficients, DIGITS)
    body = f"Coefficients:\n{named_vector(names, values, gap=2)}" if names else "No coefficients"
    notes = "".join(f"\n{wrapped(note, 'Note: ', '  ')}" for note in inseparable_notes(fit))
    return f"\nCall:\n{call_text(fit.design.recipe, fit.call)}\n\n{body}\n{notes}"


def _robust_notes(covariance: Covariance, test: FTest | None) -> list[str]:
    if not covariance.description:
        return []
    notes = [f"Standard errors, t tests and the F test are {covariance.description}."]
    notes += covariance.notes[1:]
    if test and np.isnan(test.statistic):
        notes.append("The F test is undefined: the residuals show no error for some of the slopes.")
    return notes
