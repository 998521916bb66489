import warnings
from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import close, refused
from hypothesis import given, settings
from hypothesis import strategies as st
from strategies import EXPRESSIONS

import leastwise as lw

MISTAKES = {
    "y ~ x + (z": ["never closed", "y ~ x + (z\n          ^"],
    "y ~ x +": ["stops"],
    "y x": ["backticks"],
    "y = x": ["needs a ~"],
    "y ~ d[1]": ["column alone"],
    "y ~ x^2": ["I(x^2)"],
    "y ~ log(x)^2": ["I(log(x)^2)"],
    "y ~ 2 * x": ["I("],
    "y ~ x + (1 | g)": ["random effect", "| g"],
    "y ~ lgo(x)": ["lgo", "'log'"],
    "y ~ xx": ["'xx'", "Did you mean 'x'"],
    "y ~ . - zz": ["'zz'"],
    "y ~ lag(x)": ["give time="],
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


@pytest.mark.parametrize(("formula", "words"), MISTAKES.items())
def test_mistakes_are_explained(formula, words):
    refused(lambda: lw.lm(formula, SMALL), *words)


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
    with pytest.warns(lw.LeastwiseWarning, match="far outside"):
        close(fit.predict({"hp": [10, 500], "wt": [1, 6], "qsec": [10, 30]}), r["beyond"])


def test_two_thousand_terms():
    rng = np.random.default_rng(0)
    table = {f"x{j}": rng.normal(size=2100) for j in range(2000)}
    fit = lw.lm("I(2 * x7 - x1999) ~ " + " + ".join(table), table)
    assert len(fit.terms) == fit.rank - 1 == 2000
    close([fit.coef["x7"], fit.coef["x1999"], fit.coef["x0"]], [2, -1, 0], atol=1e-9)


def test_an_id_is_named():
    for rows in (2_000, 20_000):
        table = {"y": np.arange(rows), "customer": [f"c{i}" for i in range(rows)]}
        refused(lambda table=table: lw.lm("y ~ .", table), "customer", "ID")


MORE = settings(max_examples=10 * settings().max_examples)


def test_any_formula_gives_a_fit_or_our_error():
    outcomes = Counter()

    @MORE
    @given(EXPRESSIONS, st.sampled_from(["y ~ {}", "y ~ I({})", "{} ~ x"]))
    def check(expression, shape):
        try:
            fit = lw.lm(shape.format(expression), SMALL | {"z": [1, 0, 2, None, 3, 0]})
        except (lw.LeastwiseError, lw.LeastwiseWarning):
            outcomes["refused"] += 1
            return
        outcomes["fitted"] += 1
        with warnings.catch_warnings(action="ignore", category=lw.LeastwiseWarning):
            assert fit.predict().tolist() == pytest.approx(fit.fitted().tolist())
        assert "Residual standard error" in str(fit.summary())

    check()
    assert min(outcomes["fitted"], outcomes["refused"]) >= 25


ARITHMETIC = st.recursive(
    st.sampled_from(["x", "z", "2.5"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from("+-*"), inner).map(" ".join)
        | st.tuples(st.sampled_from(["-", "abs", "sin", "floor", ""]), inner).map(
            "{0[0]}({0[1]})".format
        )
    ),
)


@MORE
@given(ARITHMETIC)
def test_sound_arithmetic_is_never_refused_and_is_numpys(expression):
    names = {name: np.array(SMALL[name], float) for name in "xz"} | {
        "sin": np.sin,
        "floor": np.floor,
    }
    column = lw.model_matrix(f"~ 0 + I(x + {expression})", SMALL)
    close(np.ravel(column), eval(f"x + {expression}", names), atol=1e-12)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda v: v,
        list,
        pl.Series,
        pd.Series,
        lambda v: pd.Series(v, dtype="Float32"),
        lambda v: pd.Series(v, dtype="float32[pyarrow]"),
    ],
)
def test_float32_meets_constants_as_they_were_typed(wrap):
    table = {"v": wrap(np.array([0.1, 0.2, 0.3, 0.7] * 2, np.float32)), "y": np.arange(8) ** 2}
    counts = {"v <= 0.2": 4, "0.7 <= v": 2, "v == 0.3": 2, "v %in% c(0.1, 0.7)": 4}
    counts |= {"!is.na(cut(v, c(0, 0.1, 0.2)))": 4, "!is.na(factor(v, c(0.1, 0.2)))": 4}
    assert {x: lw.lm("y ~ 1", table, subset=x).nobs for x in counts} == counts
    fit = lw.lm("y ~ factor(v)", table)
    assert fit.contrasts("v").rows == ["0.1", "0.2", "0.3", "0.7"]
    close(fit.predict({"v": 0.2}), [13])


@pytest.mark.parametrize("right", ["x > 2 | z > 1", "x + (x > 2 | z > 1)", "x | z | g"])
def test_a_bar_among_terms_is_never_a_logical_or(right):
    refused(lambda: lw.lm(f"y ~ {right}", SMALL), "|", "I()")
    assert lw.lm("y ~ I(x > 4 | z > 1)", SMALL).rank == 2


@pytest.mark.parametrize(
    ("subset", "count"),
    [
        ("abs(v) <= 0.2", 4),
        ("-v >= -0.2", 4),
        ("pmax(v, 0) <= 0.2", 4),
        ("pmax(v, -v) %in% 0.2", 2),
        ("pmin(v, 0.3) == 0.3", 2),
        ("ifelse(y > 0, v, NA) <= 0.2", 3),
        ("as.numeric(v) <= 0.2", 4),
        ("pmax(v, 1e-300) > 0", 6),
        ("ifelse(y > 0, v, 123456789) - 123456789 == 0", 1),
    ],
)
def test_float32_compares_as_typed_wherever_its_values_are_only_picked(subset, count):
    table = {"v": np.float32([0.1, 0.2, 0.3, -0.2, -0.1, 0.4]), "y": np.arange(6)}
    assert lw.lm("y ~ 1", table, subset=subset).nobs == count


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_extreme_units_give_the_right_answer_or_are_named(mtcars, tmp_path, unit):
    table = {"mpg": mtcars["mpg"].to_numpy(), "wt": mtcars["wt"].to_numpy() * unit}
    for term, r_squared in {
        "poly(wt, 2)": 0.81906,
        "ns(wt, 2)": 0.81998,
        "ns(wt)": 0.75283,
    }.items():
        lw.lm(f"mpg ~ {term}", table).save(tmp_path / "model.json")
        close(lw.load(tmp_path / "model.json").r_squared, r_squared, 1e-5)
    refused(lambda: lw.lm("mpg ~ scale(wt)", table), "wt must be in other units")
    refused(lambda: lw.lm("mpg ~ I(wt / sd(wt))", table), "wt must be in other units")


def test_text_from_ifelse_is_parsed_as_text(mtcars):
    table = {"s": ["<1", "2", "10", "30", "200", "<1"]}
    matrix = lw.model_matrix('~ 0 + as.numeric(ifelse(s == "<1", "0.5", s))', table)
    close(np.ravel(matrix), [0.5, 2, 10, 30, 200, 0.5])
    assert lw.lm('mpg ~ ifelse(cyl > 4, cyl, "four")', mtcars).rank == 3


@pytest.mark.parametrize("term", ['factor(cyl, labels = c("a", "b", "c"))', "C(cyl, base = 2)"])
def test_the_levels_of_one_term_make_no_factor_of_another(mtcars, term, tmp_path):
    fit = lw.lm(f"mpg ~ {term} + wt:as.numeric(cyl)", mtcars)
    close(fit.coef[-1], -0.38895, 1e-4)  # R's
    fit.save(tmp_path / "fit.json")
    close(lw.load(tmp_path / "fit.json").predict(mtcars[:1]), fit.fitted()[:1])


@pytest.mark.parametrize("response", ["I(-1/y)", "I(-1/sqrt(y))", "I((y - 20)^3)", "I(2/y)"])
def test_a_response_is_transformed_back_with_its_sign(response):
    table = {"y": [4.0, 4.0, 30.0, 30.0], "g": list("aabb")}
    predicted = lw.lm(f"{response} ~ g", table).predict(table, back_transform="median")
    close(predicted["fit"], table["y"])


@pytest.mark.parametrize(
    ("subset", "rows"),
    [("b %in% 1", 13), ("b %in% c(0, NA)", 19), ('b %in% "T"', 13), ("ordered(cyl) >= 6", 21)],
)
def test_truth_values_and_ranks_beside_numbers(mtcars, subset, rows):
    assert lw.lm("mpg ~ wt", mtcars.with_columns(b=pl.col("am") == 1), subset=subset).nobs == rows


def test_an_offset_stays_out_of_the_products_of_a_dot(mtcars):
    fit = lw.lm("mpg ~ wt + qsec + offset(log(hp))", mtcars)
    close(fit.update("~ .^2").coef, lw.lm("mpg ~ wt * qsec + offset(log(hp))", mtcars).coef)
    refused(lambda: fit.update("~ .:am"), "offset")  # which would otherwise be lost
    point = {"wt": 3, "qsec": 18, "hp": 100}
    close(fit.explain(at=point).fit_at, fit.predict(point)[0])


def test_reorder_takes_rs_capital_x(mtcars):
    close(*(lw.lm(f"mpg ~ reorder(cyl, {x})", mtcars).coef.values() for x in ("X = -wt", "-wt")))


@pytest.mark.parametrize("response", ["I(y^2)", "I(1/y)", "log((y - 2)^2)"])
def test_a_response_that_lost_its_sign_is_not_transformed_back(response):
    table = pl.DataFrame({"y": [4.0, -5.0, 30.0, 31.0], "x": [1, 2, 3, 4]})
    fit = lw.lm(f"{response} ~ x", table)
    refused(lambda: fit.predict(table, back_transform="median"), "undone", "row 2")
    refused(lambda: lw.Regressor(f"{response} ~ x", method="ridge", penalty=1).fit(table), "undone")


def test_a_function_that_is_given_by_name_leaves_the_other_arguments_as_columns(mtcars):
    usual = lw.lm("mpg ~ C(cyl, sum)", mtcars).coef.values()
    for call in ["C(contr = sum, cyl)", "C(contr = sum, object = cyl)"]:
        close(lw.lm(f"mpg ~ {call}", mtcars).coef.values(), usual)
