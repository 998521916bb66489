"""What a user can say outright about a file, in place of having it worked out."""

from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.errors import LeastwiseError, require_choice, require_count

# "None" is not among them: it is a common level.
MISSING_WORDS = ("", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", ".")


@dataclass(frozen=True)
class ReadOptions:
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    missing: str | Sequence[str] | None = None
    skip: int | None = None
    sheet: str | int | None = None
    date_format: str | None = None
    keep_totals: bool = False

    def __post_init__(self) -> None:
        mark = self.separator
        if mark is not None and not (
            isinstance(mark, str) and len(mark.encode()) == 1 and mark not in '"\r\n'
        ):
            raise LeastwiseError(f"separator must be one plain character, not {mark!r}.")
        require_choice("decimal", self.decimal, (None, ".", ","))
        if self.skip is not None:
            require_count("skip", self.skip)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise LeastwiseError(f"There is no encoding {self.encoding!r}.") from None

    @property
    def missing_words(self) -> list[str]:
        """Words given outright replace the usual ones. An empty cell is always missing."""
        if self.missing is None:
            return list(MISSING_WORDS)
        is_several = isinstance(self.missing, list | tuple | set)
        return ["", *map(str, self.missing if is_several else [self.missing])]
