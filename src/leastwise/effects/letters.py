"""`means(letters=True)`: letters under which means that share one are not shown to differ."""

import string
from collections.abc import Sequence

import numpy as np

from leastwise.effects import means
from leastwise.effects.averaging import Averaging
from leastwise.effects.multiplicity import ADJUSTMENTS
from leastwise.fitting.covariance import Covariance
from leastwise.fitting.links import Link
from leastwise.support.arrays import Mask
from leastwise.support.display.table import Table
from leastwise.support.errors import LeastwiseError, require_choice

_LETTERS = string.ascii_letters


def lettered_means(
    covariance: Covariance, averaging: Averaging, adjust: str, level: float, link: Link
) -> Table:
    """The table of means, with a column `letters` that sums up the tests of `pairwise`.

    Each group of `by` has its own letters. A mean that cannot be estimated has none.
    """
    # Dunnett's method compares each mean only with the first, and letters need every pair.
    require_choice("With letters=True, adjust", adjust, [x for x in ADJUSTMENTS if x != "dunnett"])
    table = means.means_table(covariance, averaging, level, link)
    estimates = table["estimate"]
    p_values = means.pairwise_table(covariance, averaging, adjust, level, link)["p_value"]
    letters = np.full(len(table), "", object)
    for cells in means.families_of(averaging):
        # The table of pairs runs through the upper triangle of each family in turn.
        first, second = np.triu_indices(len(cells), 1)
        own, p_values = p_values[: len(first)], p_values[len(first) :]
        p = np.ones((len(cells), len(cells)))
        p[first, second] = p[second, first] = own
        known = np.flatnonzero(~np.isnan(estimates[cells]))
        rising = known[estimates[cells][known].argsort(kind="stable")]
        p = p[np.ix_(rising, rising)]
        if np.isnan(p).any():
            raise LeastwiseError(
                "Letters need a test of every pair of means, and some pairs have none. Use "
                "pairwise() to see why, and at= to leave a level out."
            )
        letters[cells[rising]] = letters_for(p >= 1 - level)
    within = " Letters compare means only within a group." if averaging.by else ""
    note = (
        f"Means with no letter in common differ at p < {1 - level:.12g}, with "
        f"{ADJUSTMENTS[adjust].partition(',')[0]}. Sharing a letter does not show that two are "
        f"equal.{within}"
    )
    table.notes.append(note)
    return table._part(table.rows, [*table.items(), ("letters", letters)], table._layout, ())


def letters_for(are_alike: Mask) -> list[str]:
    """Return the letters of each mean, so that two share one exactly if they `are_alike`.

    A letter marks a largest set of means that are all alike, and `a` has the first mean. The sets
    are built up one mean at a time. Then any set whose pairs all lie in others is dropped.
    """
    groups: list[frozenset[int]] = []
    for new, row in enumerate(are_alike):
        alike = set(np.flatnonzero(row[:new]).tolist())
        joined = {group & alike | {new} for group in groups or [frozenset()]}
        groups = [x for x in {*groups, *joined} if not any(x < other for other in joined)]
        if len(groups) > len(_LETTERS):
            raise LeastwiseError(
                f"These means would need more than {len(_LETTERS)} letters. Use pairwise()."
            )
    groups.sort(key=sorted)
    for group in groups[::-1]:
        if _is_covered(group, [other for other in groups if other != group]):
            groups.remove(group)
    lettered = list(zip(_LETTERS, groups, strict=False))
    return ["".join(x for x, group in lettered if i in group) for i in range(len(are_alike))]


def _is_covered(group: frozenset[int], others: Sequence[frozenset[int]]) -> bool:
    """Whether every mean of the group shares some other set with each of the group's means."""
    return all(group <= frozenset().union(*(x for x in others if i in x)) for i in group)
