"""Contrasts among means, letters for groups, and the false discovery rate."""

import itertools

import numpy as np
import polars as pl
import pytest
from helpers import close, oracle_table, refused, stored_results

import leastwise as lw
from leastwise.effects.contrast_weights import trend_weights
from leastwise.effects.letters import letters_for

R = stored_results("contrasts")
D = oracle_table("large.csv")
PLANNED = {"first": [-1, 1 / 3, 1 / 3, 1 / 3], "ends": [1, 0, 0, -1], "middle": [0, 1, -1, 0]}
FIT = lw.lm("y ~ factor(k) * b + x", D, weights="w")


def agrees(table, name, rtol=1e-7):
    close(table[["estimate", "std_error", "p_value", "conf_low", "conf_high"]], R[name], rtol)


@pytest.mark.parametrize("adjust", ["none", "holm", "fdr", "bonferroni", "scheffe"])
def test_planned_contrasts_are_those_of_emmeans(adjust):
    agrees(FIT.means("k", "b", contrast=PLANNED, adjust=adjust), adjust)


def test_scheffe_says_when_it_does_not_cover_every_contrast():
    one = FIT.means("k", "b", contrast={"ends": PLANNED["ends"]}, adjust="scheffe")
    assert "until 3 are linearly independent" in " ".join(one.notes)
    assert "covers only" not in " ".join(
        FIT.means("k", "b", contrast="poly", adjust="scheffe").notes
    )


def test_trends_sums_and_the_false_discovery_rate_are_those_of_emmeans():
    trends = FIT.means("k", "b", contrast="poly")
    agrees(trends, "poly")
    assert trends.rows[:2] == ["linear | b = no", "quadratic | b = no"]
    assert "equally spaced, in the order 1, 2, 3 and 4" in " ".join(trends.notes)
    total = FIT.means("k", "b", contrast={"total": {1: 1, "2": 1}})
    agrees(total, "total")
    assert "do not sum to 0" in str(total) and total["b"].tolist() == ["no", "yes"]
    agrees(FIT.pairwise("k", "b", adjust="fdr"), "pairs_fdr")


def test_the_weights_of_trends_are_those_of_emmeans():
    for count, want in enumerate(stored_results("trends"), 2):
        assert np.array_equal(trend_weights(count), want), count


def test_other_scales_and_estimators_agree_with_emmeans():
    on_response = {"contrast": PLANNED, "type": "response"}
    logged = lw.lm("log(y) ~ factor(k) + b + u", D)
    agrees(logged.means("k", **on_response), "ratios")
    agrees(logged.pairwise("k", type="response"), "pairs_ratios", 1e-6)
    counts = oracle_table("glm_table.csv").with_columns(k=pl.col("site") % 4)
    for link, name in (("logit", "odds"), ("probit", "chances")):
        fit = lw.glm("event ~ factor(k) + x", counts, family="binomial", link=link)
        agrees(fit.means("k", **on_response), name, 1e-4)
    mixed = lw.lmer("I(pos + site / 3) ~ factor(k) + u + (1 | site)", D)
    agrees(mixed.means("k", contrast="poly"), "mixed", 1e-4)
    agrees(lw.lm("y ~ factor(k) + x | site", D).means("k", contrast=PLANNED), "absorbed")


def test_an_empty_cell_spoils_only_what_uses_it():
    fit = lw.lm("y ~ factor(k) * b + I(x + 1e9)", D, subset='k != 4 | b != "no"')
    table = fit.means("k", contrast=PLANNED, adjust="fdr")
    assert np.isnan(table["estimate"]).tolist() == [True, True, False]
    close(table["middle", "p_value"], fit.pairwise("k", adjust="none")["2 - 3", "p_value"])
    assert [bool(x) for x in fit.means("k", letters=True)["letters"]] == [True, True, True, False]


def test_letters_say_exactly_which_pairs_are_alike():
    rng = np.random.default_rng(1)
    for count in rng.integers(1, 9, 200):
        upper = np.triu(rng.random((count, count)) < rng.random(), 1)
        letters = letters_for(upper | upper.T)
        assert all(letters)
        for i, j in itertools.combinations(range(count), 2):
            assert bool(set(letters[i]) & set(letters[j])) == upper[i, j]


def test_letters_rise_with_the_means_in_each_group():
    means = {"u": [0, 1.5, 3, 9], "v": [9, 0, 0, 0]}
    rows = [
        (side, level, mean + error)
        for side in means
        for level, mean in zip("pqrs", means[side], strict=True)
        for error in (-1, 0, 1)
    ]
    fit = lw.lm("y ~ f * side", pl.DataFrame(rows, ["side", "f", "y"], orient="row"))
    table = fit.means("f", "side", letters=True)
    assert table["letters"].tolist() == ["a", "ab", "b", "c", "b", "a", "a", "a"]
    assert "p < 0.05, with Tukey's method" in " ".join(table.notes)
    looser = fit.means("f", "side", letters=True, adjust="none", level=0.9)
    assert looser["letters"].tolist()[:4] == ["a", "b", "c", "d"]


def test_estimates_take_names():
    named = FIT.estimate({"twice": "2 * x"}, "byes")
    assert named.rows == ["twice", "byes"]
    close(named, FIT.estimate("2 * x", "byes"))
    refused(lambda: FIT.estimate({"twice": 2}), "expressions")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"contrast": [-1, 1, 0, 0]}, "map names to weights"),
        ({"contrast": {"c": [-1, 1]}}, "4 numbers"),
        ({"contrast": {"c": [-1, 1, 0, np.nan]}}, "4 numbers"),
        ({"contrast": {"c": {5: 1}}}, "no level"),
        ({"contrast": {"c": [0, 0, 0, 0]}}, "other than 0"),
        ({"contrast": "poly", "adjust": "tukey"}, "adjust must be"),
        ({"contrast": "poly", "letters": True}, "only one"),
        ({"letters": True, "adjust": "dunnett"}, "adjust must be"),
        ({"adjust": "holm"}, "pairwise()"),
    ],
)
def test_bad_requests_are_refused(options, words):
    refused(lambda: FIT.means("k", **options), words)


def test_what_has_no_meaning_is_refused():
    refused(lambda: FIT.means(["k", "b"], contrast="poly"), "one factor")
    logged, rounded = lw.lm("log(y) ~ factor(k)", D), {"c": [-1, 0.33, 0.33, 0.33]}
    refused(lambda: logged.means("k", contrast=rounded, type="response"), "no ratio")
