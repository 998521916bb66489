"""What every method of a fitted model needs: its fit, its rows and its standard errors."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import Vcov, covariance_of, kind_of
from leastwise.effects.prediction import CLASSICAL_INSTEAD
from leastwise.estimators.ols.estimator import LeastSquares, as_least_squares
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.summary import Summary, brief_text
from leastwise.selection.history import History
from leastwise.support.display.prose import Printable
from leastwise.support.errors import warn

if TYPE_CHECKING:
    from leastwise.saving.schema import SavedModel

Names: TypeAlias = str | Sequence[str]


class ModelBase(Printable):
    def __init__(self, data: FittedData[Fit], history: History | None = None) -> None:
        self._data, self._history = data, history or History()

    def __str__(self) -> str:
        return brief_text(self._fit)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model as JSON, without its rows. `load` opens it."""
        from leastwise.saving.save import write_record

        write_record(self._record(), path, self._inputs())

    def __getstate__(self) -> Any:
        from leastwise.saving.pickling import for_pickle

        return for_pickle(self._data, self._history)

    def __setstate__(self, state: Any) -> None:
        self._data, self._history = state

    def __copy__(self, *memo: object) -> Self:
        return self  # nothing changes a model, and a copy must keep all the columns

    __deepcopy__ = __copy__

    @property
    def _fit(self) -> Fit:
        return self._data.fit

    def _record(self) -> "SavedModel":
        from leastwise.saving.save import saved_model

        return saved_model(self._data, self._history)

    def _ordinary(self, what: str) -> FittedData[LeastSquares]:
        """The data, for work that needs least squares with every one of its columns."""
        return as_least_squares(self._data, what, Has.EVERY_COLUMN)

    def _kind(self, vcov: Vcov = None) -> CovarianceKind | None:
        """The kind of covariance that `vcov` asks for, which by default is the model's own."""
        own = self._history.vcov
        return own.kind if own and vcov is None else kind_of(vcov)

    def _covariance(self, vcov: Vcov) -> Covariance:
        return covariance_of(self._data, vcov, self._history.vcov)

    def _tested(self, what: str, vcov: Vcov) -> Covariance:
        """The covariance, for a method that has nothing to say without standard errors."""
        self._fit.require(Has.TESTS, what)
        return self._covariance(vcov)

    def _vcov_for(self, interval: object, vcov: Vcov) -> Vcov:
        """A prediction interval cannot use the model's robust errors, and says so."""
        if vcov is None and self._kind() and str(interval) in ("prediction", "both"):
            warn(CLASSICAL_INSTEAD)
            return "classical"
        return vcov

    def _summary(self, covariance: Covariance) -> Summary:
        history = self._history
        return Summary(covariance, history.residual_summary(self._data), history.notes)

    def _inputs(self) -> Sequence[Path]:
        """The files that the model was fitted to, which nothing that it writes may replace."""
        return self._data.source.stamps.paths if self._data.source else ()
