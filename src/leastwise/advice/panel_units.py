"""What is different in checking a model with absorbed effects."""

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
from leastwise.fitting.fitted import FittedChunk, FittedData
from leastwise.fitting.sample import Sample
from leastwise.support.display.number_formats import in_prose

_LEAST_UNITS = 30  # with fewer, clustered errors differ a good deal by chance


def whole_units(sample: Sample) -> Chunk:
    """About as many rows as the sample. Drawn singly, most would be alone in their levels."""

    stride = round(sample.fit.nobs / sample.is_sampled.sum())
    if sample.fit.effects.levels[0].count < 500 * stride:  # the levels are large
        return sample.chunk[sample.is_sampled]

    def chosen(fitted: FittedChunk) -> Sampling:
        chunk = fitted.chunk[fitted.fit.effects.codes(fitted.matrix)[0] % stride == 0]
        return Sampling.of(chunk, 1, np.empty((0, chunk.size)))

    return sample.data.reduce(chosen, Sampling.merge, is_dense=False).excerpt()[0]


def units_obstacle(fit: Fit) -> str | None:
    """Why `unclustered` cannot judge."""

    units = fit.effects.levels[0]
    too_few = f"{units.label} has fewer than {_LEAST_UNITS} levels"
    return too_few if units.count < _LEAST_UNITS else None


def _allows_for_units(data: FittedData[Fit], kind: CovarianceKind | None) -> bool:
    if not isinstance(kind, Cluster):
        return bool(kind and kind.allows_correlation)
    ways = ClusterVariables.of(kind.by, data.problem.source, data.fit)
    return 0 in nested_effects(data.fit, ways, [0] * len(ways.texts))


def unclustered(data: FittedData[Fit], kind: CovarianceKind | None) -> list[Finding]:
    """A unit's own effect takes out its level, but not what lingers from one row to the next."""

    units = data.fit.effects.levels[0]
    if units_obstacle(data.fit) or _allows_for_units(data, kind):
        return []
    names = ", ".join(map(str, units.effect.variables))
    by = names if len(units.effect) == 1 else f"interaction({names})"
    # Against HC1, since uneven spread alone can also widen an error.
    changed = most_changed(data, Cluster(by), kind or Heteroscedastic("HC1"), only_larger=True)
    # A clustered error is itself out by about 1 / √(2G), and more if the units are unequal.
    if not changed or changed[2] / changed[1] < max(NOTABLE_RATIO, 1 + 2.5 / units.count**0.5):
        return []
    name, own, clustered = changed
    message = (
        f"The errors within each {units.label} seem to be related, even with its effect absorbed. "
        f"The robust standard error of {name} is {in_prose(own)}, and clustered it is "
        f"{in_prose(clustered)}."
    )
    advice = f"Use update(vcov=lw.Cluster({json.dumps(by, ensure_ascii=False)}))."
    return [Finding("autocorrelation", message, advice)]
