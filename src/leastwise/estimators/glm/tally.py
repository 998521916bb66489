"""What the first pass learns of the responses. It also refuses any that the family cannot have."""

import math
from dataclasses import dataclass, replace

import numpy as np

from leastwise.design.matrix import ModelMatrix
from leastwise.design.outcomes import TRIALS
from leastwise.estimators.glm.families import ExponentialFamily, NegativeBinomial
from leastwise.fitting.family import Family
from leastwise.fitting.group_sums import GroupSums
from leastwise.support.arrays import Mask, Vector
from leastwise.support.errors import LeastwiseError

_MOST_TABULATED = 100_000  # counts up to this are tallied, which spares a logarithm for each row
_ROUNDING = 1e-3  # successes this near to a whole number are taken for one, as in R


@dataclass(frozen=True)
class ResponseTally:
    """Sums of the responses over the rows of positive weight. The tallies of chunks can merge."""

    family: ExponentialFamily
    count: int = 0
    weight: float = 0.0
    mean: float = 0.0
    squares: float = 0.0  # about the mean
    deviance: float = 0.0  # of the responses from their mean
    saturated: float = 0.0  # the part of the log likelihood that has no parameter in it
    log_exposure: float = -math.inf  # the logarithm of the weighted sum of exp(offset)
    has_trials: bool = False  # whether some response is a proportion of several trials
    fraction: str = ""  # the first count that is not a whole number, in words
    counts: GroupSums | None = None  # the weight of each value, which the estimate of θ needs

    @classmethod
    def of(cls, family: ExponentialFamily, name: str, matrix: ModelMatrix) -> "ResponseTally":
        """Return the tally of some rows. `name` is what messages call the response."""
        matrix = matrix.without_zero_weights()
        if not matrix.size:
            return cls(family)
        y, weights, trials = _tabulated(family, matrix)
        if family.is_outside(y).any():
            raise _outside(family, name, matrix, family.is_outside(response_of(matrix)))
        weight = float(weights.sum())
        mean = float(y[0] + weights @ (y - y[0]) / weight)
        needs_counts = isinstance(family, NegativeBinomial)
        return cls(
            family,
            matrix.size,
            weight,
            mean,
            float(weights @ np.square(y - mean)),
            float(weights @ family.deviances(y, family.inside(np.array(mean)))),
            family.saturated(y, weights, trials),
            _log_exposure(matrix, weight),
            family.is_of_proportions and (TRIALS in matrix.variables or bool((y % 1).any())),
            _first_fraction(family, name, matrix) if family.is_discrete and (y % 1).any() else "",
            GroupSums.of_values([y], weights[None]) if needs_counts else None,
        )

    def merge(self, other: "ResponseTally") -> "ResponseTally":
        """Return the tally of both sets of rows, with each sum moved to their common mean."""
        if not (self.count and other.count):
            return self if self.count else other
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        mean = self.mean + gap * other.weight / weight
        return ResponseTally(
            self.family,
            self.count + other.count,
            weight,
            mean,
            self.squares + other.squares + gap**2 * self.weight * other.weight / weight,
            self.deviance_from(mean) + other.deviance_from(mean),
            self.saturated + other.saturated,
            float(np.logaddexp(self.log_exposure, other.log_exposure)),
            self.has_trials or other.has_trials,
            self.fraction or other.fraction,
            self.counts and other.counts and self.counts.merge(other.counts),
        )

    @np.errstate(all="ignore")
    def deviance_from(self, mean: float) -> float:
        """Return the deviance of the responses from any one mean m.

        It splits as a sum of squares does: Σ w d(y, m) = Σ w d(y, ȳ) + d(ȳ, m) Σ w.
        """
        own, other = np.array([self.mean]), self.family.inside(np.array([mean]))
        return self.deviance + self.weight * float(self.family.deviances(own, other)[0])

    def under(self, family: ExponentialFamily) -> "ResponseTally":
        """Return the tally of the same counts under another family, such as one with another θ."""
        assert self.counts
        (y,), (weights,) = self.counts.total_by_value()
        deviance = float(weights @ family.deviances(y, family.inside(np.array(self.mean))))
        saturated = family.saturated(y, weights, weights)
        return replace(self, family=family, deviance=deviance, saturated=saturated)


def response_of(matrix: ModelMatrix) -> Vector:
    assert matrix.response is not None
    return matrix.response


def _tabulated(family: Family, matrix: ModelMatrix) -> tuple[Vector, Vector, Vector]:
    """Return the responses, their weights and their trials, with equal counts pooled."""
    y = response_of(matrix)
    if family.is_discrete and y.min() >= 0 and y.max() <= _MOST_TABULATED:
        codes = y.astype(np.intp)
        if (codes == y).all():
            totals = np.bincount(codes, matrix.weights).astype(float)
            values = np.flatnonzero(totals)
            return values.astype(float), totals[values], np.ones(len(values))
    weights = np.ones(len(y)) if matrix.weights is None else matrix.weights
    return y, weights, matrix.variables.get(TRIALS, weights)


def _log_exposure(matrix: ModelMatrix, weight: float) -> float:
    """Return log Σ w exp(offset). The largest offset is taken out first, against overflow."""
    if matrix.offset is None:
        return math.log(weight)
    largest = float(matrix.offset.max())
    sizes = np.exp(matrix.offset - largest)
    return largest + math.log((sizes if matrix.weights is None else sizes * matrix.weights).sum())


def _value_in_row(name: str, matrix: ModelMatrix, rows: Mask) -> str:
    """Return words such as "y is 2 in row 5", for the first of the marked rows."""
    row = int(rows.argmax())
    return f"{name} is {response_of(matrix)[row]:.7g} in {matrix.chunk.name_row(row)}"


def _outside(family: ExponentialFamily, name: str, matrix: ModelMatrix, rows: Mask) -> Exception:
    """Return the error for the first of the marked rows, whose response is out of range."""
    return LeastwiseError(
        f"{_value_in_row(name, matrix, rows)}, but a response of the {family.name} family must be "
        f"{family.responses}."
    )


def _first_fraction(family: ExponentialFamily, name: str, matrix: ModelMatrix) -> str:
    """Return words for the first count that is not a whole number, or "" if there is none.

    A quasi family allows such counts. A proportion without weights is refused, since its number of
    trials is unknown.
    """
    counts = response_of(matrix)
    if family.is_of_proportions:
        trials = matrix.variables.get(TRIALS, matrix.weights)
        counts = counts if trials is None else np.where(counts % 1, counts * trials, 0)
    # A count that was computed may miss a whole number by rounding, but a tiny rate is not a 0.
    whole = np.rint(counts)
    is_fraction = np.abs(counts - whole) > np.where(whole == 0, 1e-12, _ROUNDING)
    if family.is_quasi or not is_fraction.any():
        return ""
    found = _value_in_row(name, matrix, is_fraction)
    if family.is_of_proportions and matrix.weights is None:
        raise LeastwiseError(
            f"{found}, which is a proportion of an unknown number of trials. Give that number as "
            'weights=, or if there is none, use family="quasibinomial".'
        )
    return found
