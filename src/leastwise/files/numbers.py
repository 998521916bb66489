"""Numbers as people write them: decimal commas, thousands separators, currency signs."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.source import StrayCellError
from leastwise.sources.spelling import CURRENCY, GAPS

# Either mark could be grouping thousands here. A leading zero or another length would settle it.
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9eE.,]*$"


def _groupers(mark: str) -> str:
    return GAPS + ("," if mark == "." else ".")


def _pattern(mark: str) -> str:
    grouped = rf"|[1-9][0-9]{{0,2}}(?:[{_groupers(mark)}][0-9]{{3}})+"
    mantissa = rf"(?:[0-9]+{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+|[Ii]nf"
    return rf"^[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?$"


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most of the cells prove, if any does."""
    patterns = {mark: re.compile(_pattern(mark)) for mark in ".,"}
    votes = Counter[str]()
    for cell in cells:
        bare = re.sub(CURRENCY, "", cell).strip().replace("−", "-")
        fitting = [mark for mark, pattern in patterns.items() if pattern.match(bare)]
        votes.update(fitting if len(fitting) == 1 else [])
    if not votes:
        return None
    mark, count = votes.most_common(1)[0]
    # One mistyped 2,5 must not turn a column of 1.250s into thousands.
    at_stake = sum(1 for cell in cells if mark not in cell and re.match(AMBIGUOUS, cell))
    return mark if count >= min(3, at_stake / 3) else None


def currency_of(cells: Iterable[str]) -> str:
    signs = Counter(re.findall(CURRENCY, "".join(cells)))
    return signs.most_common(1)[0][0] if signs else ""


@dataclass
class Notation:
    """How one file writes its numbers, as far as one reading of it has found."""

    separator: str | None
    mark: str | None  # the decimal mark, once some cells have proved it

    @property
    def takes_points_at_face_value(self) -> bool:
        return self.mark == "." or (self.mark is None and self.separator != ";")

    def see_floats(self, values: pl.Series, name: str, place: Callable[[int], str]) -> None:
        """Once a point has been taken for the mark, it is the mark."""
        if self.mark != "." and (fractions := values % 1 > 0).any():
            if self.mark == ",":
                raise _clash(values, fractions, name, place)
            self.mark = "."

    def parse(
        self, cells: pl.Series, currency: str, name: str, place: Callable[[int], str]
    ) -> pl.Series:
        """Floats, and null where a cell is no number. Amounts in another currency are none."""
        if self.mark is None:
            marked = cells.filter(cells.str.contains("[.,]"))
            is_unclear = marked.str.contains(AMBIGUOUS)
            self.mark = decimal_mark(
                [*marked.filter(~is_unclear).head(300), *marked.filter(is_unclear).head(300)]
            )
        if self.mark is None:
            self._refuse_ambiguous(cells, name, place)
        values = _parsed(cells, self.mark or ".", currency)
        if self.mark is None:
            self.see_floats(values, name, place)
        elif self.mark == "," and values.null_count() > cells.null_count():
            with_point = values.is_null() & cells.cast(pl.Float64, strict=False).is_not_null()
            if with_point.any():
                raise _clash(cells, with_point, name, place)
        return values

    def _refuse_ambiguous(self, cells: pl.Series, name: str, place: Callable[[int], str]) -> None:
        doubtful = cells.str.contains(AMBIGUOUS)
        if self.takes_points_at_face_value:
            doubtful &= cells.str.contains(",", literal=True)
        if doubtful.any():
            row = doubtful.arg_true()[0]
            cell = cells[row]
            raise LeastwiseError(
                f"In column '{name}', '{cell}' on {place(row)} is ambiguous: it could mean "
                f"{cell.replace(',', '').replace('.', '')} or {cell.replace(',', '.')}. "
                'Give the decimal mark, as in leastwise.read(path, decimal=",") or --decimal.'
            )


def _parsed(cells: pl.Series, mark: str, currency: str) -> pl.Series:
    if mark == ".":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    bare = cells.str.replace_all("−", "-", literal=True)
    if currency:
        bare = bare.str.replace(rf"\s?[{currency}]\s?", "")
    is_valid = bare.str.contains(_pattern(mark)).fill_null(False)
    digits = bare.str.replace_all(f"[{_groupers(mark)}]", "").str.replace(",", ".")
    return digits.cast(pl.Float64, strict=False).set(~is_valid, None)


def _clash(
    cells: pl.Series, has_point: pl.Series, name: str, place: Callable[[int], str]
) -> StrayCellError:
    row = has_point.arg_true()[0]
    message = f"In column '{name}', {place(row)} holds '{cells[row]}'"
    return StrayCellError(f"{message}, but the file's decimal mark is a comma.", name)
