"""Numbers as people write them: decimal commas, thousands, currencies, per cents and brackets."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from leastwise.data.sources.source import StrayCellError
from leastwise.data.sources.spelling import CURRENCY, GAPS
from leastwise.support.errors import LeastwiseError, scan_with

# Either mark could be grouping thousands here. A leading zero or another length would settle it.
AMBIGUOUS = r"^[^0-9.,]*[1-9][0-9]{0,2}[.,][0-9]{3}[^0-9eE.,]*$"


def _groupers(mark: str) -> str:
    return GAPS + ("," if mark == "." else ".")


def _pattern(mark: str) -> str:
    grouped = rf"|[1-9][0-9]{{0,2}}(?:[{_groupers(mark)}][0-9]{{3}})+"
    mantissa = rf"(?:[0-9]+{grouped})(?:[{mark}][0-9]*)?|[{mark}][0-9]+|[Ii]nf"
    return rf"^[-+]?(?:{mantissa})(?:[eE][-+]?[0-9]+)?$"


def decimal_mark(cells: Sequence[str], separator: str) -> str | None:
    """The mark that most of the cells prove, if any does."""
    marked = [cell for cell in cells if "." in cell or "," in cell]
    marked = [
        re.sub(rf"{CURRENCY}|[%()−]", "", x).strip() for x in marked[:: len(marked) // 100 + 1]
    ]
    points, commas = (set(filter(re.compile(_pattern(mark)).match, marked)) for mark in ".,")
    votes = Counter(
        "." if cell in points else "," for cell in marked if (cell in points) != (cell in commas)
    )
    if not votes:  # where commas part the cells, 1.125 is no thousand, though 1.020 may be
        is_plain = not any("," in x or x.endswith("0") for x in points)
        return "." if separator == "," and points and is_plain else None
    mark, count = votes.most_common(1)[0]
    # One mistyped 2,5 must not turn a column of 1.250s into thousands.
    at_stake = sum(1 for cell in marked if mark not in cell and re.match(AMBIGUOUS, cell))
    return mark if count >= min(3, at_stake / 3) else None


def unit_of(cells: Sequence[str]) -> str:
    signs = Counter(re.findall(CURRENCY, text := "".join(cells))).most_common(1)
    return "%" if 2 * text.count("%") > len(cells) else signs[0][0] if signs else ""


@dataclass
class Notation:
    """How one file writes its numbers, as far as one reading of it has found."""

    separator: str
    mark: str | None  # the decimal mark, once some cells have proved it

    def parse(
        self, cells: pl.Series, unit: str, has_wholes: bool, name: str, place: Callable[[int], str]
    ) -> pl.Series:
        """Floats, and null where a cell is no number. Amounts in another unit are none."""
        if self.mark is None and len(marked := cells.filter(cells.str.contains("[.,]"))):
            is_unclear = marked.str.contains(AMBIGUOUS)
            sample = [*marked.filter(~is_unclear).head(50), *marked.filter(is_unclear).head(49)]
            self.mark = decimal_mark(sample, self.separator)
            may_group = self.separator == ";" or _points_may_group(cells, has_wholes)
            doubtful = cells.str.contains(AMBIGUOUS) & (cells.str.contains(",") | may_group)
            if self.mark is None and doubtful.any():
                cell = cells[row := doubtful.arg_true()[0]]
                raise ambiguous_number(name, cell, place(row))
            self.mark = self.mark or ("." if is_unclear.any() else None)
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
    """Three decimals throughout are decimals, and so is 1.414 beside 2. 1.020 beside 980 is not."""
    bare = cells.str.extract(r"([\d.,]+)")
    wholes, pointed = (
        bare.cast(pl.Int64, strict=False).drop_nulls(),
        bare.filter(bare.str.contains(AMBIGUOUS)),
    )
    if not len(wholes) or not len(pointed):
        return has_wholes
    are_larger = (pointed.cast(pl.Float64, strict=False) < wholes.median()).all()
    return are_larger or (pointed.str.ends_with("0").any() and (wholes != 0).any())


def _parsed(cells: pl.Series, mark: str, unit: str) -> pl.Series:
    if mark == "." and unit != "%":
        plain = cells.cast(pl.Float64, strict=False)
        if plain.null_count() == cells.null_count():
            return plain
    bare = cells.str.replace(rf"\s?[{unit}]\s?", "") if unit else cells
    bare = bare.str.replace(r"^\(\s*(.*?)\s*\)$", "-$1").str.replace_all("−", "-", literal=True)
    is_valid = bare.str.contains(_pattern(mark))
    digits = bare.str.replace_all(f"[{_groupers(mark)}]", "").str.replace(",", ".")
    if unit == "%":  # beside 12%, a bare 12 could be either
        digits, is_valid = digits + "e-2", is_valid & cells.str.contains("%|^0$")
    return digits.cast(pl.Float64, strict=False).set(~is_valid.fill_null(False), None)
