"""A grouping with random effects, and the columns Z that those effects multiply."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.design.coding import CodedTerm, code_terms
from leastwise.design.design import INTERCEPT, Design, encoded
from leastwise.design.evaluate import evaluate
from leastwise.design.matrix import ModelMatrix
from leastwise.formula.formula import Formula, Term
from leastwise.formula.random_terms import RandomTerm
from leastwise.support.arrays import Matrix
from leastwise.support.caching import cached_property


@dataclass(frozen=True)
class RandomFactor:
    """All the random terms of one grouping. Effects of different terms are uncorrelated."""

    design: Design
    terms: Sequence[RandomTerm]

    @property
    def group(self) -> Term:
        return Term(self.terms[0].group)

    @property
    def label(self) -> str:
        return self.group.label

    @cached_property
    def coded(self) -> list[list[CodedTerm]]:
        """Return the slopes of each term, coded as they would be in a formula of their own."""
        formulas = (Formula(None, tuple(map(Term, x.slopes)), x.intercept) for x in self.terms)
        return [code_terms(formula, self.design.variables) for formula in formulas]

    @cached_property
    def names_by_term(self) -> list[list[str]]:
        slopes = ([name for slope in coded for name in slope.names()] for coded in self.coded)
        pairs = zip(self.terms, slopes, strict=True)
        return [[INTERCEPT, *names] if term.intercept else names for term, names in pairs]

    @property
    def names(self) -> list[str]:
        """Return the name of each of the q effects."""
        return [name for names in self.names_by_term for name in names]

    @cached_property
    def blocks(self) -> list[slice]:
        """Return the places of each term's effects among all q."""
        ends = accumulate(map(len, self.names_by_term), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def from_slopes(self) -> Matrix:
        """Return the matrix that turns a 1 followed by the `slopes` into the q columns of Z."""
        is_slope = np.array([name != INTERCEPT for name in self.names])
        return np.eye(1 + is_slope.sum())[np.where(is_slope, is_slope.cumsum(), 0)]

    def slopes(self, chunk: Chunk) -> Matrix:
        """Return the columns of Z other than an intercept, transposed."""
        columns: list[Matrix] = [np.empty((0, chunk.size))]
        for slope in (slope for coded in self.coded for slope in coded):
            operands = evaluate(slope.term.variables, chunk, self.design.recipe.learned)
            pairs = zip(slope.parts, operands, strict=True)
            values = {part.label: encoded(part.variable, x) for part, x in pairs}
            columns.append(ModelMatrix([slope], chunk, values).product(slope.parts))
        return np.vstack(columns)

    def columns(self, chunk: Chunk) -> Matrix:
        """Return the q columns of Z for some rows, transposed."""
        return self.from_slopes[:, :1] + self.from_slopes[:, 1:] @ self.slopes(chunk)


def random_factors(design: Design) -> list[RandomFactor]:
    """Return a factor for each grouping, in the order of the formula."""
    by_group: dict[Term, list[RandomTerm]] = {}
    for term in design.formula.random:
        by_group.setdefault(Term(term.group), []).append(term)
    return [RandomFactor(design, terms) for terms in by_group.values()]
