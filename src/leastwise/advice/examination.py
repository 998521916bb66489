"""All the symptoms of one fit, in the order that separates causes from their echoes.

Outliers are set aside first, then curves are taken out, and only what remains is examined for
spread, shape and order.
"""

import math
from dataclasses import dataclass, replace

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
from leastwise.fitting.fitted import FittedChunk
from leastwise.fitting.problem import Problem, encode
from leastwise.formula.formula import Formula
from leastwise.linalg.projection import Projection
from leastwise.support.arrays import Mask

OUTLIER_RISK = 0.025  # with the other risks, about 6% of sound models get a finding
LARGE_COOKS_DISTANCE = 0.5
LEAST_DF = 5
_LEAST_REMAINDER = 1e-3  # a curve that leaves less of the RSS may have left only rounding


@dataclass(frozen=True)
class Examination:
    fitted: FittedChunk  # before any outlier was set aside
    largest_cooks: float
    has_outliers: bool
    curves: list[Curve]
    projection: Projection | None = None  # what remains, if that is more than rounding
    spread: patterns.Spread | None = None
    shape: patterns.Shape | None = None
    is_of_rest: bool = False  # a group of outliers was taken out beforehand

    def sizes(self) -> dict[str, float]:
        """Each problem found, as a multiple of the least that counts."""
        is_uneven = self.spread and self.spread.is_problem
        found = {
            "nonlinearity": self.curves,
            "heteroscedasticity": is_uneven,
            # Uneven spread makes heavy tails by itself.
            "non_normality": self.shape and self.shape.is_problem and not is_uneven,
            "influence": self.largest_cooks > LARGE_COOKS_DISTANCE,
        }
        return {kind: self.size(kind) for kind, is_found in found.items() if is_found}

    @property
    def pattern_kinds(self) -> set[str]:
        """The problems that are not a matter of single rows."""
        return self.sizes().keys() - {"influence"}

    def size(self, kind: str) -> float:
        """As in `sizes`, but whether or not chance could explain it."""
        return {
            "nonlinearity": self.curves[0].share / LEAST_SHARE if self.curves else 0,
            "heteroscedasticity": self.spread.size if self.spread else 0,
            "non_normality": self.shape.size if self.shape else 0,
            "influence": self.largest_cooks / LARGE_COOKS_DISTANCE,
        }[kind]

    @property
    def has_numbers(self) -> bool:
        """A model of factors has no slopes, and nothing in it can be curved."""
        return any(term.numerics for term in self.fitted.fit.design.terms)

    @property
    def misfit(self) -> str:
        """The word for what the curves are."""
        are_products = self.curves and all(x.family == "interaction" for x in self.curves)
        return "curvature" if self.has_numbers and not are_products else "interaction"

    @property
    def lacks_outliers(self) -> bool:
        return self.has_outliers or self.is_of_rest

    @property
    def proviso(self) -> str:
        """The start of a sentence about the residuals, if they are not simply the model's own."""
        removed = {
            "outliers set aside": self.lacks_outliers,
            f"the {self.misfit} allowed for": self.curves,
        }
        phrases = [phrase for phrase, applies in removed.items() if applies]
        return f"with {' and '.join(phrases)}, " if phrases else ""

    def burden(self) -> float:
        return sum(1 + math.log(min(size, 1e6)) for size in self.sizes().values())


def examine(fitted: FittedChunk, sets_aside: bool = True) -> Examination:
    fit, clean = fitted.fit, fitted
    largest_cooks = float(np.nan_to_num(fitted.influence.cooks_distance).max())
    outlying = failing_bonferroni(fitted)
    if has_outliers := sets_aside and bool(outlying.any()):
        clean = fitted_to(fit.design, fitted.chunk[~outlying])
    if not clean.fit.residual_squares or clean.fit.df_residual < LEAST_DF:
        return Examination(fitted, largest_cooks, has_outliers, [])
    curves, projection = straightened(clean)
    if projection.rss < _LEAST_REMAINDER * clean.residual_squares or projection.df < LEAST_DF:
        return Examination(fitted, largest_cooks, has_outliers, curves)
    spread, shape = patterns.spread_of(clean, projection), patterns.shape_of(projection)
    return Examination(fitted, largest_cooks, has_outliers, curves, projection, spread, shape)


def failing_bonferroni(fitted: FittedChunk) -> Mask:
    return bonferroni(fitted.influence.studentized, fitted.fit) < OUTLIER_RISK


def fitted_to(design: Design, chunk: Chunk, estimator: Estimator = OLS) -> FittedChunk:
    """A fit to these rows alone, which makes no pass over the data that they came from."""
    fit = estimator.fit(Problem(design, ChunkSource(chunk)))
    return FittedChunk(fit, encode(design, fit.rows_used, chunk))


def refitted(fitted: FittedChunk, formula: Formula) -> FittedChunk:
    design, chunk = fitted.fit.design, fitted.chunk
    recipe = replace(design.recipe, formula=formula, also_complete=())
    contrasts = contrasts_for(design, formula)
    return fitted_to(
        learn_design(recipe, ChunkSource(chunk), contrasts), chunk, fitted.fit.estimator
    )
