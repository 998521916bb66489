"""The covariance for a stratified sample of clusters, by linearization: Binder (1983).

A *unit* is a primary sampling unit: a cluster within its stratum, or else a single row. Let z be
the sum of a unit's scores. A stratum of n units, whose z total t, adds to the meat
n/(n − 1) × (Σ z zᵀ − t tᵀ/n). That takes the units as drawn with replacement.

Which units have rows in the fit is itself a matter of chance. So n counts every unit of the data,
and one that a subset, a group or missing values leave empty has z = 0.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leastwise.covariance.cluster_variables import ClusteredKind, ClusterVariables, checked_ids
from leastwise.covariance.cr1 import summed_scores, unseen_in_clusters
from leastwise.covariance.sandwich import Sandwich, Unseen
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.columns import label_of
from leastwise.data.sources.source import Source
from leastwise.design.evaluate import evaluate_frozen
from leastwise.design.id_variables import with_ids_as_codes
from leastwise.design.ids import Ids, Numbering
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.fitted_chunk import FittedChunk
from leastwise.fitting.group_sums import GroupSums, groups_of
from leastwise.formula.syntax import Expression, call
from leastwise.support.arrays import Labels, Matrix, Vector
from leastwise.support.errors import CHANGED_DATA, LeastwiseError, listing, plural

_MOST_NAMED = 5  # An error names this many of the strata that have a single unit.


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey(ClusteredKind):
    """Standard errors for a survey, with the fit's `weights` as its sampling weights.

    Give the whole survey as the data, and choose rows with `subset` or `by`, since the errors
    depend on the whole design. Tests have as many degrees of freedom as the rows used have sampling
    units, less their strata, less the coefficients after the first.

    Attributes:
        strata: A column, an expression or an array. By default there is one stratum.
        cluster: The primary sampling units, whose ids may start again in each stratum. By default
            each row was sampled by itself.
    """

    strata: PerRow = None
    cluster: PerRow = None

    def __post_init__(self) -> None:
        for name, given in vars(self).items():
            if given is not None:
                object.__setattr__(self, name, checked_ids(name, given))

    @property
    def allows_correlation(self) -> bool:
        return self.cluster is not None

    def columns(self, source: Source) -> list[str]:
        return self._variables(source).own_columns

    def covariance(self, data: FittedData[Fit]) -> "DesignBased":
        fit, ways = data.fit, self._variables(data.problem.source, data.fit)
        whole = data.problem.source.unfiltered()
        if whole is None:
            raise LeastwiseError(
                "Survey errors need the whole design, and this model was pickled with only its "
                "own rows. Fit it again with update(data=...)."
            )
        design = self._design(fit, self._variables(whole, fit))
        sums = self._of_rows if self.cluster is None else self._of_clusters
        found = sums(fit, ways, design)
        sizes = design.sizes_of(found.strata)
        df = max(found.units - found.strata.count + 1 - fit.parameters, 0)
        texts = list(ways.texts.values())
        remarks: tuple[str, ...] = ()
        if not df:
            remarks = (
                "There are no tests: the design has too few units for so many coefficients.",
            )
        return DesignBased(
            fit,
            df,
            f"based on a survey of {design}, with {df:,} degrees of freedom",
            meat=found.products - found.totals / (sizes - 1) @ found.totals.T,
            unseen=found.unseen,
            remarks=remarks,
            strata=None if self.strata is None else texts[0],
            cluster=None if self.cluster is None else texts[-1],
            has_clusters=self.cluster is not None,
        )

    def _variables(self, source: Source, fit: Fit | None = None) -> ClusterVariables:
        """Return those of the strata and the clusters that were given, in that order."""
        given = [x for x in (self.strata, self.cluster) if x is not None]
        if not given:
            return ClusterVariables({}, source)
        counts = [len(ClusterVariables.of(each, source, fit).texts) for each in given]
        if max(counts) == 1:
            ways = ClusterVariables.of(given, source, fit)
            if len(ways.texts) == len(given):
                return ways
        raise LeastwiseError(
            "A survey takes one variable for its strata, and another for its clusters. With "
            'several stages, give only the first. To combine columns, write "interaction(a, b)".'
        )

    def _strata_among(self, ids: list[Ids], size: int) -> Ids:
        """Return the stratum of each of `size` rows or units, from their `ids` in `_variables`."""
        return Ids.of_numbers(np.zeros(size)) if self.strata is None else ids[0]

    def _design(self, fit: Fit, ways: ClusterVariables) -> "_Design":
        """Count the units of each stratum, in a pass over all the rows of the data."""
        count = partial(_row_counts, fit, list(ways.texts))
        columns = ways.columns or fit.design.recipe.columns[:1]
        ids, (rows,) = retry_on_stray_cells(
            with_ids_as_codes(ways.source, ways.columns, fit.design),
            lambda source: source.reduce(count, GroupSums.merge, columns),
        ).total()
        strata = self._strata_among(ids, len(rows))
        sizes = strata.sums([rows if self.cluster is None else np.ones(len(rows))])[0]
        return _Design(strata.labels, sizes, self.strata is not None)

    def _of_clusters(self, fit: Fit, ways: ClusterVariables, design: "_Design") -> "_Sums":
        """Sum the scores of a sample whose units are clusters."""
        ids, sums = ways.reduce(fit, summed_scores, GroupSums.merge, is_dense=False).total()
        scores = fit.coordinates_of_sums(sums)
        units = scores.shape[1]
        strata = self._strata_among(ids, units)
        products = design.inflated_products(strata, scores)
        if units < 2:
            raise LeastwiseError("The rows that were fitted are all in one sampling unit.")
        each_unit = ClusterVariables({call("interaction", *ways.texts): None}, ways.source)
        unseen = unseen_in_clusters(fit, ways if self.strata is None else each_unit)
        return _Sums(strata, strata.sums(scores), products, units, unseen)

    def _of_rows(self, fit: Fit, ways: ClusterVariables, design: "_Design") -> "_Sums":
        """Sum the scores of a sample whose units are rows, without holding each one's."""
        has_strata = design.has_strata

        def of_chunk(fitted: FittedChunk, ids: list[Ids]) -> tuple[GroupSums, Matrix, Unseen]:
            scores = fitted.scores
            strata = ids[0] if has_strata else Ids.of_numbers(np.zeros(scores.shape[1]))
            totals = GroupSums.of([strata], strata, strata.sums(scores))
            return totals, design.inflated_products(strata, scores), Unseen.of(fitted)

        sums, products, unseen = ways.reduce(
            fit, of_chunk, lambda a, b: (a[0].merge(b[0]), a[1] + b[1], a[2].merge(b[2]))
        )
        (strata,), totals = sums.total()
        return _Sums(strata, strata.sums(totals), products, fit.nobs, unseen)


@dataclass(frozen=True, kw_only=True)
class DesignBased(Sandwich):
    """The covariance that a survey's design gives, with what a saved model keeps of that design."""

    strata: str | None  # Each of these two is None unless it was given as text.
    cluster: str | None
    has_clusters: bool


@dataclass(frozen=True)
class _Sums:
    """The sums over the units that have rows in the fit."""

    strata: Ids
    totals: Matrix  # This has a column t for each of the distinct strata.
    products: Matrix  # Σ n/(n − 1) × z zᵀ
    units: int
    unseen: Unseen


@dataclass(frozen=True)
class _Design:
    """The number of sampling units that each stratum has in the whole data."""

    labels: Labels
    sizes: Vector
    has_strata: bool

    def __str__(self) -> str:
        units = plural(int(self.sizes.sum()), "sampling unit")
        count = len(self.sizes)
        return f"{units} in {count:,} strata" if count > 1 else units

    def sizes_of(self, strata: Ids) -> Vector:
        """Return the size of each of the distinct `strata`, and refuse one with a single unit."""
        places = Numbering(self.labels).find(strata.labels)
        if places.min(initial=0) < 0:
            raise LeastwiseError(CHANGED_DATA)
        sizes = self.sizes[places]
        lonely = list(map(label_of, strata.labels[sizes < 2].tolist()))
        if lonely and not self.has_strata:
            raise LeastwiseError("The survey has only one sampling unit, which shows no variance.")
        if lonely:
            if len(lonely) > _MOST_NAMED:
                lonely[_MOST_NAMED:] = [f"{len(lonely) - _MOST_NAMED:,} more"]
            subject = "Stratum {} has" if len(lonely) == 1 else "Strata {} each have"
            raise LeastwiseError(
                f"{subject.format(listing(lonely))} only one sampling unit, which shows no "
                "variance. Merge each such stratum with a similar one. If you removed rows from "
                "the data, give the whole survey and choose them with subset=."
            )
        return sizes

    def inflated_products(self, strata: Ids, scores: Matrix) -> Matrix:
        """Return Σ n/(n − 1) × z zᵀ over some units, whose `scores` z are columns."""
        sizes = self.sizes_of(strata)
        inflated = scores * np.sqrt(sizes / (sizes - 1))[strata.codes]
        return np.asarray(inflated @ inflated.T)


def _row_counts(fit: Fit, variables: list[Expression], chunk: Chunk) -> GroupSums:
    """Count a chunk's rows by the design's variables. A row that lacks one is not in the design."""
    chunk = fit.design.in_fitted_units(chunk)
    operands = [evaluate_frozen(x, chunk, fit.design.recipe.learned) for x in variables]
    is_known = np.ones(chunk.size, bool)
    for operand in operands:
        is_known &= ~operand.missing()
    ids = [Ids.of(operand, is_known) for operand in operands]
    cells = groups_of(ids, int(is_known.sum()))
    return GroupSums.of(ids, cells, cells.sums([np.ones(len(cells.codes))]))
