"""A quick prediction for one row that is given as a dict, as a web service would ask for it.

Reading one row as a table costs far more than the arithmetic. So an ordinary row is predicted with
plain numbers. Any other, which may call for a warning or an error, is left to the general method.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.design.coding import CodedTerm
from leastwise.fitting.family import Family
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.links import Link
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Vector

_NUMBERS = frozenset([float, int, np.float64, np.int64])
_SINGLE_VALUES = _NUMBERS | {str, bool, type(None)}


@dataclass(frozen=True)
class _Term:
    """A term as a slope for each combination of its levels, times the product of its numbers."""

    numbers: list[str]
    factors: list[tuple[str, dict[str, int]]]  # each one's column and codes, the slowest first
    slopes: list[float]
    shift: float  # what is taken from the product, so that a large mean costs no digits


@dataclass(frozen=True)
class PlainEquation:
    """A fitted equation whose predictors are all plain columns of numbers or of text."""

    constant: float
    terms: list[_Term]
    usual_values: dict[str, tuple[float, float]]  # for each number, the limits of extrapolation
    link: Link
    family: Family | None

    @classmethod
    def of(cls, data: FittedData[Fit]) -> "PlainEquation | None":
        """Return the equation of a fit, or None if its predictions need more than that."""
        fit, design = data.fit, data.fit.design
        formula = design.formula
        if formula.offsets or formula.grouping_variables or not np.isfinite(fit.coefficients).all():
            return None
        usual_values = {}
        for expression, variable in design.variables.items():
            if type(expression) is not Name:
                return None
            kinds = ("text", "categories") if variable.is_factor else ("numbers",)
            if design.kinds.get(expression.name) not in kinds or len(variable.suffixes) > 1:
                return None
            if not variable.is_factor:
                usual_values[expression.name] = data.extents().near(expression.text)

        multipliers, constant = fit.shifted_equation()
        terms = [_term(term, multipliers, fit.shift) for term in design.terms]
        constant += multipliers[0]
        for columns in (term.columns for term in design.terms if term.factors):
            constant -= fit.shift[columns] @ multipliers[columns]
        return cls(float(constant), terms, usual_values, fit.link, fit.family)

    def at(self, row: dict[Any, Any]) -> Vector | None:
        """Return the prediction in an array, or None unless the dict is one ordinary row."""
        if not _SINGLE_VALUES.issuperset(map(type, row.values())):
            return None
        for name, (least, greatest) in self.usual_values.items():
            if type(row.get(name)) not in _NUMBERS or not least < row[name] < greatest:
                return None
        linear = self.constant
        for term in self.terms:
            cell = 0
            for name, codes in term.factors:
                if row.get(name) not in codes:
                    return None
                cell = cell * len(codes) + codes[row[name]]
            product = math.prod([float(row[name]) for name in term.numbers])
            linear += term.slopes[cell] * (product - term.shift)
        mean = self.link.mean(np.array([linear]))
        return None if self.family and self.family.is_beyond_range(mean)[0] else mean


def _term(term: CodedTerm, multipliers: Vector, shift: Vector) -> _Term:
    numbers = [part.variable.expression.names()[0] for part in term.numerics]
    factors = [
        (variable.expression.names()[0], {x: code for code, x in enumerate(variable.levels)})
        for variable in (part.variable for part in reversed(term.factors))
    ]
    slopes = term.by_cell(multipliers[term.positions().T])[:, 0].tolist()
    return _Term(numbers, factors, slopes, 0.0 if factors else float(shift[term.start]))
