import pickle

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw

WIDE = "y ~ x * g + z + w + h"


def dealt(count, folds, seed=0):
    return np.random.default_rng([seed, 0]).permutation(count) % folds


def by_hand(make, table, parts, first=0, in_order=False):
    """The RMSE from fitting anew without each part, and the models that were fitted."""
    tested = range(first, parts.max() + 1)
    models = [make(table.filter(parts < k if in_order else parts != k)) for k in tested]
    errors = [
        table.filter(parts == k)["y"].to_numpy() - model.predict(table.filter(parts == k))
        for k, model in zip(tested, models, strict=True)
    ]
    return np.sqrt(np.nanmean(np.concatenate(errors) ** 2)), models


def test_leave_one_out_is_refitting(mtcars):
    fit = lw.lm("mpg ~ wt + offset(qsec)", mtcars, weights="carb")
    errors = [
        mtcars["mpg"][i] - fit.update(subset=[-i - 1]).predict(mtcars[i])[0] for i in range(32)
    ]
    close(fit.cross_validate().press, mtcars["carb"].to_numpy() @ np.square(errors))
    close(fit.cross_validate(groups=np.arange(32)).press, fit.cross_validate().press)


def test_k_fold_is_refitting_whatever_the_chunks(mixed):
    table = mixed.drop_nulls()
    want, _ = by_hand(lambda d: lw.lm("y ~ x * g", d), table, dealt(table.height, 5, seed=3))
    for source in (mixed, Pieces(*mixed.iter_slices(77)), Pieces(*table.iter_slices(77))):
        close(lw.lm("y ~ x * g", source).cross_validate(5, seed=3).rmse, want)


@pytest.mark.parametrize(
    "search",
    [
        lambda d: lw.lm(WIDE, d).step(),
        lambda d: lw.lm(WIDE, d, weights="1 + 0 * z").step("forward", "p", keep="w"),
        lambda d: lw.lm("y ~ x", d).step(criterion="bic", scope="~ (x + z + g + w)^2"),
        lambda d: lw.lm("y ~ 0 + g + x + z + w", d).step(),
        lambda d: lw.lm(WIDE, d).best_subsets().model("cp"),
        lambda d: lw.lm(WIDE, d).best_subsets(4).model(3),
    ],
)
def test_a_search_is_repeated_in_each_fold(mixed, search):
    table = mixed.drop_nulls().head(120)
    want, models = by_hand(search, table, dealt(120, 4))
    chosen = search(Pieces(*table.iter_slices(50)))
    result = chosen.cross_validate(4)
    close(result.rmse, want)
    for term, share in result.chosen.items():
        found = [[set(x.split(":")) for x in model.terms] for model in models]
        assert share == np.mean([set(term.split(":")) in terms for terms in found])
    close(pickle.loads(pickle.dumps(search(table))).cross_validate(4).rmse, want)
    close(chosen.update(vcov="HC3").cross_validate(4).rmse, want)


def test_a_search_cannot_predict_noise():
    rng = np.random.default_rng(1)
    noise = {name: rng.normal(size=100) for name in ["y", *(f"x{j}" for j in range(50))]}
    chosen = lw.lm("y ~ .", noise).step()
    honest, fixed = chosen.cross_validate(10), lw.lm(chosen.formula, noise).cross_validate(10)
    assert fixed.rmse < noise["y"].std() < honest.rmse
    assert "repeated a stepwise search on AIC" in str(honest) and fixed.chosen is None
    assert "cross_validate()" in str(chosen.summary())


def test_a_search_that_cannot_be_repeated_is_refused(mtcars):
    chosen = lw.lm("mpg ~ .", mtcars).step()
    for model in (chosen.update("~ . + hp"), chosen.step(), chosen.best_subsets().model(2)):
        refused(model.cross_validate, "cannot be repeated")
    few = lw.lm("mpg ~ .", mtcars.head(20)).step()
    refused(lambda: few.cross_validate(2), "10 training rows", "fits exactly")


def test_groups_stay_together(mixed):
    table = mixed.drop_nulls()
    ranks = np.unique(table["h"], return_inverse=True)[1]
    fit = lw.lm("y ~ x + g", Pieces(*mixed.sort("h", descending=True).iter_slices(77)))
    for folds in (None, 4):
        want, _ = by_hand(lambda d: lw.lm("y ~ x + g", d), table, dealt(9, folds or 9)[ranks])
        close(fit.cross_validate(folds, groups="h").rmse, want)
    close(lw.lm("y ~ x + g", mixed).cross_validate(4, groups=mixed["h"]).rmse, want)


def test_the_future_never_predicts_the_past(mixed):
    def make(rows):
        return lw.lm("y ~ x + z + w", rows).step()

    table = mixed.drop_nulls()
    want, _ = by_hand(make, table, np.arange(588) // 147, first=1, in_order=True)
    result = make(mixed).cross_validate(3, time=True)
    close([result.rmse, result.nobs], [want, 441])
    days = np.arange(588) % 12
    dated = table.with_columns(day=np.datetime64("2020-01-01") + days)
    want, _ = by_hand(make, table, days // 2, first=1, in_order=True)
    close(make(dated).cross_validate(time="day").rmse, want)


def test_an_estimator_that_is_refitted_also_learns_only_from_the_past(mixed):
    def make(rows):
        return lw.rlm("y ~ x + z", rows, method="huber")

    want, _ = by_hand(make, mixed.drop_nulls(), np.arange(588) // 147, first=1, in_order=True)
    close(make(mixed).cross_validate(3, time=True).rmse, want, 1e-7)


@pytest.mark.filterwarnings("ignore:The prediction is NaN")
@pytest.mark.parametrize("contrast", ["treatment", "sum"])
def test_a_lone_level_is_left_out_and_counted(mtcars, contrast):
    fit = lw.lm("mpg ~ wt + factor(carb)", mtcars, contrasts={"carb": contrast})
    rest = fit.update(subset="carb < 6")
    for options in ({}, {"groups": np.arange(32)}):
        with pytest.warns(lw.LeastwiseWarning, match="leaves out 2 rows"):
            result = fit.cross_validate(**options)
        close([result.rmse, result.nobs], [rest.cross_validate().rmse, 30])
    with pytest.warns(lw.LeastwiseWarning, match="leaves out"):
        assert np.isfinite(fit.best_subsets().model(2).cross_validate(4).rmse)


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize("levels", ["abbc", "bbbc"])
def test_a_lone_level_does_not_stop_a_large_search(levels):
    rng = np.random.default_rng(0)
    table = pl.DataFrame(rng.normal(size=(90, 21)), [f"x{j}" for j in range(21)]).with_columns(
        y=pl.col("x0") + rng.normal(size=90), f=np.repeat(list(levels), [1, 40, 48, 1])
    )

    def make(rows):
        formula = "y ~ ." if rows["f"].n_unique() > 1 else "y ~ . - f"
        return lw.lm(formula, rows).best_subsets().model("bic")

    close(make(table).cross_validate(3).rmse, by_hand(make, table, dealt(90, 3))[0])


@pytest.mark.parametrize("folds", [None, 4])
def test_the_scale_of_the_weights_does_not_change_the_rmse(plain, folds):
    close(plain.update(weights=100).cross_validate(folds).rmse, plain.cross_validate(folds).rmse)


def test_folds_that_cannot_be_made(plain, mtcars):
    refused(lambda: plain.cross_validate(33), "at most 32")
    refused(lambda: plain.cross_validate(3, groups="am"), "2 groups")
    refused(lambda: plain.cross_validate(groups="cyl"), "No row can be predicted")
    refused(lambda: plain.cross_validate(groups="am + vs"), "interaction")
    refused(lambda: plain.cross_validate(groups="am", time=True), "not both")
    refused(lambda: plain.cross_validate(time="factor(am)"), "numbers or dates")
    gap = lw.lm("mpg ~ wt", mtcars.with_columns(g=pl.when(pl.col("hp") < 300).then("gear")))
    refused(lambda: gap.cross_validate(groups="g"), "g is missing", "Maserati")


def test_a_penalty_chosen_by_group_is_not_judged_by_random_folds(mtcars):
    refused(lw.lasso("mpg ~ wt + hp", mtcars, groups="carb").cross_validate, "groups=")


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@pytest.mark.parametrize(
    "make",
    [
        lambda d: lw.lm("y ~ ns(z, 4) + scale(x)", d),
        lambda d: lw.lm("y ~ I(x > median(x)) + g", d),
        lambda d: lw.lm("y ~ x | h + g", d),
        lambda d: lw.rlm("y ~ x + g", d, method="huber"),
        lambda d: lw.ridge("y ~ bs(x, 5)", d, 0.1),
    ],
)
def test_knots_effects_and_robust_weights_are_learned_again_in_each_fold(mixed, make):
    table = mixed.drop_nulls()
    want, _ = by_hand(make, table, dealt(table.height, 4))
    for source in (mixed, Pieces(*mixed.iter_slices(77))):
        close(make(source).cross_validate(4).rmse, want, 1e-7)


def test_a_scaled_response_keeps_one_scale_in_all_the_folds(mixed):
    scaled, plain = (lw.lm(f"{y} ~ ns(z, 4)", mixed) for y in ("scale(y)", "y"))
    close(scaled.cross_validate(4).rmse * mixed["y"].std(), plain.cross_validate(4).rmse)
