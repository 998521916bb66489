"""Saving and loading the draws of a wild bootstrap."""

import numpy as np

from leastwise.covariance.wild import WildClustered
from leastwise.covariance.wild_draws import KeptDraws, SignedT
from leastwise.fitting.fit import Fit
from leastwise.inference.summary import overall_f_test
from leastwise.linalg.basics import unit_rows
from leastwise.saving.schema import SavedWild
from leastwise.support.records import MatrixRows, require_agreement, sized_matrix


def saved_wild(covariance: WildClustered) -> SavedWild:
    fit = covariance.fit
    by_coefficient: list[MatrixRows] = [[] for _ in range(fit.rank)]
    for number, draws in covariance.draws_of(fit.estimated.coordinates):
        by_coefficient[number] = _without_sums(draws)
    test = overall_f_test(covariance)
    return SavedWild(
        name="wild",
        by=list(covariance.by),
        draws=covariance.sums.draws,
        seed=covariance.sums.seed,
        by_coefficient=by_coefficient,
        of_all_slopes=None if test is None or np.isnan(test.p_value) else test.p_value,
    )


def _without_sums(draws: SignedT) -> MatrixRows:
    """Return terms that give the same t statistics, but are no longer sums over the clusters.

    The seed tells each draw's signs, so the sums would give equations from which to recover each
    cluster's scores. Scaling each draw by a size that is not kept, and sorting, breaks that link.
    """
    size = np.sqrt(draws.terms[2] + draws.terms[4])
    size[size == 0] = 1
    terms = draws.terms / size ** np.array([[1], [1], [2], [2], [2]])
    return list(terms[:, np.lexsort(terms)].tolist())


def loaded_wild(saved: SavedWild, fit: Fit) -> KeptDraws:
    """Check and rebuild the draws that `saved_wild` kept."""
    require_agreement(len(saved.by_coefficient) == fit.rank, "covariance")
    kept = [number for number, terms in enumerate(saved.by_coefficient) if terms]
    rows = [saved.by_coefficient[number] for number in kept]
    return KeptDraws(
        unit_rows(fit.estimated.coordinates)[kept],
        [SignedT(sized_matrix(terms, len(rows[0][0]), 5)) for terms in rows],
        np.append(np.zeros(fit.rank - fit.df_model), fit.qty),
        fit.df_model,
        saved.of_all_slopes or np.nan,
        saved.draws,
        saved.seed,
    )
