"""Saving and loading the covariance that a model was fitted with.

The record holds no rows of the data, and the loaded covariance needs none. It has two parts: the
*kind*, which is what `vcov=` asked for and what `update` asks for again, and the estimate itself.
"""

from dataclasses import dataclass

import numpy as np

from leastwise.covariance.bootstrap import Bootstrap, Resampled
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.cr1 import Clustered
from leastwise.covariance.cr2 import BiasReduced
from leastwise.covariance.driscoll_kraay import LONE_PERIOD, ByPeriod, DriscollKraay
from leastwise.covariance.hac import NeweyWest
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.kinds import OwnCovariance
from leastwise.covariance.sandwich import LONE_ROW, Sandwich, Unseen, cluster_cause
from leastwise.covariance.satterthwaite import ClusterMatrices, KnownDegrees, Satterthwaite
from leastwise.covariance.survey import DesignBased, Survey
from leastwise.covariance.wild import WildClustered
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
    SavedDriscollKraay,
    SavedHC,
    SavedKind,
    SavedNeweyWest,
    SavedSurvey,
    SavedWild,
)
from leastwise.saving.wild import loaded_wild, saved_wild
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError, visible
from leastwise.support.records import MatrixRows, principal_axes, require_agreement, sized_matrix


@dataclass(frozen=True)
class GivenAsArray(CovarianceKind):
    """Stands in for a kind whose clusters were an array that was not kept, and refuses to run."""

    def covariance(self, data: FittedData[Fit]) -> Covariance:
        raise LeastwiseError(
            "The clusters of this model were given as an array, which was not kept when it was "
            "saved or pickled. Give vcov= again."
        )


def saved_covariance(own: OwnCovariance) -> SavedCovariance:
    covariance = own.covariance
    saved_kind = _saved_kind(own.kind, covariance)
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
    """Return the part of the record that differs between kinds, or refuse an unknown kind.

    The clustered kinds are told by the type of the covariance, because the kind of a model that was
    loaded may be only `GivenAsArray`.
    """
    is_default = isinstance(kind, Cluster) and kind.kind is None
    match kind, covariance:
        case _, BiasReduced(satterthwaite=sums) as cr2 if not _can_save_matrices(sums, is_default):
            return _saved_brief_cr2(cr2, is_default)
        case _, BiasReduced(by=by, satterthwaite=Satterthwaite() as sums):
            return SavedCR2(
                name="CR2",
                by=list(by),
                is_default=is_default,
                kernel=sums.kernel.tolist(),
                own=_saved_components(sums.own),
                shared=_saved_components(sums.shared),
                overlap=_saved_components(sums.overlap),
                mean=sums.mean.tolist(),
            )
        case _, WildClustered() as wild:
            return saved_wild(wild)
        case _, DesignBased(strata=strata, cluster=cluster, has_clusters=has_clusters):
            return SavedSurvey(
                name="Survey",
                strata=strata,
                cluster=cluster,
                had_array=kind.goes_by_position or isinstance(kind, GivenAsArray),
                has_clusters=has_clusters,
            )
        case _, Clustered(by=by, advises_cr2=advises):
            return SavedCR1(name="CR1", by=list(by), is_default=is_default, advises_cr2=advises)
        case _, Resampled(by=by, moves=moves, blind=blind):
            is_of_rows = isinstance(kind, Bootstrap) and kind.cluster is None
            # The seed tells which rows each draw picked, so draws in their own order would give
            # equations from which to recover the rows. Sorting them breaks that link. The key of
            # zeros lets `lexsort` work for a model that has no coefficients.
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
        case DriscollKraay(lags=lags), _:
            return SavedDriscollKraay(
                name="DriscollKraay", lags=None if lags is None else int(lags)
            )
        case Heteroscedastic(name=name), _:
            return SavedHC.model_validate({"name": name})
    raise LeastwiseError(f"A covariance of the kind {type(kind).__name__} cannot be saved.")


def _saved_components(matrices: ClusterMatrices) -> MatrixRows:
    """Return the principal components of the clusters' matrices, each flattened to a row."""
    return [component.ravel().tolist() for component in matrices.pooled()]


def _can_save_matrices(sums: Satterthwaite | KnownDegrees, is_default: bool) -> bool:
    """Return whether the matrices behind CR2's degrees of freedom are known, and small enough.

    The limit is lower if CR2 `is_default`, that is, if the user did not ask for it by name.
    """
    if isinstance(sums, KnownDegrees):
        return False
    count, height, width = sums.shared.shape
    most = limits.SAVED_DEFAULT_CR2_CELLS if is_default else limits.SAVED_CR2_CELLS
    return min(count, height * width) * height * width <= most


def _saved_brief_cr2(covariance: BiasReduced, is_default: bool) -> SavedBriefCR2:
    """Return a record of CR2 with only the degrees of freedom that a summary shows."""
    fit = covariance.fit
    test = overall_f_test(covariance)
    wishart_df = None
    if test is not None and not np.isnan(test.statistic):
        wishart_df = test.df_residual + test.df - 1  # the test of q slopes has η − q + 1 df
    return SavedBriefCR2(
        name="CR2 in brief",
        by=list(covariance.by),
        is_default=is_default,
        by_coefficient=covariance.df_of(fit.estimated.coordinates).tolist(),
        of_all_slopes=wishart_df,
    )


def loaded_covariance(record: SavedCovariance, fit: Fit) -> OwnCovariance:
    """Rebuild a model's own covariance, and check that the record agrees with the fit."""
    return OwnCovariance(*_loaded(record, fit))


def _loaded(record: SavedCovariance, fit: Fit) -> tuple[CovarianceKind, Covariance]:
    saved, rank = record.kind, fit.rank
    text = visible(record.description)
    remarks = tuple(map(visible, record.remarks))
    df = np.inf if record.df is None else record.df
    meat = sized_matrix(record.meat, rank, rank)
    unseen_axes = sized_matrix(record.unseen, rank).T
    has_possible_df = df <= fit.nobs or df == fit.df_tests
    is_symmetric = np.allclose(meat, meat.T, rtol=0, atol=1e-9 * np.abs(meat).max(initial=0))
    require_agreement(has_possible_df and is_symmetric, "covariance")

    kind: CovarianceKind
    if isinstance(saved, SavedHC | SavedNeweyWest):
        require_agreement(df == fit.df_tests, "covariance")
        kind = Heteroscedastic(saved.name) if isinstance(saved, SavedHC) else NeweyWest(saved.lags)
        return kind, Sandwich(fit, df, text, meat=meat, unseen=Unseen(unseen_axes), remarks=remarks)

    if isinstance(saved, SavedDriscollKraay):
        require_agreement(0 < df < fit.nobs, "covariance")
        unseen = Unseen(unseen_axes, LONE_PERIOD)
        return DriscollKraay(saved.lags), ByPeriod(fit, df, text, meat=meat, unseen=unseen)

    if isinstance(saved, SavedSurvey):
        require_agreement(df <= fit.nobs, "covariance")
        kind = (
            GivenAsArray()
            if saved.had_array
            else Survey(strata=saved.strata, cluster=saved.cluster)
        )
        return kind, DesignBased(
            fit,
            df,
            text,
            meat=meat,
            unseen=Unseen(unseen_axes, cluster_cause(fit) if saved.has_clusters else LONE_ROW),
            remarks=remarks,
            strata=saved.strata,
            cluster=saved.cluster,
            has_clusters=saved.has_clusters,
        )

    if saved.by is None:  # a bootstrap of rows
        require_agreement(df == fit.df_tests, "covariance")
    else:
        require_agreement(df > 0, "covariance")
    by = tuple(saved.by or ())
    was_array = saved.by == []
    by_argument = by[0] if len(by) == 1 else saved.by

    if isinstance(saved, SavedBootstrap):
        moves = sized_matrix(saved.moves, rank)
        kind = GivenAsArray() if was_array else Bootstrap(len(moves), saved.seed, by_argument)
        require_agreement(len(moves) > 1, "covariance")
        blind = sized_matrix(saved.blind, rank, len(moves))
        return kind, Resampled.of(fit, df, text, moves, blind, by)

    unseen = Unseen(unseen_axes, cluster_cause(fit))
    if isinstance(saved, SavedWild):
        kind = (
            GivenAsArray() if was_array else Bootstrap(saved.draws, saved.seed, by_argument, "wild")
        )
        sums = loaded_wild(saved, fit)
        return kind, WildClustered(fit, df, text, meat=meat, unseen=unseen, by=by, sums=sums)

    if was_array:
        kind = GivenAsArray()
    elif saved.is_default:
        kind = Cluster(by_argument)
    else:
        kind = Cluster(by_argument, "CR1" if isinstance(saved, SavedCR1) else "CR2")
    if isinstance(saved, SavedCR1):
        return kind, Clustered(
            fit,
            df,
            text,
            meat=meat,
            unseen=unseen,
            remarks=remarks,
            by=by,
            advises_cr2=saved.advises_cr2,
        )

    degrees: Satterthwaite | KnownDegrees
    if isinstance(saved, SavedBriefCR2):
        degrees = _known_degrees(saved, fit)
    else:
        degrees = _satterthwaite(saved, rank)
    return kind, BiasReduced(fit, df, text, meat=meat, unseen=unseen, by=by, satterthwaite=degrees)


def _known_degrees(saved: SavedBriefCR2, fit: Fit) -> KnownDegrees:
    require_agreement(len(saved.by_coefficient) == fit.rank, "covariance")
    directions = unit_rows(fit.estimated.coordinates)
    df = np.array(saved.by_coefficient)
    return KnownDegrees(directions, df, saved.of_all_slopes or np.nan, fit.df_model)


def _satterthwaite(saved: SavedCR2, rank: int) -> Satterthwaite:
    """Check and rebuild the matrices from which CR2's degrees of freedom follow."""
    width = len(saved.kernel)
    has_components = all([saved.own, saved.shared, saved.overlap]) or not rank
    require_agreement(width >= rank and has_components, "covariance")

    def unflattened(rows: MatrixRows, height: int) -> ClusterMatrices:
        flat = sized_matrix(rows, height * rank)
        return ClusterMatrices.of(flat.reshape(len(rows), height, rank))

    own = unflattened(saved.own, rank)
    shared = unflattened(saved.shared, width)
    overlap = unflattened(saved.overlap, rank)
    kernel = sized_matrix(saved.kernel, width)
    mean = sized_matrix(saved.mean, rank, rank)
    # CR2 scales the weights to a geometric mean of 1, so no true entry comes near this limit.
    largest = max(
        np.abs(x).max(initial=0)
        for x in map(np.array, (kernel, mean, saved.own, saved.shared, saved.overlap))
    )
    require_agreement(largest < 1e50, "covariance")
    return Satterthwaite(kernel, own, shared, overlap, mean)
