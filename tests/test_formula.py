import contextlib

import numpy as np
import pytest
from helpers import close, refused
from hypothesis import given, settings
from hypothesis import strategies as st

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
MISTAKES = {
    "y ~ x + (z": ["never closed", "y ~ x + (z\n          ^"],
    "y ~ x +": ["stops"],
    "y x": ["backticks"],
    "y = x": ["needs a ~"],
    "y ~ d$x": ["data$x"],
    "y ~ x^2": ["I(x^2)"],
    "y ~ log(x)^2": ["I(log(x)^2)"],
    "y ~ 2 * x": ["I("],
    "y ~ x + (1 | g)": ["factor(g)"],
    "y ~ lgo(x)": ["lgo", "'log'"],
    "y ~ xx": ["'xx'", "Did you mean 'x'"],
    "y ~ . - zz": ["'zz'"],
    "y ~ lag(x)": ["shift"],
    "y ~ x:offset(z)": ["offset"],
    "y ~ 'x'": ["backticks"],
    "~ x": ["no response"],
    "y ~ log(x, bse = 2)": ["bse", "base"],
    "y ~ I(x == c(1, 2))": ["%in%"],
    "y ~ log(x - 2)": ["log(x - 2) is undefined in row 1", "x is 1"],
    "y ~ I(log(x - 2) > 0)": ["undefined in row 1"],
    "y ~ I(1/(x - 3))": ["infinite in row 3"],
    "y ~ mean(x)": ["column"],
    "y ~ poly(z, 4)": ["more than 4 distinct"],
    "y ~ relevel(g, 'bb')": ["'bb'", "'b'"],
    "g ~ x": ["g must be numeric"],
}
SMALL = {
    "y": [1.0, 3, 2, 5, 4, 7],
    "x": [1.0, 2, 3, 4, 5, 6],
    "z": [1, 0, 2, 1, 3, 0],
    "g": list("ababab"),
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


@pytest.mark.parametrize(("formula", "words"), MISTAKES.items())
def test_mistakes_are_explained(formula, words):
    refused(lambda: lw.lm(formula, SMALL), *words)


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


def test_an_untaken_branch_may_be_undefined():
    matrix = lw.model_matrix("~ 0 + ifelse(x > 3, log(x - 3), 0)", SMALL)
    close(np.ravel(matrix), [0, 0, 0, 0, np.log(2), np.log(3)])


def test_logic_with_missing_values_is_rs():
    matrix = lw.model_matrix(
        "~ 0 + as.numeric(p & q)", {"p": [None, None, True], "q": [False, True, True]}
    )
    assert (matrix.rows, np.ravel(matrix).tolist()) == (["1", "3"], [0, 1])


def test_round_and_level_order_are_rs(r):
    rounded = lw.model_matrix("~ 0 + round(x) + round(x, 1) + round(x, 2)", {"x": r["ties"]})
    assert np.transpose(rounded).tolist() == r["rounded"]
    assert lw.model_matrix("~ 0 + g", {"g": r["words"]}).columns == [
        f"g{word}" for word in r["sorted"]
    ]


def test_splines_with_ties_and_beyond_their_knots(r, mtcars):
    close(
        np.asarray(lw.model_matrix("~ 0 + ns(x, df = 3)", {"x": [0] * 30 + list(range(1, 21))}))[
            28:33
        ],
        r["tied_spline"],
        atol=1e-12,
    )
    fit = lw.lm("mpg ~ ns(hp, 3) + bs(wt, 4) + poly(qsec, 2)", mtcars)
    close(fit.predict({"hp": [10, 500], "wt": [1, 6], "qsec": [10, 30]}), r["beyond"])


def test_two_thousand_terms():
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=2100) for j in range(2000)}
    fit = lw.lm("I(2 * x7 - x1999) ~ " + " + ".join(table), table)
    assert len(fit.terms) == fit.rank - 1 == 2000
    close([fit.coef["x7"], fit.coef["x1999"], fit.coef["x0"]], [2, -1, 0], atol=1e-9)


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


def test_an_id_is_named():
    for rows in (2_000, 20_000):
        table = {"y": np.arange(rows), "customer": [f"c{i}" for i in range(rows)]}
        refused(lambda table=table: lw.lm("y ~ .", table), "customer", "ID")


ATOMS = st.sampled_from(
    [
        "x",
        "z",
        "g",
        "y",
        "0",
        "1",
        "2",
        "3.5",
        "1e999",
        "NA",
        "NULL",
        "TRUE",
        "'a'",
        ".",
        "pi",
        "c(1, 2)",
        "c()",
        "c('a', 'b')",
    ]
)
OPERATORS = st.sampled_from("+ - * / : ^ %in% %% %/% == < & |".split())
FUNCTIONS = st.sampled_from(sorted(lw.design.functions.FUNCTIONS))
KEYWORDS = st.sampled_from(
    ["", "", "", "df = ", "labels = ", "levels = ", "raw = ", "knots = ", "degree = "]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: st.one_of(
        st.tuples(inner, OPERATORS, inner).map(" ".join),
        st.tuples(st.sampled_from("-!+ "), inner).map(lambda pair: "{}({})".format(*pair)),
        st.tuples(FUNCTIONS, st.lists(st.tuples(KEYWORDS, inner).map("".join), max_size=3)).map(
            lambda call: f"{call[0]}({', '.join(call[1])})"
        ),
    ),
    max_leaves=7,
)
MORE = settings(max_examples=10 * settings().max_examples)


@MORE
@given(EXPRESSIONS, st.sampled_from(["y ~ {}", "y ~ I({})", "{} ~ x"]))
def test_any_formula_gives_a_fit_or_our_error(expression, shape):
    with contextlib.suppress(lw.LeastwiseError, lw.LeastwiseWarning):
        fit = lw.lm(shape.format(expression), SMALL | {"z": [1, 0, 2, None, 3, 0]})
        assert len(fit.predict(SMALL)) == 6
        assert "Residual standard error" in str(fit.summary())


@MORE
@given(st.text("xyz ~+-*/:^%in.01e()`'\"\\,=!<&|$\n\0é", max_size=25) | st.text(max_size=10))
def test_any_text_gives_a_formula_or_our_error(text):
    with contextlib.suppress(lw.LeastwiseError, lw.LeastwiseWarning):
        formula = parse_formula(f"y ~ {text}", list("xyz"))
        assert parse_formula(str(formula)) == formula


@MORE
@given(EXPRESSIONS)
def test_written_expressions_parse_back(expression):
    with contextlib.suppress(lw.LeastwiseError):
        text = parse_expression(expression).text
        assert parse_expression(text).text == text


@given(st.text(min_size=1, max_size=8).filter(lambda name: name != "y"))
def test_any_column_name_survives_the_dot(name):
    table = {"y": [1.0, 2, 4], name: [1.0, 3, 4]}
    fit = lw.lm("y ~ .", table)
    assert lw.lm(str(fit.formula), table).coef.items() == fit.coef.items()
