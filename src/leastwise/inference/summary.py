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
    """R's summary of a model. Any further notes follow R's text.

    Attributes:
        coefficients: A table of `estimate`, `std_error`, `statistic` and `p_value`.
        f_test: The test that all slopes are zero, with `statistic` and `p_value`, if there are any.
        sigma: The residual standard error.
        r_squared: R².
        adj_r_squared: Adjusted R².
        diagnostics: For a model with instruments, the table of their tests, and otherwise None.
        notes: Remarks that R does not print, such as why a coefficient has no estimate.
    """

    def __init__(
        self,
        covariance: Covariance,
        residuals: ResidualSummary | None,
        notes: Sequence[str] = (),
        diagnostics: Table | None = None,
    ) -> None:
        fit = self._fit = covariance.fit
        self.residuals, self.diagnostics = residuals, diagnostics
        self._text = fit.summary_text
        self._call = call_text(fit.design.recipe, fit.estimator)
        estimates = coefficient_estimates(covariance)
        self.coefficients: Table = coefficient_table(fit, estimates, bool(covariance.df_method))
        self.f_test = overall_f_test(covariance)
        figures = fit.figures
        self.sigma = figures.get("sigma", np.nan)
        self.r_squared = figures.get("r_squared", np.nan)
        self.adj_r_squared = figures.get("adj_r_squared", np.nan)
        robust = _robust_notes(covariance, self.f_test)
        self.notes = [
            *robust,
            *covariance.cautions,
            *estimates.caveats,
            *summary_notes(fit),
            *notes,
        ]

    def __str__(self) -> str:
        lines = [*self._text.title, ""]
        if self._text.shows_call:
            lines += ["Call:", self._call, ""]
        for block in filter(None, [self._residual_lines(), self._text.above]):
            lines += [*block, ""]
        if len(self.coefficients):
            lines += [self._coefficients_heading(), self.coefficients.to_text()]
        else:
            lines.append("No Coefficients")
        if self.diagnostics is not None:
            tests = self.diagnostics.to_text()
            if "\n---\n" in tests:  # One legend of the stars serves both tables.
                lines[-1] = lines[-1].partition("\n---\n")[0]
            lines += ["", "Diagnostic tests:", tests]
        lines += ["", *self._fit_lines(), ""]
        return "\n".join(lines + [wrapped(note, "Note: ", "  ") for note in self.notes])

    def _repr_html_(self) -> str:
        blocks = "".join(
            f"<p><b>{as_html(heading)}</b></p>\n<pre>{'<br>'.join(map(as_html, lines))}</pre>\n"
            for heading, *lines in filter(None, [self._residual_lines(), self._text.above])
        )
        tests = "" if self.diagnostics is None else self.diagnostics.to_html()
        return (
            f"<div>\n{html_lines(self._text.title)}"
            f"<p><code>{as_html(self._call)}</code></p>\n{blocks}"
            f"<p><b>{self._coefficients_heading()}</b></p>\n{self.coefficients.to_html()}\n{tests}"
            + html_lines(line.replace("\t", " ") for line in self._fit_lines())
            + html_lines((f"Note: {note}" for note in self.notes), small=True)
            + "</div>"
        )

    def to_dict(self) -> dict[str, Any]:
        """The figures as plain Python values."""
        fit, table = self._fit, self.coefficients
        columns = [(name, values.tolist()) for name, values in table.items()]
        f_test = None
        if self.f_test:
            f_test = vars(self.f_test) | {"p_value": self.f_test.p_value}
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
            "f_test": f_test,
            "notes": self.notes,
        }

    def _residual_lines(self) -> list[str]:
        """The heading and the lines of the block of residuals, or none if it is not shown."""
        if self.residuals is None:
            return []
        fit, values = self._fit, self.residuals.values
        is_weighted = fit.observations.has_uneven_weights
        heading = "Weighted Residuals:" if is_weighted else "Residuals:"
        if self._text.scales_residuals:
            heading, values = "Scaled residuals:", [x / fit.scale for x in values]
        if not fit.df_residual:
            return [heading, f"ALL {fit.nobs} residuals are 0: no residual degrees of freedom!"]
        shown = zap_small(values, DIGITS + 1) if fit.df_residual > FEW_DF else values
        text = named_vector(self.residuals.names, format_numbers(shown, DIGITS))
        return [heading, *text.split("\n")]

    def _coefficients_heading(self) -> str:
        heading = self._text.coefficients_heading
        if aliased := len(self._fit.dependencies):
            return f"{heading} ({aliased} not defined because of singularities)"
        return heading

    def _fit_lines(self) -> list[str]:
        """The lines under the coefficients, such as the residual standard error and the F test."""
        # Control characters from the data are escaped, but R's tab between the two R² must stay.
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
    """The test that all slopes are 0, or None if the fit has no slopes or shows no such test."""
    fit = covariance.fit
    if not (fit.df_model and fit.shows_f_test):
        return None
    # The slopes have the last axes of the coordinates, after that of any intercept.
    basis = np.eye(fit.df_model, fit.rank, fit.rank - fit.df_model)
    return covariance.joint_test(basis, fit.qty)


def glance_table(covariance: Covariance) -> Table:
    """The figures that describe the whole fit in one row, as broom's `glance` gives them."""
    fit = covariance.fit
    tested = {}
    if fit.shows_f_test:
        test = overall_f_test(covariance) or FTest(np.nan, 0, np.nan)
        tested = {"statistic": test.statistic, "p_value": test.p_value, "df": fit.df_model}
    figures = glance_columns(fit.figures, tested, fit.df_residual, fit.nobs)
    columns = {name: np.array([value]) for name, value in figures.items()}
    return estimates_table(["1"], columns, covariance.notes)


def glance_columns(
    figures: Mapping[str, Any], test: Mapping[str, Any], df_residual: Any, nobs: Any
) -> dict[str, Any]:
    """The columns of `glance` in their order, for one model or for many."""
    leading = ("r_squared", "adj_r_squared", "within_r_squared", "rho")
    first = {name: figures[name] for name in leading if name in figures}
    first |= {name: x for name, x in figures.items() if name not in _LATER_FIGURES}
    # A key keeps the place at which it first appears, so `figures` adds only the later ones.
    return {**first, **test, **figures, "df_residual": df_residual, "nobs": nobs}


def call_text(recipe: Recipe, estimator: Estimator) -> str:
    """The call that a summary prints, such as `lm(formula = y ~ x, weights = w)`."""
    given = recipe.arguments
    texts = [f"{role} = {as_given(role, x) or '<array>'}" for role, x in given.items() if x]
    arguments = [f"formula = {recipe.formula}", *estimator.call_arguments, *texts]
    return visible(f"{estimator.function}({', '.join(arguments)})")


def brief_text(fit: Fit) -> str:
    """The text that R's `print` gives for a model: its call and its coefficients."""
    names = fit.design.names
    values = format_numbers(fit.coefficients, DIGITS)
    body = f"Coefficients:\n{named_vector(names, values, gap=2)}" if names else "No coefficients"
    notes = "".join(f"\n{wrapped(note, 'Note: ', '  ')}" for note in inseparable_notes(fit))
    if fit.brief_lines:
        body = "\n".join([body, "", *fit.brief_lines])
    return f"\nCall:\n{call_text(fit.design.recipe, fit.estimator)}\n\n{body}\n{notes}"


def _robust_notes(covariance: Covariance, test: FTest | None) -> list[str]:
    """Notes on a covariance that `vcov=` asked for. `test` is the overall F test, if any."""
    if not covariance.description:
        return []
    what = (
        "Standard errors, t tests and the F test"
        if covariance.fit.shows_f_test
        else "Standard errors and tests"
    )
    notes = [f"{what} are {covariance.description}."]
    notes += covariance.notes[1:]  # its first note would repeat the description
    if test and np.isnan(test.statistic):
        notes.append("The F test is undefined: the residuals show no error for some of the slopes.")
    return notes
