"""The names of rows of the data: R's names in print, and the original index in pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.support.arrays import Indices, Labels, Selector
from leastwise.support.caching import cached_property
from leastwise.support.errors import encodable


@dataclass(frozen=True)
class RowNames:
    """The names of some rows of the data.

    A row is named by its label if the data has labels, and otherwise by its number from 1, as in R.
    """

    positions: Indices  # in the whole data, from 0
    index: Any = None  # a pandas index or an array of labels, if the data has one
    is_labelled: bool = False  # whether rows go by that index, and not by their numbers from 1

    @classmethod
    def joined(cls, parts: Sequence["RowNames"]) -> "RowNames":
        """Concatenate the names of several chunks of rows."""
        first, *rest = [part for part in parts if len(part)] or parts[:1]
        index = first.index
        if rest and index is not None:
            later = [part.index for part in rest]
            is_array = isinstance(index, np.ndarray)
            index = np.concatenate([index, *later]) if is_array else index.append(later)
        return cls(np.concatenate([part.positions for part in parts]), index, first.is_labelled)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: Selector) -> "RowNames":
        index = None if self.index is None else self.index[rows]
        return RowNames(self.positions[rows], index, self.is_labelled)

    @cached_property
    def labels(self) -> Labels:
        """The name of each row, as an array of whole numbers or of text."""
        if not self.is_labelled:
            return self.positions + 1
        if self.index.dtype.kind in "iu":
            return np.asarray(self.index)
        is_array = isinstance(self.index, np.ndarray)
        texts = self.index if is_array else self.index.to_flat_index().astype(str).fillna("NA")
        return np.array(encodable(list(map(str, texts))), object)

    def in_prose(self) -> list[str]:
        """Return each row's name as a sentence would give it, with text in quotes.

        A row number is followed by any pandas index, so that one is not taken for the other.
        """
        if self.caution:
            return [f"{n} [index {i}]" for n, i in zip(self.labels, self.index, strict=True)]
        return [x if x.isdecimal() else f"'{x}'" for x in map(str, self.labels)]

    @property
    def caution(self) -> str | None:
        """A note for results whose row numbers could be taken for the pandas index, or None."""
        is_open_to_doubt = self.index is not None and not self.is_labelled
        return "Rows are numbered from 1, not by their pandas index." if is_open_to_doubt else None

    def for_pandas(self) -> Any:
        """Return the index that these rows have in pandas, or would have if they were in pandas."""
        if not isinstance(self.index, np.ndarray):
            return self.positions if self.index is None else self.index
        # A label such as 007 stays text, because as a number it could not be told from 7.
        are_numbers = self.index.dtype == object and all(
            x.isdecimal() and str(int(x)) == x for x in self.labels
        )
        return list(map(int, self.labels)) if are_numbers else self.index
