"""What is different in checking a model with absorbed effects.

The units of a panel are taken to be the levels of its largest absorbed effect.
"""

import json

import numpy as np

from leastwise.advice.findings import Finding
from leastwise.advice.pattern_findings import NOTABLE_RATIO, most_changed
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.cluster_variables import ClusterVariables
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.nested_effects import nested_effects
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.excerpts import Sampling
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import in_prose

_LEAST_UNITS = 30  # with fewer, clustered errors differ a good deal by chance


def whole_units(sample: Sample) -> Chunk:
    """About as many rows as the sample has, chosen so that each unit keeps all of its rows.

    If rows were drawn singly from small units, most would be alone in their unit and would have no
    residual. Where the units are too few to thin out, the sample's random rows are returned.
    """
    stride = round(sample.fit.nobs / sample.is_sampled.sum())
    if sample.fit.effects.levels[0].count < 500 * stride:  # fewer than 500 units would be left
        return sample.chunk[sample.is_sampled]

    def chosen(fitted: FittedChunk) -> Sampling:
        chunk = fitted.chunk[fitted.fit.effects.codes(fitted.matrix)[0] % stride == 0]
        return Sampling.of(chunk, 1, np.empty((0, chunk.size)))

    return sample.data.reduce(chosen, Sampling.merge, is_dense=False).excerpt()[0]


def units_obstacle(fit: Fit) -> str | None:
    """The reason why correlation within units cannot be judged, as a clause, or None if it can."""
    units = fit.effects.levels[0]
    if units.count < _LEAST_UNITS:
        return f"{units.label} has fewer than {_LEAST_UNITS} levels"
    return None


def _allows_for_units(data: FittedData[Fit], kind: CovarianceKind | None) -> bool:
    """Whether the covariance in use allows for correlation between the rows of one unit."""
    if not isinstance(kind, Cluster):
        return bool(kind and kind.allows_correlation)
    ways = ClusterVariables.of(kind.by, data.problem.source, data.fit)
    return 0 in nested_effects(data.fit, ways, [0] * len(ways.texts))


def unclustered(data: FittedData[Fit], kind: CovarianceKind | None) -> list[Finding]:
    """A finding if clustering by unit would notably widen a standard error.

    A unit's own effect takes out its mean error, but not the correlation that lingers from one row
    to the next. `kind` is the covariance in use, or None for the classical one.
    """
    units = data.fit.effects.levels[0]
    if units_obstacle(data.fit) or _allows_for_units(data, kind):
        return []
    names = ", ".join(map(str, units.effect.variables))
    by = names if len(units.effect) == 1 else f"interaction({names})"
    # Classical errors are replaced by HC1 here, since uneven spread alone can also widen an error.
    changed = most_changed(data, Cluster(by), kind or Heteroscedastic("HC1"), only_larger=True)
    if not changed:
        return []
    name, own, clustered = changed
    # With G units, a clustered standard error has a relative error of about 1 / √(2G) itself, and
    # more if the units are unequal.
    if clustered / own < max(NOTABLE_RATIO, 1 + 2.5 / units.count**0.5):
        return []
    message = (
        f"The errors within each {units.label} seem to be related, even with its effect absorbed. "
        f"The robust standard error of {name} is {in_prose(own)}, and clustered it is "
        f"{in_prose(clustered)}."
    )
    advice = f"Use update(vcov=lw.Cluster({json.dumps(by, ensure_ascii=False)}))."
    return [Finding("autocorrelation", message, advice)]
