"""The covariance for errors that are correlated within groups."""

from dataclasses import dataclass

from leastwise.covariance.covariance import Covariance
from leastwise.covariance.cr1 import cr1
from leastwise.covariance.cr2 import cr2
from leastwise.covariance.ways import ClusteredKind, Ways, checked_ids
from leastwise.errors import LeastwiseError
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.sources.source import Source

_KINDS = {"CR1": cr1, "CR2": cr2}


@dataclass(frozen=True, eq=False)
class Cluster(ClusteredKind):
    """Standard errors that allow any correlation within groups of rows.

    Attributes:
        by: A column, an expression such as `"interaction(firm, year)"`, or an array. To cluster
            in several ways, a list of them or `"firm + year"`.
        kind: `"CR1"` multiplies by G/(G − 1) × (n − 1)/(n − p) and tests on G − 1 df, with the
            smallest G of any way. `"CR2"` corrects for each cluster's leverage and gives each
            estimate its own df, which matters if the clusters are few or unequal.
    """

    by: PerRow
    kind: str = "CR1"

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", checked_ids("Cluster's by", self.by))
        if not (isinstance(self.kind, str) and self.kind.upper() in _KINDS):
            raise LeastwiseError(
                'kind must be "CR1" or "CR2". To cluster in two ways, give a list: ["a", "b"].'
            )
        object.__setattr__(self, "kind", self.kind.upper())

    @property
    def allows_correlation(self) -> bool:
        return True

    def columns(self, source: Source) -> list[str]:
        return Ways.of(self.by, source).own_columns

    def covariance(self, data: FittedData[Fit]) -> Covariance:
        return self._remembered(data, self.by, _KINDS[self.kind])
