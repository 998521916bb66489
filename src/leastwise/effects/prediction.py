"""Predictions for new rows, with their intervals."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.design import checked_weights
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.matrix import ModelMatrix, dense_chunk_rows
from leastwise.design.recipe import columns_used
from leastwise.effects.extrapolation import Extrapolation
from leastwise.effects.new_rows import columns_needed, with_seen_levels
from leastwise.effects.terms import TermParts
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.extents import Extents
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.large_factor import LargeFactor
from leastwise.fitting.links import IDENTITY
from leastwise.formula.syntax import Expression
from leastwise.support.arrays import Matrix, Vector
from leastwise.support.display.row_names import RowNames
from leastwise.support.distributions import f_quantile
from leastwise.support.errors import (
    LeastwiseError,
    plural,
    require_choice,
    require_probability,
    require_switch,
    warn,
)

# The warning for prediction intervals of a model whose own standard errors are robust.
CLASSICAL_INSTEAD = (
    "With prediction intervals, standard errors are classical and assume errors of one spread. "
    "The model's robust ones do not give the variance of one new error."
)


@dataclass(frozen=True)
class Cautions:
    """The warnings that some new rows call for. They are merged over chunks, and given once."""

    fault: str | None = None  # the first undefined value of a variable, in words
    inestimable: int = 0  # the number of complete rows that the fit cannot predict
    far: Extrapolation = field(default_factory=Extrapolation)
    impossible: int = 0  # the number of rows whose predicted mean is outside the family's range

    def merge(self, other: "Cautions") -> "Cautions":
        return Cautions(
            self.fault or other.fault,
            self.inestimable + other.inestimable,
            self.far.merge(other.far),
            self.impossible + other.impossible,
        )

    def warn(self, fit: Fit) -> None:
        if self.far.count:
            warn(str(self.far))
        if self.fault:
            warn(f"{self.fault}, so its prediction is NaN.")
        if self.inestimable:
            rows = plural(self.inestimable, "row")
            warn(f"The prediction is NaN for {rows}. {fit.effects.why_no_prediction}")
        if self.impossible and fit.family:
            safe = "logit" if fit.family.is_of_proportions else "log"
            warn(
                f"For {plural(self.impossible, 'row')}, the predicted mean is one that a "
                f"{fit.family.name} response cannot have, so the model does not hold there. A fit "
                f'with link="{safe}" always predicts a possible mean.'
            )


@dataclass(frozen=True)
class Predicted:
    """The predictions for one chunk of rows."""

    names: RowNames
    values: Matrix  # a row for each of `Predictions.columns`
    cautions: Cautions = field(default_factory=Cautions)


@dataclass(frozen=True)
class Predictions:
    """The options of a prediction, and the methods that apply them to rows."""

    covariance: Covariance
    interval: str | None = None
    level: float = 0.95
    with_se: bool = False
    is_simultaneous: bool = False
    terms: TermParts | None = None  # if given, each term's part replaces the whole prediction
    unseen: str = "error"  # or "nan", for a row with a level that the fit never saw
    on_link_scale: bool = False
    with_random: bool = True  # whether a known level's own random effects are added

    def __post_init__(self) -> None:
        require_choice("unseen", self.unseen, ["error", "nan"])
        require_choice("interval", self.interval, [None, "none", "confidence", "prediction"])
        require_probability("level", self.level)
        require_switch("se", self.with_se)
        require_switch("random", self.with_random)
        require_switch("simultaneous", self.is_simultaneous)
        if self.is_simultaneous and self.interval != "confidence":
            raise LeastwiseError('A simultaneous band is for the mean: give interval="confidence".')

    @property
    def has_interval(self) -> bool:
        return self.interval not in (None, "none")

    @property
    def columns(self) -> list[str]:
        """The names of the result's columns."""
        if self.terms:
            return self.terms.columns
        columns = ["fit"]
        if self.has_interval:
            columns += ["lwr", "upr"]
        if self.with_se:
            columns.append("se_fit")
        return columns

    def at(self, found: Combinations, weights: Vector | None = None, effects: int = 0) -> Matrix:
        """A row for each of `columns`, from the values of the linear predictor in `found`.

        An interval is made on the link's scale, so that it stays within the response's range. Any
        `weights` are those of the new rows, and matter only to a prediction interval. `effects`
        counts the absorbed parameters in `found`, over which a simultaneous band must also hold.
        """
        link = IDENTITY if self.on_link_scale else self.covariance.fit.link
        rows = [link.mean(found.values)]
        if self.with_se or self.interval == "confidence":
            means = self.covariance.estimates(found)
        if self.has_interval:
            is_for_one = self.interval == "prediction"
            targets = self.covariance.new_responses(found, weights) if is_for_one else means
            rows += link.interval(found.values, *self._limits(targets, effects))
        if self.with_se:
            rows.append(means.std_errors * np.abs(link.slope(found.values)))
        return rows[0][None] if len(rows) == 1 else np.array(rows)

    def _limits(self, means: Estimates, effects: int) -> list[Vector]:
        """The lower and upper limits of the interval, on the scale of the linear predictor."""
        if self.is_simultaneous:  # Working and Hotelling (1929)
            if means.own_tests:
                raise LeastwiseError(
                    "The wild bootstrap gives no simultaneous band. Use vcov=lw.Cluster for one."
                )
            rank = self.covariance.fit.rank + effects
            reach = np.sqrt(rank * f_quantile(self.level, rank, means.df))
            return [means.values + side * reach * means.std_errors for side in (-1, 1)]
        return list(means.limits(self.level).values())

    def of_rows(self, matrix: ModelMatrix, weights: Vector | None) -> Matrix:
        """A row for each of `columns`, for the rows of a model matrix."""
        if self.terms:
            return self.terms.of_rows(matrix)
        fit = self.covariance.fit
        predict = fit.predict if self.with_random else fit.predict_for_population
        has_errors = len(self.columns) > 1
        if has_errors and (factor := self.large_factor):
            # A classical standard error needs only the length of a row's coordinates.
            lengths = np.sqrt(factor.squared_lengths(matrix))
            return self.at(Combinations(predict(matrix, False).values, lengths[:, None]), weights)
        found = predict(matrix, has_errors)
        if has_errors and fit.effects.hold_intercept:
            return self.at(_with_absorbed(fit, matrix, found), weights, fit.effects.parameters)
        return self.at(found, weights)

    @property
    def large_factor(self) -> LargeFactor | None:
        """The fit's large factor, if these predictions can do without a number for each level."""
        fit = self.covariance.fit
        is_plain = self.covariance.is_classical and fit.has(Has.SUMS_OF_SQUARES)
        if self.terms or len(fit.aliased) or not (is_plain or self.columns == ["fit"]):
            return None
        return fit.large_factor

    @property
    def chunk_rows(self) -> int:
        """The most rows to predict at once."""
        factor, width = self.large_factor, self.covariance.fit.design.width
        return dense_chunk_rows(width - factor.term.width if factor else width)

    def of_fitted(self, fitted: FittedChunk) -> Predicted:
        return Predicted(fitted.chunk.names(), self.of_rows(fitted.matrix, fitted.matrix.weights))

    @property
    def effect_variables(self) -> tuple[Expression, ...]:
        """The variables of the absorbed or random effects that these predictions need."""
        formula = self.covariance.fit.design.formula
        if self.terms:
            return ()
        if self.with_random:
            return (*formula.grouping_variables, *formula.random_slopes)
        slopes = formula.random_slopes if self.interval == "prediction" else ()
        return (*formula.absorbed_variables, *slopes)

    def of_new(
        self, chunk: Chunk, extents: Extents, weights: Expression | None = None
    ) -> Predicted:
        """The predictions for a chunk of new rows, with NaN for a row that cannot be predicted.

        `extents` are the ranges of the fitted rows, by which extrapolation is judged.
        """
        design = self.covariance.fit.design
        design.require_same_kinds(chunk)
        frame = design.new_frame(chunk, self.effect_variables)
        if self.unseen == "nan":
            frame = with_seen_levels(design, frame)
        given = evaluate_frozen(weights, frame.chunk, design.recipe.learned) if weights else None
        matrix = design.matrix_of(frame)
        known = self.of_rows(matrix, checked_weights(given) if given else None)
        values = np.full((len(known), chunk.size), np.nan)
        values[:, frame.chunk.offsets()] = known
        inestimable = int(np.isnan(known[:1]).sum())
        far = Extrapolation.of(design, extents, matrix)
        family = None if self.terms or self.on_link_scale else self.covariance.fit.family
        impossible = int(family.is_beyond_range(known[0]).sum()) if family else 0
        return Predicted(chunk.names(), values, Cautions(frame.fault, inestimable, far, impossible))

    def over(
        self, source: Source, extents: Extents, weights: Expression | None = None
    ) -> Iterator[Predicted]:
        """The predictions for each chunk of `source` in turn. Any warnings come after the last."""
        fit = self.covariance.fit
        columns = columns_needed(fit.design, source, self.effect_variables)
        columns = list(dict.fromkeys(columns + columns_used([weights] if weights else [], source)))
        source.require_order("a prediction for each row", "", columns)
        cautions = Cautions()
        predict = partial(self.of_new, extents=extents, weights=weights)
        for predicted in source.map(predict, columns, self.chunk_rows):
            cautions = cautions.merge(predicted.cautions)
            yield predicted
        cautions.warn(fit)


def _with_absorbed(fit: Fit, matrix: ModelMatrix, found: Combinations) -> Combinations:
    """The predictions `found`, with coordinates that allow for the error of the absorbed effects.

    The slopes act on what the effects leave of each row. The error of the effects themselves is
    independent of theirs, and its variance is σ² times the leverage that they give a row of weight
    1. So it is one more coordinate, which only the classical covariance can take.
    """
    # With `kept` cleared, the offsets of the rows of known levels are their places in `matrix`.
    chunk = replace(matrix.chunk, kept=None)
    rows = fit.effects.coded(
        replace(matrix, chunk=chunk, response=np.zeros(matrix.size), weights=None)
    )
    of_slopes = fit.coordinates(fit.effects.regressors(rows))
    of_effects = np.sqrt(np.maximum(fit.effects.leverage(rows), 0))
    coordinates = np.full((matrix.size, fit.rank + 1), np.nan)
    coordinates[rows.chunk.offsets()] = np.vstack([of_slopes, of_effects]).T
    coordinates[np.isnan(found.values) | np.isnan(found.coordinates[:, 0])] = np.nan
    return Combinations(found.values, coordinates)


def require_classical(covariance: Covariance) -> None:
    """Refuse a prediction interval unless the errors are additive and the covariance classical."""
    covariance.fit.require(Has.TESTS | Has.ADDITIVE_ERRORS, "A prediction interval")
    if covariance.description:
        raise LeastwiseError(
            "A prediction interval needs the variance of one new error, which robust standard "
            'errors do not give. Use interval="confidence", or vcov="classical".'
        )
