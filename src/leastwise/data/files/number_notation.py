"""This module parses numbers with decimal commas, thousands, currencies, per cents and brackets."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.data.sources.source import StrayCellError
from leastwise.data.sources.spelling import CURRENCY, GAPS
from leastwise.support.errors import LeastwiseError, scan_with

# This matches a number such as 1,037 or 1.037, whose mark could be decimal or could group
# thousands. A leading zero, or any other number of digits after the mark, would settle it.
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9eE.,]*$"


def _thousands_separators(mark: str) -> str:
    return GAPS + ("," if mark == "." else ".")


def _number_pattern(mark: str) -> str:
    """Return a regular expression for a number whose decimal mark is `mark`."""
    grouped = rf"|[1-9][0-9]{{0,2}}(?:[{_thousands_separators(mark)}][0-9]{{3}})+"
    mantissa = rf"(?:[0-9]+{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+|[Ii]nf"
    return rf"^[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?$"


def decimal_mark(cells: Sequence[str], separator: str) -> str | None:
    """Return the decimal mark that these cells show, or None if they leave it in doubt.

    Each cell that is a valid number with only one of the two marks votes for that mark. About 100
    cells are examined.
    """
    marked = [cell for cell in cells if "." in cell or "," in cell]
    marked = [
        re.sub(rf"{CURRENCY}|[%()−]", "", x).strip() for x in marked[:: len(marked) // 100 + 1]
    ]
    points, commas = (set(filter(re.compile(_number_pattern(mark)).match, marked)) for mark in ".,")
    votes = Counter(
        "." if cell in points else "," for cell in marked if (cell in points) != (cell in commas)
    )
    if not votes:
        # In a comma-separated file, 1.125 is taken for a decimal. 1.020 stays in doubt, since a
        # decimal would seldom be written with a final zero.
        is_plain = not any("," in x or x.endswith("0") for x in points)
        return "." if separator == "," and points and is_plain else None
    mark, count = votes.most_common(1)[0]
    # One mistyped 2,5 must not turn a column of 1.250s into thousands.
    at_stake = sum(1 for cell in marked if mark not in cell and re.match(AMBIGUOUS, cell))
    return mark if count >= min(3, at_stake / 3) else None


def unit_of(cells: Sequence[str]) -> str:
    """Return "%" if most cells have that sign, or else their commonest currency sign, or ""."""
    text = "".join(cells)
    if 2 * text.count("%") > len(cells):
        return "%"
    signs = Counter(re.findall(CURRENCY, text)).most_common(1)
    return signs[0][0] if signs else ""


@dataclass
class Notation:
    """A notation records how one file writes its numbers, as far as the current pass has found."""

    separator: str
    mark: str | None  # the decimal mark, once some cells have proved it

    def parse(
        self, cells: pl.Series, unit: str, has_wholes: bool, name: str, place: Callable[[int], str]
    ) -> pl.Series:
        """Return the cells as floats, with null for any that is not a number in this `unit`.

        If the decimal mark is still unknown, it is learned from these cells, and a cell that stays
        ambiguous is an error. `has_wholes` says that the column began with some whole numbers.
        `name` and `place` are for messages.
        """
        if self.mark is None and len(marked := cells.filter(cells.str.contains("[.,]"))):
            is_unclear = marked.str.contains(AMBIGUOUS)
            sample = [*marked.filter(~is_unclear).head(50), *marked.filter(is_unclear).head(49)]
            self.mark = decimal_mark(sample, self.separator)
            may_group = self.separator == ";" or _points_may_group(cells, has_wholes)
            doubtful = cells.str.contains(AMBIGUOUS) & (cells.str.contains(",") | may_group)
            if self.mark is None and doubtful.any():
                row = doubtful.arg_true()[0]
                raise ambiguous_number(name, cells[row], place(row))
            if self.mark is None and is_unclear.any():
                self.mark = "."  # these cells are read as decimals, so all later ones must be
        values = _parsed(cells, self.mark or ".", unit)
        if (
            self.mark == ","
            and (clash := values.is_null() & cells.str.contains(r"^-?\d*\.\d+$")).any()
        ):
            row = clash.arg_true()[0]
            raise StrayCellError(
                f"In column '{name}', {place(row)} holds '{cells[row]}', but "
                f"the decimal mark is a comma. Correct it, or give {scan_with(decimal='.')}.",
                name,
            )
        return values


def ambiguous_number(name: str, cell: str, place: str) -> LeastwiseError:
    return LeastwiseError(
        f"In column '{name}', '{cell}' on {place} is ambiguous: it could mean "
        f"{cell.replace(',', '').replace('.', '')} or {cell.replace(',', '.')}. "
        f"Give the decimal mark: {scan_with(decimal='.')} or {scan_with(decimal=',')}."
    )


def _points_may_group(cells: pl.Series, has_wholes: bool) -> bool:
    """Return whether the point in cells such as 1.020 could be separating thousands.

    It cannot in a column with no whole numbers. Beside whole numbers it can if those are larger, as
    980 is beside 1.020, or if a cell ends in 0. So 1.414 beside 1 and 2 is a decimal.
    """
    bare = cells.str.extract(r"([\d.,]+)")
    wholes = bare.cast(pl.Int64, strict=False).drop_nulls()
    pointed = bare.filter(bare.str.contains(AMBIGUOUS))
    if not len(wholes) or not len(pointed):
        return has_wholes
    wholes_are_larger = (pointed.cast(pl.Float64, strict=False) < wholes.median()).all()
    return wholes_are_larger or (pointed.str.ends_with("0").any() and (wholes != 0).any())


def _parsed(cells: pl.Series, mark: str, unit: str) -> pl.Series:
    """Return the cells as floats, or null, given the decimal mark. (5) is −5, and 12% is 0.12."""
    if mark == "." and unit != "%":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    bare = cells.str.replace(rf"\s?[{unit}]\s?", "") if unit else cells
    bare = bare.str.replace(r"^\(\s*(.*?)\s*\)$", "-$1").str.replace_all("−", "-", literal=True)
    is_valid = bare.str.contains(_number_pattern(mark))
    digits = bare.str.replace_all(f"[{_thousands_separators(mark)}]", "").str.replace(",", ".")
    if unit == "%":
        digits = digits + "e-2"
        # Among percentages, a bare 12 could mean 12 or 0.12, so only 0 may lack the sign.
        is_valid = is_valid & cells.str.contains("%|^0$")
    return digits.cast(pl.Float64, strict=False).set(~is_valid.fill_null(False), None)
