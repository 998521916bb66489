"""Findings about predictors that repeat one another."""

from dataclasses import replace

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.diagnostics.vif import vif_table
from leastwise.display.numbers import in_prose
from leastwise.errors import listing
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.refit import from_triangle
from leastwise.formula.formula import Term
from leastwise.inference.notes import alias_notes

MOST_INFLATION = 10.0


def collinearity(estimate: Estimate) -> list[Finding]:
    return [finding for finding in (_aliased(estimate), _inflated(estimate)) if finding]


def _aliased(estimate: Estimate) -> Finding | None:
    aliased = set(estimate.solution.aliased.tolist())
    terms = [
        term.term.label for term in estimate.design.terms if aliased.intersection(term.columns)
    ]
    if not terms:
        return None
    message = " ".join(
        [
            *alias_notes(estimate),
            "The coefficients of the columns involved cannot be read as separate relations.",
        ]
    )
    advice = (
        f"Remove the redundancy from {listing(terms)}: drop a term, "
        "or merge levels whose combinations never occur."
    )
    return Finding("collinearity", message, advice, terms=terms)


def _inflated(estimate: Estimate) -> Finding | None:
    """Among plain predictors only: x overlaps with x² and x:z by construction, harmlessly."""
    formula, seen, plain = estimate.design.formula, set[str](), list[Term]()
    for term in formula.terms:
        if len(term) == 1 and seen.isdisjoint(term.variables[0].names()):
            seen.update(term.variables[0].names())
            plain.append(term)
    reduced = (
        from_triangle(estimate, replace(formula.with_terms(plain), intercept=True))
        if len(plain) > 1
        else None
    )
    if reduced is None:
        return None
    table = vif_table(reduced)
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
