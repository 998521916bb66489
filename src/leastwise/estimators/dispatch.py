"""From a recipe to its least-squares fit, with or without absorbed effects."""

from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.estimators.absorbed.fit import Absorbed
from leastwise.estimators.absorbed.solve_within import absorbed_solve
from leastwise.estimators.ols.least_squares import LeastSquares
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.problem import Problem


def fit_of(design: Design, source: Source) -> LeastSquares:
    if design.formula.absorbed:
        return Absorbed(design, *absorbed_solve(Problem(design, source)))
    return LeastSquares.of(design, source)


def least_squares(
    recipe: Recipe, source: Source, contrasts: Contrasts = None
) -> FittedData[LeastSquares]:
    def fitted(source: Source) -> FittedData[LeastSquares]:
        return FittedData(fit_of(learn_design(recipe, source, contrasts), source), source)

    return despite_stray_cells(source.with_codes(recipe.codes), fitted)
