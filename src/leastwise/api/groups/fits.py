"""Fitting a model for each group of rows and each response.

Least-squares models are solved all together, in a `Batch`, wherever that is numerically safe. Every
other model is fitted by itself, to the rows of its group.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.api.groups.naming import NamedModels
from leastwise.api.groups.sharing import (
    has_shared_subset,
    require_groups,
    shared_designs,
    with_own_polynomials,
)
from leastwise.api.linear_model import LinearModel, model_of
from leastwise.covariance.cluster import Cluster
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.kinds import OwnCovariance
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.functions import taken_for_levels
from leastwise.design.grouping import Grouping, Groups
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import retry_on_stray_cells
from leastwise.estimators.ols.batch import Batch, BatchErrors
from leastwise.estimators.ols.batch_clusters import batch_clusters
from leastwise.estimators.ols.batch_sandwiches import batch_hc
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.group_rows import GroupRowCache
from leastwise.fitting.group_summaries import GroupSummaries
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.responses import designs_of, fit_together
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression, Name
from leastwise.inference.summary_notes import lookalike_levels
from leastwise.selection.history import History
from leastwise.support.arrays import Indices, Mask
from leastwise.support.caching import cached_property
from leastwise.support.display.progress import progress
from leastwise.support.errors import CHANGED_DATA, LeastwiseError, warn

if TYPE_CHECKING:
    from leastwise.saving.load import LoadedModels


class Fits(NamedModels):
    """The models behind a `Models`, one for each group and response.

    `kind` is the models' own kind of covariance, or None for the classical one.
    """

    numbers: Indices  # the numbers of the models that could be fitted

    def __init__(
        self,
        estimator: Estimator,
        formula: Formula,
        recipes: Mapping[str, Recipe],
        ways: list[Expression],
        kind: CovarianceKind | None,
    ) -> None:
        """Record what is asked for. The constructors `fitted` and `loaded` add the models."""
        self.estimator, self.formula, self.ways, self.kind = estimator, formula, ways, kind
        self.recipes = list(recipes.values())
        self.responses = list(recipes) if estimator.has_several_responses(formula) else []
        self.batch: Batch | None = None
        self.models = {}  # a model of the batch is added on first use
        self._row_cache: GroupRowCache | None = None
        self._batch_errors: dict[CovarianceKind, list[BatchErrors]] = {}

    @classmethod
    def fitted(
        cls,
        estimator: Estimator,
        formula: Formula,
        recipes: Mapping[str, Recipe],
        source: Source,
        ways: list[Expression],
        contrasts: Contrasts,
        kind: CovarianceKind | None,
    ) -> "Fits":
        """Fit all the models, and warn once of any that failed or are not comparable."""
        fits = cls(estimator, formula, recipes, ways, kind)
        fits.require_suitable(kind)
        fits._fit(source, contrasts)
        lookalikes = [note for design in fits.designs for note in lookalike_levels(design)]
        for note in dict.fromkeys([*lookalikes[:3], *fits.failure_note(), *fits.coding_notes]):
            warn(note)
        return fits

    @classmethod
    def loaded(cls, saved: "LoadedModels") -> "Fits":
        """Rebuild saved models. A model that failed was saved as its error message."""
        entries = dict(enumerate(saved.models))
        models = {i: model_of(*x) for i, x in entries.items() if not isinstance(x, str)}
        first = next(iter(models.values()))
        ways = list(saved.groups.grouping.ways)
        recipes = dict.fromkeys(saved.responses or [""], first._fit.design.recipe)
        fits = cls(first._fit.estimator, saved.formula, recipes, ways, first._covariance_kind())
        fits.groups, fits.rows_without_group, fits.models = (
            saved.groups,
            saved.rows_without_group,
            models,
        )
        fits.failures = {i: cause for i, cause in entries.items() if isinstance(cause, str)}
        fits.numbers = np.array(list(models))
        return fits

    @property
    def row_cache(self) -> GroupRowCache:
        if self._row_cache is None:
            raise LeastwiseError(
                "This needs the rows of the data, and saved models have none. Fit them again."
            )
        return self._row_cache

    @property
    def inputs(self) -> Sequence[Path]:
        """The files that the models were fitted to."""
        return self._row_cache.source.stamps.paths if self._row_cache else ()

    def _fit(self, source: Source, contrasts: Contrasts) -> None:
        """Make the shared passes over the rows, and then fit each model that they leave."""
        # A file's grouping columns are read as codes, so that IDs such as 1.1 and 1.10 stay apart.
        ids = [x.name for x in [*self.ways, *taken_for_levels(self.ways)] if isinstance(x, Name)]
        codes = [*self.recipes[0].codes, *filter(source.answers_to, ids)]
        together = retry_on_stray_cells(
            source.with_codes(codes), lambda x: self._shared_passes(x, contrasts)
        )

        def fit(number: int) -> None:
            group, response = divmod(number, len(self.recipes))
            rows = self.row_cache.source_of(group)
            if self.batch and self.batch.is_safe[number]:
                self.model(number)
            elif together:
                self._keep(number, FittedData(LeastSquares(together[response]), rows))
            else:
                key = self.groups.key(group) if self.ways else None
                recipe = replace(self.recipes[response], group=key)
                self._keep(number, self.estimator.fit_recipe(recipe, rows, contrasts))

        self.numbers = np.arange(len(self.groups) * len(self.recipes))
        self.failures = self.try_each(fit, self.outside(self.batch_errors(self.kind)))
        self.numbers = self._without(self.failures)

    def _shared_passes(self, source: Source, contrasts: Contrasts) -> list[Linearization]:
        """Find the groups and set up the batch, in the passes that all the models share.

        If there are no groups and the estimator allows it, one pass fits every response, and those
        fits are returned. Otherwise the result is empty.
        """
        recipe = self.recipes[0]
        grouping = Grouping.learned(self.ways, source)
        shares_passes = self.estimator.shares_passes(self.formula)
        columns = [
            *recipe.columns,
            *self.estimator.columns(source),
            *(self.kind.columns(source) if self.kind else []),
        ]
        if not self.ways:
            self.groups, self.rows_without_group = Groups(grouping, [()]), 0
            self._row_cache = GroupRowCache(source, self.groups, np.zeros(1, np.intp), columns)
            if not shares_passes:
                return []
            return fit_together(designs_of(self.recipes, source, contrasts), source)
        designs = shared_designs(self.recipes, source, contrasts, shares_passes)
        designs = designs and with_own_polynomials(designs, source, grouping)
        shared = recipe if has_shared_subset(recipe, source) else None
        summaries = GroupSummaries.of(source, grouping, shared, designs, not source.in_memory)
        sizes = summaries.sums["rows"].astype(np.intp)
        self.groups, self.rows_without_group = (
            Groups(grouping, summaries.cells),
            summaries.rows_without_group,
        )
        require_groups(summaries, self.ways, recipe)
        self._row_cache = GroupRowCache(source, self.groups, sizes, columns)
        self.batch = Batch(designs, summaries) if designs else None
        return []

    def model(self, number: int) -> LinearModel:
        """Return the model with this number, building it from the batch if it is not yet built."""
        if number not in self.models:
            assert self.batch
            group = number // len(self.recipes)
            fit = self.batch.fit(number, self.groups.key(group))
            self._keep(number, FittedData(fit, self.row_cache.source_of(group)))
        return self.models[number]

    def _keep(self, number: int, data: FittedData[Fit]) -> None:
        self.models[number] = model_of(data, History(vcov=OwnCovariance.of(data, self.kind)))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle only the columns that the models use, and only the rows of their subset."""
        chooses = self._in_subset if self.recipes[0].subset else None
        return vars(self) | {"_row_cache": self._row_cache and self._row_cache.for_pickle(chooses)}

    def _in_subset(self, chunk: Chunk) -> Mask:
        """Return which rows meet the subset, as in `x > mean(x)`, of their own group's model."""
        if self.batch:
            return self.batch.design.in_subset(chunk)
        groups = self.groups.find(chunk)
        is_chosen = np.zeros(chunk.size, bool)
        for number, model in self.models.items():
            is_own = groups == number // len(self.recipes)
            is_chosen[is_own] = model._fit.design.in_subset(chunk[is_own])
        return is_chosen

    @cached_property
    def extents(self) -> GroupSummaries:
        """The range of each predictor in each group of the batch, for warning of extrapolation.

        Streamed data records the ranges while fitting. Data in memory is read again instead.
        """
        assert self.batch
        source, grouping = self.row_cache.source, self.groups.grouping
        if not source.in_memory:
            return self.batch.summaries
        summaries = GroupSummaries.of(source, grouping, self.recipes[0], self.batch.designs, True)
        if summaries.cells != self.groups.cells:
            raise LeastwiseError(CHANGED_DATA)
        return replace(summaries, triangles=None)

    def batch_errors(self, kind: CovarianceKind | None) -> list[BatchErrors]:
        """Return the covariances of this kind that the batch can give, which may be none."""
        if self.batch is None:
            return []
        if kind is None:
            return [self.batch.classical_errors()]
        if not isinstance(kind, Heteroscedastic | Cluster):
            return []
        if kind not in self._batch_errors:
            rows = self.batch, self.groups, self.row_cache.source
            found = (
                batch_clusters(kind, *rows) if isinstance(kind, Cluster) else batch_hc(kind, *rows)
            )
            self._batch_errors[kind] = found
        return self._batch_errors[kind]

    def outside(self, errors: Sequence[BatchErrors]) -> Indices:
        """Return the numbers of the models that these covariances leave out."""
        return np.setdiff1d(self.numbers, np.concatenate([[], *(x.numbers for x in errors)]))

    def try_each(self, work: Callable[[int], object], numbers: Indices) -> dict[int, str]:
        """Call `work` with each model number, and return the error message of each that fails.

        If the work fails for some response in every group, the error is raised instead.
        """
        causes = {}
        for number in self.prefetching(numbers):
            try:
                work(number)
            except LeastwiseError as error:
                causes[number] = str(error)
        responses_left = np.unique(self._without(causes) % len(self.recipes))
        for number, cause in causes.items():
            if number % len(self.recipes) not in responses_left:
                everywhere = "This fails in every group. " if self.ways else ""
                raise LeastwiseError(f"{everywhere}For {self.labels[number]}: {cause}")
        return causes

    def _without(self, failures: Mapping[int, str]) -> Indices:
        return self.numbers[~np.isin(self.numbers, list(failures))]

    def prefetching(self, numbers: Indices, rows: GroupRowCache | None = None) -> Iterator[int]:
        """Yield each model number, and show a progress bar.

        Meanwhile the cache `rows`, by default the fit's own, reads many of those groups per pass.
        """
        rows = rows or self._row_cache
        expecting = rows.expecting(numbers // len(self.recipes)) if rows else nullcontext()
        with expecting, progress("Groups") as report:
            for done, number in enumerate(numbers.tolist(), 1):
                yield number
                report(done / len(numbers))

    @property
    def designs(self) -> list[Design]:
        shared = [self.batch.design] if self.batch else []
        return shared + [model._fit.design for model in self.models.values()]

    def require_suitable(self, kind: CovarianceKind | None) -> None:
        """Refuse clusters given as an array, whose positions mean nothing within a group."""
        if self.ways and kind and kind.goes_by_position:
            raise LeastwiseError("With by=, give the clusters as a column, and not as an array.")
