"""The models that a fitting function returns for groups of rows, or for several responses."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from typing import Any, NoReturn, cast

from leastwise.api.groups import routing, stacked_tables
from leastwise.api.groups.fits import Fits
from leastwise.api.groups.summaries import Summaries
from leastwise.api.linear_model import LinearModel
from leastwise.covariance.covariance_kind import CovarianceKind
from leastwise.covariance.kinds import Vcov, kind_of
from leastwise.data.opening import Data, open_source
from leastwise.data.sources.columns import label_of
from leastwise.fitting.abilities import Has
from leastwise.fitting.arguments import PerRow
from leastwise.formula.formula import Formula
from leastwise.inference.summary import call_text
from leastwise.support.display.escape import as_html
from leastwise.support.display.prose import Printable
from leastwise.support.display.table import Table, UnknownNameError, plain_layout
from leastwise.support.errors import plural, suggestion, visible

_PRINTED = 10


class Models(Printable, Mapping[Any, LinearModel]):
    """A mapping from key to `LinearModel`, in the order of the levels or of `cbind`.

    A key is a value of `by`, or the name of a response. Where there are several of those, it is a
    tuple, with any response last. In the tables, each is a column of `to_pandas` and `to_polars`.
    """

    def __init__(self, fits: Fits) -> None:
        self._fits = fits

    def __getitem__(self, key: Any) -> LinearModel:
        number, fits = self._number(key), self._fits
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
        """A row for each model. A coefficient that it lacks, or that is aliased, is NaN."""
        return stacked_tables.coefficient_matrix(self._fits, self._fits.numbers)

    @property
    def failures(self) -> dict[Any, str]:
        """The keys that have no model, each with the cause."""
        return {self._keys[number]: cause for number, cause in self._fits.failures.items()}

    @property
    def missing_keys(self) -> int:
        """How many rows are in no group, because a value of `by` is missing."""
        return self._fits.keyless

    def summary(self, vcov: Vcov = None) -> Summaries:
        """The summary of each model, by its key."""
        return Summaries(self._fits, self._keys, vcov)

    def confint(self, level: float = 0.95, vcov: Vcov = None) -> Table:
        """Confidence intervals for each coefficient of each model: `conf_low conf_high`."""
        next(iter(self.values()))._fit.require(Has.TESTS, "confint()")
        return cast(Table, self.tidy(level, vcov)[["conf_low", "conf_high"]])

    def tidy(self, level: float = 0.95, vcov: Vcov = None) -> Table:
        """A row for each coefficient of each model, with the key column `term` too."""
        return stacked_tables.tidy(self._fits, self._kind(vcov), level)

    def glance(self, vcov: Vcov = None) -> Table:
        """A row for each model."""
        return stacked_tables.glance(self._fits, self._kind(vcov))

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
    ) -> Any:
        """A prediction for every row of `new`, from the model of its own group.

        It is NaN where a key or a predictor is missing, or the group could not be fitted. A group
        that the fit did not see is an error, unless `unseen` is `"nan"`. The arguments are as for
        `LinearModel.predict`.

        Returns:
            An array or a `Table`, as from one model. With `cbind`, a `Table` with a column for
            each response, or with `y1_fit y1_lwr y1_upr` and so on.
        """
        self._fits.require_suitable(kind_of(vcov))
        options = {"interval": interval, "level": level, "vcov": vcov, "se": se}
        options |= {"weights": weights, "back_transform": back_transform}
        options |= {"simultaneous": simultaneous, "type": type, "unseen": unseen}
        table = routing.predictions(self._fits, None if new is None else open_source(new), options)
        is_bare = table.columns == ["fit"] and type != "terms"
        return table["fit"] if is_bare and not (self._fits.responses or back_transform) else table

    def score(self, new: Data, *, weights: PerRow = None, unseen: str = "error") -> Table:
        """A row for each model, with what its `score` gives for the rows of its own group."""
        figures = routing.scores(self._fits, open_source(new), weights, unseen)
        return stacked_tables.of_each_model(self._fits, figures, list(next(iter(figures.values()))))

    def save(self, path: str | PathLike[str]) -> None:
        """Write all the models in one JSON file, without their rows. `load` opens it."""
        from leastwise.saving.save import saved_models, write_record

        fits = self._fits
        records = {i: fits.model(i)._record() for i in fits.in_turn(fits.numbers)}
        entries = [records.get(i) or fits.failures[i] for i in range(len(fits.labels))]
        record = saved_models(fits.formula, fits.responses, fits.groups, fits.keyless, entries)
        write_record(record, path, fits.inputs)

    def __getattr__(self, name: str) -> NoReturn:
        is_of_one = hasattr(LinearModel, name) and not name.startswith("_")
        hint = f" Each of its models has: fits[key].{name}." * is_of_one
        raise AttributeError(f"Models has no '{name}'.{hint}")

    def __copy__(self, *memo: object) -> "Models":
        return self  # as for one model, a copy must keep all the columns

    __deepcopy__ = __copy__

    def _kind(self, vcov: Vcov) -> CovarianceKind | None:
        return self._fits.kind if vcov is None else kind_of(vcov)

    @cached_property
    def _keys(self) -> list[Any]:
        first, *others = self._fits.keys.values()
        return list(zip(first, *others, strict=True)) if others else first

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        """A key is also found by how it prints, so that 4 finds the level "4"."""
        numbered = list(enumerate(self._keys))
        return {_labels(key): i for i, key in numbered} | {key: i for i, key in numbered}

    def _number(self, key: Any) -> int | None:
        try:
            return self._numbers.get(key, self._numbers.get(_labels(key)))
        except TypeError:  # such as a list
            return None

    def _call(self) -> str:
        fits = self._fits
        call = call_text(replace(fits.recipes[0], formula=fits.formula), fits.estimator)
        by = ", ".join(map(str, fits.ways))
        by = f"c({by})" if len(fits.ways) > 1 else by
        return visible(f"{call[:-1]}, by = {by})") if by else call

    def _brief(self) -> Table:
        shown = stacked_tables.coefficient_matrix(self._fits, self._fits.numbers[:_PRINTED])
        which = f"the first {_PRINTED} of " * (len(self) > _PRINTED) + plural(len(self), "model")
        options: dict[str, Any] = {
            "title": [f"Coefficients of {which}:"],
            "notes": self._fits.notes,
        }
        return Table(
            shown.rows, list(shown.items()), layout=partial(plain_layout, digits=4), **options
        )


def _labels(key: Any) -> tuple[str, ...]:
    return tuple(map(label_of, key if isinstance(key, tuple) else [key]))
