"""The models that can be made from a set of terms, all within one triangle.

Dropping a term can recode the others, so a model is not simply its terms' columns. Its span is
always a union of *pure* terms, in which every factor has its contrasts. For example, `x:f` with a
column for every level spans the pure terms `x` and `x:f`. The scope fits all the pure terms once,
and every model is then a choice among the columns of that fit's triangle (its R factor).
"""

import copy
import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

from leastwise.data.sources.source import Source
from leastwise.design.coding import code_terms
from leastwise.design.recode import pure_terms, subsets
from leastwise.estimators.ols.estimator import LeastSquares, ordinary_fit
from leastwise.estimators.refitting import from_triangle, on_same_rows
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.linalg.submodels import Submodel
from leastwise.support.errors import (
    LeastwiseError,
    LeastwiseWarning,
    as_names,
    plural,
    suggestion,
    warn,
)


class Scope:
    """The terms that a search may use, and the one fit from which all their models follow.

    Attributes:
        formula: The formula of the model from which the search starts.
        terms: Its terms and any others that may be added, the lower orders first.
        fit: The fit of an intercept and all the pure terms.
        was_chosen: Whether an earlier search chose the model's own terms.
    """

    def __init__(
        self, data: FittedData[LeastSquares], terms: Iterable[Term] = (), was_chosen: bool = False
    ) -> None:
        """The scope of the fit's own terms and the further `terms`.

        The rows are read only if some term is not spanned by the fit's own.
        """
        self.formula = data.fit.design.formula
        self.was_chosen = was_chosen
        self.terms = sorted(dict.fromkeys([*self.formula.terms, *terms]), key=len)
        widest = data
        if len(self.terms) > len(self.formula.terms):
            widest = on_same_rows(data, self.formula.with_terms(self.terms))
        widest = on_same_rows(widest, self._pure_formula(widest.fit))
        self.fit, self.source = widest.fit, widest.source
        if lost := data.fit.nobs - self.fit.nobs:
            warn(
                f"Leaving out {plural(lost, 'row')} in which a term of the scope is missing, "
                "so that all models have the same rows."
            )
        # The columns of each pure term go by its set of variables. The empty set is the constant.
        self._columns: dict[frozenset[str], Sequence[int]] = {
            term.term.members: term.columns for term in self.fit.design.terms
        } | {frozenset(): range(1)}
        self._has_factors = any(term.factors for term in self.fit.design.terms)
        self._margins = {term: self._margins_of(term) for term in self.terms}

    def __getstate__(self) -> dict[str, object]:
        """The state for a pickle, which like a model's holds only the data's columns in use."""
        return vars(self) | {"source": FittedData(self.fit, self.source).pickled_source()}

    def on(self, fit: LeastSquares, source: Source | None = None) -> Self:
        """A copy for a fit of the scope's design to other rows, with their `source` if needed."""
        scope = copy.copy(self)
        scope.fit, scope.source = fit, source
        return scope

    def without_absent_levels(self) -> "Scope":
        """A copy without the columns that add nothing to any model, for rows that lack some levels.

        Such a column is aliased with the other columns of its own term and of that term's margins.
        A term that is left with no column goes too, unless another term needs it or none would
        remain.
        """
        scope = self.on(self.fit)
        depends_on = self.fit.dependencies if self.formula.intercept else {}
        scope._columns = dict(self._columns)
        for term in self.terms:
            own = self._columns[term.members]
            with_margins = self.columns([*self.margins(term), term])
            idle = [j for j in own if j in depends_on and with_margins.issuperset(depends_on[j])]
            scope._columns[term.members] = [j for j in own if j not in idle]
        empty = [term for term in self.droppable(self.terms) if not scope._columns[term.members]]
        scope.terms = [term for term in self.terms if term not in empty] or self.terms
        return scope

    def columns(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns of the triangle that span the model with these terms."""
        if self._has_factors:
            formula = replace(self.formula, terms=tuple(sorted(terms, key=len)))
            coded = code_terms(formula, self.fit.design.variables)
            blocks = [pure for term in coded for pure in pure_terms(term)]
        else:
            blocks = [term.members for term in terms]
        constant = [0] if self.formula.intercept else []
        return frozenset(constant).union(*map(self._columns.__getitem__, blocks))

    def plain_columns(self) -> dict[Term, int]:
        """The terms that are one numeric column and in no interaction, each with that column."""
        margins = set[Term]().union(*self._margins.values())
        plain = (x.term for x in self.fit.design.terms if len(x.term) == 1 and not x.factors)
        own = {term: self._columns[term.members] for term in plain if term not in margins}
        return {term: columns[0] for term, columns in own.items() if len(columns) == 1}

    def possible_columns(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns that any model among these terms might use."""
        parts = (pure for term in terms for pure in _pure_parts(term, self.fit))
        return self.columns([]).union(*(self._columns[pure.members] for pure in parts))

    def submodel(self, terms: Iterable[Term]) -> Submodel:
        """The RSS and rank of the model with these terms, and the means to try its neighbours."""
        return Submodel(self.fit.triangle, self.columns(terms))

    def fit_of(self, terms: Iterable[Term]) -> FittedData[Fit]:
        """The full fit of the model with these terms, found without reading the rows."""
        fitted = from_triangle(self.fit, self.formula.with_terms(terms))
        assert fitted is not None
        return FittedData(fitted, self.source)

    def margins(self, term: Term) -> frozenset[Term]:
        """The lower-order terms of the scope that must be in any model with this one."""
        return self._margins[term]

    def addable(self, terms: Sequence[Term]) -> list[Term]:
        """The terms that a model with these `terms` lacks, and whose margins it has."""
        present = set(terms)
        return [t for t in self.terms if t not in present and self._margins[t] <= present]

    def droppable(self, terms: Sequence[Term]) -> list[Term]:
        """Those of a model's `terms` that are not a margin of another."""
        needed = set[Term]().union(*(self._margins[term] for term in terms))
        return [term for term in terms if term not in needed]

    def named(self, labels: str | Iterable[str]) -> list[Term]:
        """The terms that `keep=` gives by label or as a formula, together with their margins."""
        right_sides = (text.rpartition("~")[2] for text in as_names("keep", labels))
        wanted = [term for text in right_sides for term in parse_formula(f"~ {text}").terms]
        for term in wanted:
            if term not in self._margins:
                known = [each.label for each in self.terms]
                raise LeastwiseError(
                    f"'{term}' is not among the terms searched. {suggestion(term.label, known)}"
                )
        closed = set(wanted).union(*(self._margins[term] for term in wanted))
        return [term for term in self.terms if term in closed]

    def _margins_of(self, term: Term) -> frozenset[Term]:
        others = self.terms if len(term) > 1 else []
        return frozenset(other for other in others if other.is_marginal_to(term))

    def _pure_formula(self, widest: LeastSquares) -> Formula:
        """The formula with an intercept and every pure term that the scope's models could span."""
        pure = self.terms + [part for term in self.terms for part in _pure_parts(term, widest)]
        return replace(self.formula.with_terms(filter(len, dict.fromkeys(pure))), intercept=True)


class RefittingScope(Scope):
    """The scope of an estimator that must fit each model to the rows, as `glm` must.

    Least squares still settles which rows are used, and the design of each model.
    """

    def __init__(self, data: FittedData[Fit], terms: Iterable[Term], was_chosen: bool) -> None:
        super().__init__(ordinary_fit(data), terms, was_chosen)
        self.estimator = data.fit.estimator

    def fit_of(self, terms: Iterable[Term]) -> FittedData[Fit]:
        problem = super().fit_of(terms).problem
        with warnings.catch_warnings(action="ignore", category=LeastwiseWarning):
            fit = self.estimator.fit(Problem(problem.design, problem.source))
        return FittedData(fit, self.source)


@dataclass(frozen=True)
class RepeatableSearch:
    """A search that cross-validation can make again on some of the rows."""

    scope: Scope
    choose: Callable[[Scope], Sequence[Term]]  # runs the search, and returns the terms it chose

    @classmethod
    def of(
        cls, scope: Scope, choose: Callable[[Scope], Sequence[Term]]
    ) -> "RepeatableSearch | None":
        """The repeatable search, or None if it began with terms that an earlier search chose.

        Repeating only the later search would understate the error of prediction.
        """
        return None if scope.was_chosen else cls(scope.on(scope.fit), choose)

    @property
    def needs_rows(self) -> bool:
        return isinstance(self.scope, RefittingScope)

    def repeated(self, widest: LeastSquares, rows: Source | None) -> Fit:
        """The model that the search chooses from `widest`, the scope's fit to the training rows."""
        scope = self.scope.on(widest, rows)
        try:
            return scope.fit_of(self.choose(scope)).fit
        except LeastwiseError as error:
            count = plural(widest.nobs, "training row")
            raise LeastwiseError(f"The search cannot be repeated on {count}. {error}") from error


def _pure_parts(term: Term, fit: LeastSquares) -> list[Term]:
    """The pure terms that a term could span: itself without each subset of its factors."""
    factors = [v.text for v in term.variables if fit.design.variables[v].is_factor]
    return [Term(v for v in term.variables if v.text not in gone) for gone in subsets(factors)]


def scope_terms(formula: Formula, scope: str | Formula | Sequence[str]) -> tuple[Term, ...]:
    """The terms that the user's `scope=` names. As in R, a dot stands for those of `formula`."""
    if isinstance(scope, Mapping):
        raise LeastwiseError("Give R's upper scope as scope=, and its lower one as keep=.")
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else str(scope)
    return formula.updated(text if "~" in text else f"~ {text}").terms


def aic(rss: float, rank: int, count: int, penalty: float = 2.0) -> float:
    """n log(RSS / n) + penalty × rank for n = `count` rows, as R's `extractAIC` gives it.

    It leaves out the constants that are the same for all models of those rows. A penalty of log n
    gives the BIC.
    """
    return count * math.log(rss / count) + penalty * rank if rss > 0 else -math.inf
