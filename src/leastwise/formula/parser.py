"""A precedence-climbing parser for R's expressions."""

import functools

from leastwise.formula.lags import as_lagged
from leastwise.formula.syntax import Call, Chain, Dot, Expression, Group, Literal, Name, Unary, Word
from leastwise.formula.tokens import CONSTANTS, Token, syntax_error, tokenize, unquoted
from leastwise.support import limits
from leastwise.support.errors import LeastwiseError

COMPARISONS = ("==", "!=", "<", ">", "<=", ">=")
# As in R, an operator with a higher number binds more tightly. Both tables share one scale.
_BINARY_PRECEDENCE = {
    "|": 1,
    "||": 1,
    "&": 2,
    **dict.fromkeys(COMPARISONS, 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/"), 6),
    **dict.fromkeys(("%in%", "%%", "%/%"), 7),
    ":": 8,
    "^": 10,
}
_PREFIX_PRECEDENCE = {"!": 3, "+": 9, "-": 9}
# The advice to give when one of these operators is out of place.
_HINTS = {
    "=": "To compare, write ==.",
    "~": "A formula has one ~, and a second only for instruments, as in y ~ w | x ~ z.",
    ",": "Join terms with +.",
    "$": "If it is part of a column's name, put the name in backticks.",
}
# The advice for Python's operators that are words. Anywhere else, such a word may name a column.
_PYTHON_WORDS = {
    "and": "Write & in its place, as in x > 1 & z < 5.",
    "or": "Write | in its place, as in x < 1 | x > 5.",
    "not": "Write ! for not, as in !(x > 1) or !(g %in% c(4, 6)).",
    "in": "Write %in%, as in g %in% c(4, 6).",
    "is": "Write == to compare, or is.na(x) for a missing value.",
    "if": "Write ifelse(condition, yes, no).",
}
# The position and the keyword of each argument that names a function, as `sum` does in `C(f, sum)`.
_FUNCTION_ARGUMENTS = {"C": (1, "contr"), "reorder": (2, "FUN")}


def parse_sides(source: str) -> tuple[Expression | None, Expression]:
    """Return the two sides of `left ~ right`. The left is None if it is absent."""
    if not isinstance(source, str):
        raise LeastwiseError(
            f'The formula must be text, such as "y ~ x", not a {type(source).__name__}.'
        )
    return _cached_sides(source)


@functools.lru_cache(maxsize=16)  # a simulation fits the same formula again and again
def _cached_sides(source: str) -> tuple[Expression | None, Expression]:
    parser = _Parser(source)
    left = None if parser.at("~") or parser.token.kind == "end" else parser.expression()
    if parser.token.kind == "end" or parser.at("="):
        raise parser.error("A formula needs a ~ between the response and the predictors: y ~ x.")
    parser.expect("~")
    right = parser.expression()
    if parser.at("~") and isinstance(right, Chain) and right.operators[0] in ("|", "||"):
        parser.advance()  # As in fixest, a second ~ leads from the endogenous to the instruments.
        right = Chain([right, parser.expression()], ["~"])
    parser.expect_end()
    if "||" in source:
        return left and _with_single_bars(left), _with_single_bars(right, among_terms=True)
    return left, right


def parse_expression(source: str) -> Expression:
    expression = _Parser(source).last_expression()
    return _with_single_bars(expression) if "||" in source else expression


def _with_single_bars(node: Expression, among_terms: bool = False) -> Expression:
    """Rewrite `||` as `|`, except in parentheses among the terms, where it is a random effect."""
    if among_terms and isinstance(node, Group) and getattr(node.inner, "operators", ()) == ("||",):
        return Group(node.inner.rebuilt(list(map(_with_single_bars, node.inner.children))))
    among_terms = among_terms and not isinstance(node, Call)
    children = [_with_single_bars(child, among_terms) for child in node.children]
    if isinstance(node, Chain):
        return Chain(children, [operator.replace("||", "|") for operator in node.operators])
    return node.rebuilt(children)


class _Parser:
    """A position in a formula's tokens, with a method to parse each kind of expression.

    `token` is the next token to be consumed, and `pending` holds the later ones in reverse order.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.previous = ""  # the text of the token that was consumed last
        self.pending = tokenize(source)[::-1]
        self.token = self.pending.pop()
        self.depth = 0

    def last_expression(self) -> Expression:
        """Parse an expression that must reach the end of the text."""
        expression = self.expression()
        self.expect_end()
        return expression

    def expect_end(self) -> None:
        if self.token.kind != "end":
            raise self.unexpected()

    def expression(self, weakest: int = 1) -> Expression:
        """Parse an expression whose operators have a precedence of at least `weakest`."""
        self.depth += 1
        if self.depth > limits.NESTING_DEPTH:
            raise self.error(f"The formula is nested more than {limits.NESTING_DEPTH} deep.")
        left = self.operand()
        while (level := self.precedence()) >= weakest:
            operands = [left]
            operators: list[str] = []
            while self.precedence() == level:
                if operators and self.token.text in COMPARISONS:
                    raise self.error(
                        "Comparisons cannot be chained. Join them with &: a < x & x < b."
                    )
                operators.append(self.advance().text)
                groups_from_right = operators[-1] == "^"  # a^b^c is a^(b^c)
                operands.append(self.expression(level if groups_from_right else level + 1))
            left = Chain(operands, operators)
        self.depth -= 1
        return left

    def operand(self) -> Expression:
        """Parse a constant, a name, a call, a prefix operation or an expression in parentheses."""
        kind, text, _ = self.token
        if kind == "end":
            raise self.error("The formula stops where a name or a number should follow.")
        if kind == "operator" and text not in ("(", *_PREFIX_PRECEDENCE):
            raise self.error(f"Expected a name or a number before {text}.")
        opening = self.advance()
        if kind == "number":
            return Literal(float(text.removesuffix("L")))
        if kind == "string":
            return Literal(unquoted(text))
        if kind == "backticks":
            return self.column_of(unquoted(text)) if self.at("$") else Name(unquoted(text))
        if kind == "name" and self.at("$"):
            return self.column_of(text)
        if kind == "name":
            return as_lagged(self.call(text)) if self.at("(") else _bare_name(text)
        if text in _PREFIX_PRECEDENCE:
            return Unary(text, self.expression(_PREFIX_PRECEDENCE[text]))
        inner = self.expression()
        self.close(opening)
        return Group(inner)

    def column_of(self, frame: str) -> Name:
        """Parse the `$column` that follows the name of a `frame`."""
        self.advance()
        if self.token.kind not in ("name", "backticks", "string"):
            raise self.error("Expected the name of a column after $.")
        kind, text, _ = self.advance()
        return Name(text if kind == "name" else unquoted(text), frame)

    def call(self, function: str) -> Call:
        """Parse the arguments, in parentheses, that follow the name of a `function`."""
        opening = self.advance()
        arguments: list[tuple[str | None, Expression]] = []
        while not self.at(")") and self.token.kind != "end":
            if arguments:
                self.expect(",")
            keyword = None
            if self.token.kind == "name" and self.pending[-1][:2] == ("operator", "="):
                keyword = self.advance().text
                self.advance()
            arguments.append((keyword, self.expression()))
        self.close(opening)
        # Users of patsy write np.log(x) for log(x).
        return _make_call(function.removeprefix("np."), arguments)

    def precedence(self) -> int:
        """Return the precedence of the current token, or 0 if it is not a binary operator."""
        return _BINARY_PRECEDENCE.get(self.token.text, 0) if self.token.kind == "operator" else 0

    def at(self, operator: str) -> bool:
        return self.token.text == operator and self.token.kind == "operator"

    def advance(self) -> Token:
        """Consume the current token and return it."""
        token, self.token = self.token, self.pending.pop()
        self.previous = token.text
        return token

    def expect(self, operator: str) -> None:
        if not self.at(operator):
            raise self.unexpected()
        self.advance()

    def close(self, opening: Token) -> None:
        """Consume the parenthesis that closes the `opening` one."""
        if self.token.kind == "end":
            raise syntax_error(self.source, opening.position, "This parenthesis is never closed.")
        self.expect(")")

    def unexpected(self) -> LeastwiseError:
        hint = _HINTS.get(self.token.text, "")
        if self.token.kind != "operator":
            hint = "Put an operator before it, or backticks around a name with spaces: `my column`."
        if self.token.text in _PYTHON_WORDS:
            hint = _PYTHON_WORDS[self.token.text]
        elif self.previous == "not":  # The word was read as the name of a column.
            hint = _PYTHON_WORDS["not"]
        return self.error(f"Unexpected {self.token.text[:40]} in the formula. {hint}".rstrip())

    def error(self, message: str) -> LeastwiseError:
        return syntax_error(self.source, self.token.position, message)


def _bare_name(text: str) -> Expression:
    """Return what an unquoted name means: a constant such as TRUE, the dot, or a column."""
    if text in CONSTANTS:
        return Literal(CONSTANTS[text])
    return Dot() if text == "." else Name(text)


def _make_call(function: str, arguments: list[tuple[str | None, Expression]]) -> Call:
    """Build a call from its arguments, each of which is a keyword or None, and an expression.

    An argument that names a function becomes a `Word`, so that it is not looked up as a column.
    patsy's `C(f)`, which gives no contrast, becomes `factor(f)`.
    """
    function_position, function_keyword = _FUNCTION_ARGUMENTS.get(function, (-1, ""))
    keywords = [keyword for keyword, _ in arguments]
    if function_keyword in keywords:  # it was given by name, and so not by position
        function_position = -1
    for position, (keyword, argument) in enumerate(arguments):
        names_function = keyword == function_keyword if keyword else position == function_position
        if names_function and isinstance(argument, Name):
            arguments[position] = keyword, Word(argument.name)
    has_contrast = "contr" in keywords or "base" in keywords or None in keywords[1:]
    is_patsy_factor = function == "C" and not has_contrast
    return Call("factor" if is_patsy_factor else function, arguments)
