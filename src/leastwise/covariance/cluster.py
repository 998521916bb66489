"""The covariance for errors that are correlated within groups."""

from dataclasses import dataclass

from leastwise.covariance.cluster_variables import ClusteredKind, ClusterVariables, checked_ids
from leastwise.covariance.cr1 import ClusterScores, cr1
from leastwise.covariance.cr2 import HatColumns, cr2
from leastwise.covariance.nested_effects import nested_effects
from leastwise.data.sources.source import Source
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.errors import LeastwiseError

# With fewer clusters than this, CR1's intervals are too short, and the default is CR2.
FEW_FOR_CR1 = 30
# With fewer clusters than this, a summary that shows CR1 advises CR2.
_DOUBTFUL_FOR_CR1 = 50


@dataclass(frozen=True, eq=False)
class Cluster(ClusteredKind):
    """Standard errors that allow any correlation within groups of rows.

    Attributes:
        by: A column, an expression such as `"interaction(firm, year)"`, or an array. To cluster
            in several ways, a list of them or `"firm + year"`.
        kind: `"CR1"` multiplies by G/(G − 1) × (n − 1)/(n − p) and tests on G − 1 df, with the
            smallest G of any way. Absorbed effects that are nested in the clusters do not count
            toward p. `"CR2"` corrects for each cluster's leverage and gives each
            estimate its own df, which matters if the clusters are few or unequal. By default it is
            CR2 for one way of fewer than 30 clusters, wherever that is defined, and else CR1.
    """

    by: PerRow
    kind: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "by", checked_ids("Cluster's by", self.by))
        if self.kind is None:
            return
        if not (isinstance(self.kind, str) and self.kind.upper() in ("CR1", "CR2")):
            raise LeastwiseError(
                'kind must be "CR1" or "CR2". To cluster in two ways, give a list: ["a", "b"].'
            )
        object.__setattr__(self, "kind", self.kind.upper())

    @property
    def allows_correlation(self) -> bool:
        return True

    def columns(self, source: Source) -> list[str]:
        return ClusterVariables.of(self.by, source).own_columns

    def covariance(self, data: FittedData[Fit]) -> Covariance:
        return self._remembered(data, self.by, self._estimate)

    def _estimate(self, fit: Fit, ways: ClusterVariables) -> Covariance:
        """Return CR1 or CR2: the one that was asked for, or else the one that suits the count."""
        if self.kind == "CR2":
            ways.require_one("CR2")
            # An effect with fewer levels than there are clusters cannot be nested in them, and is
            # skipped. The clusters are not counted yet, so 0 stands for their number.
            nested = nested_effects(fit, ways, [0])
            return cr2(fit, ways, HatColumns.of(fit, ways, nested))

        sums = ClusterScores.of(fit, ways)
        count = sums.ids[0].count
        if len(sums.ids) > 1 or count >= _DOUBTFUL_FOR_CR1:
            return cr1(fit, ways, sums, advises_cr2=False)
        hat = HatColumns.of(fit, ways, sums.nested)
        can_be_cr2 = not hat.obstacle(count)
        if can_be_cr2 and self.kind is None and count < FEW_FOR_CR1:
            return cr2(fit, ways, hat)
        return cr1(fit, ways, sums, advises_cr2=can_be_cr2)
