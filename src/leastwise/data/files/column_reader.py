"""This module converts the cells of one column of text to the type that its format says."""

import datetime as dt
import unicodedata
from dataclasses import replace

import polars as pl

from leastwise.data.files import dates
from leastwise.data.files.column_format import TRUTH, ColumnFormat, Place
from leastwise.data.files.number_notation import Notation
from leastwise.data.sources.columns import number_label
from leastwise.data.sources.convert import categories_of, private_categories
from leastwise.data.sources.source import StrayCellError
from leastwise.data.sources.times import NO_ONE_ZONE
from leastwise.support import limits
from leastwise.support.errors import scan_with


class ColumnReader:
    """A reader converts one column of one file, block after block.

    All readers of a file share its `notation`. All readers of a pass share `spellings`, which has
    the spellings met so far in each column of numeric codes.
    """

    def __init__(
        self, form: ColumnFormat, notation: Notation, spellings: dict[str, pl.Series]
    ) -> None:
        self.form, self.notation, self._spellings = form, notation, spellings
        self._has_clean_levels = form.contents == "text"

    def quick_type(self) -> pl.DataType:
        """Return the type for the CSV parser to try, which is a number if plain cells allow.

        Text is parsed as categories, so that `read` need only check its levels, until some level
        has needed cleaning.
        """
        form = self.form
        is_plain = not (form.as_text or form.as_codes or form.unit or form.declared)
        if form.contents == "numbers" and is_plain:
            return pl.Float64() if self.notation.mark == "." else pl.Int64()
        return private_categories() if self._has_clean_levels else pl.String()

    def read(self, cells: pl.Series, place: Place) -> pl.Series:
        """Return the cells as the column's type, or raise `StrayCellError` if one does not fit.

        `cells` may be raw text, or the numbers or categories that the parser has already made.
        """
        form = self.form
        if cells.dtype.is_numeric():
            return form.without_missing_codes(cells.cast(pl.Float64))
        if isinstance(cells.dtype, pl.Categorical):
            levels = categories_of(cells)
            if len(levels) <= limits.MODEL_COLUMNS and all(map(self._is_clean, levels)):
                return cells
            self._has_clean_levels = False
        cells = form.cleaned(cells.cast(pl.String))
        if form.na_is == "unclear" and (is_na := cells == "NA").any():
            raise StrayCellError(
                f"In column '{form.name}', NA on {place(is_na.arg_true()[0])} could be a code like "
                f"the others, or missing. Give {scan_with(missing='NA')} if it is missing, and "
                f"{scan_with(missing='')} if it is a code."
            )
        if form.contents == "numbers":
            values = self.notation.parse(cells, form.unit, form.has_wholes, form.name, place)
            known = form.without_missing_codes(values)
            cells = cells.set(known.is_null() & values.is_not_null(), None)
            values = known
            if form.as_text:
                return _spelled_plainly(cells, values)
        elif form.as_text or form.contents == "text":
            return cells
        elif form.contents == "dates":
            values = self._dates(cells, place)
        elif form.contents == "truth values":
            values = cells.replace_strict(TRUTH, default=None, return_dtype=pl.Boolean)
        else:  # every cell of the column is missing
            return cells.cast(pl.Float64)
        if values.null_count() > cells.null_count():
            raise form.stray(cells, values.is_null() & cells.is_not_null(), place)
        if form.declared:
            return self._long_numbers(cells)
        if form.as_codes and form.contents == "numbers":
            self._require_one_spelling(cells, place)
        return values

    def _long_numbers(self, cells: pl.Series) -> pl.Series:
        """Return the cells as 128-bit integers, since they have more digits than a float holds."""
        name = self.form.name
        values = cells.cast(pl.Int128, strict=False)
        if values.null_count() > cells.null_count():
            message = f"Column '{name}' starts with long whole numbers, and then has others."
            raise StrayCellError(message, name, replace(self.form, declared=None))
        return values

    def _is_clean(self, level: str) -> bool:
        """Return whether a level is sure to need no cleaning, and does not mean missing."""
        is_plain = level.isascii() or unicodedata.is_normalized("NFKC", level)
        return is_plain and level == level.strip() and level not in self.form.options.missing_words

    def _require_one_spelling(self, cells: pl.Series, place: Place) -> None:
        """Raise if two codes are the same number, so that the column is read again as text.

        `1.1` and `1.10` are different codes, but `1` and `1.0` are taken to be the same.
        """
        form, name = self.form, self.form.name
        new = cells.unique().drop_nulls().str.replace(r"[.,]0{1,2}$", "").alias("")
        met = self._spellings[name] = pl.concat([self._spellings.get(name, new), new]).unique()
        if self.notation.parse(met, form.unit, False, name, place).n_unique() < len(met):
            why = f"Column '{name}' writes one number in two ways, so factor() takes it for text."
            raise StrayCellError(why, name, replace(form, as_text=True, why_text=why))

    def _dates(self, cells: pl.Series, place: Place) -> pl.Series:
        """Return the cells as dates or instants, with null where one does not parse.

        Raise if a date is ambiguous: if another format that fits would give another date, or if a
        two-digit year would lie more than ten years ahead.
        """
        form, name = self.form, self.form.name
        first, *others = form.date_formats or ["%Y-%m-%d"]
        values = dates.parse_dates(cells, first, form.time_unit)

        def refuse(is_unclear: pl.Series, remedy: str) -> None:
            if is_unclear.any():
                row = is_unclear.arg_true()[0]
                found = f"In column '{name}', the date '{cells[row]}' on {place(row)}"
                raise StrayCellError(f"{found} is ambiguous. {remedy}", name)

        for other in others:
            choices = [scan_with(date_format=x.replace("%.f", "")) for x in (first, other)]
            refuse(
                values != dates.parse_dates(cells, other, form.time_unit),
                f"Give {' or '.join(choices)}.",
            )
        if "%y" in first and first != form.options.date_format:
            option = scan_with(date_format=first)
            remedy = f"Write the years in full or, for 1969 to 2068, give {option}."
            refuse(values.dt.year() > dt.date.today().year + 10, remedy)
        if not (form.zone and isinstance(values.dtype, pl.Datetime)):
            return values
        if form.zone != NO_ONE_ZONE and dates.zone_of(cells) not in (None, form.zone):
            message = f"In column '{name}', the offset from UTC changes."
            raise StrayCellError(message, name, replace(form, zone=NO_ONE_ZONE))
        return values.dt.replace_time_zone("UTC").dt.convert_time_zone(form.zone)


def _spelled_plainly(cells: pl.Series, values: pl.Series) -> pl.Series:
    """Return a numeric column as text, with its numbers written plainly, such as `2,5` as `2.5`.

    Only the stray cells then fail to look like numbers. `values` has the cells as parsed, with null
    for the strays.
    """
    pointed = cells.str.replace(",", ".", literal=True)
    is_plain = pointed.cast(pl.Float64, strict=False).eq_missing(values) & values.is_not_null()
    odd = values.filter(~is_plain).unique().drop_nulls()
    labels = pl.Series(list(map(number_label, odd)), dtype=pl.String)
    respelled = values.replace_strict(odd, labels, default=None, return_dtype=pl.String)
    return pointed.zip_with(is_plain, respelled.fill_null(cells))
