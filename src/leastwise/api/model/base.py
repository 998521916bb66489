"""What every method of a fitted model needs: its fit, its rows and its standard errors."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from leastwise.api.slips import Guiding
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


class ModelBase(Guiding, Printable):
    """The state of a fitted model, and the private helpers that its public methods share.

    `_data` is the fit together with its rows. `_history` is what else the model remembers: its own
    kind of standard error, and any search that chose its terms.
    """

    def __init__(self, data: FittedData[Fit], history: History | None = None) -> None:
        self._data = data
        self._history = history or History()

    def __str__(self) -> str:
        return brief_text(self._fit)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a JSON file, without its rows of data. `load` opens the file."""
        from leastwise.saving.save import write_record

        write_record(self._record(), path, self._inputs())

    def __getstate__(self) -> Any:
        from leastwise.saving.pickling import for_pickle

        return for_pickle(self._data, self._history)

    def __setstate__(self, state: Any) -> None:
        self._data, self._history = state

    def __copy__(self, *memo: object) -> Self:
        # A model never changes, and the default copy would drop unused columns, as a pickle does.
        return self

    __deepcopy__ = __copy__

    @property
    def _fit(self) -> Fit:
        return self._data.fit

    def _record(self) -> "SavedModel":
        """Return the model in the form in which it is saved."""
        from leastwise.saving.save import saved_model

        return saved_model(self._data, self._history)

    def _least_squares_data(self, what: str) -> FittedData[LeastSquares]:
        """Return the fit and its rows, for work that needs least squares with no absorbed effects.

        Any other model is refused, by a message that names the work as `what`.
        """
        return as_least_squares(self._data, what, Has.EVERY_COLUMN)

    def _covariance_kind(self, vcov: Vcov = None) -> CovarianceKind | None:
        """Return the kind of covariance that `vcov` asks for, or None for the classical kind.

        If `vcov` is None, the kind is the model's own.
        """
        own = self._history.vcov
        return own.kind if own and vcov is None else kind_of(vcov)

    def _covariance(self, vcov: Vcov) -> Covariance:
        return covariance_of(self._data, vcov, self._history.vcov)

    def _covariance_for_tests(self, what: str, vcov: Vcov) -> Covariance:
        """Return the covariance, or refuse the method `what` if the fit has no standard errors."""
        self._fit.require(Has.TESTS, what)
        return self._covariance(vcov)

    def _vcov_for_interval(self, interval: object, vcov: Vcov) -> Vcov:
        """Return the `vcov` to use for this kind of interval.

        A prediction interval needs one error variance for all rows. So if it would by default get
        the model's robust errors, it gets the classical ones, with a warning.
        """
        if vcov is None and self._covariance_kind() and str(interval) in ("prediction", "both"):
            warn(CLASSICAL_INSTEAD)
            return "classical"
        return vcov

    def _summary(self, covariance: Covariance, kind: CovarianceKind | None) -> Summary:
        """Return the summary under a covariance, which is of the given `kind`."""
        history = self._history
        return Summary(covariance, history.residual_summary(self._data), history.notes)

    def _inputs(self) -> Sequence[Path]:
        """Return the files that the model was fitted to, which none of its outputs may replace."""
        return self._data.source.stamps.paths if self._data.source else ()
