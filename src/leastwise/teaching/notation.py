"""A worksheet's formulas, written once in a little LaTeX and shown either typeset or as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.support.arrays import Matrix
from leastwise.support.display.escape import as_markdown
from leastwise.support.display.number_formats import format_number, format_numbers
from leastwise.support.display.prose import wrapped

DIGITS = 6  # significant digits of every number in a worksheet
# A matrix with more rows or columns than these, or a longer list, is abbreviated with dots.
_MOST_ROWS = 8
_MOST_COLUMNS = 6
_WIDEST_EQUATION = 78  # with its indent, an equation this long fills a line of 80 characters
_FRACTION = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}")
# The plain text that stands for each piece of LaTeX.
_SYMBOLS = {
    r"\sum ": "Σ",
    r"\bar x": "x̄",
    r"\bar y": "ȳ",
    r"\hat y": "ŷ",
    r"^\top ": "ᵀ",
    "^{-1}": "⁻¹",
    "^2": "²",
    "^*": "*",
    r"\times": "×",
    r"\pm": "±",
    r"\left": "",
    r"\right": "",
    r"\,": " ",
    "_0": "₀",
    "_1": "₁",
    "_j": "ⱼ",
    r"\ldots": "...",
}


class Heading(str):
    """The title of a section, which holds the lines up to the next heading."""


@dataclass(frozen=True)
class Prose:
    """A paragraph of a worksheet."""

    words: str

    def text(self) -> str:
        return wrapped(self.words, "  ", "  ")

    def markdown(self) -> str:
        return as_markdown(self.words)


@dataclass(frozen=True)
class Equation:
    """A chain of equalities in LaTeX, such as `a = b = c`.

    The LaTeX is not escaped, so it may hold only numbers and fixed symbols, never a user's text.
    """

    latex: str

    def text(self) -> str:
        """Return the equation as plain text. A long one gets a line for each equals sign."""
        plain = re.sub(r"\\mathrm\{(.*?)\}|_\{(.*?)\}", lambda m: m[1] or m[2], self.latex)
        for latex, symbol in _SYMBOLS.items():
            plain = plain.replace(latex, symbol)
        while "{" in plain:  # each round rewrites the innermost roots and fractions
            plain = re.sub(r"\\sqrt\{([^{}]*)\}", lambda m: f"√{_enclosed(m[1])}", plain)
            plain = _FRACTION.sub(lambda m: f"{_enclosed(m[1])} / {_enclosed(m[2])}", plain)
        first, *steps = plain.split(" = ")
        if not steps or len(plain) <= _WIDEST_EQUATION:
            return f"  {plain}"
        next_line = f"\n  {' ' * len(first)} = "
        return f"  {first} = {next_line.join(steps)}"

    def markdown(self) -> str:
        """Return the equation as display mathematics, with 1e-05 written as a power of ten."""
        typeset = re.sub(r"(\d)e\+?(-?)0*(\d+)", r"\1 \\times 10^{\2\3}", self.latex)
        return f"$${typeset}$$"


@dataclass(frozen=True)
class Array:
    """A named matrix, abbreviated if it is long or wide."""

    name: Equation
    values: Matrix

    def text(self) -> str:
        cells = self._cells(("⋮", "…"))
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        rows = ["    [ " + "  ".join(map(str.rjust, row, widths)) + " ]" for row in cells]
        return "\n".join([f"{self.name.text()} =", *rows])

    def markdown(self) -> str:
        body = r" \\ ".join(" & ".join(row) for row in self._cells((r"\vdots", r"\cdots")))
        return Equation(rf"{self.name.latex} = \begin{{bmatrix}} {body} \end{{bmatrix}}").markdown()

    def _cells(self, dots: tuple[str, str]) -> list[list[str]]:
        """Return the text of each cell. The two `dots` stand for omitted rows and columns."""
        row_dots, column_dots = dots
        matrix = self.values.reshape(len(self.values), -1)
        rows = _shown_positions(len(matrix), _MOST_ROWS)
        columns = _shown_positions(matrix.shape[1], _MOST_COLUMNS)
        numbers = matrix[[i for i in rows if i is not None]]
        texts = {j: iter(format_numbers(numbers[:, j], DIGITS)) for j in columns if j is not None}
        cells = []
        for i in rows:
            if i is None:
                cells.append([row_dots] * len(columns))
            else:
                cells.append([column_dots if j is None else next(texts[j]) for j in columns])
        return cells


Line = Prose | Equation | Array


def number(value: float) -> str:
    return format_number(value, DIGITS, "NaN")


def operand(value: float) -> str:
    """Write a number that follows an operator or is raised to a power.

    It gets parentheses if it is negative or has an exponent.
    """
    text = number(value)
    return f"({text})" if value < 0 or "e" in text else text


def as_row(values: Sequence[float] | Matrix) -> str:
    """Write numbers as a list with commas, abbreviated if it is long."""
    positions = _shown_positions(len(values), _MOST_COLUMNS)
    return ", ".join(r"\ldots" if i is None else number(values[i]) for i in positions)


def _shown_positions(count: int, most: int) -> list[int | None]:
    """Return which of `count` items to show: all, or the first few, None for dots, and the last."""
    return [*range(count)] if count <= most else [*range(most - 3), None, count - 1]


def _enclosed(text: str) -> str:
    """Put an expression in parentheses if it has several parts that are not already inside some."""
    return f"({text})" if " " in re.sub(r"\([^()]*\)", "", text) else text
