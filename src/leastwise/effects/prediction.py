"""Predictions for new rows, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from leastwise.arrays import Matrix, Vector
from leastwise.covariance.covariance import Covariance, Estimates
from leastwise.design.design import checked_weights
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.matrix import ModelMatrix, dense_rows
from leastwise.design.operand import matrix_columns, matrix_key
from leastwise.display.row_names import RowNames
from leastwise.distributions import f_quantile, ratio
from leastwise.effects.extrapolation import Extrapolation
from leastwise.effects.terms import TermParts
from leastwise.errors import (
    LeastwiseError,
    listing,
    plural,
    require_choice,
    require_probability,
    require_switch,
    warn,
)
from leastwise.fitting.arguments import columns_used, require_column
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Combinations
from leastwise.fitting.fitted import FittedChunk
from leastwise.formula.syntax import Expression
from leastwise.sources.chunk import Chunk
from leastwise.sources.source import Source

CLASSICAL_INSTEAD = (
    "With prediction intervals, standard errors are classical and assume errors of one spread. "
    "The model's robust ones do not give the variance of one new error."
)


@dataclass(frozen=True)
class Predicted:
    names: RowNames
    values: Matrix  # a row for each of `Predictions.columns`
    fault: str | None = None
    inestimable: int = 0
    extrapolation: Extrapolation = field(default_factory=Extrapolation)


@dataclass(frozen=True)
class Predictions:
    covariance: Covariance
    interval: str | None = None
    level: float = 0.95
    with_se: bool = False
    is_simultaneous: bool = False
    terms: TermParts | None = None  # to give each term's part instead

    def __post_init__(self) -> None:
        require_choice("interval", self.interval, [None, "none", "confidence", "prediction"])
        require_probability("level", self.level)
        require_switch("se", self.with_se)
        require_switch("simultaneous", self.is_simultaneous)
        if self.is_simultaneous and self.interval != "confidence":
            raise LeastwiseError('A simultaneous band is for the mean: give interval="confidence".')

    @property
    def has_interval(self) -> bool:
        return self.interval not in (None, "none")

    @property
    def columns(self) -> list[str]:
        if self.terms:
            return self.terms.columns
        return ["fit", *["lwr", "upr"] * self.has_interval, *["se_fit"] * self.with_se]

    def at(self, found: Combinations, weights: Vector | None = None) -> Matrix:
        """`fit`, then any `lwr`, `upr` and `se_fit`."""
        if len(self.columns) == 1:
            return found.values[None]
        means = self.covariance.estimates(found)
        limits = self._limits(means, weights) if self.has_interval else []
        return np.array([found.values, *limits, *[means.std_errors] * self.with_se])

    def _limits(self, means: Estimates, weights: Vector | None) -> list[Vector]:
        fit = self.covariance.fit
        if self.is_simultaneous:  # Working and Hotelling (1929)
            reach = np.sqrt(fit.rank * f_quantile(self.level, fit.rank, means.df))
            return [means.values + side * reach * means.std_errors for side in (-1, 1)]
        if self.interval == "prediction":
            of_one = ratio(fit.sigma, 1 if weights is None else np.sqrt(weights))
            means = replace(means, std_errors=np.hypot(means.std_errors, of_one))
        return list(means.limits(self.level).values())

    def of_rows(self, matrix: ModelMatrix, weights: Vector | None) -> Matrix:
        if self.terms:
            return self.terms.of_rows(matrix)
        return self.at(self.covariance.fit.predict(matrix, len(self.columns) > 1), weights)

    def of_fitted(self, fitted: FittedChunk) -> Predicted:
        return Predicted(fitted.chunk.names(), self.of_rows(fitted.matrix, fitted.matrix.weights))

    def over(
        self, source: Source, extents: Extents, weights: Expression | None = None
    ) -> Iterator[Predicted]:
        """One prediction for each row of new data, a chunk at a time. Warns at the end."""
        design = self.covariance.fit.design
        absorbed = design.formula.absorbed_variables * (not self.terms)
        columns = design.recipe.columns_of([*design.inputs, *absorbed])
        for name, suffixes in source.matrices.items():
            if list(design.recipe.learned.get(matrix_key(name), suffixes)) != list(suffixes):
                fitted = listing(design.recipe.learned[matrix_key(name)])
                raise LeastwiseError(f"The matrix {name} must have the fit's columns: {fitted}.")
        for name in (x for v in design.inputs for x in v.names()):
            if matrix_columns(name, design.recipe.learned) and name not in source.matrices:
                raise LeastwiseError(
                    f"The new data must hold {name} as an array of two dimensions, or a frame."
                )
        for name in columns:
            require_column(name, source, "the new data")
        columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))
        source.require_order("a prediction for each row", "", columns)

        def predict(chunk: Chunk) -> Predicted:
            design.require_same_kinds(chunk)
            frame = design.new_frame(chunk, absorbed)
            w = weights and evaluate_frozen(weights, frame.chunk, design.recipe.learned)
            matrix = design.matrix_of(frame)
            known = self.of_rows(matrix, checked_weights(w) if w else None)
            values = np.full((len(known), chunk.size), np.nan)
            values[:, frame.chunk.offsets()] = known
            unknown, far = int(np.isnan(known[:1]).sum()), Extrapolation.of(design, extents, matrix)
            return Predicted(chunk.names(), values, frame.fault, unknown, far)

        fault, inestimable, far = None, 0, Extrapolation()
        for predicted in source.map(predict, columns, dense_rows(design.width)):
            fault, inestimable = fault or predicted.fault, inestimable + predicted.inestimable
            far = far.merge(predicted.extrapolation)
            yield predicted
        if far.count:
            warn(str(far))
        if fault:
            warn(f"{fault}, so its prediction is NaN.")
        if inestimable:
            warn(
                f"The prediction is NaN for {plural(inestimable, 'row')}. "
                f"{self.covariance.fit.why_no_prediction}"
            )


def require_classical(covariance: Covariance) -> None:
    if covariance.description:
        raise LeastwiseError(
            "A prediction interval needs the variance of one new error, which robust standard "
            'errors do not give. Use interval="confidence", or vcov="classical".'
        )
