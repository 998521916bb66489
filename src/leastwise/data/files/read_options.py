"""With these options a user states how to read a file, in place of having that guessed."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from leastwise.support.errors import LeastwiseError, require_choice, require_count, require_switch

# These cells are missing by default. "None" is not among them, because it is a common level.
MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")


MissingWords: TypeAlias = str | float | Sequence[str | float]


@dataclass(frozen=True)
class ReadOptions:
    """These are the checked options of `lw.read`, which describes each. None means "guess"."""

    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: MissingWords | Mapping[str, MissingWords] | None = None
    skip: int | None = None
    lines: tuple[int, int | None] | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    keep_totals: bool = False
    fill: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and not (
            isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        ):
            raise LeastwiseError(f"separator must be one plain character, not {mark!r}.")
        # An iterator is refused because the words are needed more than once.
        given = self.missing.values() if isinstance(self.missing, Mapping) else [self.missing]
        if any(isinstance(words, Iterator | Mapping) for words in given):
            raise LeastwiseError(
                "missing must be a word, a number, a list of them, or a dict of those by column."
            )
        require_switch("fill", self.fill)
        require_choice("decimal", self.decimal, (None, ".", ","))
        require_choice("header", self.header, (None, True, False))
        if self.skip is not None:
            require_count("skip", self.skip)
        if self.lines is not None:
            self._check_lines(self.lines)
        if self.names is not None and not _is_list_of_names(self.names):
            raise LeastwiseError(f"names must be a list of column names, not {self.names!r}.")
        if self.date_format is not None and not re.search("%-?[yYFDsxc]", str(self.date_format)):
            raise LeastwiseError(
                "date_format must be as for strftime and have a year, as in %d/%m/%Y."
            )
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise LeastwiseError(f"There is no encoding {self.encoding!r}.") from None

    @property
    def first_line(self) -> int:
        return self.lines[0] if self.lines else (self.skip or 0) + 1

    @property
    def last_line(self) -> int | None:
        return self.lines[1] if self.lines else None

    @property
    def given_words(self) -> list[str]:
        """Return the words that the user gave as missing, for whichever column."""
        lists = self.missing.values() if isinstance(self.missing, Mapping) else [self.missing]
        return [word for each in lists for word in _as_words(each)]

    @property
    def takes_all_as_data(self) -> bool:
        """Return whether the user gave `missing=""`, so that no word or code means missing."""
        return self.missing is not None and not any(self.given_words)

    @property
    def missing_words(self) -> list[str]:
        """Return the default words and the user's. An empty cell is always missing."""
        return [""] if self.takes_all_as_data else [*MISSING_WORDS, *self.given_words]

    def names_column(self, name: str) -> bool:
        """Return whether `missing` is a dict with an entry for this column."""
        return isinstance(self.missing, Mapping) and self.for_column(name).missing is not None

    def for_column(self, name: str) -> "ReadOptions":
        """Return the options with only this column's missing words. The name's case may differ."""
        if not isinstance(self.missing, Mapping):
            return self
        by_folded = {str(key).casefold(): words for key, words in self.missing.items()}
        return replace(self, missing=self.missing.get(name, by_folded.get(name.casefold())))

    def _check_lines(self, lines: object) -> None:
        if not (isinstance(lines, tuple | list) and len(lines) == 2 and self.skip is None):
            raise LeastwiseError("lines must be a pair (first, last), and takes the place of skip.")
        require_count("The first of lines", lines[0], 1)
        if lines[1] is not None:
            require_count("The last of lines", lines[1], lines[0])


def _is_list_of_names(names: object) -> bool:
    return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)


def _as_words(given: object) -> list[str]:
    """Return None, one word or number, or a collection of them, as a list of strings."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [str(given)]
    return list(map(str, given))
