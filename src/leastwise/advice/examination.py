"""All the symptoms of one fit, in the order that separates causes from their echoes.

Outliers are set aside first, then curves are taken out, and only what remains is examined for
spread, shape and order.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.advice import patterns
from leastwise.advice.curvature import LEAST_SHARE, Curve, straightened
from leastwise.advice.residual_space import Residuals
from leastwise.data.chunk import Chunk
from leastwise.data.memory import ChunkSource
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.diagnostics import influence
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.diagnostics.fitted_rows import FittedChunk
from leastwise.fitting.estimate import Estimate
from leastwise.fitting.fit import fit_design
from leastwise.fitting.refit import contrasts_for
from leastwise.formula.formula import Formula
from leastwise.inference.distributions import f_quantile

OUTLIER_RISK = 0.025  # with the other risks, about 6% of sound models get a finding
LEAST_DF = 5


@dataclass(frozen=True)
class Examination:
    rows: FittedChunk  # before any outlier was set aside
    largest_cooks: float
    has_outliers: bool
    curves: list[Curve]
    residuals: Residuals | None = None  # what remains, if that is more than rounding
    spread: patterns.Spread | None = None
    shape: patterns.Shape | None = None

    def sizes(self) -> dict[str, float]:
        """Each problem found, as a multiple of the least that counts."""
        sizes = {}
        if self.curves:
            sizes["nonlinearity"] = self.curves[0].share / LEAST_SHARE
        if self.spread and self.spread.is_problem:
            sizes["heteroscedasticity"] = math.log(self.spread.ratio) / math.log(
                patterns.LEAST_SPREAD_RATIO
            )
        elif self.shape and self.shape.is_problem:  # uneven spread makes heavy tails by itself
            sizes["non_normality"] = self.shape.size
        if self.largest_cooks > (limit := cooks_limit(self.rows.estimate)):
            sizes["influence"] = self.largest_cooks / limit
        return sizes

    def burden(self) -> float:
        return sum(1 + math.log(min(size, 1e6)) for size in self.sizes().values())


def examine(rows: FittedChunk) -> Examination:
    estimate, clean = rows.estimate, rows
    largest_cooks = float(np.nan_to_num(influence.cooks_distance(rows)).max())
    outlying = bonferroni(influence.rstudent(rows), estimate) < OUTLIER_RISK
    if has_outliers := bool(outlying.any()):
        clean = fitted_to(estimate.design, rows.rows.chunk[~outlying])
    if not clean.estimate.rss or clean.estimate.df_residual < LEAST_DF:
        return Examination(rows, largest_cooks, has_outliers, [])
    curves, residuals = straightened(clean)
    if residuals.rss < 1e-18 * clean.rss or residuals.df < LEAST_DF:
        return Examination(rows, largest_cooks, has_outliers, curves)
    return Examination(
        rows,
        largest_cooks,
        has_outliers,
        curves,
        residuals,
        patterns.spread_of(clean, residuals),
        patterns.shape_of(residuals),
    )


def cooks_limit(estimate: Estimate) -> float:
    """Cook's own guide: deleting the row moves the fit to the edge of its 50% confidence region."""
    return max(0.5, f_quantile(0.5, estimate.rank, estimate.df_residual))


def fitted_to(design: Design, chunk: Chunk) -> FittedChunk:
    return FittedChunk(fit_design(design, ChunkSource(chunk)), design.encode(chunk))


def refitted(rows: FittedChunk, formula: Formula) -> FittedChunk:
    design, chunk = rows.estimate.design, rows.rows.chunk
    recipe = replace(design.recipe, formula=formula, also_complete=())
    return fitted_to(
        learn_design(recipe, ChunkSource(chunk), contrasts_for(design, formula)), chunk
    )
