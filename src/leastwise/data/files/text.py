"""This module reads delimited text, or a worksheet written as such, as named and typed columns.

`TextTable` directs the steps. `layout` finds the table and its header, `blocks` yields the table's
rows, `column_reader` converts their cells, and `totals` watches for rows that sum others.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import polars as pl

from leastwise.data.files.blocks import Block, Blocks, Text
from leastwise.data.files.column_format import ColumnFormat, Place, Schema
from leastwise.data.files.column_reader import ColumnReader
from leastwise.data.files.delimited_rows import MisplacedRowError, parse
from leastwise.data.files.layout import find_layout
from leastwise.data.files.number_notation import Notation, decimal_mark
from leastwise.data.files.read_options import ReadOptions
from leastwise.data.files.separator import NO_SEPARATOR, separator_of
from leastwise.data.files.suggested_options import with_remedy
from leastwise.data.files.table_file import ReadPlan, TableFile
from leastwise.data.files.totals import TotalsWatch, is_total_level
from leastwise.data.sources.source import LABEL_COLUMN, require_distinct
from leastwise.data.sources.spelling import looks_numeric
from leastwise.data.sources.stream import Batch, reading
from leastwise.support.caching import cached_property
from leastwise.support.errors import LeastwiseError, scan_with, warn
from leastwise.support.threads import in_threads

_OPENING_SIZE = 2**16  # the characters at the top of a file that show its separator and quoting

# A line above the table may announce a code, as in "Missing values are coded as -999".
_MENTIONS_MISSING = re.compile(r"(?i)missing|no.?data|fill.?value|not available")
_NUMBER = r"-?\d+(?:\.\d+)?"
_CODE = re.compile(
    rf"(?i)(?<![\w.])(-\d+(?:\.\d+)?|9{{2,}}(?:\.[09]+)?)(?!\w|\.\d|%)"  # -1 or 999, anywhere
    rf"|(?:\b(?:as|by|coded?|with)|=)[ :\"']*({_NUMBER})(?!\w|\.\d|%)"  # "coded as 0"
    rf"|(?<![\w.])({_NUMBER})[\"' ]*(?:=|means|marks|indicates|denotes|represents)"  # "0 means"
)


class TextTable(TableFile):
    """This reads the table in a text. Opening it finds the separator, header and decimal mark."""

    def __init__(self, text: Text, options: ReadOptions, is_trial: bool = False) -> None:
        """Pass `is_trial` to test options before suggesting them. A trial suggests none itself."""
        self.name, self._text, self._options, self._is_trial = text.name, text, options, is_trial
        self._opening, _ = next(text.passages(options.first_line, _OPENING_SIZE), ("", 1))
        if "\0" in self._opening:
            raise LeastwiseError(
                f"{self.name} holds a NUL character, so it is not text, or not in a usual "
                f"encoding. Give that, as in {scan_with(encoding='utf-16-le')}."
            )
        count = options.last_line and options.last_line - options.first_line + 1
        lines = self._opening.split("\n")[:count]
        separator = options.separator or separator_of("\n".join(lines))
        with self._reading():
            self._find_table(Blocks(text, separator, options))
            if not options.separator and self._is_one_column(lines):
                self._find_table(Blocks(text, NO_SEPARATOR, options))
        layout = self.layout
        self.names = [name for name, _ in layout.columns if name != LABEL_COLUMN]
        # A sample of 200 numeric columns and 50 rows is enough to look for the decimal mark.
        numbers = [row[j] for j in layout.shape.numeric[:200] for row in layout.body[:50]]
        self.decimal = options.decimal or decimal_mark(numbers, self.blocks.separator)
        if layout.header:
            self.advice = (
                f"If the header is not {self.blocks.place(layout.header.line)}, give the lines "
                f"above it, as in {scan_with(skip=3)}, or give the separator."
            )
        else:
            self.advice = (
                f"{self.name} seems to have no header. If it has, give {scan_with(header=True)}, "
                f"or else name its columns, as in {scan_with(names=['x', 'y'])}."
            )

    def settled(self, schema: Schema) -> Schema:
        """Decide the formats from the first rows, and read on only for those still undecided."""
        found = dict(schema)
        positions = self._positions(schema)
        blocks = self.blocks.of_table(self.layout)
        with self._reading():
            for name, j in positions.items():
                first_cells = [row[j] for row in self.layout.body]
                found[name] = found[name].after_cells(first_cells, self._opening)
            while unsettled := {x: j for x, j in positions.items() if not found[x].is_settled}:
                if not (block := next(blocks, None)):
                    break
                frame = parse(block.parts, dict.fromkeys(unsettled.values(), pl.String()))
                for name, j in unsettled.items():
                    cells = frame[str(j)].str.strip_chars().drop_nulls().unique(maintain_order=True)
                    found[name] = found[name].after_cells(cells.to_list(), self._opening)
        return found

    def batches(self, plan: ReadPlan) -> Iterator[Batch]:
        """Yield a batch for each block of rows, and raise if some rows look like totals.

        Blocks are parsed in several threads. Their cells are then converted in order, because the
        readers learn from earlier blocks, and the first stray cell is the one to report.
        """
        separator = self.blocks.separator
        positions = self._positions(plan.schema)
        # The decimal mark of other files is not inherited if it is unusual with this separator.
        is_unusual = (plan.decimal, separator) in [(".", ";"), (",", ",")]
        inherited = None if is_unusual else plan.decimal
        notation = Notation(separator, self.decimal or inherited)
        readers = {
            name: ColumnReader(form, notation, plan.spellings) for name, form in plan.schema.items()
        }
        labels = {name: j for name, j in self.layout.columns if name == LABEL_COLUMN}
        # A column that has no name and begins empty is left out. If all the columns are wanted, it
        # is still parsed, in order to warn of any later value in it.
        unlisted: set[int] = set()
        if len(positions) >= len(self.names):
            unlisted = set(range(self.layout.width)).difference(j for _, j in self.layout.columns)
        senses_of_na = {form.na_is for form in plan.schema.values()}
        takes_any_as_data = any(form.options.takes_all_as_data for form in plan.schema.values())
        is_na_always_missing = senses_of_na == {"missing"} and not takes_any_as_data

        def parsed(block: Block) -> tuple[Block, dict[int, pl.Series]]:
            """Return the block and its cells by position, as numbers where they are plain."""
            parts = block.parts
            if "quoted" in senses_of_na:
                # The parser drops quotes, so a space is added to tell a quoted "NA" from a bare
                # one.
                parts = [replace(x, data=x.data.replace(b'"NA"', b'"NA "')) for x in parts]
            types = {positions[name]: reader.quick_type() for name, reader in readers.items()}
            types |= dict.fromkeys([*labels.values(), *unlisted], pl.String())
            may_have_na = is_na_always_missing and any(b"N" in rows.data for rows in parts)
            try:
                frame = parse(parts, types, "NA" if may_have_na else None)
            except pl.exceptions.ComputeError:  # some number is not written plainly
                as_text = {j: pl.String() for j, dtype in types.items() if dtype.is_numeric()}
                frame = parse(parts, types | as_text)
            return block, {j: frame[str(j)].rechunk() for j in types}

        def batch_of(block: Block, cells: dict[int, pl.Series]) -> Batch:
            """Convert the parsed cells of a block to the formats of their columns."""
            lines = block.lines  # `place` holds only these, so the block's text can be freed

            def place(row: int) -> str:
                return self.blocks.place(lines[row])

            for j in unlisted:
                _warn_if_filled(j, cells[j], place)
            columns = {x: cells[j].str.strip_chars() for x, j in labels.items()}
            columns |= {x: readers[x].read(cells[j], place) for x, j in positions.items()}
            return Batch(pl.DataFrame(columns), place, block.done)

        if plan.keeps_empty_rows:
            self._warn_of_labelled_units()
        watch = TotalsWatch()
        blocks = self.blocks.of_table(self.layout, plan.keeps_empty_rows)
        with self._reading():
            for block, cells in in_threads(parsed, blocks, uses_blas=False):
                batch = batch_of(block, cells)
                self._require_no_announced_code(batch, plan.schema)
                if not plan.keeps_totals and (line := watch.see(batch.frame, block)):
                    raise LeastwiseError(
                        f"The values on {self.blocks.place(line)} look like totals or averages of "
                        "others. Delete such rows or, if they are data or subset leaves them out, "
                        f"give {scan_with(keep_totals=True)}."
                    )
                yield batch
        for position, level in watch.doubtful_cells(block):
            self._require_no_total_level(plan, position, level)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Report failures to read, and add to a misplaced row's error an option that mends it."""
        try:
            with reading(self.name):
                yield
        except MisplacedRowError as error:
            if self._is_trial:
                raise
            raise with_remedy(error, self._text, self._options, self._rows_read_with) from None

    def _rows_read_with(self, options: ReadOptions) -> int:
        """Return how many rows of data other options would give, or 0 if they would fail."""
        try:
            with warnings.catch_warnings(action="ignore"):
                trial = TextTable(self._text, options, is_trial=True)
                return sum(len(block.lines) for block in trial.blocks.of_table(trial.layout))
        except LeastwiseError:
            return 0

    @cached_property
    def _announced_codes(self) -> dict[float, tuple[str, int]]:
        """Return the numbers that the lines above the table call missing, as `_codes_in` does."""
        above = (self.layout.header.line if self.layout.header else self.layout.start) - 1
        opening = next(self._text.passages(1, _OPENING_SIZE))[0] if above else ""
        return _codes_in(opening.split("\n")[:above])

    def _require_no_announced_code(self, batch: Batch, schema: Schema) -> None:
        """Raise if a column of numbers holds a code that the lines above the table call missing.

        A code that the user gave as missing has already become null, and so is not found.
        """
        if not self._announced_codes:
            return
        for name in schema:
            column, options = batch.frame[name], schema[name].options
            is_settled = options.takes_all_as_data or self._options.names_column(name)
            if column.dtype != pl.Float64 or is_settled:
                continue
            if (is_code := column.is_in(list(self._announced_codes))).any() and batch.place:
                row = is_code.arg_true()[0]
                code, line = self._announced_codes[column[row]]
                raise LeastwiseError(
                    f"In column '{name}', {batch.place(row)} holds {code}, which {self._text.unit} "
                    f"{line} calls missing. Give {scan_with(missing=code)} if it is, and "
                    f"{scan_with(missing={name: ''})} if it is a number."
                )

    def _require_no_total_level(self, plan: ReadPlan, position: int, level: str) -> None:
        """Raise if the rows with `level` in the column at `position` are totals of the others.

        This reads the table again, since that column may not have been among the plan's.
        """
        name = next((name for name, j in self.layout.columns if j == position), None)
        if name is None or self.names.count(name) != 1 or name in plan.chosen_by:
            return
        as_text = {name: ColumnFormat(name, self._options.for_column(name), "text", as_text=True)}
        again = replace(plan, schema={**plan.schema, **as_text}, keeps_totals=True)
        if is_total_level(level, (batch.frame for batch in self.batches(again)), name):
            raise LeastwiseError(
                f"In {self.name}, the rows in which {name} is '{level}' look like totals of the "
                "others. Leave them out with subset or, if they are data, give "
                f"{scan_with(keep_totals=True)}."
            )

    def _warn_of_labelled_units(self) -> None:
        """Warn of a row that was skipped as units, but starts with a label as data would.

        If such a row is data after all, every prediction is out by one row.
        """
        for row in self.layout.units:
            if row[0].strip("-=") and 0 not in self.layout.shape.numeric:
                warn(
                    f"The words on {self.blocks.place(row.line)} are taken for units, and get no "
                    "prediction. If that row is data, empty its cells that hold no number."
                )

    def _find_table(self, blocks: Blocks) -> None:
        """Set `blocks`, and find the `layout` from their first rows."""
        head = blocks.head()
        # R's write.table gives row labels no name in the header. Its files are recognised by
        # separators of white space, or by quotes around the first cell of a row.
        has_labels = blocks.separator in " \t" or f'\n"{head[-1].cells[0]}"' in self._opening
        self.blocks, self.layout = blocks, find_layout(head, blocks.options, self.name, has_labels)

    def _is_one_column(self, lines: list[str]) -> bool:
        """Return whether the guessed separator is really part of the text of a single column.

        That is so if one name stands above cells such as `New York` or `1,5`, or if a name of two
        words stands above single numbers.
        """
        shape, header, separator = self.layout.shape, self.layout.header, self.blocks.separator
        if (
            separator not in " ,"
            or len(lines) < 2
            or not lines[1]
            or lines[1][0] == '"'
            or lines[0][:1] == "#"
        ):
            return False
        if separator in lines[0].strip():
            return separator == " " and shape.width == 1
        has_names = header and len(header.cells) > 1 and shape.words(header)
        return not has_names and (separator == " " or looks_numeric(lines[1]))

    def _positions(self, schema: Schema) -> dict[str, int]:
        """Return the position in each row, from 0, of each of the schema's columns."""
        own = {name: self.own_name(name) or name for name in schema}
        positions = dict(self.layout.columns)
        require_distinct(self.names, list(own.values()), self.name)
        return {name: positions[own[name]] for name in schema}


def _warn_if_filled(position: int, cells: pl.Series, place: Place) -> None:
    if (is_filled := cells.str.strip_chars() != "").any():
        warn(
            f"Column {position + 1} has no name and begins empty, so it is left out, but "
            f"{place(is_filled.arg_true()[0])} has a value in it. To keep it, name it."
        )


def _codes_in(lines: Sequence[str]) -> dict[float, tuple[str, int]]:
    """Map each number that these lines call missing to its spelling and its line, from 1."""
    codes: dict[float, tuple[str, int]] = {}
    for number, line in enumerate(lines, 1):
        if _MENTIONS_MISSING.search(line):
            written = ("".join(groups) for groups in _CODE.findall(line))
            codes |= {float(text): (text, number) for text in written}
    return codes
