"""Tests of linear equations among the coefficients."""

import re
from collections.abc import Sequence

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.inference.expressions import CoefficientFunction, as_texts
from leastwise.inference.summary_notes import alias_notes
from leastwise.inference.wald import (
    coefficients_of,
    is_aliased_with_others,
    orthonormalized,
    wald_test,
    why_no_test,
)
from leastwise.support.display.layouts import CHI_SQUARED_HEADINGS, TEST_HEADINGS, anova_layout
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, listing

_MOST_LISTED = 12  # the title lists this many equations, if whole terms make more


class Hypothesis(Table):
    """An F test, printed as `car::linearHypothesis` prints it.

    Attributes:
        statistic: The F statistic, or the chi-squared one for a model with z tests.
        p_value: Its p-value.
        df: The number of independent equations.
    """

    def __init__(self, covariance: Covariance, given: Sequence[str | Sequence[str]]) -> None:
        fit = covariance.fit
        texts = as_texts(given, 'terms, or equations over coefficient names such as "TV = Radio"')
        equations: list[str] = []  # as the title shows them
        parts: list[Combinations] = []  # the same equations, as combinations that should be 0
        notes = list(covariance.notes)
        for text in texts:
            if term := _whole_term(fit, text):
                parts.append(_term_equations(fit, term))
                names = [fit.design.column_names[j] for j in term.columns if j in fit.kept]
                equations += [f"{name} = 0" for name in names]
                notes += _coding_notes(fit, term, [_whole_term(fit, x) for x in texts])
            else:
                parts.append(_linear_equation(fit, text))
                equations.append(text)
        stated = Combinations.joined(parts)
        found = orthonormalized(stated)
        if found is None:
            raise LeastwiseError("The equations repeat or contradict one another. Leave one out.")
        basis, departures = found
        test = wald_test(covariance, stated)
        sum_sq = float(departures @ departures)  # the rise in the RSS under the restrictions
        self.df, self.statistic, self.p_value = test.df, test.statistic, test.p_value
        columns = {
            "df_residual": [test.df_residual + self.df, test.df_residual],
            "rss": [fit.residual_squares + sum_sq, fit.residual_squares],
            "df": [np.nan, self.df],
            "sum_sq": [np.nan, sum_sq],
            "statistic": [np.nan, self.statistic],
            "p_value": [np.nan, self.p_value],
        }
        if not (covariance.is_classical and fit.has(Has.SUMS_OF_SQUARES)):
            # Sums of squares explain only the classical test of a least-squares fit.
            del columns["rss"], columns["sum_sq"]
        headings = TEST_HEADINGS | {"statistic": "F"}
        if test.is_chi_squared:
            headings |= CHI_SQUARED_HEADINGS
            self.statistic *= test.df
            columns["statistic"][1] = self.statistic
            columns["df_residual"] = [fit.df_residual + self.df, fit.df_residual]
        if len(equations) > max(_MOST_LISTED, len(texts)):
            equations[_MOST_LISTED:] = [f"and {len(equations) - _MOST_LISTED:,} more"]
        models = ["Model 1: restricted model", f"Model 2: {fit.design.formula}"]
        super().__init__(
            ["1", "2"],
            {name: np.array(values, float) for name, values in columns.items()},
            headings=headings,
            layout=anova_layout,
            title=["Linear hypothesis test:", *equations, "", *models, ""],
            notes=notes + (covariance.why_no_error(basis) or why_no_test(covariance, [test])),
        )


def _whole_term(fit: Fit, text: str) -> CodedTerm | None:
    """The term that a text such as `"f"` or `"f = 0"` names, or None if it names no term.

    A text that is also a coefficient's name is taken to mean that coefficient.
    """
    label = re.sub(r"==?\s*0\s*$", "", text).strip()
    return None if label in fit.design.names else fit.design.term(label)


def _term_equations(fit: Fit, term: CodedTerm) -> Combinations:
    """The term's coefficients, all of which the hypothesis sets to 0.

    The term's own columns may be aliased among themselves. But if an aliased column of another term
    depends on them, their coefficients hold that term's effect too, and there is no test.
    """
    found = coefficients_of(fit, [term])
    if not len(found.values) or is_aliased_with_others(fit, term):
        raise LeastwiseError(
            f"{term.term} has no test, because it is aliased with other terms. "
            + " ".join(alias_notes(fit, term.columns)[:2])
        )
    return found


def _coding_notes(fit: Fit, term: CodedTerm, tested: Sequence[CodedTerm | None]) -> list[str]:
    """A note if an interaction that is not `tested` contains the term, and otherwise none.

    The test of the term then depends on how the interaction's other variables are coded.
    """
    others = (other.term for other in fit.design.terms if other not in tested)
    relatives = list(filter(term.term.is_marginal_to, others))
    note = (
        f"Because of {listing(relatives)}, this tests {term.term} only where the other variables' "
        "columns are 0. anova(type=2) tests it overall."
    )
    return [note] if relatives else []


def _linear_equation(fit: Fit, text: str) -> Combinations:
    """The left side of a linear equation less its right side, at the estimates."""
    function = CoefficientFunction(text, fit.design)
    if not function.is_linear:
        raise LeastwiseError(
            f"'{text}' is not a linear equation in the coefficients, such as 2*a - b = 1. "
            "estimate() can test it."
        )
    return function.linearized(fit)
