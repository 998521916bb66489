"""Columns of codes with labels, as Stata, SPSS, SAS and R's haven keep them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.columns import number_label
from leastwise.data.sources.spelling import means_no_answer
from leastwise.support.errors import LeastwiseError, scan_with

_WIDEST_GAP = 2  # between the plain values and the labelled end of their scale


@dataclass(frozen=True)
class LabelledColumn:
    values: pl.Series
    labels: Mapping[Any, str] = field(default_factory=dict)  # by code

    def resolved(self, options: ReadOptions, file: str) -> "LabelledColumn":
        """A factor in the order of its codes, which keeps its labels, or else plain numbers.

        It is numbers if only some of the values have labels, as the ends of a scale do.
        """
        values, labels = self.values, self.labels
        if not labels:
            return self
        given = options.for_column(values.name).given_words
        present = values.drop_nulls().unique().sort()
        codes = [x for x in present if _spelled(x) not in given and labels.get(x) not in given]
        plain = [x for x in codes if x not in labels]
        if not plain or values.dtype == pl.String:
            levels = [labels.get(x, x) for x in codes]
            text = values.replace_strict(codes, levels, default=None, return_dtype=pl.String)
            return replace(self, values=text.cast(pl.Enum(list(dict.fromkeys(levels)))))
        apart = [x for x in codes if x in labels and self._is_off_the_scale(x, plain)]
        if apart and not (options.names_column(values.name) or options.takes_all_as_data):
            if_missing = scan_with(missing={values.name: list(map(_spelled, apart))})
            raise LeastwiseError(
                f"In {file}, {values.name} holds numbers, but {_spelled(apart[0])} is labelled "
                f"'{labels[apart[0]]}'. Give {if_missing} if such codes are missing, and "
                f"{scan_with(missing={values.name: ''})} if they are numbers."
            )
        return LabelledColumn(values.set(~values.is_in(codes).fill_null(True), None))

    def _is_off_the_scale(self, code: float, plain: Sequence[float]) -> bool:
        """A scale has at most one labelled value beyond each end of its plain ones."""
        low, high = plain[0], plain[-1]
        numbers = (x for x in self.labels if not isinstance(x, str))
        is_past_the_end = any(high < x < code or code < x < low for x in numbers)
        is_far = code < min(low, 0) or not low - _WIDEST_GAP <= code <= high + _WIDEST_GAP
        return is_far or is_past_the_end or bool(means_no_answer(self.labels[code]))


def _spelled(code: Any) -> str:
    return code if isinstance(code, str) else number_label(float(code))
