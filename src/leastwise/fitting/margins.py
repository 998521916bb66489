"""Main effects that a formula leaves out, but that the model contains all the same.

In `y ~ treat:post | firm + year` there is no term `treat`, and yet its effect is not 0: the firms'
effects hold it. The model is the same as `treat * post`, in which `treat` is aliased. So what the
data can estimate is judged in the *completed* model, which has every margin of its interactions.
"""

import copy
import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.design.recode import pure_terms
from leastwise.fitting.fit import Combinations, Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Chain, Expression, Literal, call, is_call, without_parentheses
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle

_HIGHEST_ORDER = 3  # of the margins that are tried, since a term of k variables has 2ᵏ

MARGINS = "the triangle with the missing margins"  # its name among the facts of the rows


class CompletedModel:
    """A fit, with the margins that its other columns or its absorbed effects determine."""

    def __init__(self, data: FittedData[Fit]) -> None:
        self.fit = self._judge = data.fit
        self._margin_means: Vector = np.empty(0)
        if triangle := margin_triangle(data):
            design = with_margins(self.fit.design)
            solution = solve(triangle, design.formula.intercept)
            self._judge = Fit(design, self.fit.observations, solution, np.nan, 0)
            self._margin_means = triangle.means[self.fit.design.width + 1 : -1]

    def with_fit(self, fit: Fit) -> "CompletedModel":
        """The same model with the estimates of another fit, such as one that lacks a few rows."""
        twin = copy.copy(self)
        twin.fit = fit
        return twin

    @property
    def design(self) -> Design:
        """The fit's own terms come first, and then any margins."""
        return self._judge.design

    @property
    def has_aliased_columns(self) -> bool:
        return bool(len(self._judge.aliased))

    def combine(
        self, multipliers: Matrix, with_coordinates: bool = True, precision: float = 0.0
    ) -> Combinations:
        """As `Fit.combine`, from multipliers over the columns of the completed design."""
        own = multipliers[:, : self.fit.design.width + 1]
        return self.fit.combine(own, with_coordinates, precision).plus(
            self._gaps(multipliers, precision)
        )

    def difference(self, multipliers: Matrix) -> Combinations:
        """As `Fit.difference`, from multipliers over the columns of the completed design."""
        own = multipliers[:, : self.fit.design.width + 1]
        return self.fit.difference(own).plus(self._gaps(multipliers))

    def _gaps(self, multipliers: Matrix, precision: float = 0.0) -> Vector:
        """NaN for each combination that the completed model cannot estimate, and 0 for the rest."""
        if not len(self._margin_means):
            return np.zeros(len(multipliers))
        own, margins = np.split(multipliers, [self.fit.design.width + 1], axis=1)
        # A margin to which the caller could give no value stays at its mean.
        margins = np.where(np.isnan(margins), own[:, :1] * self._margin_means, margins)
        return 0 * self._judge.combine(np.hstack([own, margins]), precision=precision).values


def margin_triangle(data: FittedData[Fit]) -> Triangle | None:
    """The triangle of the completed model, or None if it has no dependency that the fit lacks."""

    def from_rows() -> Triangle | None:
        fit, design = data.fit, with_margins(data.fit.design)
        if design is fit.design or (data.source is None and not _may_be_explained(fit, design)):
            return None
        triangle = fit.triangle_of(Problem(design, data.verified_source()))
        aliased = solve(triangle, design.formula.intercept).aliased
        return triangle if len(aliased) > len(fit.aliased) else None

    return data.fact(MARGINS, from_rows)


def _may_be_explained(fit: Fit, completed: Design) -> bool:
    """Whether there are other effects that could hold a margin. Only the rows can then tell."""
    margins = completed.formula.terms[len(fit.design.terms) :]
    factors = [x.term for x in fit.design.terms if not x.numerics]
    has_other_factors = any(x.members.isdisjoint(y.members) for x in factors for y in margins)
    return has_other_factors or bool(completed.formula.absorbed)


def with_margins(design: Design) -> Design:
    """The design with each missing margin as a last term. Its own terms keep their coding."""
    if all(len(_factors_of(term.variables)) == 1 for term in design.formula.terms):
        return design
    spanned = {pure for term in design.terms for pure in pure_terms(term)}
    margins: dict[Term, None] = {}
    for term in design.formula.terms:
        factors = _factors_of(term.variables)
        for order in range(1, min(len(factors), _HIGHEST_ORDER + 1)):
            candidates = map(Term, itertools.combinations(factors, order))
            margins |= dict.fromkeys(x for x in candidates if x.members not in spanned)
    if not margins:
        return design
    formula = replace(design.formula, terms=(*design.formula.terms, *margins))
    variables = {x: Variable(x) for x in formula.predictors} | dict(design.variables)
    return replace(design, recipe=replace(design.recipe, formula=formula), variables=variables)


def _factors_of(variables: Sequence[Expression]) -> list[Expression]:
    """What is multiplied together in a term. `I(a * b)` and `I(a & b)` are products too."""
    factors: list[Expression] = []
    for variable in variables:
        inner = without_parentheses(variable.children[0]) if is_call(variable, "I") else None
        is_product = isinstance(inner, Chain) and set(inner.operators) <= {"*", "&"}
        if inner and is_product and len(inner.names()) > 1:
            factors += [_as_number(x) for x in inner.children if x.names()]
        else:
            factors.append(variable)
    return list(dict.fromkeys(factors))


def _as_number(factor: Expression) -> Expression:
    """One side of `a & b` may be missing in a row that the fit uses, and must not drop that row."""
    return call("ifelse", call("is.na", factor), Literal(0.0), factor)
