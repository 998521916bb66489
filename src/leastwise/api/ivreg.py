"""`ivreg`, which fits a model with instruments, and the model that it returns."""

from typing import Any

import numpy as np

from leastwise.api.fitting_call import fit_formula
from leastwise.api.linear_model import LinearModel, model_of
from leastwise.api.model.base import Names
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import OwnCovariance, Vcov
from leastwise.data.opening import Data
from leastwise.design.contrasts import Contrasts
from leastwise.estimators.instruments.estimator import TwoStageLeastSquares
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.covariance import Covariance
from leastwise.formula.formula import Formula
from leastwise.inference.anderson_rubin import anderson_rubin_set
from leastwise.inference.first_stage import endogenous_columns, first_stages
from leastwise.inference.instrument_strength import (
    diagnostic_table,
    in_words,
    strength_notes,
    strength_of,
)
from leastwise.inference.summary import Summary
from leastwise.selection.history import History
from leastwise.support.display.number_formats import percent
from leastwise.support.display.table import Table
from leastwise.support.errors import require_choice, require_probability


def ivreg(
    formula: str | Formula,
    data: Data = None,
    *,
    weights: PerRow = None,
    subset: PerRow = None,
    contrasts: Contrasts = None,
    vcov: Vcov = None,
    unit: PerRow = None,
    time: PerRow = None,
    by: Names | None = None,
) -> "InstrumentalModel | Any":
    """Fit a linear model with instruments, by two-stage least squares.

    In `"y ~ x + w | z + w"`, all the instruments follow the bar, as in R's `ivreg`. The predictor x
    is endogenous because it is not among them. fixest writes the same model as `"y ~ w | x ~ z"`,
    or with absorbed effects as `"y ~ w | firm | x ~ z"`, which both this function and `lm` take.
    The other arguments are those of `lm`.

    Returns:
        An `InstrumentalModel` or, with `by` or with `cbind(y1, y2)` as the response, a `Models`.
    """
    options = {"weights": weights, "subset": subset, "contrasts": contrasts}
    options |= {"unit": unit, "time": time}
    return fit_formula(TwoStageLeastSquares(), formula, data, **options, vcov=vcov, by=by)


class InstrumentalModel(LinearModel, estimator=TwoStageLeastSquares):
    """The `LinearModel` of a formula with instruments."""

    def first_stage(self) -> dict[str, LinearModel]:
        """Return, for each endogenous coefficient, the regression of its column on the instruments.

        Those models have this one's rows, weights and kind of standard error.
        """
        kind = self._covariance_kind()
        return {
            name: model_of(data, History(vcov=OwnCovariance.of(data, kind)))
            for name, data in first_stages(self._data).items()
        }

    def confint(
        self, level: float = 0.95, vcov: Vcov = None, *, method: str | None = None
    ) -> Table:
        """Return the confidence limits of each coefficient, as `conf_low` and `conf_high`.

        `method="anderson_rubin"` gives the set for a lone endogenous coefficient that is right
        however weak the instruments are. It has a row for each piece, whose limits may be infinite,
        and the limits are NaN if it is empty.
        """
        require_choice("method", method, [None, "wald", "anderson_rubin"])
        if method != "anderson_rubin":
            return super().confint(level, vcov, method=method)
        require_probability("level", level)
        pieces = anderson_rubin_set(self._data, self._covariance_kind(vcov), level)
        limits = np.array(pieces or [(np.nan, np.nan)])
        return Table.of_matrix(
            list(endogenous_columns(self._fit)) * len(limits),
            ["conf_low", "conf_high"],
            limits,
            notes=[f"The {percent(level)} Anderson–Rubin set {in_words(pieces)}."],
        )

    def _summary(self, covariance: Covariance, kind: CovarianceKind | None) -> Summary:
        history, strength = self._history, strength_of(self._data, kind)
        notes = [*strength_notes(strength, bool(kind)), *history.notes]
        residuals = history.residual_summary(self._data)
        return Summary(covariance, residuals, notes, diagnostic_table(self._fit, strength))
