"""A fit for each group and response: together where that is safe, and else one at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from leastwise.api.groups.sharing import has_shared_subset, shared_designs
from leastwise.api.linear_model import LinearModel, model_of
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.hc import Heteroscedastic
from leastwise.covariance.kinds import OwnCovariance
from leastwise.data.sources.chunk import Chunk
from leastwise.data.sources.source import Source
from leastwise.design.coding import Variable
from leastwise.design.contrasts import Contrasts
from leastwise.design.design import Design
from leastwise.design.functions import taken_for_levels
from leastwise.design.grouping import Grouping, Groups, name_of
from leastwise.design.recipe import Recipe
from leastwise.design.stray_cells import despite_stray_cells
from leastwise.estimators.ols.batch import Batch
from leastwise.estimators.ols.batch_sandwiches import meats_of
from leastwise.estimators.ols.estimator import LeastSquares
from leastwise.fitting.estimator import Estimator
from leastwise.fitting.fit import Fit
from leastwise.fitting.fitted import FittedData
from leastwise.fitting.group_rows import GroupRowCache
from leastwise.fitting.group_summaries import GroupSummaries
from leastwise.fitting.linearization import Linearization
from leastwise.fitting.responses import designs_of, fit_together, has_several_responses
from leastwise.formula.formula import Formula
from leastwise.formula.syntax import Expression, Name
from leastwise.inference.summary_notes import lookalike_levels
from leastwise.selection.history import History
from leastwise.support import limits
from leastwise.support.arrays import Indices, Mask, Matrix
from leastwise.support.display.progress import progress
from leastwise.support.errors import CHANGED_DATA, LeastwiseError, listing, plural, warn

if TYPE_CHECKING:
    from leastwise.saving.load import LoadedModels


class Fits:
    """The models are numbered by group and, within each, by response."""

    groups: Groups
    keyless: int  # the rows that are in no group
    numbers: Indices  # of the models that could be fitted
    failures: dict[int, str]  # why each of the others could not

    def __init__(
        self,
        estimator: Estimator,
        formula: Formula,
        recipes: Mapping[str, Recipe],
        ways: list[Expression],
        kind: CovarianceKind | None,
    ) -> None:
        """This only notes what is asked for. `fitted` and `loaded` find the models."""
        self.estimator, self.formula, self.ways, self.kind = estimator, formula, ways, kind
        self.recipes = list(recipes.values())
        self.responses = list(recipes) if has_several_responses(formula) else []
        self.batch: Batch | None = None
        self.models: dict[int, LinearModel] = {}  # those that have been needed so far
        self._row_cache: GroupRowCache | None = None
        self._meats: dict[str, tuple[Matrix, Mask]] = {}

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
        fits = cls(estimator, formula, recipes, ways, kind)
        fits.require_suitable(kind)
        fits._fit(source, contrasts)
        alike = [note for design in fits.designs for note in lookalike_levels(design)]
        for note in dict.fromkeys([*alike[:3], *fits._failure_note(), *fits.coding_notes]):
            warn(note)
        return fits

    @classmethod
    def loaded(cls, saved: "LoadedModels") -> "Fits":
        entries = dict(enumerate(saved.models))
        models = {i: model_of(*x) for i, x in entries.items() if not isinstance(x, str)}
        first, ways = next(iter(models.values())), list(saved.groups.grouping.ways)
        recipes = dict.fromkeys(saved.responses or [""], first._fit.design.recipe)
        fits = cls(first._fit.estimator, saved.formula, recipes, ways, first._kind())
        fits.groups, fits.keyless, fits.models = saved.groups, saved.keyless, models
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
        ids = [x.name for x in [*self.ways, *taken_for_levels(self.ways)] if isinstance(x, Name)]
        codes = [*self.recipes[0].codes, *filter(source.answers_to, ids)]
        together = despite_stray_cells(
            source.with_codes(codes), lambda x: self._reduce(x, contrasts)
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
        self.failures = self.attempt(fit, self.split(self.kind)[1])
        self.numbers = self._without(self.failures)

    def _reduce(self, source: Source, contrasts: Contrasts) -> list[Linearization]:
        """The passes that all the models share. Without groups, that is the whole fit."""
        recipe, grouping = self.recipes[0], Grouping.learned(self.ways, source)
        shares_passes = self.estimator.shares_passes(self.formula)
        columns = [
            *recipe.columns,
            *self.estimator.columns(source),
            *(self.kind.columns(source) if self.kind else []),
        ]
        if not self.ways:
            self.groups, self.keyless = Groups(grouping, [()]), 0
            self._row_cache = GroupRowCache(source, self.groups, np.zeros(1, np.intp), columns)
            if not shares_passes:
                return []
            return fit_together(designs_of(self.recipes, source, contrasts), source)
        designs = shared_designs(self.recipes, source, contrasts, shares_passes)
        shared = recipe if has_shared_subset(recipe, source) else None
        summaries = GroupSummaries.of(source, grouping, shared, designs, not source.in_memory)
        sizes = summaries.sums["rows"].astype(np.intp)
        self.groups, self.keyless = Groups(grouping, summaries.cells), summaries.keyless
        self._require_groups(sizes)
        self._row_cache = GroupRowCache(source, self.groups, sizes, columns)
        self.batch = Batch(designs, summaries) if designs else None
        return []

    def model(self, number: int) -> LinearModel:
        if number not in self.models:
            assert self.batch
            group = number // len(self.recipes)
            fit = self.batch.fit(number, self.groups.key(group))
            self._keep(number, FittedData(fit, self.row_cache.source_of(group)))
        return self.models[number]

    def _keep(self, number: int, data: FittedData[Fit]) -> None:
        self.models[number] = model_of(data, History(vcov=OwnCovariance.of(data, self.kind)))

    def __getstate__(self) -> dict[str, Any]:
        chooses = self._in_subset if self.recipes[0].subset else None
        return vars(self) | {"_row_cache": self._row_cache and self._row_cache.for_pickle(chooses)}

    def _in_subset(self, chunk: Chunk) -> Mask:
        """A group that is fitted by itself may have its own statistics for the subset."""
        if self.batch:
            return self.batch.design.in_subset(chunk)
        groups, is_chosen = self.groups.find(chunk), np.zeros(chunk.size, bool)
        for number, model in self.models.items():
            is_own = groups == number // len(self.recipes)
            is_chosen[is_own] = model._fit.design.in_subset(chunk[is_own])
        return is_chosen

    @cached_property
    def extents(self) -> GroupSummaries:
        """Of the batch's predictors. As for one model, rows in memory are swept only for this."""
        assert self.batch
        source, grouping = self.row_cache.source, self.groups.grouping
        if not source.in_memory:
            return self.batch.summaries
        summaries = GroupSummaries.of(source, grouping, self.recipes[0], self.batch.designs, True)
        if summaries.cells != self.groups.cells:
            raise LeastwiseError(CHANGED_DATA)
        return replace(summaries, triangles=None)

    def split(self, kind: CovarianceKind | None) -> tuple[Indices, Indices, Matrix | None]:
        """The models whose errors the batch can give, the others, and the batch's robust meats."""
        meats, holds = None, np.zeros(len(self.numbers), bool)
        if self.batch and kind is None:
            holds = self.batch.is_safe[self.numbers]
        elif self.batch and isinstance(kind, Heteroscedastic):
            if kind.name not in self._meats:
                found = meats_of(kind.name, self.batch, self.groups, self.row_cache.source)
                self._meats[kind.name] = found
            meats, holds = self._meats[kind.name][0], self._meats[kind.name][1][self.numbers]
        return self.numbers[holds], self.numbers[~holds], meats

    def attempt(self, work: Callable[[int], object], numbers: Indices) -> dict[int, str]:
        """Work on some models, and say why any failed. To fail in every group is an error."""
        causes = {}
        for number in self.in_turn(numbers):
            try:
                work(number)
            except LeastwiseError as error:
                causes[number] = str(error)
        spared = np.unique(self._without(causes) % len(self.recipes))
        for number, cause in causes.items():
            if number % len(self.recipes) not in spared:
                everywhere = "This fails in every group. " * bool(self.ways)
                raise LeastwiseError(f"{everywhere}For {self.labels[number]}: {cause}")
        return causes

    def _without(self, failures: Mapping[int, str]) -> Indices:
        return self.numbers[~np.isin(self.numbers, list(failures))]

    def in_turn(self, numbers: Indices, rows: GroupRowCache | None = None) -> Iterator[int]:
        """Each of these numbers, while the cache of `rows` fetches those groups many at a time."""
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

    @cached_property
    def keys(self) -> dict[str, list[Any]]:
        """For each way of grouping and for the response, its value in every model."""
        each = range(len(self.recipes))
        keys = {
            name_of(way): [x for x in values for _ in each]
            for way, values in zip(self.ways, self.groups.keys, strict=True)
        }
        if self.responses:
            keys[unused_name("response", keys)] = self.responses * len(self.groups)
        return keys

    @cached_property
    def labels(self) -> list[str]:
        if not (self.ways and self.responses):
            return self.responses or self.groups.labels
        return [f"{group}, {y}" for group in self.groups.labels for y in self.responses]

    @property
    def notes(self) -> list[str]:
        return self.keyless_notes + self._failure_note() + self.coding_notes

    @cached_property
    def recoded(self) -> dict[int, dict[str, str]]:
        """By model, the coefficients that mean something else than in others, each with the cause.

        A group that lacks a factor's first level measures the other levels from another baseline.
        """
        usual: dict[Expression, Variable] = {}
        for design in self.designs:
            for name, variable in design.variables.items():
                usual[name] = max(usual.get(name, variable), variable, key=lambda x: len(x.levels))
        return {
            number: found
            for number, model in self.models.items()
            if (found := _recoded_columns(model._fit.design, usual))
        }

    @property
    def coding_notes(self) -> list[str]:
        about: dict[str, list[str]] = {}
        for number, causes in self.recoded.items():
            for cause in dict.fromkeys(causes.values()):
                about.setdefault(cause, []).append(self.labels[number])
        return [
            f"For {listing(labels, most=3)}, {cause}, so those coefficients are not comparable "
            "with the other groups'."
            for cause, labels in list(about.items())[:3]
        ]

    @property
    def keyless_notes(self) -> list[str]:
        rows, ways = plural(self.keyless, "row"), listing(self.ways, last="or")
        return [f"{rows} left out, because {ways} is missing."] if self.keyless else []

    def _failure_note(self) -> list[str]:
        if not self.failures:
            return []
        number, cause = next(iter(self.failures.items()))
        others = " See failures for the others." * (len(self.failures) > 1)
        count = plural(len(self.failures), "model")
        return [f"{count} could not be fitted. For {self.labels[number]}: {cause}{others}"]

    def require_suitable(self, kind: CovarianceKind | None) -> None:
        if self.ways and kind and kind.goes_by_position:
            raise LeastwiseError("With by=, give the clusters as a column, and not as an array.")

    def _require_groups(self, sizes: Indices) -> None:
        ways, subset = listing(self.ways, last="or"), self.recipes[0].subset
        if self.keyless and not len(sizes):
            raise LeastwiseError(f"There are no groups to fit: {ways} is missing in every row.")
        if not len(sizes):
            raise LeastwiseError(
                f"No rows meet the subset {subset}." if subset else "The data has no rows."
            )
        if limits.IDENTIFIER_LEVELS < len(sizes) == sizes.sum():
            raise LeastwiseError(
                f"By {listing(self.ways)}, each of the {len(sizes):,} rows is a group of its own."
            )


def _recoded_columns(design: Design, usual: Mapping[Expression, Variable]) -> dict[str, str]:
    causes: dict[str, str] = {}
    for term in design.terms:
        for part in (part for part in term.factors if not part.all_levels):
            own, other = part.variable, usual[part.variable.expression]
            if own.contrast == "treatment" and own.levels[0] != other.levels[0]:
                cause = (
                    f"{part.label} is measured from '{own.levels[0]}' and not '{other.levels[0]}'"
                )
            elif own.contrast != "treatment" and own.levels != other.levels:
                cause = f"the contrasts of {part.label} are among other levels"
            else:
                continue
            causes |= dict.fromkeys(term.names(), cause)
    return causes


def unused_name(name: str, taken: Mapping[str, object]) -> str:
    return unused_name(f"{name}_", taken) if name in taken else name
