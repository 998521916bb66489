"""Findings about predictors that repeat one another."""

from dataclasses import replace

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.diagnostics.vif import vif_table
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import from_triangle
from leastwise.fitting.fit import Fit
from leastwise.formula.formula import Term
from leastwise.inference.summary_notes import alias_notes
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing

MOST_INFLATION = 10.0  # the usual rule of thumb for a variance inflation factor


def collinearity(fit: Fit) -> list[Finding]:
    """The findings about aliased columns and about high variance inflation factors, if any."""
    inflated = _inflated(LeastSquares(fit.linearization))
    return [finding for finding in (_aliased(fit), inflated) if finding]


def _aliased(fit: Fit) -> Finding | None:
    """A finding about the terms with columns that other columns determine exactly, or None."""
    # A column that is aliased only through separation has no dependencies, and its own finding.
    aliased = set(fit.dependencies)
    terms = [t.term.label for t in fit.design.terms if aliased.intersection(t.columns)]
    if not terms:
        return None
    consequence = "The coefficients of the columns involved cannot be read as separate relations."
    message = " ".join([*alias_notes(fit), consequence])
    advice = (
        f"Remove the redundancy from {listing(terms)}: drop a term, "
        "or merge levels whose combinations never occur."
    )
    return Finding("collinearity", message, advice, terms=terms)


def _inflated(fit: LeastSquares) -> Finding | None:
    """A finding about predictors with a high variance inflation factor, or None.

    The factors come from a model with only the first main effect of each predictor, because x
    overlaps with x² and x:z by construction, and that does no harm.
    """
    formula = fit.design.formula
    seen: set[str] = set()
    plain: list[Term] = []
    for term in formula.terms:
        if len(term) == 1 and seen.isdisjoint(term.variables[0].names()):
            seen.update(term.variables[0].names())
            plain.append(term)
    matrices = [term for term in plain if fit.design.is_matrix(term.variables[0])]
    main_effects = replace(formula.with_terms(plain), intercept=True)
    reduced = from_triangle(fit, main_effects) if len(plain) > 1 or matrices else None
    if reduced is None:
        return None
    table = vif_table(reduced, matrices)
    # GVIF^(1/df) is on the scale of an ordinary VIF, however many columns a term has.
    inflation = table["gvif_adjusted"] ** 2
    high = [row for row in np.argsort(-inflation) if inflation[row] > MOST_INFLATION]
    if not high:
        return None
    terms = [table.rows[row] for row in high]
    figures = listing(f"{table.rows[row]} ({in_prose(inflation[row])})" for row in high)
    message = (
        f"The variance inflation factor is above {MOST_INFLATION:.0f} for {figures}, "
        f"so the other predictors nearly determine {'it' if len(high) == 1 else 'each'}. "
        f"The standard error of {terms[0]} is {in_prose(inflation[high[0]] ** 0.5, 2)} times what "
        "it would be without the overlap, "
        "so such coefficients are imprecise and can even have a surprising sign. "
        "Predictions within the data's range do not suffer."
    )
    advice = (
        "See vif(). If the separate coefficients matter, drop or combine overlapping predictors, "
        "or test them together with hypothesis()."
    )
    return Finding("collinearity", message, advice, terms=terms)
