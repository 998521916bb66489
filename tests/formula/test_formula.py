import re

import pytest
from helpers import refused
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import EXPRESSIONS

import leastwise as lw
from leastwise.formula.formula import parse_formula
from leastwise.formula.parser import parse_expression

TERMS = {
    "a * b": "a b a:b",
    "b:a + a * b": "a b b:a",
    "a / b / c": "a a:b a:b:c",
    "(a + b) / (c + d)": "a b a:b:c a:b:d",
    "(a + b) %in% (c + d)": "a:c:d b:c:d",
    "(a + b + c)^2 - a:c": "a b c a:b b:c",
    "(a + b + c)**3": "a b c a:b a:c b:c a:b:c",
    "(a:b + c + d)^2": "c d a:b c:d a:b:c a:b:d",
    "-a + b": "b",
    "a + a + offset(b)": "a",
    ". - b": "a c d",
    ".^2 - c - d - .:c - .:d": "a b a:b",
    "np.log(a) + C(b)": "log(a) factor(b)",
}
SPELLINGS = {
    "I(x%%2+x%/%3)": "I(x%%2 + x%/%3)",
    "I(x**-2/ 3*y)": "I(x^-2/3 * y)",
    "I(100000+1e-4+.50+5L)": "I(1e+05 + 1e-04 + 0.5 + 5)",
    "f(g=='a\"b',k=!x%in%1:3)": 'f(g == "a\\"b", k = !x %in% 1:3)',
    "`plain`+`two words`+größe.1+`TRUE`": "plain + `two words` + größe.1 + `TRUE`",
    "I(x - 0.12345678901234568)": "I(x - 0.12345678901234568)",
}


@pytest.mark.parametrize(("right", "labels"), TERMS.items())
def test_terms(right, labels):
    assert [
        term.label for term in parse_formula(f"y ~ {right}", list("yabcd")).terms
    ] == labels.split()


@pytest.mark.parametrize(
    ("right", "intercept"),
    [
        ("a - 1", False),
        ("0 + a", False),
        ("a - 0", True),
        ("(a - 1) * b", False),
        ("0 + a + 1", True),
    ],
)
def test_intercept(right, intercept):
    assert parse_formula(f"y ~ {right}").intercept is intercept


@pytest.mark.parametrize(("typed", "written"), SPELLINGS.items())
def test_written_as_r_writes(typed, written):
    assert parse_expression(typed).text == written


@pytest.mark.parametrize(
    ("change", "result"),
    [
        ("~ . - a", "y ~ b + b:a"),
        ("log(.) ~ . + c", "log(y) ~ a + b + c + a:b"),
        ("~ 1", "y ~ 1"),
        (". ~ . - 1", "y ~ a + b + a:b - 1"),
    ],
)
def test_update(change, result):
    assert str(parse_formula("y ~ a * b").updated(change)) == result


def test_update_keeps_a_compound_response_together():
    assert str(parse_formula("y - z ~ a").updated(".^2 ~ .")) == "(y - z)^2 ~ a"


WIDE = {f"v{j}": [1.0, 2.0] for j in range(41)}


@pytest.mark.parametrize(
    ("formula", "word"),
    [
        ("v0 ~ .^40", "8,000 terms"),
        ("v0 ~ " + " * ".join(WIDE), "8,000 terms"),
        ("v0 ~ " + "(" * 5000 + "v1" + ")" * 5000, "nested"),
        ("v0 ~ I(" + "-" * 5000 + "v1)", "nested"),
        ("v0 ~ poly(v1, 1e9, raw = TRUE)", "degree"),
        ("v0 ~ ns(v1, df = 1e9)", "limit"),
        ("v0 ~ I(v1 %in% 1:1e12)", "limited"),
        (
            "v0 ~ poly(v1, 50, raw = T):poly(v2, 50, raw = T):poly(v3, 50, raw = T)",
            "125,000 columns",
        ),
        ("v0 ~ v1" + " + v1" * 100_000, "characters"),
    ],
    ids=range(9),
)
def test_limits(formula, word):
    refused(lambda: lw.lm(formula, WIDE), word)


MORE = settings(max_examples=10 * settings().max_examples)


def test_any_text_gives_a_formula_or_our_error():
    parsed = []
    pieces = st.sampled_from([*"xyz ~+-*/:^.01e()`'\"\\,=!<&|$\n\0é", "%in%", "x + y", "(x:z)"])

    @MORE
    @given(st.lists(pieces, max_size=8).map("".join) | st.text(max_size=10))
    def check(text):
        try:
            formula = parse_formula(f"w ~ {text}", list("xyz"))
        except lw.LeastwiseError:
            return
        parsed.append(formula)
        assert parse_formula(str(formula)) == formula

    check()
    assert len(parsed) >= 25


@MORE
@given(
    EXPRESSIONS.filter(lambda text: len(re.findall("==|<", text)) < 2)
)  # these cannot be chained
def test_written_expressions_parse_back(expression):
    text = parse_expression(expression).text
    assert parse_expression(text).text == text


@given(st.text(min_size=1, max_size=8).filter(lambda name: name != "y"))
def test_any_column_name_survives_the_dot(name):
    table = {"y": [1.0, 2, 4], name: [1.0, 3, 4]}
    fit = lw.lm("y ~ .", table)
    assert lw.lm(str(fit.formula), table).coef.items() == fit.coef.items()
