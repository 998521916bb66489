"""Every plot, for 20 real tables, has no text that overlaps, is cut off or repeats.

By default the plots are dealt among the tables. `LEASTWISE_PLOTS=all` draws each for every table.
"""

import os
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from matplotlib import pyplot
from plots.blemishes import blemishes

import leastwise as lw

DATA = Path(__file__).parents[2] / "examples" / "data"
TABLES_FOR_EACH_PLOT = 3


class Study(NamedTuple):
    formula: str
    x: str | None = None  # a predictor with enough values for a smooth
    factor: str | None = None  # a factor of the formula
    group: str | None = None  # a column that can have random effects
    family: str | None = None
    events: str | None = None  # the formula of an event study


STUDIES = {
    "Boston.csv": Study("medv ~ . - rad + factor(rad)", "lstat", "rad", "tax"),
    "BtheB.csv": Study("bdi ~ baseline + treatment * month", "baseline", "treatment", "patient"),
    "CPS1985.csv": Study(
        "log(wage) ~ education + experience + occupation * gender + sector",
        "experience",
        "occupation",
        "age",
    ),
    "Carseats.csv": Study("Sales ~ . + Advertising:ShelveLoc", "Price", "ShelveLoc", "Education"),
    "Fatalities.csv": Study(
        "fatal ~ log(pop) + beertax + income + factor(year)", "pop", "year", "state", "quasipoisson"
    ),
    "FrozenJuice.csv": Study("price ~ month + ppi + fdd", "month"),
    "Insurance.csv": Study(
        "Claims ~ log(Holders) + Group + Age", "Holders", "Age", "District", "poisson"
    ),
    "Oats.csv": Study("yield ~ Variety * factor(nitro) + Block", None, "Variety"),
    "airquality.csv": Study("Ozone ~ Solar.R + Wind + Temp + factor(Month)", "Temp", "Month"),
    "birthwt.csv": Study("low ~ age + lwt + factor(smoke) + ht", None, "smoke", None, "binomial"),
    "card.csv": Study("log(wage) ~ educ + poly(age, 2) + factor(south) + black", "educ", "south"),
    "castle.csv": Study(
        "homicide ~ year + post",
        "year",
        group="state",
        events="log(homicide) ~ sunab(cohort, year) | state + year",
    ),
    "cherry.csv": Study("log(Volume) ~ log(Diam) + log(Height)", "Diam"),
    "diamonds.csv.gz": Study("log(price) ~ log(carat) + cut + color + clarity", "carat", "clarity"),
    "longley.csv": Study("Employed ~ .", "Year"),
    "mammals.csv": Study("log(brain) ~ log(body) + I(log(body)^2)", "body"),
    "mtcars.csv": Study("mpg ~ wt + disp + hp + qsec + factor(carb)", "wt", "carb", "gear"),
    "quine.csv": Study("Days ~ Eth * Age + Sex + Lrn", None, "Age", None, "negative_binomial"),
    "sleepstudy.csv": Study("Reaction ~ Days + I(Days^2)", "Days", None, "Subject"),
    "warpbreaks.csv": Study("breaks ~ wool + tension", None, "tension"),
}
# Box-Cox needs a positive response.
NOT_POSITIVE = [
    "BtheB.csv",
    "CPS1985.csv",
    "Carseats.csv",
    "Insurance.csv",
    "birthwt.csv",
    "quine.csv",
    "mammals.csv",
]


@cache
def table(name):
    return lw.read(DATA / name)


@cache
def linear(name):
    return lw.lm(STUDIES[name].formula, table(name))


@cache
def fit(name):
    study = STUDIES[name]
    return lw.glm(study.formula, table(name), family=study.family) if study.family else linear(name)


@cache
def mixed(name):
    return lw.lmer(f"{linear(name).formula} + (1 | {STUDIES[name].group})", table(name))


@cache
def lasso(name):
    return lw.lasso(STUDIES[name].formula, table(name))


def in_users_axes(name):
    # The margin for the labels of the y axis is the user's to leave.
    _, ax = pyplot.subplots(figsize=(5, 4.5), gridspec_kw={"left": 0.2})
    return fit(name).plot_fit(ax=ax)


def pairs(name):
    columns = list(filter(None, table(name).columns))[-10:]  # the rows' labels have no name
    return lw.pairs(table(name), columns, by=STUDIES[name].factor if name != "Boston.csv" else None)


def by_factor(name):
    study = STUDIES[name]
    return fit(name).plot_fit(
        study.x, by=study.factor, at=None if name != "Boston.csv" else [1, 24]
    )


OTHER_PANELS = [4, 6, "studentized", "leverage", "influence", "histogram", "order", "acf"]
# Each plot, with the fields that a study must have for it.
PLOTS = {
    "residuals": (lambda name: fit(name).plot(), []),
    "other panels": (lambda name: fit(name).plot(OTHER_PANELS), []),
    "predictors": (lambda name: fit(name).plot("predictors"), []),
    "fit": (lambda name: fit(name).plot_fit(), []),
    "fit in the user's axes": (in_users_axes, []),
    "smooth": (lambda name: fit(name).plot_fit(STUDIES[name].x, smooth=True), ["x"]),
    "fit by a factor": (by_factor, ["x", "factor"]),
    "fit along a factor": (lambda name: fit(name).plot_fit(STUDIES[name].factor), ["factor"]),
    "added variables": (lambda name: fit(name).plot_partial(), []),
    "partial residuals": (lambda name: fit(name).plot_partial(kind="partial_residual"), ["x"]),
    "coefficients": (lambda name: fit(name).plot_coef(), []),
    "standardized": (lambda name: linear(name).plot_coef(standardized=True), []),
    "ratios": (lambda name: fit(name).plot_coef(exponentiate=True), ["family"]),
    "comparison": (lambda name: lw.compare(linear(name), mixed(name)).plot(), ["group"]),
    "events": (lambda name: lw.lm(STUDIES[name].events, table(name)).plot_coef(), ["events"]),
    "means": (lambda name: fit(name).plot_means(STUDIES[name].factor), ["factor"]),
    "pairwise": (lambda name: fit(name).plot_pairwise(STUDIES[name].factor), ["factor"]),
    "random effects": (lambda name: mixed(name).plot_random_effects(), ["group"]),
    "mixed residuals": (lambda name: mixed(name).plot(), ["group"]),
    "mixed fit": (lambda name: mixed(name).plot_fit(), ["group"]),
    "Box-Cox": (lambda name: linear(name).boxcox().plot(), []),
    "subsets": (lambda name: linear(name).best_subsets().plot(), []),
    "map of subsets": (lambda name: linear(name).best_subsets().plot_map(), []),
    "path": (lambda name: lasso(name).plot_path(), []),
    "error": (lambda name: lasso(name).plot_error(), []),
    "pairs": (pairs, []),
}


def cases():
    """Give each plot to those of the tables that suit it which have had the fewest so far."""
    counts = dict.fromkeys(STUDIES, 0)
    for plot, (_, needs) in PLOTS.items():
        names = [x for x, study in STUDIES.items() if all(getattr(study, n) for n in needs)]
        if plot == "Box-Cox":
            names = [x for x in names if x not in NOT_POSITIVE]
        if os.environ.get("LEASTWISE_PLOTS") != "all":
            names = sorted(names, key=counts.get)[:TABLES_FOR_EACH_PLOT]
        for name in names:
            counts[name] += 1
            yield plot, name


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.filterwarnings("error::UserWarning:matplotlib")
@pytest.mark.parametrize(("plot", "name"), list(cases()))
def test_a_plot_has_no_blemish(plot, name):
    draw, _ = PLOTS[plot]
    assert blemishes(draw(name)) == []


@pytest.mark.filterwarnings("error::UserWarning")
def test_long_names_and_extreme_numbers_leave_no_blemish():
    rng = np.random.default_rng(0)
    question = "HOW_MUCH_WOULD_YOU_WANT_TO_PAY_FOR_A_NEW_HOME_"
    y, small, offset = rng.normal(size=(3, 60))
    answers = [f"I would much rather not say anything about it, reason {k % 4}" for k in range(60)]
    columns = {"y": 1e9 * y, question + "1": 1e-6 * small, question + "2": 1e5 + offset}
    model = lw.lm("y ~ .", columns | {"answer": answers})
    for figure in (model.plot("predictors"), model.plot_fit(), model.plot_pairwise("answer")):
        assert blemishes(figure) == []


def test_each_kind_of_blemish_is_found():
    figure, (ax, _) = pyplot.subplots(1, 2, width_ratios=[9, 1])
    ax.plot([0, 1], [[0, 1], [1, 0]], label=["twice", "twice"])
    ax.legend()
    ax.text(0.5, 0.5, "under")
    ax.text(0.5, 0.47, "over", rotation=40)
    figure.text(0.98, 0.5, "outside")
    assert {*blemishes(figure)} >= {
        "'under' overlaps 'over'",
        "'outside' is cut off",
        "'twice' repeats in a legend",
        "the panels are uneven",
    }
    assert any("squashed" in each for each in blemishes(figure))
