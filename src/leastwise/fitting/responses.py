"""`cbind(y1, y2) ~ x`: the responses ride along as the last columns of one triangle."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.row_order import RowOrder
from leastwise.data.sources.source import Source, merge_each
from leastwise.design.coding import Variable
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.grouping import name_of
from leastwise.design.learn import learn_design, within_limits
from leastwise.design.recipe import Recipe, recipe_for
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.extents import Extents
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.observations import Observations, noted_covariates
from leastwise.fitting.problem import Problem, encode
from leastwise.fitting.reduce import reduce_chunk
from leastwise.fitting.solve import chunk_rows, solved
from leastwise.formula.formula import Formula, Term
from leastwise.formula.syntax import Call, Chain, Expression, Group, is_call
from leastwise.linalg.basics import r_factor
from leastwise.linalg.triangle import Triangle
from leastwise.support.errors import LeastwiseError


def has_several_responses(formula: Formula) -> bool:
    return formula.response is not None and is_call(formula.response, "cbind")


def recipes_of(
    formula: Formula, source: Source, weights: PerRow, subset: PerRow
) -> tuple[dict[str, Recipe], Source]:
    """One for each response, by its name. As in R, all use the rows that are complete in all."""
    if not has_several_responses(formula):
        recipe, source = make_recipe(formula, source, weights, subset)
        return {"": recipe}, source
    bound = cast(Call, formula.response)
    names = [given or name_of(y) for given, y in zip(bound.keywords, bound.children, strict=True)]
    if not names or len(set(names)) < len(names):
        raise LeastwiseError(f"{bound} must list the responses, each under a name of its own.")
    for y in bound.children:
        if y in formula.predictors or is_call(y, "cbind"):
            raise LeastwiseError(f"{y} cannot be one of the responses in {formula}.")
    first, source = make_recipe(
        replace(formula, response=bound.children[0]), source, weights, subset
    )

    def recipe_of(y: Expression) -> Recipe:
        others = tuple(other for other in bound.children if other != y)
        own = replace(formula, response=y)
        return replace(whole, formula=own, also_complete=(), other_responses=others)

    whole = recipe_for(first.formula, source, first.weights, first.subset, bound.children)
    return dict(zip(names, map(recipe_of, bound.children), strict=True)), source


def designs_of(recipes: list[Recipe], source: Source, contrasts: Contrasts) -> list[Design]:
    """They differ only in the response, and so are learnt once."""
    design = learn_design(recipes[0], source, contrasts)
    for y in evaluate(
        _responses(recipes), source.schema(recipes[0].columns), design.recipe.learned
    ):
        y.vector()
    learnt = partial(replace, design.recipe)
    return [
        replace(design, recipe=learnt(formula=x.formula, other_responses=x.other_responses))
        for x in recipes
    ]


def widened(designs: list[Design]) -> Design:
    """The last design, with the other responses, each less any offset, as its last terms."""
    last = designs[-1]
    formula, offsets = last.formula, last.formula.offsets
    # In parentheses they are variables of their own, and numbers even if they are true or false.
    others: list[Expression] = [
        Group(Chain([Group(y), *offsets], ["-"] * len(offsets)) if offsets else y)
        for y in _responses([design.recipe for design in designs[:-1]])
    ]
    formula = replace(formula, terms=(*formula.terms, *(Term([y]) for y in others)))
    recipe = replace(last.recipe, formula=formula, other_responses=())
    variables = {**last.variables, **{y: Variable(y) for y in others}}
    return within_limits(replace(last, recipe=recipe, variables=variables))


def fit_together(designs: list[Design], source: Source) -> list[Linearization]:
    """Solve for every response, in one pass over all the rows."""
    design, wide = designs[0], widened(designs)
    labels = [term.term.label for term in wide.terms[len(design.terms) :]]
    covariates, is_guarded, in_memory = (
        noted_covariates(design),
        source.is_guarded,
        source.in_memory,
    )

    def reduced(chunk: Chunk) -> list[Observations | Triangle | RowOrder]:
        matrix, triangle = reduce_chunk(wide, partial(encode, wide, None), chunk)
        noted = Observations.of(matrix, covariates, with_order=False)
        noted = noted if in_memory else replace(noted, extents=Extents.of(design, matrix))
        targets = [*(matrix.variables[label][0] for label in labels), matrix.target]
        return [noted, triangle, *map(RowOrder.of, [] if is_guarded else targets)]

    results = source.reduce(reduced, merge_each, design.recipe.columns, chunk_rows(wide, source))
    noted, triangle, *orders = cast(tuple[Observations, Triangle, *tuple[RowOrder, ...]], results)
    fits = []
    for number, each in enumerate(designs):
        own = replace(noted, order=orders[number] if orders else None)
        part = _of_response(triangle, design.width, number)
        fits.append(Linearization(each, own, *solved(Problem(each, source), own, part)))
    return fits


def columns_of_response(width: int, number: int) -> list[int]:
    """In the widened triangle: the constant, the terms' columns, and one response."""
    return [*range(width + 1), width + 1 + number]


def _of_response(triangle: Triangle, width: int, number: int) -> Triangle:
    columns = np.array(columns_of_response(width, number))
    r, exact = r_factor(triangle.r[:, columns]), triangle.exact and triangle.exact.select(columns)
    return Triangle(r, triangle.shift[columns], triangle.count, triangle.slack[columns], exact)


def _responses(recipes: list[Recipe]) -> list[Expression]:
    return [cast(Expression, recipe.formula.response) for recipe in recipes]
