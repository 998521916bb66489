"""Predictions for new rows, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Labels, Matrix, Vector
from leastwise.covariance.covariance import Covariance
from leastwise.design.design import checked_weights
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.rows import ModelRows, dense_rows
from leastwise.distributions import ratio, t_multiplier
from leastwise.errors import plural, require_choice, require_probability, warn
from leastwise.fitting.arguments import columns_used
from leastwise.formula.formula import unknown_column
from leastwise.formula.syntax import Expression
from leastwise.sources.chunk import Chunk
from leastwise.sources.source import Source

INTERVALS = (None, "none", "confidence", "prediction")


@dataclass(frozen=True)
class Predicted:
    labels: Labels
    values: Matrix  # a row for each of `Predictions.columns`
    fault: str | None = None
    inestimable: int = 0


@dataclass(frozen=True)
class Predictions:
    covariance: Covariance
    interval: str | None = None
    level: float = 0.95

    def __post_init__(self) -> None:
        require_choice("interval", self.interval, INTERVALS)
        require_probability("level", self.level)

    @property
    def columns(self) -> list[str]:
        return ["fit"] if self.interval in (None, "none") else ["fit", "lwr", "upr"]

    def at(self, rows: ModelRows, weights: Vector | None = None) -> Matrix:
        """`fit`, then any `lwr` and `upr`. NaN where a rank-deficient fit has no answer."""
        estimate = self.covariance.estimate
        solution = estimate.solution
        shift = solution.shift[:-1]
        fit: Vector = (
            rows.times(solution.spread(solution.shifted_coefficients[:, None]), shift)[0]
            + solution.shift[-1]
        )
        if rows.offset is not None:
            fit += rows.offset
        if len(self.columns) == 1 and not len(solution.aliased):
            return fit[None]
        coordinates = rows.times(solution.spread(solution.inverse), shift).T
        if len(solution.aliased):
            fit[
                ~solution.keeps_dependencies(
                    rows.times(solution.null_vectors, shift).T, coordinates
                )
            ] = np.nan
        if len(self.columns) == 1:
            return fit[None]
        variance = self.covariance.standard_errors(coordinates) ** 2
        if self.interval == "prediction":
            variance += ratio(estimate.variance, 1 if weights is None else weights)
        margin = t_multiplier(self.level, self.covariance.df) * np.sqrt(variance)
        return np.array([fit, fit - margin, fit + margin])

    def over(self, source: Source, weights: Expression | None = None) -> Iterator[Predicted]:
        """One prediction for each row of new data, a chunk at a time. Warns at the end."""
        design = self.covariance.estimate.design
        columns = design.recipe.columns_of(design.inputs)
        for name in columns:
            if not source.has(name):
                raise unknown_column(name, source.names, "the new data")
        columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))

        def predict(chunk: Chunk) -> Predicted:
            design.require_same_kinds(chunk)
            frame = design.new_frame(chunk)
            w = (
                checked_weights(evaluate_frozen(weights, frame.chunk, design.recipe.learned))
                if weights
                else None
            )
            known = self.at(design.rows_of(frame), w)
            values = np.full((len(known), chunk.size), np.nan)
            values[:, frame.chunk.offsets()] = known
            return Predicted(chunk.labels(), values, frame.fault, int(np.isnan(known[0]).sum()))

        fault, inestimable = None, 0
        for predicted in source.map(predict, columns, dense_rows(design.width)):
            fault, inestimable = fault or predicted.fault, inestimable + predicted.inestimable
            yield predicted
        if fault:
            warn(f"{fault}, so its prediction is NaN.")
        if inestimable:
            warn(
                f"The prediction is NaN for {plural(inestimable, 'row')}. "
                "The fit has aliased columns, and "
                "can predict only where new rows keep the same relation between them."
            )
