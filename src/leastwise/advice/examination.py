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
from leastwise.design.design import Design
from leastwise.design.learn import learn_design
from leastwise.diagnostics import influence
from leastwise.diagnostics.assumptions import bonferroni
from leastwise.fitting.fit import fit_design
from leastwise.fitting.fitted_rows import FittedChunk
from leastwise.fitting.refit import contrasts_for
from leastwise.formula.formula import Formula
from leastwise.sources.chunk import Chunk
from leastwise.sources.memory import ChunkSource

OUTLIER_RISK = 0.025  # with the other risks, about 6% of sound models get a finding
LARGE_COOKS_DISTANCE = 0.5
LEAST_DF = 5
_LEAST_REMAINDER = 1e-3  # a curve that leaves less of the RSS may have left only rounding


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
        is_uneven = self.spread and self.spread.is_problem
        found = {
            "nonlinearity": self.curves,
            "heteroscedasticity": is_uneven,
            # Uneven spread makes heavy tails by itself.
            "non_normality": self.shape and self.shape.is_problem and not is_uneven,
            "influence": self.largest_cooks > LARGE_COOKS_DISTANCE,
        }
        return {kind: self.size(kind) for kind, is_found in found.items() if is_found}

    def size(self, kind: str) -> float:
        """As in `sizes`, but whether or not chance could explain it."""
        return {
            "nonlinearity": self.curves[0].share / LEAST_SHARE if self.curves else 0,
            "heteroscedasticity": self.spread.size if self.spread else 0,
            "non_normality": self.shape.size if self.shape else 0,
            "influence": self.largest_cooks / LARGE_COOKS_DISTANCE,
        }[kind]

    @property
    def proviso(self) -> str:
        """The start of a sentence about `residuals`, if they are not simply the model's own."""
        removed = {"outliers set aside": self.has_outliers, "the curve allowed for": self.curves}
        phrases = [phrase for phrase, applies in removed.items() if applies]
        return f"with {' and '.join(phrases)}, " if phrases else ""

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
    if residuals.rss < _LEAST_REMAINDER * clean.rss or residuals.df < LEAST_DF:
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


def fitted_to(design: Design, chunk: Chunk) -> FittedChunk:
    return FittedChunk(fit_design(design, ChunkSource(chunk)), design.encode(chunk))


def refitted(rows: FittedChunk, formula: Formula) -> FittedChunk:
    design, chunk = rows.estimate.design, rows.rows.chunk
    recipe = replace(design.recipe, formula=formula, also_complete=())
    return fitted_to(
        learn_design(recipe, ChunkSource(chunk), contrasts_for(design, formula)), chunk
    )
