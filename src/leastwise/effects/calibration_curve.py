"""A fit as a function of one numeric column, with the others held, for `calibrate` to invert."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import numbers_in
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.inverse import inverse_of
from leastwise.effects.settings import as_fitted, settings_of, written
from leastwise.fitting.abilities import Has
from leastwise.fitting.combinations import Combinations
from leastwise.fitting.covariance import Covariance, Estimates
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.formula.syntax import Name
from leastwise.support.arrays import Indices, Vector
from leastwise.support.display.number_formats import in_prose
from leastwise.support.errors import LeastwiseError, listing, require_choice


def require_band(fit: Fit, interval: str) -> None:
    """Refuse a model that lacks the kind of band that `interval` names."""
    require_choice("interval", interval, ["prediction", "confidence"])
    fit.require(Has.TESTS | Has.EVERY_COLUMN, "calibrate()")
    if interval == "prediction" and not fit.has(Has.ADDITIVE_ERRORS):
        raise LeastwiseError(
            f'There is no prediction band for {fit.kind}. Give interval="confidence", for the x '
            "at which the mean response is y."
        )


class CalibrationCurve:
    """The linear predictor along the one column that `at` does not hold, with its band.

    Attributes:
        name: That column.
        low, high: Its range in the rows that were fitted.
    """

    def __init__(
        self, data: FittedData[Fit], covariance: Covariance, at: Any, interval: str, weight: Any
    ) -> None:
        self.covariance, self.interval, self._weight = covariance, interval, weight
        self._design = design = data.fit.design
        self._settings = settings_of(design, at)
        self.name = self._unknown_column()
        self._held = {name: as_fitted(design, name, x) for name, x in self._settings.items()}
        self._random_slopes = design.formula.random_slopes if interval == "prediction" else ()
        self._require_error_variance()
        self.low, self.high = _range_of(data, self.name)
        if not self.low < self.high:
            raise LeastwiseError(f"{self.name} has one value in the data, so there is no curve.")

    @property
    def span(self) -> str:
        return f"{in_prose(self.low, 4)} to {in_prose(self.high, 4)}"

    @property
    def notes(self) -> list[str]:
        notes = []
        if held := listing(f"{name} = {written(x)}" for name, (x,) in self._settings.items()):
            notes.append(f"Held at: {held}.")
        if self._design.formula.random:
            notes.append("The curve is the population's, as for a group that the fit did not see.")
        return notes + self.covariance.notes

    def on_link_scale(self, y: float) -> float:
        """Return the linear predictor at which the mean is y, or NaN if y is no possible mean."""
        with np.errstate(all="ignore"):
            return float(self.covariance.fit.link.of_mean(np.array([y]))[0])

    def heights(self, x: Vector) -> Vector:
        """Return the linear predictor at each x, or NaN where the model is not defined."""
        found, defined = self._predicted(x, with_coordinates=False)
        return _spread_out(found.values, defined, len(x))

    @np.errstate(all="ignore")
    def estimates(self, x: Vector, y: float) -> Estimates:
        """Return the linear predictor at each x, with the errors that make the band.

        The reading `y` is needed because a fit's weights may be computed from the response.
        """
        found, defined = self._predicted(x, with_coordinates=True)
        if self.interval == "prediction":
            own = self.covariance.new_responses(found, self._weights(x[defined], y))
        else:
            own = self.covariance.estimates(found)
        if own.own_tests:
            raise LeastwiseError(
                "The wild bootstrap gives no band for calibrate(). Use vcov=lw.Cluster for one."
            )
        df = np.broadcast_to(own.df, len(defined))
        values, std_errors, df = (
            _spread_out(each, defined, len(x)) for each in (own.values, own.std_errors, df)
        )
        draws = None if own.draws is None else _spread_out(own.draws, defined, len(x))
        return Estimates(values, std_errors, df, own.caveats, draws)

    @np.errstate(all="ignore")
    def _predicted(self, x: Vector, with_coordinates: bool) -> tuple[Combinations, Indices]:
        """The predictions at those x where the model is defined, and the positions of those."""
        frame = self._design.new_frame(self._rows(x), self._random_slopes)
        matrix = self._design.matrix_of(frame)
        found = self.covariance.fit.predict_for_population(matrix, with_coordinates)
        return found, frame.chunk.offsets()

    def _rows(self, x: Vector) -> Chunk:
        held = {name: column[np.zeros(len(x), np.intp)] for name, column in self._held.items()}
        return Chunk({**held, self.name: x}, len(x))

    def _weights(self, x: Vector, y: float) -> Vector | None:
        """The weight of the new reading at each x, which is NaN where it would not be positive."""
        recipe = self._design.recipe
        if self._weight is not None:
            return np.full(len(x), float(self._weight))
        if recipe.weights is None:
            return None
        rows = self._rows(x)
        if isinstance(response := recipe.formula.response, Name):
            rows = replace(rows, columns={**rows.columns, response.name: np.full(len(x), y)})
        weights = evaluate_frozen(recipe.weights, rows, recipe.learned).vector()
        return np.where(weights > 0, weights, np.nan)

    def _unknown_column(self) -> str:
        design = self._design
        columns = design.recipe.columns_of(design.inputs)
        for name, values in self._settings.items():
            if name not in columns or len(values) > 1:
                raise LeastwiseError(f"Here at must give one value to a column, unlike {name}.")
        free = [name for name in columns if name not in self._settings]
        if not free:
            raise LeastwiseError("calibrate() needs a predictor to solve for. Leave one out of at.")
        if len(free) > 1:
            raise LeastwiseError(
                f"calibrate() solves for one predictor, and the model has {listing(free)}. Give "
                f'values to all the others, as in at={{"{free[-1]}": ...}}.'
            )
        (name,) = free
        is_in_factor = any(
            x.is_factor and name in x.expression.names() for x in design.variables.values()
        )
        if is_in_factor or design.kinds[name] not in ("numbers", "float64"):
            raise LeastwiseError(
                f"calibrate() solves for a number on a curve, and the model does not take {name} "
                "as one. Give its value in at, or fit it as a number."
            )
        return name

    def _require_error_variance(self) -> None:
        """Refuse a prediction band unless the variance of the new reading can be found."""
        recipe, weight = self._design.recipe, self._weight
        if weight is not None:
            if not (isinstance(weight, Real) and 0 < float(weight) < math.inf):
                raise LeastwiseError(f"weights must be one positive number, not {weight!r:.60}.")
            if self.interval != "prediction":
                raise LeastwiseError('weights has no part in interval="confidence". Leave it out.')
        known = {self.name, *self._held}
        if not known.issuperset(recipe.columns_of(self._random_slopes)):
            raise LeastwiseError(
                "The prediction band depends on a random slope that has no fixed effect. Add that "
                'effect, or give interval="confidence".'
            )
        if isinstance(recipe.formula.response, Name):
            known.add(recipe.formula.response.name)
        needs_weight = self.interval == "prediction" and weight is None
        if needs_weight and not known.issuperset(recipe.columns_of(filter(None, [recipe.weights]))):
            raise LeastwiseError(
                "The fit is weighted, so the interval depends on the weight of the new reading. "
                "Give weights=, on the scale of the fit's own."
            )


def _spread_out(values: Vector, places: Indices, count: int) -> Vector:
    """The values at these places among `count` along the last axis, with NaN elsewhere."""
    spread = np.full((*values.shape[:-1], count), np.nan)
    spread[..., places] = values
    return spread


def _range_of(data: FittedData[Fit], name: str) -> tuple[float, float]:
    """The least and greatest value of a column in the fit, found without the rows if possible."""
    recipe, ranges = data.fit.design.recipe, data.extents().ranges
    if Name(name).text in ranges:
        return ranges[Name(name).text]
    # A fit records the range of log(x) in place of that of x, so the log must be undone.
    for variable in recipe.formula.predictors:
        inverse = inverse_of(replace(recipe, formula=replace(recipe.formula, response=variable)))
        is_usable = inverse and inverse.column == name and not inverse.may_lose_sign
        if inverse and is_usable and variable.text in ranges:
            low, high = sorted(inverse(np.array(ranges[variable.text])).tolist())
            return low, high

    def ends(fitted: FittedChunk) -> tuple[float, float]:
        x = numbers_in(fitted.chunk.columns[name])[fitted.counted]
        return float(x.min(initial=np.inf)), float(x.max(initial=-np.inf))

    return data.reduce(
        ends, lambda a, b: (min(a[0], b[0]), max(a[1], b[1])), is_dense=False, any_order=True
    )
