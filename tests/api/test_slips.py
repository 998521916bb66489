"""A beginner's slip gets one line that says what to write, from every kind of model."""

import inspect
import pickle
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell

import leastwise as lw
from scripts.manual import ROOT, execute

PATH = str(ROOT / "examples/data/mtcars.csv")
CARS = pd.read_csv(PATH, index_col=0)
FITTERS = {name: getattr(lw, name) for name in "lm lmer ivreg rlm gls lasso ridge".split()}
FITTERS["glm"] = partial(lw.glm, family="gamma")
FORMULAS = {"lmer": "mpg ~ wt + hp + (1 | cyl)", "ivreg": "mpg ~ wt + hp | disp + hp"}
KINDS = [*FITTERS, "absorbed", "by", "responses", "pickled"]


@cache
def model(kind):
    if kind == "absorbed":
        return lw.lm("mpg ~ wt + hp | cyl", CARS)
    if kind == "by":
        return lw.lm("mpg ~ wt + hp", CARS, by="am")
    if kind == "responses":
        return lw.lm("cbind(mpg, qsec) ~ wt + hp", CARS)
    if kind == "pickled":
        return pickle.loads(pickle.dumps(model("lm")))
    return FITTERS[kind](FORMULAS.get(kind, "mpg ~ wt + hp"), CARS)


def says(advice):
    return pytest.raises(lw.LeastwiseError, match=re.escape(advice))


@pytest.mark.parametrize("function", [*FITTERS.values(), lw.model_matrix])
@pytest.mark.parametrize("data", [CARS, PATH], ids=["frame", "path"])
def test_the_data_before_the_formula(function, data):
    with says("formula first and the data second: ('mpg ~ wt', data)"):
        function(data, "mpg ~ wt")


def test_a_path_with_a_tilde_is_not_taken_for_a_formula(tmp_path):
    CARS.to_csv(path := str(tmp_path / "cars~1.csv"))
    assert lw.lm("mpg ~ wt", path).nobs == 32
    with says("formula first"):
        lw.lm(path, "mpg ~ wt")


@pytest.mark.parametrize(
    ("subset", "advice"),
    [
        ("wt > 2 and hp < 200", "Write & "),
        ("(wt > 2 or hp < 200)", "Write | "),
        ("not am", "Write ! "),
        ("cyl not in c(4, 6)", "!(g %in% c(4, 6))"),
        ("cyl in c(4, 6)", "Write %in%"),
        ("cyl in [4, 6]", "g %in% c(4, 6)"),
        ("wt is None", "is.na(x)"),
    ],
)
def test_pythons_words_in_a_subset(subset, advice):
    with says(advice):
        lw.lm("mpg ~ wt", CARS, subset=subset)


def test_such_a_word_may_still_name_a_column():
    assert lw.lm("mpg ~ and", CARS.rename(columns={"wt": "and"}), subset="and > 2").nobs == 28


@pytest.mark.parametrize("kind", KINDS)
def test_slips_with_new_data(kind):
    fit = model(kind)
    for method in (fit.predict, fit.score):
        for bare in (3, [3, 100], np.ones((2, 2))):
            with says("Write {'wt': ..., 'hp': ..."):
                method(bare)
        with says("no column 'hp' in the new data. Add hp, which the model needs."):
            method(CARS.drop(columns="hp"))
        with says("If 'HP' is that column, rename it."):
            method(CARS.rename(columns={"hp": "HP"}))
        with says("no argument newdata=. Write new= in its place."):
            method(newdata=CARS)
    with says("predict({'wt': ...})"):
        fit.predict(wt=3)


def test_the_example_for_one_predictor_has_the_users_value():
    with says("Write {'wt': 3},"):
        lw.lm("mpg ~ log(wt)", CARS).predict(3)


@pytest.mark.parametrize("kind", KINDS)
def test_slips_with_parentheses(kind):
    fit = model(kind)
    with says("already fitted, so leave out .fit()"):
        fit.fit()
    assert not hasattr(fit, "fit")
    with says("leave out the parentheses"):
        fit.coef()
    with says("fit.tidy().to_pandas"):
        fit.tidy.to_pandas()
    if isinstance(fit, lw.LinearModel):
        with says("needs parentheses: fit.residuals().mean"):
            fit.residuals.mean()
        with says("needs parentheses: fit.fitted()"):
            np.mean(fit.fitted)
        with says("Write fit.coef."):
            _ = fit.params


@pytest.mark.parametrize("kind", [x for x in KINDS if x not in ("lasso", "ridge")])
def test_a_significance_level_in_place_of_a_confidence_level(kind):
    fit = model(kind)
    for call in (partial(fit.confint, 0.05), partial(fit.tidy, level=0.05)):
        with pytest.warns(lw.LeastwiseWarning, match=r"gives 5% intervals.*write level=0\.95"):
            call()
    with says("level=0.95 for an alpha of 0.05"):
        fit.confint(alpha=0.05)


def test_the_advice_leaves_methods_and_values_as_they_were():
    fit = model("lm")
    assert "interval" in inspect.signature(fit.predict).parameters
    assert inspect.getdoc(fit.residuals).startswith("Return the residual")
    assert pickle.loads(pickle.dumps(fit.predict))(CARS) == pytest.approx(fit.fitted())
    frame = pd.DataFrame(index=list(fit.coef)).assign(b=fit.coef)
    assert frame.loc["wt", "b"] == fit.coef["wt"]


def test_a_notebook_shows_a_short_error_and_plots_in_order():
    start = f"import leastwise as lw, matplotlib.pyplot as plt\nfit = lw.lm('mpg ~ wt', {PATH!r})"
    theirs = "plt.figure(figsize=(1, 1)).add_subplot()"
    sources = [
        start,
        f"x = 1\nlw.lm('mpg ~ wtt', {PATH!r})",
        f"{theirs}\nfit.plot(which=[1, 2])\nfit.plot_fit()",
        f"{theirs}\nfit.plot_fit()\nplt.show()",
        f"{theirs}\nfit.plot_fit();",
    ]
    cells = [new_code_cell(source) for source in sources]
    execute(cells)

    line, message = cells[1].outputs[0].traceback
    assert line.startswith("Line 2: lw.lm('mpg ~ wtt'")
    assert message == "LeastwiseError: There is no column 'wtt' in the data. Did you mean 'wt'?"

    def shown(cell):
        """For each figure, its class and how many panels it has."""
        texts = [output.data["text/plain"] for output in cell.outputs]
        return [re.search(r"<(\w+) .* (\d+) Axes", text).groups() for text in texts]

    assert shown(cells[2]) == [("Figure", "1"), ("ShownOnce", "2"), ("ShownOnce", "1")]
    assert shown(cells[3]) == shown(cells[4]) == [("Figure", "1"), ("ShownOnce", "1")]
