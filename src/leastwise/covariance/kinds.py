"""From the `vcov` argument to a covariance."""

from typing import TypeAlias

from leastwise.covariance.covariance import Covariance, CovarianceKind
from leastwise.covariance.hc import INFLATIONS, Heteroscedastic
from leastwise.errors import require_choice
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData

Vcov: TypeAlias = str | CovarianceKind | None


def covariance_of(data: FittedData[Fit], vcov: Vcov) -> Covariance:
    if isinstance(vcov, CovarianceKind):
        return vcov.covariance(data)
    if vcov is None or (isinstance(vcov, str) and vcov == "classical"):
        return Covariance.classical(data.fit)
    name = vcov.upper() if isinstance(vcov, str) else vcov
    require_choice("vcov, unless it is a Cluster or NeweyWest,", name, ["classical", *INFLATIONS])
    return Heteroscedastic(name).covariance(data)
