"""The models that can be made from a set of terms, all within one triangle.

Dropping a term can recode the others, so a model is not simply its terms' columns. Its span is
always a union of *pure* terms, in which every factor has its contrasts. The scope fits those once.
"""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from leastwise.design.coding import code_terms
from leastwise.design.recode import pure_terms, subsets
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.estimators.refitting import from_triangle, on_same_rows
from leastwise.fitting.fitted import FittedData
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.linalg.submodels import Submodel
from leastwise.support.errors import LeastwiseError, as_names, plural, suggestion, warn


class Scope:
    def __init__(
        self, data: FittedData[LeastSquares], terms: Iterable[Term] = (), was_chosen: bool = False
    ) -> None:
        """Reads the rows only if some term is not spanned by the fit's own."""
        self.formula, widest, self.was_chosen = data.fit.design.formula, data, was_chosen
        self.terms = sorted(dict.fromkeys([*self.formula.terms, *terms]), key=len)
        if len(self.terms) > len(self.formula.terms):
            widest = on_same_rows(data, self.formula.with_terms(self.terms))
        widest = on_same_rows(widest, self._pure_formula(widest.fit))
        self.fit, self.source = widest.fit, widest.source
        if lost := data.fit.nobs - self.fit.nobs:
            warn(
                f"Leaving out {plural(lost, 'row')} in which a term of the scope is missing, "
                "so that all models have the same rows."
            )
        self._columns: dict[frozenset[str], Sequence[int]] = {
            term.term.members: term.columns for term in self.fit.design.terms
        } | {frozenset(): range(1)}
        self._has_factors = any(term.factors for term in self.fit.design.terms)
        self._margins = {term: self._margins_of(term) for term in self.terms}

    def __getstate__(self) -> dict[str, object]:
        """Like a model's pickle, it holds only the columns that are used."""
        return vars(self) | {"source": FittedData(self.fit, self.source).pickled_source()}

    def on(self, fit: LeastSquares) -> "Scope":
        """The same terms, for a fit of the scope's design to other rows. It keeps no source."""
        twin = copy.copy(self)
        twin.fit, twin.source = fit, None
        return twin

    def without_absent_levels(self) -> "Scope":
        """Less the columns that add nothing in any model, and the terms that are left with none."""
        twin, needs = self.on(self.fit), self.fit.dependencies if self.formula.intercept else {}
        twin._columns = dict(self._columns)
        for term in self.terms:
            around, own = self.columns([*self.margins(term), term]), self._columns[term.members]
            idle = [j for j in own if j in needs and around.issuperset(needs[j])]
            twin._columns[term.members] = [j for j in own if j not in idle]
        empty = [term for term in self.droppable(self.terms) if not twin._columns[term.members]]
        twin.terms = [term for term in self.terms if term not in empty] or self.terms
        return twin

    def columns(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns of the triangle that span the model with these terms."""
        if self._has_factors:
            formula = replace(self.formula, terms=tuple(sorted(terms, key=len)))
            coded = code_terms(formula, self.fit.design.variables)
            blocks = [pure for term in coded for pure in pure_terms(term)]
        else:
            blocks = [term.members for term in terms]
        return frozenset([0] * self.formula.intercept).union(
            *map(self._columns.__getitem__, blocks)
        )

    def plain_columns(self) -> dict[Term, int]:
        """The terms that are one numeric column and in no interaction, each with that column."""
        margins = set[Term]().union(*self._margins.values())
        plain = (x.term for x in self.fit.design.terms if len(x.term) == 1 and not x.factors)
        own = {term: self._columns[term.members] for term in plain if term not in margins}
        return {term: columns[0] for term, columns in own.items() if len(columns) == 1}

    def reach(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns that any model among these terms might use."""
        parts = (pure for term in terms for pure in _pure_parts(term, self.fit))
        return self.columns([]).union(*(self._columns[pure.members] for pure in parts))

    def submodel(self, terms: Iterable[Term]) -> Submodel:
        return Submodel(self.fit.triangle, self.columns(terms))

    def fit_of(self, terms: Iterable[Term]) -> FittedData[LeastSquares]:
        fitted = from_triangle(self.fit, self.formula.with_terms(terms))
        assert fitted is not None
        return FittedData(fitted, self.source)

    def margins(self, term: Term) -> frozenset[Term]:
        """The lower-order terms of the scope that must be in any model with this one."""
        return self._margins[term]

    def addable(self, terms: Sequence[Term]) -> list[Term]:
        present = set(terms)
        return [t for t in self.terms if t not in present and self._margins[t] <= present]

    def droppable(self, terms: Sequence[Term]) -> list[Term]:
        needed = set[Term]().union(*(self._margins[term] for term in terms))
        return [term for term in terms if term not in needed]

    def named(self, labels: str | Iterable[str]) -> list[Term]:
        """Terms by label or as a formula, with their margins."""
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
        pure = self.terms + [part for term in self.terms for part in _pure_parts(term, widest)]
        return replace(self.formula.with_terms(filter(len, dict.fromkeys(pure))), intercept=True)


@dataclass(frozen=True)
class Repeatable:
    """A search that cross-validation can make again on some of the rows."""

    scope: Scope
    choose: Callable[[Scope], Sequence[Term]]

    @classmethod
    def of(cls, scope: Scope, choose: Callable[[Scope], Sequence[Term]]) -> "Repeatable | None":
        """None if the search began with terms that were themselves chosen."""
        return None if scope.was_chosen else cls(scope.on(scope.fit), choose)

    def repeated(self, widest: LeastSquares) -> LeastSquares:
        scope = self.scope.on(widest)
        try:
            return scope.fit_of(self.choose(scope)).fit
        except LeastwiseError as error:
            rows = plural(widest.nobs, "training row")
            raise LeastwiseError(f"The search cannot be repeated on {rows}. {error}") from error


def _pure_parts(term: Term, fit: LeastSquares) -> list[Term]:
    """The term without each subset of its factors."""
    factors = [v.text for v in term.variables if fit.design.variables[v].is_factor]
    return [Term(v for v in term.variables if v.text not in gone) for gone in subsets(factors)]


def scope_terms(formula: Formula, scope: str | Formula | Sequence[str]) -> tuple[Term, ...]:
    """A dot in the scope stands for the model's own terms, as in R."""
    if isinstance(scope, Mapping):
        raise LeastwiseError("Give R's upper scope as scope=, and its lower one as keep=.")
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else str(scope)
    return formula.updated(text if "~" in text else f"~ {text}").terms


def aic(rss: float, rank: int, count: int, penalty: float = 2.0) -> float:
    """R's `extractAIC`, which leaves out the constants that no comparison on fixed rows needs."""
    return count * math.log(rss / count) + penalty * rank if rss > 0 else -math.inf
