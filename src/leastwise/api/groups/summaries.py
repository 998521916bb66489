"""The summaries of several models, one after another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from leastwise.api.groups.fits import Fits
from leastwise.covariance.kinds import Vcov, kind_of
from leastwise.inference.summary import Summary
from leastwise.support.display.prose import Printable, wrapped
from leastwise.support.display.table import UnknownNameError
from leastwise.support.errors import suggestion, visible


class Summaries(Printable, Mapping[Any, Summary]):
    """A mapping from the key of each model to its `Summary`. Printing it prints every summary."""

    def __init__(
        self, fits: Fits, keys: Sequence[Any], number_of: Callable[[Any], int | None], vcov: Vcov
    ) -> None:
        """`keys` are those of all the models, and `number_of` finds one however it is written."""
        self._number_of = number_of
        fits.require_suitable(kind_of(vcov))
        self._fits = fits
        self._by_number = {i: fits.model(i).summary(vcov) for i in fits.prefetching(fits.numbers)}
        self._by_key = {keys[number]: summary for number, summary in self._by_number.items()}

    def __getitem__(self, key: Any) -> Summary:
        if (number := self._number_of(key)) is None or number not in self._by_number:
            hint = suggestion(str(key), list(map(repr, self._by_key))[:2000])
            raise UnknownNameError(f"There is no summary for {key!r}. {hint}")
        return self._by_number[number]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._by_key)

    def __len__(self) -> int:
        return len(self._by_key)

    def __str__(self) -> str:
        fits = self._fits
        parts = [f"{visible(fits.labels[i])}:\n{x}\n" for i, x in self._by_number.items()]
        failures = [f"{fits.labels[i]} has no model. {cause}" for i, cause in fits.failures.items()]
        notes = [wrapped(note, "Note: ", "  ") for note in [*fits.keyless_notes, *failures]]
        return "\n".join([*parts, *notes])

    def to_dict(self) -> dict[str, Any]:
        """Return the figures of every model as plain Python values.

        The keys are `formula`, `models`, `failures` and `missing_keys`. Each entry of `models` is
        that summary's own `to_dict`, with the model's `key` added.
        """
        fits = self._fits

        def keyed(number: int) -> dict[str, Any]:
            return {"key": {name: values[number] for name, values in fits.keys.items()}}

        return {
            "formula": str(fits.formula),
            "models": [keyed(i) | summary.to_dict() for i, summary in self._by_number.items()],
            "failures": [keyed(i) | {"cause": cause} for i, cause in fits.failures.items()],
            "missing_keys": fits.rows_without_group,
        }
