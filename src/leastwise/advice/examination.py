"""All the symptoms of one fit, found in an order that separates causes from side effects.

Outliers are set aside first, then curves are taken out, and only what remains is examined for
spread, shape and serial correlation.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from leastwise.advice import patterns
from leastwise.advice.curvature import LEAST_SHARE, Curve, straightened
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.memory import ChunkSource
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.estimators.ols.estimator import OLS
from leastwise.estimators.refitting import contrasts_for
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.problem import Problem, encode
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Mask
from leastwise.support.errors import LeastwiseError, LeastwiseWarning

T = TypeVar("T")

# The level of the Bonferroni outlier test. Together with the levels of the other checks, it gives
# about 6% of sound models a finding.
OUTLIER_RISK = 0.025
_LEAST_FAILING = 2.0  # no smaller residual can fail that test, so its slow p-value is not needed
LARGE_COOKS_DISTANCE = 0.5  # the inner contour of R's plot of residuals against leverage
LEAST_DF = 5  # with fewer residual degrees of freedom, no pattern is looked for
_LEAST_REMAINDER = 1e-3  # a curve that leaves less of the RSS may have left only rounding


@dataclass(frozen=True)
class Examination:
    """The symptoms of one fit.

    Attributes:
        fitted: The fit before any outlier was set aside.
        largest_cooks: The largest Cook's distance in that fit.
        has_outliers: Whether rows that failed the Bonferroni test were set aside.
        curves: The missing powers and interactions, the clearest first.
        projection: The residuals without the outliers and the curves. It is None, as are `spread`
            and `shape`, if too few degrees of freedom or only rounding errors remain.
        is_of_rest: Whether a group of outliers was deleted before `fitted` was fitted.
        omitted: What a message calls the rows that were left out.
    """

    fitted: FittedChunk
    largest_cooks: float
    has_outliers: bool
    curves: list[Curve]
    projection: Projection | None = None
    spread: patterns.Spread | None = None
    shape: patterns.Shape | None = None
    is_of_rest: bool = False
    omitted: str = "outliers"

    def sizes(self) -> dict[str, float]:
        """The size of each kind of problem found, as a multiple of the least that matters."""
        kinds = []
        if self.curves:
            kinds.append("nonlinearity")
        # Uneven spread makes heavy tails by itself, so the shape is judged only if it is even.
        if self.spread and self.spread.is_problem:
            kinds.append("heteroscedasticity")
        elif self.shape and self.shape.is_problem:
            kinds.append("non_normality")
        if self.largest_cooks > LARGE_COOKS_DISTANCE:
            kinds.append("influence")
        return {kind: self.size(kind) for kind in kinds}

    @property
    def pattern_kinds(self) -> set[str]:
        """The problems that are not a matter of single rows."""
        return self.sizes().keys() - {"influence"}

    def size(self, kind: str) -> float:
        """The size of one kind of problem on the scale of `sizes`, significant or not."""
        return {
            "nonlinearity": self.curves[0].share / LEAST_SHARE if self.curves else 0,
            "heteroscedasticity": self.spread.size if self.spread else 0,
            "non_normality": self.shape.size if self.shape else 0,
            "influence": self.largest_cooks / LARGE_COOKS_DISTANCE,
        }[kind]

    @property
    def has_numbers(self) -> bool:
        """Whether any term is numeric. In a model of factors alone, nothing can be curved."""
        return any(term.numerics for term in self.fitted.fit.design.terms)

    @property
    def misfit(self) -> str:
        """The word that a message uses for the curves: "curvature" or "interaction"."""
        are_products = self.curves and all(x.family == "interaction" for x in self.curves)
        return "curvature" if self.has_numbers and not are_products else "interaction"

    @property
    def lacks_outliers(self) -> bool:
        """Whether any outliers were left out before the patterns were looked for."""
        return self.has_outliers or self.is_of_rest

    @property
    def proviso(self) -> str:
        """A phrase such as "with outliers set aside, " to open a sentence about the residuals.

        It is empty if the residuals that were examined are simply the model's own.
        """
        phrases = []
        if self.lacks_outliers:
            phrases.append(f"{self.omitted} set aside")
        if self.curves:
            phrases.append(f"the {self.misfit} allowed for")
        return f"with {' and '.join(phrases)}, " if phrases else ""

    def burden(self) -> float:
        """One score for all the problems found, to which each adds 1 plus the log of its size."""
        return sum(1 + math.log(min(size, 1e6)) for size in self.sizes().values())


def examine(fitted: FittedChunk, sets_aside: bool = True) -> Examination:
    """Find the symptoms of a least-squares fit.

    If `sets_aside` is true, the model is refitted without the rows that fail the Bonferroni outlier
    test before any pattern is looked for.
    """
    clean = fitted
    largest_cooks = float(np.nan_to_num(fitted.influence.cooks_distance).max())
    outlying = failing_bonferroni(fitted)
    if has_outliers := sets_aside and bool(outlying.any()):
        clean = fitted_to(fitted.fit.design, fitted.chunk[~outlying])
    if not clean.fit.residual_squares or clean.fit.df_residual < LEAST_DF:
        return Examination(fitted, largest_cooks, has_outliers, [])
    curves, projection = straightened(clean)
    if projection.rss < _LEAST_REMAINDER * clean.deviance or projection.df < LEAST_DF:
        return Examination(fitted, largest_cooks, has_outliers, curves)
    spread = patterns.spread_of(clean, projection)
    shape = patterns.shape_of(projection)
    return Examination(fitted, largest_cooks, has_outliers, curves, projection, spread, shape)


def failing_bonferroni(fitted: FittedChunk) -> Mask:
    """A mask of the rows whose studentized residuals are significant after Bonferroni's bound."""
    studentized = fitted.influence.studentized
    is_failing = np.abs(studentized) > _LEAST_FAILING
    is_failing[is_failing] = bonferroni(studentized[is_failing], fitted.fit) < OUTLIER_RISK
    return is_failing


def fitted_to(design: Design, chunk: Chunk, estimator: Estimator = OLS) -> FittedChunk:
    """Fit a design to the rows of `chunk` alone, with no pass over the data that they came from."""
    fit = estimator.fit(Problem(design, ChunkSource(chunk)))
    return FittedChunk(fit, encode(design, fit.rows_used, chunk))


def refitted(
    fitted: FittedChunk,
    formula: Formula,
    estimator: Estimator | None = None,
    unit: Expression | None = None,
    time: Expression | None = None,
) -> FittedChunk:
    """Fit another formula to the same rows, with the same weights and contrasts.

    The estimator, the unit and the time are the same too, unless others are given.
    """
    design, chunk = fitted.fit.design, fitted.chunk
    estimator = estimator or fitted.fit.estimator
    recipe = replace(
        design.recipe, formula=formula, also_complete=(), takes_outcomes=estimator.takes_outcomes
    )
    recipe = replace(recipe, unit=unit or recipe.unit, time=time or recipe.time)
    contrasts = contrasts_for(design, formula)
    return fitted_to(learn_design(recipe, ChunkSource(chunk), contrasts), chunk, estimator)


def attempted(make_fit: Callable[[], T]) -> T | None:
    """The result of a trial fit, or None if it is refused or does not converge.

    Its warnings are dropped, because they are about a model that the user did not ask for.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", LeastwiseWarning)
        try:
            return make_fit()
        except LeastwiseError:
            return None
