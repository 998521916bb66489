"""A worksheet's formulas, written once in a little LaTeX and shown either typeset or as text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from leastwise.support.arrays import Matrix
from leastwise.support.display.escape import as_markdown
from leastwise.support.display.number_formats import format_number, format_numbers
from leastwise.support.display.prose import wrapped

DIGITS = 6
_SHOWN_IN_FULL = 8
_FRACTION = re.compile(r"\\frac\{([^{}]*)\}\{([^{}]*)\}")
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
    """The title of the lines that follow."""


@dataclass(frozen=True)
class Prose:
    words: str

    def text(self) -> str:
        return wrapped(self.words, "  ", "  ")

    def markdown(self) -> str:
        return as_markdown(self.words)


@dataclass(frozen=True)
class Equation:
    """`a = b = c`. Only numbers and fixed symbols go in, never a user's text."""

    latex: str

    def text(self) -> str:
        plain = re.sub(r"\\mathrm\{(.*?)\}|_\{(.*?)\}", lambda m: m[1] or m[2], self.latex)
        for latex, symbol in _SYMBOLS.items():
            plain = plain.replace(latex, symbol)
        while "{" in plain:  # innermost first
            plain = re.sub(r"\\sqrt\{([^{}]*)\}", lambda m: f"√{_enclosed(m[1])}", plain)
            plain = _FRACTION.sub(lambda m: f"{_enclosed(m[1])} / {_enclosed(m[2])}", plain)
        first, *steps = plain.split(" = ")
        joint = " = " if len(plain) <= 78 else f"\n  {' ' * len(first)} = "
        return f"  {first} = {joint.join(steps)}" if steps else f"  {plain}"

    def markdown(self) -> str:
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
        matrix = self.values.reshape(len(self.values), -1)
        rows, columns = _shown(len(matrix), _SHOWN_IN_FULL), _shown(matrix.shape[1], 6)
        numbers = matrix[[i for i in rows if i is not None]]
        texts = {j: iter(format_numbers(numbers[:, j], DIGITS)) for j in columns if j is not None}
        return [
            [dots[0] if i is None else dots[1] if j is None else next(texts[j]) for j in columns]
            for i in rows
        ]


Line = Prose | Equation | Array


def number(value: float) -> str:
    return format_number(value, DIGITS, "NaN")


def factor(value: float) -> str:
    """A number fit to stand after an operator, or under a power."""
    text = number(value)
    return f"({text})" if value < 0 or "e" in text else text


def as_row(values: Sequence[float] | Matrix) -> str:
    return ", ".join(r"\ldots" if i is None else number(values[i]) for i in _shown(len(values), 6))


def _shown(count: int, most: int) -> list[int | None]:
    return [*range(count)] if count <= most else [*range(most - 3), None, count - 1]


def _enclosed(text: str) -> str:
    return f"({text})" if " " in re.sub(r"\([^()]*\)", "", text) else text
