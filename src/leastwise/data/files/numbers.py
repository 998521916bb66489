"""Numbers as people write them: decimal commas, thousands separators, currency signs."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import polars as pl

_CURRENCY = "[$€£¥₹]"
_GAPS = "'’ \u00a0\u202f\u2009"
_ANY_NUMBER = re.compile(
    rf"[-+−]?{_CURRENCY}? ?[-+−]?(\d[\d.,{_GAPS}]*|[.,]\d+|[Ii]nf)([eE][-+−]?\d+)?\s?{_CURRENCY}?"
)
# Either mark could be grouping thousands here. A leading zero or another length would settle it.
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9eE.,]*$"


def looks_numeric(cell: str) -> bool:
    return _ANY_NUMBER.fullmatch(cell) is not None


def _pattern(mark: str) -> str:
    groupers = _GAPS + ("," if mark == "." else ".")
    grouped = rf"|[1-9][0-9]{{0,2}}(?:[{groupers}][0-9]{{3}})+"
    mantissa = rf"(?:[0-9]+{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+|[Ii]nf"
    return rf"^[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?$"


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most of the cells prove, if any does."""
    patterns = {mark: re.compile(_pattern(mark)) for mark in ".,"}
    votes = Counter[str]()
    for cell in cells:
        bare = re.sub(_CURRENCY, "", cell).strip().replace("−", "-")
        fitting = [mark for mark, pattern in patterns.items() if pattern.match(bare)]
        votes.update(fitting if len(fitting) == 1 else [])
    return votes.most_common(1)[0][0] if votes else None


def currency_of(cells: Iterable[str]) -> str:
    signs = Counter(re.findall(_CURRENCY, "".join(cells)))
    return signs.most_common(1)[0][0] if signs else ""


@dataclass(frozen=True)
class Spelling:
    mark: str
    currency: str = ""  # one sign for a column: amounts in another are not comparable

    def parse(self, cells: pl.Series) -> pl.Series:
        """Floats, and null where a cell is not a number in this spelling."""
        if (
            self.mark == "."
            and (plain := cells.cast(pl.Float64, strict=False)).null_count() == cells.null_count()
        ):
            return plain
        bare = cells.str.replace_all("−", "-", literal=True)
        if self.currency:
            bare = bare.str.replace(rf"\s?[{self.currency}]\s?", "")
        valid = bare.str.contains(_pattern(self.mark))
        digits = bare.str.replace_all(
            f"[{_GAPS}{',' if self.mark == '.' else '.'}]", ""
        ).str.replace(",", ".")
        return digits.cast(pl.Float64, strict=False).set(~valid.fill_null(True), None)
