"""What a user can say outright about a file, in place of having it worked out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError, require_choice, require_count

# "None" is not among them: it is a common level.
MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")


@dataclass(frozen=True)
class ReadOptions:
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: str | float | Sequence[str | float] | None = None
    skip: int | None = None
    lines: tuple[int, int | None] | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    keep_totals: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and not (
            isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        ):
            raise LeastwiseError(f"separator must be one plain character, not {mark!r}.")
        if isinstance(self.missing, Iterator):
            raise LeastwiseError("missing must be a word, a number or a list of them.")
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
    def missing_words(self) -> list[str]:
        """Words given outright replace the usual ones. An empty cell is always missing."""
        if self.missing is None:
            return list(MISSING_WORDS)
        if isinstance(self.missing, str) or not isinstance(self.missing, Iterable):
            return ["", str(self.missing)]
        return ["", *map(str, self.missing)]

    def _check_lines(self, lines: object) -> None:
        if not (isinstance(lines, tuple | list) and len(lines) == 2 and self.skip is None):
            raise LeastwiseError("lines must be a pair (first, last), and takes the place of skip.")
        require_count("The first of lines", lines[0], 1)
        if lines[1] is not None:
            require_count("The last of lines", lines[1], lines[0])


def _is_list_of_names(names: object) -> bool:
    return isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
