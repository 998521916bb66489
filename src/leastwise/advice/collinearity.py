"""Findings about predictors that repeat one another."""

import itertools
from dataclasses import replace

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.diagnostics.vif import vif_table
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import from_triangle
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.formula import Term
from leastwise.inference.summary_notes import alias_notes
from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import listing

MOST_INFLATION = 10.0  # the usual rule of thumb for a variance inflation factor
_MOST_ROWS = 500  # so many rows are enough to show that one column is a function of others
_MOST_SEARCHED = 8  # powers and products are sought among this many of the most inflated terms
_ROUNDING = 1e-4  # a power or product may leave this share of what a straight line leaves


def collinearity(fit: Fit, rows: FittedChunk) -> list[Finding]:
    """The findings about aliased columns and about high variance inflation factors, if any.

    Some of the fit's `rows` show whether one column was computed from others.
    """
    inflated = _inflated(LeastSquares(fit.linearization), rows)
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


def _inflated(fit: LeastSquares, rows: FittedChunk) -> Finding | None:
    """A finding about predictors with a high variance inflation factor, or None.

    The factors come from a model with only the first main effect of each predictor, because x
    overlaps with x² and x:z by construction, and that does no harm. The same holds for a power or
    a product that was computed beforehand, as a column of the data.
    """
    seen: set[str] = set()
    plain: list[Term] = []
    for term in fit.design.formula.terms:
        if len(term) == 1 and seen.isdisjoint(term.variables[0].names()):
            seen.update(term.variables[0].names())
            plain.append(term)
    high = _high_inflation(fit, plain)
    if derived := _derived(list(high)[:_MOST_SEARCHED], rows):
        high = _high_inflation(fit, [term for term in plain if term.label not in derived])
    if not high:
        return None
    worst = next(iter(high))
    figures = listing((f"{term} ({in_prose(x)})" for term, x in high.items()), most=4)
    message = (
        f"The variance inflation factor is above {MOST_INFLATION:.0f} for {figures}. That makes "
        f"the standard error of {worst} {in_prose(high[worst] ** 0.5, 2)} times as large. "
        "Predictions within the data's range do not suffer."
    )
    advice = (
        "Test the overlapping predictors together with hypothesis(), or combine them. "
        "Dropping one changes what the others' coefficients mean."
    )
    return Finding("collinearity", message, advice, terms=list(high))


def _high_inflation(fit: LeastSquares, terms: list[Term]) -> dict[str, float]:
    """The high variance inflation factors in a model of these main effects, the highest first."""
    matrices = [term for term in terms if fit.design.is_matrix(term.variables[0])]
    main_effects = replace(fit.design.formula.with_terms(terms), intercept=True)
    reduced = from_triangle(fit, main_effects) if len(terms) > 1 or matrices else None
    if reduced is None:
        return {}
    table = vif_table(reduced, matrices)
    # GVIF^(1/df) is on the scale of an ordinary VIF, however many columns a term has.
    inflation = table["gvif_adjusted"] ** 2
    high = [row for row in np.argsort(-inflation) if inflation[row] > MOST_INFLATION]
    return {table.rows[row]: float(inflation[row]) for row in high}


def _derived(inflated: list[str], rows: FittedChunk) -> set[str]:
    """Those `inflated` terms that are a polynomial in another predictor, or a product of two."""
    if not inflated:
        return set()
    step = max(rows.matrix.size // _MOST_ROWS, 1)
    columns = {}
    for term in rows.fit.design.terms:
        if len(term.term) == 1 and term.width == 1:
            values = rows.matrix.product(term.parts)[0, ::step]
            columns[term.term.label] = (values - values.mean()) / (values.std() or 1)
    # The factors of a product need not be inflated themselves.
    sources = list(dict.fromkeys([*inflated, *columns]))[: 2 * _MOST_SEARCHED]
    derived: set[str] = set()
    for label in filter(columns.__contains__, inflated):
        others = [columns[x] for x in sources if x in columns and x not in {label, *derived}]
        powers = (([x], [x**2, x**3, x**4]) for x in others)
        products = (([x, z], [x * z]) for x, z in itertools.combinations(others, 2))
        if any(_is_made_of(columns[label], *each) for each in itertools.chain(powers, products)):
            derived.add(label)
    return derived


def _is_made_of(column: Vector, linear: list[Vector], higher: list[Vector]) -> bool:
    """Whether the `higher` terms explain all that the `linear` ones leave of a column."""

    def squares_left(regressors: list[Vector]) -> float:
        x = np.column_stack([np.ones(len(column)), *regressors])
        return float(np.square(column - x @ np.linalg.lstsq(x, column)[0]).sum())

    # With few rows to spare, a polynomial would pass through the values of any column.
    has_rows_to_spare = len(column) >= 2 * (1 + len(linear) + len(higher))
    return has_rows_to_spare and squares_left([*linear, *higher]) < _ROUNDING * squares_left(linear)
