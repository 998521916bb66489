"""What R's `summary` and `print` show of a model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from leastwise.design.recipe import Recipe
from leastwise.fitting.arguments import as_given
from leastwise.fitting.covariance import Covariance, FTest
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.summary_text import DIGITS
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
    format_numbers,
    format_p_values,
    zap_small,
)
from leastwise.support.display.prose import Printable, html_lines, wrapped
from leastwise.support.display.table import Table
from leastwise.support.display.text_table import named_vector
from leastwise.support.errors import visible

# In `glance`, these figures follow the test of all the slopes, and the others come before it.
_LATER_FIGURES = ("log_likelihood", "aic", "bic", "rss")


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
        self, covariance: Covariance, residuals: ResidualSummary | None, notes: Sequence[str] = ()
    ) -> None:
        fit = self._fit = covariance.fit
        self.residuals, self._text = residuals, fit.summary_text
        self._call = call_text(fit.design.recipe, fit.estimator)
        estimates = coefficient_estimates(covariance)
        self.coefficients: Table = coefficient_table(fit, estimates)
        self.f_test = overall_f_test(covariance)
        self.sigma, self.r_squared, self.adj_r_squared = (
            fit.figures.get(name, np.nan) for name in ("sigma", "r_squared", "adj_r_squared")
        )
        robust = _robust_notes(covariance, self.f_test)
        self.notes = [
            *robust,
            *covariance.cautions,
            *estimates.caveats,
            *summary_notes(fit),
            *notes,
        ]

    def __str__(self) -> str:
        lines = [*self._text.title, "", "Call:", self._call, ""]
        for block in filter(None, [self._residual_lines(), self._text.above]):
            lines += [*block, ""]
        if len(self.coefficients):
            lines += [self._coefficients_heading(), self.coefficients.to_text()]
        else:
            lines.append("No Coefficients")
        lines += ["", *self._fit_lines(), ""]
        return "\n".join(lines + [wrapped(note, "Note: ", "  ") for note in self.notes])

    def _repr_html_(self) -> str:
        blocks = "".join(
            f"<p><b>{as_html(heading)}</b></p>\n<pre>{'<br>'.join(map(as_html, lines))}</pre>\n"
            for heading, *lines in filter(None, [self._residual_lines(), self._text.above])
        )
        return (
            f"<div>\n{html_lines(self._text.title)}"
            f"<p><code>{as_html(self._call)}</code></p>\n{blocks}"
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
            **fit.figures,
            "f_test": self.f_test and vars(self.f_test) | {"p_value": self.f_test.p_value},
            "notes": self.notes,
        }

    def _residual_lines(self) -> list[str]:
        if self.residuals is None:
            return []
        fit, values = self._fit, self.residuals.values
        is_weighted = fit.observations.has_uneven_weights
        heading = "Weighted Residuals:" if is_weighted else "Residuals:"
        if not fit.df_residual:
            return [heading, f"ALL {fit.nobs} residuals are 0: no residual degrees of freedom!"]
        shown = zap_small(values, DIGITS + 1) if fit.df_residual > FEW_DF else values
        text = named_vector(self.residuals.names, format_numbers(shown, DIGITS))
        return [heading, *text.split("\n")]

    def _coefficients_heading(self) -> str:
        heading = self._text.coefficients_heading
        if aliased := len(self._fit.aliased):
            return f"{heading} ({aliased} not defined because of singularities)"
        return heading

    def _fit_lines(self) -> list[str]:
        # Only R's own tab, between the two R², may stand for itself.
        lines = [
            "\tAdjusted".join(map(visible, line.split("\tAdjusted"))) for line in self._text.below
        ]
        if test := self.f_test:
            lines += [
                f"F-statistic: {format_general(test.statistic)} "
                f"on {test.df} and {round(test.df_residual, 1):.12g} DF,"
                f"  p-value: {format_p_values([test.p_value], DIGITS)[0]}",
            ]
        return lines


def overall_f_test(covariance: Covariance) -> FTest | None:
    fit = covariance.fit
    if not (fit.df_model and fit.shows_f_test):
        return None
    basis = np.eye(fit.df_model, fit.rank, fit.rank - fit.df_model)
    return covariance.joint_test(basis, fit.qty)


def glance_table(covariance: Covariance) -> Table:
    fit, test = covariance.fit, overall_f_test(covariance) or FTest(np.nan, 0, np.nan)
    tested = {"statistic": test.statistic, "p_value": test.p_value, "df": fit.df_model}
    columns = glance_columns(
        fit.figures, tested if fit.shows_f_test else {}, fit.df_residual, fit.nobs
    )
    return estimates_table(["1"], {k: np.array([x]) for k, x in columns.items()}, covariance.notes)


def glance_columns(
    figures: Mapping[str, Any], test: Mapping[str, Any], df_residual: Any, nobs: Any
) -> dict[str, Any]:
    """The columns of `glance` in their order, for one model or for many."""
    leading = ("r_squared", "adj_r_squared", "within_r_squared", "rho")
    first = {name: figures[name] for name in leading if name in figures}
    first |= {name: x for name, x in figures.items() if name not in _LATER_FIGURES}
    return {**first, **test, **figures, "df_residual": df_residual, "nobs": nobs}


def call_text(recipe: Recipe, estimator: Estimator) -> str:
    given = {"subset": recipe.subset, "weights": recipe.weights}
    texts = [f"{role} = {as_given(role, x) or '<array>'}" for role, x in given.items() if x]
    arguments = [f"formula = {recipe.formula}", *estimator.call_arguments, *texts]
    return visible(f"{estimator.function}({', '.join(arguments)})")


def brief_text(fit: Fit) -> str:
    """R's `print` of a model."""
    names, values = fit.design.names, format_numbers(fit.coefficients, DIGITS)
    body = f"Coefficients:\n{named_vector(names, values, gap=2)}" if names else "No coefficients"
    notes = "".join(f"\n{wrapped(note, 'Note: ', '  ')}" for note in inseparable_notes(fit))
    return f"\nCall:\n{call_text(fit.design.recipe, fit.estimator)}\n\n{body}\n{notes}"


def _robust_notes(covariance: Covariance, test: FTest | None) -> list[str]:
    if not covariance.description:
        return []
    what = (
        "Standard errors, t tests and the F test"
        if covariance.fit.shows_f_test
        else "Standard errors and tests"
    )
    notes = [f"{what} are {covariance.description}."]
    notes += covariance.notes[1:]
    if test and np.isnan(test.statistic):
        notes.append("The F test is undefined: the residuals show no error for some of the slopes.")
    return notes
