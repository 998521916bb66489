"""Several responses at once, as in `cbind(y1, y2) ~ x`.

The responses are the last columns of one *widened* triangle, so that one pass fits them all.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.row_order import OrderChecksum
from leastwise.data.sources.source import Source, merge_each
from leastwise.design.coding import Variable
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.evaluate import evaluate
from leastwise.design.grouping import name_of
from leastwise.design.learn import learn_design, within_limits
from leastwise.design.recipe import Recipe
from leastwise.fitting.arguments import PerRow, make_recipe
from leastwise.fitting.extents import Extents
from leastwise.fitting.lags import with_lags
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


def recipes_of(
    formula: Formula, source: Source, **arguments: PerRow
) -> tuple[dict[str, Recipe], Source]:
    """Return a recipe for each response by its name, and the source with any arrays attached.

    As in R, every response is fitted to the rows that are complete in all of them.
    """
    cbind = cast(Call, formula.response)
    names = [given or name_of(y) for given, y in zip(cbind.keywords, cbind.children, strict=True)]
    if not names or len(set(names)) < len(names):
        raise LeastwiseError(f"{cbind} must list the responses, each under a name of its own.")
    for y in cbind.children:
        if y in formula.predictors or is_call(y, "cbind"):
            raise LeastwiseError(f"{y} cannot be one of the responses in {formula}.")
    first, source = make_recipe(replace(formula, response=cbind.children[0]), source, **arguments)
    whole = replace(first, also_complete=cbind.children)
    source = with_lags(source, whole)
    whole = whole.reading(source)

    def recipe_of(y: Expression) -> Recipe:
        others = tuple(other for other in cbind.children if other != y)
        own = replace(formula, response=y)
        return replace(whole, formula=own, also_complete=(), other_responses=others)

    return dict(zip(names, map(recipe_of, cbind.children), strict=True)), source


def designs_of(recipes: list[Recipe], source: Source, contrasts: Contrasts) -> list[Design]:
    """Return a design for each recipe. They differ only in the response, so are learned once."""
    design = learn_design(recipes[0], source, contrasts)
    schema = source.schema(recipes[0].columns)
    for y in evaluate(_responses(recipes), schema, design.recipe.learned):
        y.vector()  # This raises an error unless the response is one column of numbers.
    designs = []
    for recipe in recipes:
        own = replace(design.recipe, formula=recipe.formula, other_responses=recipe.other_responses)
        designs.append(replace(design, recipe=own))
    return designs


def widened(designs: list[Design]) -> Design:
    """Return the last design, with each other response, minus any offset, appended as a term."""
    last = designs[-1]
    formula = last.formula
    offsets = formula.offsets
    others: list[Expression] = []
    for y in _responses([design.recipe for design in designs[:-1]]):
        target = Chain([Group(y), *offsets], ["-"] * len(offsets)) if offsets else y
        # In parentheses it is a variable of its own, and is numeric even if it is true or false.
        others.append(Group(target))
    formula = replace(formula, terms=(*formula.terms, *(Term([y]) for y in others)))
    recipe = replace(last.recipe, formula=formula, other_responses=())
    variables = {**last.variables, **{y: Variable(y) for y in others}}
    return within_limits(replace(last, recipe=recipe, variables=variables))


def fit_together(designs: list[Design], source: Source) -> list[Linearization]:
    """Return the least-squares solution for each response, from one pass over the rows."""
    design = designs[0]
    wide = widened(designs)
    labels = [term.term.label for term in wide.terms[len(design.terms) :]]
    covariates = noted_covariates(design)
    # The task below may be sent to a cluster, and so must not refer to the source.
    is_guarded = source.is_guarded
    in_memory = source.in_memory

    def reduced(chunk: Chunk) -> list[Observations | Triangle | OrderChecksum]:
        matrix, triangle = reduce_chunk(wide, partial(encode, wide, None), chunk)
        noted = Observations.of(matrix, covariates, with_order=False)
        if not in_memory:
            noted = replace(noted, extents=Extents.of(design, matrix))
        if is_guarded:
            return [noted, triangle]
        # Each response gets its own checksum of the order of the rows.
        targets = [*(matrix.variables[label][0] for label in labels), matrix.target]
        return [noted, triangle, *map(OrderChecksum.of, targets)]

    results = source.reduce(reduced, merge_each, design.recipe.columns, chunk_rows(wide, source))
    noted, triangle, *orders = cast(
        tuple[Observations, Triangle, *tuple[OrderChecksum, ...]], results
    )
    fits = []
    for number, each in enumerate(designs):
        own = replace(noted, order=orders[number] if orders else None)
        part = _of_response(triangle, design.width, number)
        fits.append(Linearization(each, own, *solved(Problem(each, source), own, part)))
    return fits


def columns_of_response(width: int, number: int) -> list[int]:
    """Return the columns of the widened triangle that make [1, X, y] for the response `number`.

    `width` is the number of columns in X.
    """
    return [*range(width + 1), width + 1 + number]


def _of_response(triangle: Triangle, width: int, number: int) -> Triangle:
    """Return the triangle of one response, taken from the widened triangle."""
    columns = np.array(columns_of_response(width, number))
    r = r_factor(triangle.r[:, columns])
    exact = triangle.exact.select(columns) if triangle.exact else None
    return Triangle(r, triangle.shift[columns], triangle.count, triangle.slack[columns], exact)


def _responses(recipes: list[Recipe]) -> list[Expression]:
    return [cast(Expression, recipe.formula.response) for recipe in recipes]
