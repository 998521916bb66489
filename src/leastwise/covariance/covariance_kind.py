"""A kind of covariance that `vcov=` can ask for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from leastwise.data.sources.source import Source
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.errors import require_count


class CovarianceKind(ABC):
    """A way to estimate the covariance, from a fit and at most a few passes over its rows."""

    def columns(self, source: Source) -> list[str]:
        """Return the columns that this kind reads besides the model's, which a pickle must keep."""
        return []

    @property
    def allows_correlation(self) -> bool:
        """Whether the errors of different rows may be related. All kinds allow uneven spread."""
        return False

    @property
    def goes_by_position(self) -> bool:
        """Whether this kind holds a value for each row, and so cannot serve other data."""
        return False

    @abstractmethod
    def covariance(self, data: FittedData[Fit]) -> Covariance: ...


@dataclass(frozen=True)
class CorrelatedOverTime(CovarianceKind):
    """A kind that allows correlation between rows that are up to `lags` steps apart in time."""

    lags: int | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            require_count("lags", self.lags)

    @property
    def allows_correlation(self) -> bool:
        return True
