import numpy as np
import pytest
from helpers import close, refused
from scipy import stats

import leastwise as lw
from leastwise.effects.multiplicity import range_tail, studentized


def test_means_and_pairs_match_emmeans(r, mtcars, data):
    cars = lw.lm("mpg ~ wt * factor(cyl) + vs + log(hp)", mtcars)
    breaks = lw.lm("breaks ~ wool * tension", data / "warpbreaks.csv")
    ours = {
        "cars": cars.means("cyl"),
        "cars_pairs": cars.pairwise("factor(cyl)"),
        "robust": cars.means("cyl", vcov="HC3"),
        "within": breaks.means("tension", by="wool"),
        "within_pairs": breaks.pairwise("tension", by="wool"),
        "empty_cell": lw.lm("mpg ~ factor(cyl) * factor(gear)", mtcars).means("cyl"),
    }
    for name, table in ours.items():
        columns = ["estimate", "std_error", "conf_low", "p_value"][: 4 if "pairs" in name else 3]
        close(
            np.transpose([table[column] for column in columns]),
            np.array(r["means"][name], float)[:, : len(columns)],
            1e-6,
        )
    assert ours["within_pairs"].rows[0] == "H - L | wool = A"


@pytest.mark.parametrize(("means", "df"), [(2, 1), (3, 4), (12, 50), (200, 5000)])
def test_studentized_range(means, df):
    q = np.array([0.5, 3, 6])
    close(
        studentized(range_tail(means), q / 2**0.5, df),
        stats.studentized_range.sf(q, means, df),
        1e-6,
        1e-10,
    )


def test_means_refuse_to_hold_fixed_what_must_vary(mtcars):
    refused(lambda: lw.lm("mpg ~ hp + I(hp > 150)", mtcars).means("I(hp > 150)"), "hp stays fixed")


def test_what_is_computed_from_a_column_follows_it(mtcars):
    wt, hp = mtcars["wt"].mean(), mtcars["hp"].mean()
    fit = lw.lm("mpg ~ factor(cyl) + I(cyl * wt)", mtcars)
    close(fit.means("cyl")["estimate"], fit.predict({"cyl": [4, 6, 8], "wt": wt}))
    for terms in ("hp + I(hp > 150)", "cut(hp, c(0, 150, 400))", "I(hp > 50 * wt)"):
        fit = lw.lm(f"mpg ~ factor(am) + {terms}", mtcars)
        wanted = fit.predict({"am": [0, 1], "hp": 100, "wt": wt})
        close(fit.means("am", at={"hp": 100})["estimate"], wanted)
    fit = lw.lm("mpg ~ factor(am) + hp + I(hp > 150) + factor(gear) + wt:I(gear == 3)", mtcars)
    each = [fit.predict({"am": [0, 1], "hp": hp, "wt": wt, "gear": gear}) for gear in (3, 4, 5)]
    close(fit.means("am")["estimate"], np.mean(each, axis=0))


def test_a_mean_that_cannot_be_estimated_is_not_in_the_family(mtcars):
    crossed = lw.lm("mpg ~ factor(cyl) * factor(gear)", mtcars).pairwise(["cyl", "gear"])
    cells = lw.lm("mpg ~ factor(10 * cyl + gear)", mtcars).pairwise("factor(10 * cyl + gear)")
    close(np.sort(crossed["p_value"])[: len(cells)], np.sort(cells["p_value"]), 1e-7)
    assert "family of 8 estimates" in crossed.notes[-1]


def test_conditions_on_one_column_make_one_factor(mtcars, tmp_path):
    fit = lw.lm("mpg ~ I(hp > 150) + I(hp > 100) + factor(am)", mtcars)
    fit.save(tmp_path / "model.json")
    wanted = lw.lm("mpg ~ cut(hp, c(0, 100, 150, 400)) + factor(am)", mtcars)
    for model in (fit, lw.load(tmp_path / "model.json")):
        close(model.means("am"), wanted.means("am"))
        close(model.means(["I(hp > 150)", "I(hp > 100)"]), wanted.means("hp"))
    refused(
        lambda: lw.lm("mpg ~ interaction(cyl, am) + am:wt + factor(vs)", mtcars).means("vs"), "cyl"
    )


@pytest.mark.parametrize("adjust", ["tukey", "dunnett"])
def test_far_in_the_tail_no_adjustment_is_harsher_than_bonferronis(adjust):
    group = np.arange(3000) % 3
    y = np.random.default_rng(0).normal(size=3000) + np.array([0, 0.5, 1.4])[group]
    pairs = lw.lm("y ~ factor(g)", {"y": y, "g": group}).pairwise("g", adjust=adjust)
    unadjusted = 2 * stats.t.sf(np.abs(pairs["statistic"]), 2997)
    assert (pairs["p_value"] <= len(pairs) * unadjusted * (1 + 1e-12)).all()
