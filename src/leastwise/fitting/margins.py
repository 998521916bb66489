"""Main effects that a formula leaves out, but that the model contains all the same.

A *margin* of an interaction is a term made of some of its variables, such as `treat` in
`treat:post`. In `y ~ treat:post | firm + year` there is no term `treat`, and yet its effect is not
0: the firms' effects hold it. The model is the same as `treat * post`, in which `treat` is aliased.
So what the data can estimate is judged in the *completed* model, which has the missing margins too.
"""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from leastwise.data.sources.columns import Logical
from leastwise.data.sources.times import Times
from leastwise.design.coding import Variable
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.recode import pure_terms
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Term
from leastwise.formula.syntax import Expression, Literal, call, is_call, without_parentheses
from leastwise.linalg.solution import solve
from leastwise.linalg.triangle import Triangle
from leastwise.support.arrays import Matrix, Vector

# A term of k variables has nearly 2ᵏ margins, so only those up to `_HIGHEST_ORDER` are tried. For a
# term of more than `_MANY_FACTORS` variables, only the main effects are.
_HIGHEST_ORDER = 3
_MANY_FACTORS = 5

# The completed model's triangle is remembered under this key in `FittedData.remembered`.
MARGINS = "the triangle with the missing margins"


class CompletedModel:
    """A fit, with the margins that its other columns or its absorbed effects determine.

    Estimates come from the fit itself. The completed model only decides which are estimable.
    """

    def __init__(self, data: FittedData[Fit]) -> None:
        self.fit = self._completed = data.fit
        if triangle := margin_triangle(data):
            design = with_margins(self.fit.design)
            solution = solve(triangle, design.formula.intercept)
            completed = Linearization(design, self.fit.observations, triangle, solution)
            self._completed = Fit(self.fit.estimator, completed)

    def with_fit(self, fit: Fit) -> "CompletedModel":
        """Return this model with the estimates of another fit, such as one without a few rows."""
        twin = copy.copy(self)
        twin.fit = fit
        return twin

    @property
    def design(self) -> Design:
        """Return the completed design, in which any margins follow the fit's own terms."""
        return self._completed.design

    @property
    def has_aliased_columns(self) -> bool:
        return bool(len(self._completed.aliased))

    def combine(
        self, multipliers: Matrix, with_coordinates: bool = True, precision: float = 0.0
    ) -> Combinations:
        """Return what `Fit.combine` does, for multipliers of the completed design's columns."""
        own = multipliers[:, : self.fit.design.width + 1]
        combinations = self.fit.combine(own, with_coordinates, precision)
        return combinations.plus(self._nan_unless_estimable(multipliers, precision))

    def difference(self, multipliers: Matrix) -> Combinations:
        """Return what `Fit.difference` does, for multipliers of the completed design's columns."""
        own = multipliers[:, : self.fit.design.width + 1]
        return self.fit.difference(own).plus(self._nan_unless_estimable(multipliers))

    def _nan_unless_estimable(self, multipliers: Matrix, precision: float = 0.0) -> Vector:
        """Return 0 for each combination that the completed model can estimate, or else NaN."""
        result = np.zeros(len(multipliers))
        width = self.fit.design.width + 1
        if self.design.width >= width:  # The completed design has some margins.
            # Where a factor such as factor(a * b) is set directly, its margins have no value.
            is_set = ~np.isnan(multipliers[:, width:]).any(axis=1)
            judged = self._completed.combine(multipliers[is_set], precision=precision)
            result[is_set] = 0 * judged.values
        return result


def margin_triangle(data: FittedData[Fit]) -> Triangle | None:
    """Return the completed model's triangle, or None if the margins add no aliased column.

    The answer may cost a pass, and is remembered.
    """

    def from_rows() -> Triangle | None:
        fit = data.fit
        design = with_margins(fit.design)
        if design is fit.design or (data.source is None and not _may_be_explained(fit, design)):
            return None
        triangle = fit.effects.triangle_of(Problem(design, data.verified_source()))
        aliased = solve(triangle, design.formula.intercept).aliased
        return triangle if len(aliased) > len(fit.aliased) else None

    return data.fact(MARGINS, from_rows)


def _may_be_explained(fit: Fit, completed: Design) -> bool:
    """Return whether other factors or absorbed effects could determine a missing margin.

    If they could, only the rows can tell whether they do.
    """
    added = completed.formula.terms[len(fit.design.terms) :]
    margins = [x for x in added if fit.design.variables.keys() >= set(x.variables)]
    factors = [x.term for x in fit.design.terms if not x.numerics]
    has_other_factors = any(x.members.isdisjoint(y.members) for x in factors for y in margins)
    return has_other_factors or bool(completed.formula.absorbed)


def with_margins(design: Design) -> Design:
    """Return the design with the missing margins appended. Its own terms keep their coding.

    If no margin is missing, the result is the same object.
    """
    if all(len(design.recipe.columns_of(x.variables)) < 2 for x in design.formula.terms):
        return design
    spanned = {pure for term in design.terms for pure in pure_terms(term)}
    margins: dict[Term, None] = {}
    for term in design.formula.terms:
        factors = list(dict.fromkeys(x for v in term.variables for x in _factors_of(v, design)))
        highest = _HIGHEST_ORDER if len(factors) <= _MANY_FACTORS else 1
        for order in range(1, min(len(factors), highest + 1)):
            candidates = map(Term, itertools.combinations(factors, order))
            margins |= dict.fromkeys(x for x in candidates if x.members not in spanned)
    if not margins:
        return design
    formula = replace(design.formula, terms=(*design.formula.terms, *margins))
    variables = {x: Variable(x) for x in formula.predictors} | dict(design.variables)
    return replace(design, recipe=replace(design.recipe, formula=formula), variables=variables)


def _factors_of(variable: Expression, design: Design) -> list[Expression]:
    """Return the expressions of which a variable is in effect an interaction.

    A variable that is computed from several columns is an interaction by another name. It is split
    into its largest parts that each read one column, so `as.numeric(treat == 1 & post)` gives
    `treat == 1` and `post`. Any other variable is returned whole.
    """
    recipe = design.recipe

    def parts_of(node: Expression) -> Iterator[Expression]:
        if (count := len(recipe.columns_of([node]))) == 1:
            yield without_parentheses(node)
        elif count:
            for child in node.children:
                yield from parts_of(child)

    has_cells = is_call(variable, "interaction") or is_call(variable, "sunab")
    if len(recipe.columns_of([variable])) < 2 or has_cells:
        return [variable]
    operands = evaluate(list(parts_of(variable)), design.schema(), recipe.learned)
    numbers = (x for x in operands if isinstance(x.value, np.ndarray | Logical | Times))
    return [_as_number(x.expression) for x in numbers if not x.is_constant] or [variable]


def _as_number(factor: Expression) -> Expression:
    """Return the expression `ifelse(is.na(factor), 0, factor)`.

    A part may be missing in a row that the fit uses, as `a` may be in `a & b` when `b` is false.
    Replacing it by 0 keeps the completed model from dropping that row.
    """
    return call("ifelse", call("is.na", factor), Literal(0.0), factor)
