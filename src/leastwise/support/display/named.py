"""Numbers read by name, as R's named vectors are."""

from collections.abc import Iterator, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from leastwise.support.arrays import Vector
from leastwise.support.display.number_formats import format_numbers
from leastwise.support.display.prose import NotAMethod, Printable
from leastwise.support.display.table import UnknownNameError
from leastwise.support.display.text_table import named_vector
from leastwise.support.errors import suggestion


class NamedValues(Printable, NotAMethod, NDArrayOperatorsMixin, dict[str, float]):
    """Numbers with names, such as a model's coefficients.

    This is a dict that can also be read by position, and converted with `numpy.asarray`. Arithmetic
    keeps the names, so `numpy.exp(fit.coef)` prints as R's `exp(coef(fit))` does.
    """

    # The class derives from dict because pandas keeps the names only of a real dict. But two
    # columns can share a name, so the methods read `_names` and `_values` and not the dict.
    def __init__(self, names: Sequence[str], values: Vector) -> None:
        super().__init__(zip(names, values.tolist(), strict=True))
        self._names = list(names)
        self._values = values

    def __getitem__(self, name: Any) -> Any:
        """Return one number by name or position, or several by a slice, a mask or a list."""
        if isinstance(name, Integral):
            return float(self._values[int(name)])
        if isinstance(name, list) and all(isinstance(each, str) for each in name):
            return NamedValues(name, np.array([self[each] for each in name]))
        if isinstance(name, slice | list | np.ndarray):
            return NamedValues(np.array(self._names, object)[name].tolist(), self._values[name])
        if name not in self._names:
            raise UnknownNameError(f"There is no '{name}'. {suggestion(str(name), self._names)}")
        return float(self._values[self._names.index(str(name))])

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._values, dtype)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        """Apply a NumPy function, keeping the names if it gives one float for each number."""
        arrays = (np.asarray(x) if isinstance(x, NamedValues) else x for x in inputs)
        if any(isinstance(x, NamedValues) for x in options.get("out", ())):
            del options["out"]  # `coef *= 2` must not change the model's own array
        result = getattr(function, method)(*arrays, **options)
        is_elementwise = method == "__call__" and function.signature is None
        if is_elementwise and np.shape(result) == self._values.shape and result.dtype.kind == "f":
            return NamedValues(self._names, result)
        return result

    def round(self, decimals: int = 0) -> "NamedValues":
        return NamedValues(self._names, self._values.round(decimals))

    def keys(self) -> Any:
        return list(self._names)

    def values(self) -> Any:
        return self._values.tolist()

    def items(self) -> Any:
        return list(zip(self._names, self.values(), strict=True))

    def __str__(self) -> str:
        return named_vector(self._names, format_numbers(self._values)) if self else "numeric(0)"
