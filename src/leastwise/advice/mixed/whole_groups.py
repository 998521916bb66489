"""A sample of whole groups, which bounds the cost of checking a large mixed model.

If rows were drawn singly from small groups, most would be alone in their group, and nothing within
groups could be judged.
"""

import numpy as np

from leastwise.advice.mixed.rows import Rows, level_codes
from leastwise.data.sources.excerpts import Sampling, lottery
from leastwise.design.ids import Ids
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.sample import Sample

_LEAST_LEVELS = 100  # a grouping is thinned only if this many of its levels would be left
_MOST_CROSSED = 300  # the levels kept of a smaller crossed grouping, whose cube sets a fit's time
_LARGEST_SHARE = 0.05  # a group is thinned if it would fill more of the sample than this
_GROUP_LOTTERY = 2**58  # this offset gives each grouping draws that are unrelated to the rows'


def rows_to_examine(sample: Sample) -> Rows | None:
    """The fit itself if it is small, or else a refit to some of its groups, if that can be made."""
    fit, rows = sample.fit, Rows(sample)
    groupings = fit.effects.random_levels
    drawn = sample.chunk[sample.is_sampled]
    ids = [Ids(np.arange(x.levels.count), level_codes(x, fit, drawn)) for x in groupings]
    counts = np.array([each.count for each in ids])
    shares = np.ones(len(ids))
    for k in range(1, len(ids)):
        if not any(_is_nested(inner, ids[k]) for inner in ids[:k]):
            shares[k] = min(1, _MOST_CROSSED / counts[k])
    if sample.is_whole and shares.prod() == 1:
        return rows

    # The outermost grouping that can be thinned keeps the groups inside it whole as well.
    row_share = min(1, drawn.size / fit.nobs / shares.prod())
    can_thin = np.flatnonzero(counts * shares * row_share >= _LEAST_LEVELS)
    thinned = int(can_thin[-1]) if len(can_thin) else 0
    row_chances = np.full(counts[thinned], row_share)
    if len(can_thin):
        shares[thinned] *= row_share
        sizes = np.bincount(ids[thinned].codes, minlength=counts[thinned]) * fit.nobs / drawn.size
        row_chances = _LARGEST_SHARE * drawn.size / np.maximum(sizes, 1)

    def chosen(fitted: FittedChunk) -> Sampling:
        chunk = fitted.chunk[fitted.counted]
        codes = [level_codes(x, fitted.fit, chunk) for x in fitted.fit.effects.random_levels]
        is_kept = lottery(chunk.positions()) < row_chances[codes[thinned]]
        for k, (own, share) in enumerate(zip(codes, shares, strict=True)):
            is_kept &= lottery(own + (k + 1) * _GROUP_LOTTERY) < share
        return Sampling.of(chunk[is_kept], 1, np.empty((0, int(is_kept.sum()))))

    return rows.on(sample.over_all_rows(chosen, Sampling.merge).excerpt()[0])


def _is_nested(inner: Ids, outer: Ids) -> bool:
    """Whether each inner level that the rows have lies within one outer level."""
    return Ids.of_numbers(inner.codes).is_nested_in(Ids.of_numbers(outer.codes))
