"""This module interprets codes with value labels, as Stata, SPSS, SAS and R's haven store them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from leastwise.data.files.read_options import ReadOptions
from leastwise.data.sources.columns import number_label
from leastwise.data.sources.spelling import means_no_answer
from leastwise.support.errors import LeastwiseError, scan_with

# A labelled code that lies further than this beyond the unlabelled values is not the end of their
# scale. It probably means a missing value, as 99 would on a scale from 1 to 7.
_WIDEST_GAP = 2


@dataclass(frozen=True)
class LabelledColumn:
    """This holds a column's values, and the label of each code that has one."""

    values: pl.Series
    labels: Mapping[Any, str] = field(default_factory=dict)

    def resolved(self, options: ReadOptions, file: str) -> "LabelledColumn":
        """Return the column as a factor in the order of its codes, or else as plain numbers.

        It stays numeric if only some values have labels, as the two ends of a scale may. A labelled
        code that does not belong on that scale is an error, until the option `missing` settles it.
        `file` is what that error calls the file.
        """
        values, labels = self.values, self.labels
        if not labels:
            return self
        given = options.for_column(values.name).given_words
        present = values.drop_nulls().unique().sort()
        codes = [x for x in present if _spelled(x) not in given and labels.get(x) not in given]
        unlabelled = [x for x in codes if x not in labels]
        if not unlabelled or values.dtype == pl.String:
            levels = [labels.get(x, x) for x in codes]
            text = values.replace_strict(codes, levels, default=None, return_dtype=pl.String)
            return replace(self, values=text.cast(pl.Enum(list(dict.fromkeys(levels)))))
        off_scale = [x for x in codes if x in labels and self._is_off_the_scale(x, unlabelled)]
        if off_scale and not (options.names_column(values.name) or options.takes_all_as_data):
            if_missing = scan_with(missing={values.name: list(map(_spelled, off_scale))})
            raise LeastwiseError(
                f"In {file}, {values.name} holds numbers, but {_spelled(off_scale[0])} is labelled "
                f"'{labels[off_scale[0]]}'. Give {if_missing} if such codes are missing, and "
                f"{scan_with(missing={values.name: ''})} if they are numbers."
            )
        return LabelledColumn(values.set(~values.is_in(codes).fill_null(True), None))

    def _is_off_the_scale(self, code: float, unlabelled: Sequence[float]) -> bool:
        """Return whether a labelled code is unlikely to be on the scale of the `unlabelled` values.

        That is so if it is far from them, if it is negative and below them, if another labelled
        code already ends the scale, or if its label means no answer. `unlabelled` must be sorted.
        """
        low, high = unlabelled[0], unlabelled[-1]
        numbers = (x for x in self.labels if not isinstance(x, str))
        is_past_the_end = any(high < x < code or code < x < low for x in numbers)
        is_far = code < min(low, 0) or not low - _WIDEST_GAP <= code <= high + _WIDEST_GAP
        return is_far or is_past_the_end or bool(means_no_answer(self.labels[code]))


def _spelled(code: Any) -> str:
    """Return a code as the user would write it in `missing`: 99, and not 99.0."""
    return code if isinstance(code, str) else number_label(float(code))
