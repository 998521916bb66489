"""The models that can be made from a set of terms, all within one triangle.

Dropping a term can recode the others, so a model is not simply its terms' columns. Its span is
always a union of *pure* terms, in which every factor has its contrasts. The space fits those once.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from leastwise.design.coding import code_terms
from leastwise.design.recode import pure_terms, subsets
from leastwise.errors import LeastwiseError, plural, suggestion, warn
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.refit import from_triangle, on_same_rows
from leastwise.formula.formula import Formula, Term, parse_formula
from leastwise.linalg.submodels import Submodel
from leastwise.sources.source import Source


class Space:
    def __init__(
        self, estimate: Estimate, terms: Iterable[Term], source: Callable[[], Source]
    ) -> None:
        """Reads the rows only if some term is not spanned by the estimate's own."""
        self.formula = estimate.design.formula
        self.terms = sorted(dict.fromkeys([*self.formula.terms, *terms]), key=len)
        widest = estimate
        if len(self.terms) > len(self.formula.terms):
            widest = on_same_rows(estimate, self.formula.with_terms(self.terms), source)
        self.estimate = on_same_rows(widest, self._pure_formula(widest), source)
        if lost := estimate.nobs - self.estimate.nobs:
            warn(
                f"Leaving out {plural(lost, 'row')} in which a term of the scope is missing, "
                "so that all models have the same rows."
            )
        self._columns: dict[frozenset[str], range] = {
            term.term.members: term.columns for term in self.estimate.design.terms
        } | {frozenset(): range(1)}
        self._has_factors = any(term.factors for term in self.estimate.design.terms)
        self._margins = {term: self._margins_of(term) for term in self.terms}

    def columns(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns of the triangle that span the model with these terms."""
        if self._has_factors:
            coded = code_terms(
                replace(self.formula, terms=tuple(sorted(terms, key=len))),
                self.estimate.design.variables,
            )
            blocks = [pure for term in coded for pure in pure_terms(term)]
        else:
            blocks = [term.members for term in terms]
        return frozenset([0] * self.formula.intercept).union(
            *(self._columns[block] for block in blocks)
        )

    def reach(self, terms: Iterable[Term]) -> frozenset[int]:
        """The columns that any model among these terms might use."""
        blocks = (
            self._columns[pure.members]
            for term in terms
            for pure in _pure_parts(term, self.estimate)
        )
        return self.columns([]).union(*blocks)

    def submodel(self, terms: Iterable[Term]) -> Submodel:
        return Submodel(self.estimate.triangle, self.columns(terms))

    def fit(self, terms: Iterable[Term]) -> Estimate:
        fitted = from_triangle(self.estimate, self.formula.with_terms(terms))
        assert fitted is not None
        return fitted

    def margins(self, term: Term) -> frozenset[Term]:
        """The lower-order terms of the space that must be in any model with this one."""
        return self._margins[term]

    def addable(self, terms: Sequence[Term]) -> list[Term]:
        present = set(terms)
        return [
            term for term in self.terms if term not in present and self._margins[term] <= present
        ]

    def droppable(self, terms: Sequence[Term]) -> list[Term]:
        needed = set[Term]().union(*(self._margins[term] for term in terms))
        return [term for term in terms if term not in needed]

    def named(self, labels: str | Iterable[str]) -> list[Term]:
        """Terms by label or as a formula, with their margins."""
        texts = [labels] if isinstance(labels, str) else list(labels)
        wanted = [
            t for text in texts for t in parse_formula(f"~ {str(text).rpartition('~')[2]}").terms
        ]
        for term in wanted:
            if term not in self._margins:
                known = [each.label for each in self.terms]
                raise LeastwiseError(
                    f"'{term}' is not among the terms searched. {suggestion(term.label, known)}"
                )
        closed = set(wanted).union(*(self._margins[term] for term in wanted))
        return [term for term in self.terms if term in closed]

    def _margins_of(self, term: Term) -> frozenset[Term]:
        return (
            frozenset(other for other in self.terms if other.is_marginal_to(term))
            if len(term) > 1
            else frozenset()
        )

    def _pure_formula(self, widest: Estimate) -> Formula:
        pure = self.terms + [part for term in self.terms for part in _pure_parts(term, widest)]
        return replace(self.formula.with_terms(filter(len, dict.fromkeys(pure))), intercept=True)


def _pure_parts(term: Term, estimate: Estimate) -> list[Term]:
    """The term without each subset of its factors."""
    factors = [v.text for v in term.variables if estimate.design.variables[v].is_factor]
    return [
        Term(v for v in term.variables if v.text not in dropped) for dropped in subsets(factors)
    ]


def scope_terms(formula: Formula, scope: str | Formula | Sequence[str]) -> tuple[Term, ...]:
    """A dot in the scope stands for the model's own terms, as in R."""
    if isinstance(scope, Mapping):
        raise LeastwiseError("Give R's upper scope as scope=, and its lower one as keep=.")
    text = " + ".join(map(str, scope)) if isinstance(scope, list | tuple) else str(scope)
    return formula.updated(text if "~" in text else f"~ {text}").terms


def aic(rss: float, rank: int, count: int, penalty: float = 2.0) -> float:
    """R's `extractAIC`, which leaves out the constants that no comparison on fixed rows needs."""
    return count * math.log(rss / count) + penalty * rank if rss > 0 else -math.inf
