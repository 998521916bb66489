import numpy as np
import pytest
from helpers import close, refused

import leastwise as lw


@pytest.mark.parametrize(
    "subset", ["-c(1, 2)", "3:32", [-1, -2], range(3, 33), np.arange(32) > 1, "hp != 110 | wt > 3"]
)
def test_ways_to_give_a_subset(mtcars, subset):
    close(
        lw.lm("mpg ~ scale(wt)", mtcars, subset=subset).coef,
        lw.lm("mpg ~ scale(wt)", mtcars[2:]).coef,
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"subset": [0, 1, 2]}, ["from 1 to 32"]),
        ({"subset": "am"}, ["true or false"]),
        ({"subset": "hp < 0"}, ["No rows meet"]),
        ({"weights": [1, 2]}, ["2 values", "32 rows"]),
        ({"weights": "vs - 0.5"}, ["negative", "Mazda RX4"]),
        ({"weights": "0 * vs"}, ["zero"]),
        ({"contrasts": {"wt": "sum"}}, ["factor(wt)"]),
        ({"contrasts": {"cyl": "summ"}}, ["'sum'"]),
    ],
)
def test_bad_arguments(mtcars, arguments, words):
    refused(lambda: lw.lm("mpg ~ wt + factor(cyl)", mtcars, **arguments), *words)


def test_update_keeps_the_other_arguments(mtcars):
    arguments = {"weights": mtcars["carb"], "subset": "hp < 250", "contrasts": {"cyl": "sum"}}
    fit = lw.lm("mpg ~ wt + factor(cyl)", mtcars, **arguments)
    close(
        fit.update("log(.) ~ . + hp").coef,
        lw.lm("log(mpg) ~ wt + factor(cyl) + hp", mtcars, **arguments).coef,
    )
    assert fit.update(subset=None).nobs == 32
    refused(lambda: fit.update(data=mtcars.head(9)), "weights")


@pytest.mark.parametrize(
    ("formula", "change"),
    [("y ~ z + z:g", "~ . - z"), ("y ~ 0 + g + h", "~ . - g"), ("y ~ g * h", "~ . - g - 1")],
)
def test_dropping_a_term_recodes_the_rest(mixed, formula, change):
    updated = lw.lm(formula, mixed, contrasts={"h": "helmert"} if "h" in formula else {}).update(
        change
    )
    fresh = lw.lm(updated.formula, mixed, contrasts={"h": "helmert"} if "h" in formula else {})
    assert list(updated.coef) == list(fresh.coef)
    close(updated.coef, fresh.coef, 1e-8)


def test_the_call_shows_row_numbers_as_they_were_typed(plain):
    assert "subset = -c(1, 2))" in str(plain.update(subset="-c(1,2)"))
    assert "subset = <array>)" in str(plain.update(subset=[-1, -2]))


def test_an_update_keeps_the_note_on_a_search_while_it_applies(mtcars):
    chosen = lw.lm("mpg ~ wt + hp + drat + qsec", mtcars).step()

    def is_noted(model):
        return "ignore that search" in " ".join(model.summary().notes)

    assert is_noted(chosen.update()) and is_noted(chosen.update("~ . + am", weights="carb"))
    assert is_noted(chosen.update(data=mtcars))
    assert not is_noted(chosen.update(data=mtcars.head(20))) and not is_noted(chosen.update("~ am"))


def test_every_class_of_result_has_a_public_name(plain):
    results = [plain.summary(), plain.check(), plain.hypothesis("wt"), plain.boxcox(), plain.coef]
    results += [plain.best_subsets(), plain.cross_validate(), plain.explain(), plain.formula]
    results += [plain.update("~ wt").explain(), plain.update("~ hp").check().findings[0]]
    assert all(getattr(lw, type(result).__name__) is type(result) for result in results)


def test_update_says_where_by_belongs(mtcars):
    with pytest.raises(lw.LeastwiseError, match="give by= to the fitting function"):
        lw.lm("mpg ~ wt", mtcars).update(by="cyl")
