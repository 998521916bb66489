"""The models that a fitting function returns for groups of rows, or for several responses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any

from leastwise.api.groups import routing, stacked_tables
from leastwise.api.groups.fits import Fits
from leastwise.api.groups.summaries import Summaries
from leastwise.api.linear_model import LinearModel
from leastwise.api.slips import Guiding
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import Vcov, kind_of
from leastwise.data.opening import Data
from leastwise.data.sources.columns import label_of
from leastwise.data.sources.source import Source
from leastwise.effects.new_rows import open_new
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow
from leastwise.fitting.padding import padded_if
from leastwise.formula.formula import Formula
from leastwise.inference.summary import call_text
from leastwise.support.caching import cached_property
from leastwise.support.display.escape import as_html
from leastwise.support.display.prose import Printable
from leastwise.support.display.table import Table, UnknownNameError, plain_layout
from leastwise.support.errors import plural, require_switch, suggestion, visible

_PRINTED = 10  # how many models' coefficients are shown when the mapping is printed


class Models(Guiding, Printable, Mapping[Any, LinearModel]):
    """The models for several groups or responses, as a mapping from key to `LinearModel`.

    A key is a value of `by`, or the name of a response. If it takes several of those to name a
    model, the key is a tuple, with any response last. The keys are in the order of the levels, and
    then of `cbind`. In the tables, each part of the key is a column of `to_pandas` and `to_polars`.
    """

    def __init__(self, fits: Fits) -> None:
        self._fits = fits

    def __getitem__(self, key: Any) -> LinearModel:
        fits = self._fits
        number = self._number(key)
        if number is None:
            known = [", ".join(_labels(each)) for each in self._keys[:2000]]
            hint = suggestion(", ".join(_labels(key)), known)
            raise UnknownNameError(f"There is no model for {key!r}. {hint}")
        if number in fits.failures:
            raise UnknownNameError(f"{fits.labels[number]} has no model. {fits.failures[number]}")
        return fits.model(number)

    def __contains__(self, key: object) -> bool:
        number = self._number(key)
        return number is not None and number not in self._fits.failures

    def __iter__(self) -> Iterator[Any]:
        return map(self._keys.__getitem__, self._fits.numbers)

    def __len__(self) -> int:
        return len(self._fits.numbers)

    def __str__(self) -> str:
        return f"\nCall:\n{self._call()}\n\n{self._brief()}\n"

    def _repr_html_(self) -> str:
        return f"<p><code>{as_html(self._call())}</code></p>\n{self._brief().to_html()}"

    @property
    def formula(self) -> Formula:
        """The formula, with any `.` written out."""
        return self._fits.formula

    @property
    def coef(self) -> Table:
        """The coefficients, a row for each model. One that is absent or aliased is NaN."""
        return stacked_tables.coefficient_matrix(self._fits, self._fits.numbers)

    @property
    def failures(self) -> dict[Any, str]:
        """The keys whose model could not be fitted, each with the reason."""
        return {self._keys[number]: cause for number, cause in self._fits.failures.items()}

    @property
    def missing_keys(self) -> int:
        """The number of rows that are in no group, because a value of `by` is missing."""
        return self._fits.rows_without_group

    def summary(self, vcov: Vcov = None) -> Summaries:
        """Return the summary of each model, as a mapping by key that prints them all."""
        return Summaries(self._fits, self._keys, self._number, vcov)

    def confint(
        self, level: float = 0.95, vcov: Vcov = None, *, method: str | None = None
    ) -> Table:
        """Return the limits `conf_low` and `conf_high` for each coefficient of each model."""
        next(iter(self.values()))._fit.require(Has.TESTS, "confint()")
        return stacked_tables.confint(self._fits, self._covariance_kind(vcov), level, method)

    def tidy(self, level: float = 0.95, vcov: Vcov = None, *, exponentiate: bool = False) -> Table:
        """Return `LinearModel.tidy` of all the models in one table.

        It has a row for each coefficient of each model. In `to_pandas` and `to_polars`, the
        coefficient's name is in the column `term`.
        """
        require_switch("exponentiate", exponentiate)
        return stacked_tables.tidy(self._fits, self._covariance_kind(vcov), level, exponentiate)

    def glance(self, vcov: Vcov = None) -> Table:
        """Return `LinearModel.glance` of all the models in one table, with a row for each."""
        return stacked_tables.glance(self._fits, self._covariance_kind(vcov))

    def predict(
        self,
        new: Data = None,
        interval: str | None = None,
        level: float = 0.95,
        *,
        vcov: Vcov = None,
        weights: PerRow = None,
        back_transform: str | None = None,
        se: bool = False,
        simultaneous: bool = False,
        type: str = "response",
        unseen: str = "error",
        random: bool = True,
        pad: bool = False,
    ) -> Any:
        """Predict every row of `new` from the model of its own group.

        The prediction is NaN where a key or a predictor is missing, or the group could not be
        fitted. A group that the fit did not see is an error, unless `unseen` is `"nan"`. The
        arguments are as for `LinearModel.predict`.

        The result is an array or a `Table`, as from one model. With `cbind` it is a `Table` with a
        column for each response or, with intervals, `y1_fit`, `y1_lwr`, `y1_upr` and so on.
        """
        self._fits.require_suitable(kind_of(vcov))
        options = {
            "interval": interval,
            "level": level,
            "vcov": vcov,
            "se": se,
            "weights": weights,
            "back_transform": back_transform,
            "simultaneous": simultaneous,
            "type": type,
            "unseen": unseen,
            "random": random,
        }
        source = None if new is None else self._open_new(new)
        table = routing.predictions(self._fits, source, options)
        if new is None:
            table = padded_if(pad, table, self._fits.row_cache.source)
        has_only_fit = table.columns == ["fit"] and type != "terms"
        return (
            table["fit"] if has_only_fit and not (self._fits.responses or back_transform) else table
        )

    def score(self, new: Data, *, weights: PerRow = None, unseen: str = "error") -> Table:
        """Return `LinearModel.score` of each model, on the rows of `new` in its own group.

        The table has a row for each model, which is NaN if that group has no rows to score.
        """
        figures = routing.scores(self._fits, self._open_new(new), weights, unseen)
        names = list(next(iter(figures.values())))
        return stacked_tables.of_each_model(self._fits, figures, names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write all the models in one JSON file, without their rows. `load` opens it."""
        from leastwise.saving.save import saved_models, write_record

        fits = self._fits
        records = {i: fits.model(i)._record() for i in fits.prefetching(fits.numbers)}
        entries = [records.get(i) or fits.failures[i] for i in range(len(fits.labels))]
        record = saved_models(
            fits.formula, fits.responses, fits.groups, fits.rows_without_group, entries
        )
        write_record(record, path, fits.inputs)

    def _lacks(self, name: str) -> str:
        hint = f" Each of its models has: fits[key].{name}." if hasattr(LinearModel, name) else ""
        return f"Models has no '{name}'.{hint}"

    def __copy__(self, *memo: object) -> "Models":
        # The models never change, and the default copy would drop unused columns, as a pickle does.
        return self

    __deepcopy__ = __copy__

    def _open_new(self, new: Data) -> Source:
        return open_new(new, self.formula, self._fits.ways)

    def _covariance_kind(self, vcov: Vcov) -> CovarianceKind | None:
        return self._fits.kind if vcov is None else kind_of(vcov)

    @cached_property
    def _keys(self) -> list[Any]:
        """The key of each model, by number, including those that could not be fitted."""
        first, *others = self._fits.keys.values()
        return list(zip(first, *others, strict=True)) if others else first

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """The number of each model, by its key and also by the key's text, so that 4 finds "4"."""
        numbered = list(enumerate(self._keys))
        return {_labels(key): i for i, key in numbered} | {key: i for i, key in numbered}

    def _number(self, key: Any) -> int | None:
        try:
            return self._numbers.get(key, self._numbers.get(_labels(key)))
        except TypeError:  # the key cannot be hashed, as a list cannot
            return None

    def _call(self) -> str:
        """Return the fitting call as R would print it, with `by` added as the last argument."""
        fits = self._fits
        call = call_text(replace(fits.recipes[0], formula=fits.formula), fits.estimator)
        by = ", ".join(map(str, fits.ways))
        if len(fits.ways) > 1:
            by = f"c({by})"
        return visible(f"{call[:-1]}, by = {by})") if by else call

    def _brief(self) -> Table:
        """Return the table that printing shows: the coefficients of the first few models."""
        shown = stacked_tables.coefficient_matrix(self._fits, self._fits.numbers[:_PRINTED])
        which = plural(len(self), "model")
        if len(self) > _PRINTED:
            which = f"the first {_PRINTED} of {which}"
        return Table(
            shown.rows,
            list(shown.items()),
            layout=partial(plain_layout, digits=4),
            title=[f"Coefficients of {which}:"],
            notes=self._fits.notes,
        )


def _labels(key: Any) -> tuple[str, ...]:
    """Return the text of each part of a key."""
    return tuple(map(label_of, key if isinstance(key, tuple) else [key]))
