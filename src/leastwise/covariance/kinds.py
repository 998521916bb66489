"""From the `vcov` argument to a covariance."""

from dataclasses import dataclass
from typing import TypeAlias

from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import HC_NAMES, Heteroscedastic
from leastwise.fitting.abilities import Has
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.errors import LeastwiseError

Vcov: TypeAlias = str | CovarianceKind | None


def kind_of(vcov: Vcov) -> CovarianceKind | None:
    """Return the kind of covariance that `vcov` asks for, or None for the fit's classical one."""
    if isinstance(vcov, CovarianceKind):
        return vcov
    if vcov is None or (isinstance(vcov, str) and vcov == "classical"):
        return None
    if isinstance(vcov, str) and vcov.upper() in HC_NAMES:
        return Heteroscedastic(vcov.upper())
    given = repr(vcov) if isinstance(vcov, str) else f"a {type(vcov).__name__}"
    raise LeastwiseError(
        'vcov must be "classical", "HC0" to "HC4", lw.Cluster("firm"), '
        'lw.Cluster("firm", kind="CR2"), lw.NeweyWest(), lw.DriscollKraay(), lw.Survey() or '
        f"lw.Bootstrap(), not {given}."
    )


@dataclass(frozen=True)
class OwnCovariance:
    """The covariance that a model was fitted with, which is the default of all its methods."""

    kind: CovarianceKind
    covariance: Covariance

    @classmethod
    def of(cls, data: FittedData[Fit], vcov: Vcov) -> "OwnCovariance | None":
        """Estimate the covariance that `vcov` asks for, or return None for the classical one."""
        kind = kind_of(vcov)
        return cls(kind, covariance_of(data, kind)) if kind else None


def covariance_of(
    data: FittedData[Fit], vcov: Vcov, own: OwnCovariance | None = None
) -> Covariance:
    """Return the covariance that `vcov` asks for, which may cost passes over the rows.

    `own` is the covariance that the model was fitted with. It is returned as it is if `vcov` is
    None or asks for the same kind.
    """
    kind = kind_of(vcov)
    if own and (vcov is None or kind == own.kind):
        return own.covariance
    if kind is None:
        return data.fit.default_covariance()
    data.fit.require(Has.TESTS | Has.SCORES, "vcov=")
    return kind.covariance(data).corrected_for_curvature()
