"""A model's own covariance, saved so that it needs no rows, and holds none."""

from dataclasses import dataclass

import numpy as np

from leastwise.covariance.bootstrap import Bootstrap, Resampled
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.cr1 import Clustered
from leastwise.covariance.cr2 import BiasReduced
from leastwise.covariance.hac import NeweyWest
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.kinds import OwnCovariance
from leastwise.covariance.sandwich import Sandwich, Unseen, cluster_cause
from leastwise.covariance.satterthwaite import KnownDegrees, Satterthwaite, Stack
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.inference.summary import overall_f_test
from leastwise.linalg.basics import unit_rows
from leastwise.saving.schema import (
    SavedBootstrap,
    SavedBriefCR2,
    SavedCovariance,
    SavedCR1,
    SavedCR2,
    SavedHC,
    SavedKind,
    SavedNeweyWest,
)
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, visible
from leastwise.support.records import principal_axes, require_agreement, sized_matrix


@dataclass(frozen=True)
class GivenAsArray(CovarianceKind):
    def covariance(self, data: FittedData[Fit]) -> Covariance:
        raise LeastwiseError(
            "The clusters of this model were given as an array, which was not kept when it was "
            "saved or pickled. Give vcov= again."
        )


def saved_covariance(own: OwnCovariance) -> SavedCovariance:
    covariance, saved_kind = own.covariance, _saved_kind(own.kind, own.covariance)
    assert isinstance(covariance, Sandwich) and covariance.description
    return SavedCovariance(
        kind=saved_kind,
        df=None if np.isinf(covariance.df) else int(covariance.df),
        description=covariance.description,
        remarks=list(covariance.remarks),
        meat=covariance.meat.tolist(),
        unseen=principal_axes(covariance.unseen.q),
    )


def _saved_kind(kind: CovarianceKind, covariance: Covariance) -> SavedKind:
    """The covariance says what it can, since a loaded model's kind may know nothing."""
    is_default = isinstance(kind, Cluster) and kind.kind is None
    match kind, covariance:
        case _, BiasReduced(satterthwaite=sums) as cr2 if not _can_be_whole(sums, is_default):
            return _in_brief(cr2, is_default)
        case _, BiasReduced(by=by, satterthwaite=Satterthwaite() as sums):
            own, shared, overlap = (
                [matrix.ravel().tolist() for matrix in stack.pooled()]
                for stack in (sums.own, sums.shared, sums.overlap)
            )
            return SavedCR2(
                name="CR2",
                by=list(by),
                is_default=is_default,
                kernel=sums.kernel.tolist(),
                own=own,
                shared=shared,
                overlap=overlap,
                mean=sums.mean.tolist(),
            )
        case _, Clustered(by=by, advises_cr2=advises):
            return SavedCR1(name="CR1", by=list(by), is_default=is_default, advises_cr2=advises)
        case _, Resampled(by=by, moves=moves, blind=blind):
            is_of_rows = isinstance(kind, Bootstrap) and kind.cluster is None
            # In the order of the seed's draws, each would be an equation in the rows.
            order = np.lexsort(np.vstack([moves.T, np.zeros(len(moves))]))
            return SavedBootstrap(
                name="Bootstrap",
                by=None if is_of_rows else list(by),
                seed=int(kind.seed) if isinstance(kind, Bootstrap) else 0,
                moves=moves[order].tolist(),
                blind=blind[order].tolist(),
            )
        case NeweyWest(lags=lags), _:
            return SavedNeweyWest(name="NeweyWest", lags=None if lags is None else int(lags))
        case Heteroscedastic(name=name), _:
            return SavedHC.model_validate({"name": name})
    raise LeastwiseError(f"A covariance of the kind {type(kind).__name__} cannot be saved.")


def _can_be_whole(sums: Satterthwaite | KnownDegrees, is_default: bool) -> bool:
    if isinstance(sums, KnownDegrees):
        return False
    count, height, width = sums.shared.shape
    most = limits.SAVED_DEFAULT_CR2_CELLS if is_default else limits.SAVED_CR2_CELLS
    return min(count, height * width) * height * width <= most


def _in_brief(covariance: BiasReduced, is_default: bool) -> SavedBriefCR2:
    fit = covariance.fit
    test = overall_f_test(covariance)
    has_test = test is not None and not np.isnan(test.statistic)
    return SavedBriefCR2(
        name="CR2 in brief",
        by=list(covariance.by),
        is_default=is_default,
        by_coefficient=covariance.df_of(fit.estimated.coordinates).tolist(),
        of_all_slopes=test.df_residual + test.df - 1 if test and has_test else None,
    )


def loaded_covariance(record: SavedCovariance, fit: Fit) -> OwnCovariance:
    return OwnCovariance(*_loaded(record, fit))


def _loaded(record: SavedCovariance, fit: Fit) -> tuple[CovarianceKind, Covariance]:
    kind: CovarianceKind
    saved, p, text = record.kind, fit.rank, visible(record.description)
    df = np.inf if record.df is None else record.df
    meat, unseen = sized_matrix(record.meat, p, p), sized_matrix(record.unseen, p).T
    remarks = tuple(map(visible, record.remarks))
    tolerance = 1e-9 * np.abs(meat).max(initial=0)
    require_agreement(
        (df <= fit.nobs or df == fit.df_tests)
        and np.allclose(meat, meat.T, rtol=0, atol=tolerance),
        "covariance",
    )
    if isinstance(saved, SavedHC | SavedNeweyWest):
        require_agreement(df == fit.df_tests, "covariance")
        kind = Heteroscedastic(saved.name) if isinstance(saved, SavedHC) else NeweyWest(saved.lags)
        return kind, Sandwich(fit, df, text, meat=meat, unseen=Unseen(unseen), remarks=remarks)
    by, is_array = tuple(saved.by or ()), saved.by == []
    require_agreement(df == fit.df_tests if saved.by is None else df > 0, "covariance")
    given = by[0] if len(by) == 1 else saved.by
    if isinstance(saved, SavedBootstrap):
        moves = sized_matrix(saved.moves, p)
        kind = GivenAsArray() if is_array else Bootstrap(len(moves), saved.seed, given)
        require_agreement(len(moves) > 1, "covariance")
        return kind, Resampled.of(
            fit, df, text, moves, sized_matrix(saved.blind, p, len(moves)), by
        )
    kind, lone = (
        GivenAsArray()
        if is_array
        else Cluster(given, None if saved.is_default else saved.name[:3]),
        Unseen(unseen, cluster_cause(fit)),
    )
    if isinstance(saved, SavedCR1):
        return kind, Clustered(
            fit,
            df,
            text,
            meat=meat,
            unseen=lone,
            remarks=remarks,
            by=by,
            advises_cr2=saved.advises_cr2,
        )
    sums = (
        _known_degrees(saved, fit) if isinstance(saved, SavedBriefCR2) else _satterthwaite(saved, p)
    )
    return kind, BiasReduced(fit, df, text, meat=meat, unseen=lone, by=by, satterthwaite=sums)


def _known_degrees(saved: SavedBriefCR2, fit: Fit) -> KnownDegrees:
    require_agreement(len(saved.by_coefficient) == fit.rank, "covariance")
    directions, df = unit_rows(fit.estimated.coordinates), np.array(saved.by_coefficient)
    return KnownDegrees(directions, df, saved.of_all_slopes or np.nan, fit.df_model)


def _satterthwaite(saved: SavedCR2, p: int) -> Satterthwaite:
    width = len(saved.kernel)
    has_stacks = all([saved.own, saved.shared, saved.overlap]) or not p
    require_agreement(width >= p and has_stacks, "covariance")
    own, shared, overlap = (
        Stack.of(sized_matrix(rows, height * p).reshape(len(rows), height, p))
        for rows, height in ((saved.own, p), (saved.shared, width), (saved.overlap, p))
    )
    kernel, mean = sized_matrix(saved.kernel, width), sized_matrix(saved.mean, p, p)
    # With the weights scaled as they are, no entry of a true record comes near this size.
    largest = max(
        np.abs(x).max(initial=0)
        for x in map(np.array, (kernel, mean, saved.own, saved.shared, saved.overlap))
    )
    require_agreement(largest < 1e50, "covariance")
    return Satterthwaite(kernel, own, shared, overlap, mean)
