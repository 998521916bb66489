"""From the `vcov` argument to a covariance."""

from dataclasses import dataclass
from typing import TypeAlias

from leastwise.covariance.hc import INFLATIONS, Heteroscedastic
from leastwise.covariance.sandwich import Sandwich, Unseen
from leastwise.fitting.covariance import Covariance, CovarianceKind
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.support.errors import LeastwiseError

Vcov: TypeAlias = str | CovarianceKind | None

_LONE_WEIGHTED = "a single row, such as the only one in its level that has any weight"


def kind_of(vcov: Vcov) -> CovarianceKind | None:
    """None for the classical covariance."""
    if isinstance(vcov, CovarianceKind):
        return vcov
    if vcov is None or (isinstance(vcov, str) and vcov == "classical"):
        return None
    name = vcov.upper() if isinstance(vcov, str) else vcov
    if not (isinstance(name, str) and name in INFLATIONS):
        given = repr(vcov) if isinstance(vcov, str) else f"a {type(vcov).__name__}"
        raise LeastwiseError(
            'vcov must be "classical", "HC0" to "HC4", lw.Cluster("firm"), '
            f'lw.Cluster("firm", kind="CR2"), lw.NeweyWest() or lw.Bootstrap(), not {given}.'
        )
    return Heteroscedastic(name)


@dataclass(frozen=True)
class OwnCovariance:
    """The one that a model was fitted with, which is the default of all its methods."""

    kind: CovarianceKind
    covariance: Covariance

    @classmethod
    def of(cls, data: FittedData[Fit], vcov: Vcov) -> "OwnCovariance | None":
        kind = kind_of(vcov)
        return cls(kind, covariance_of(data, kind)) if kind else None


def covariance_of(
    data: FittedData[Fit], vcov: Vcov, own: OwnCovariance | None = None
) -> Covariance:
    kind = kind_of(vcov)
    if own and (vcov is None or kind == own.kind):
        return own.covariance
    fit = data.fit
    if fit.own_meat is None:
        return kind.covariance(data) if kind else Covariance.classical(fit)
    if kind:
        raise fit.refusal("vcov=")
    meat, lone_rows = fit.own_meat
    return Sandwich(fit, fit.df_residual, meat=meat, unseen=Unseen(lone_rows, _LONE_WEIGHTED))
