import numpy as np
import pytest
from helpers import close, refused
from plots.drawn import texts

import leastwise as lw


def drawn(ax):
    """The estimates and the limits of a plot that lists them down the page."""
    limits = np.array(ax.collections[0].get_segments())[:, :, 0]
    return np.column_stack([ax.lines[1].get_xdata(), limits])


def listed(table):
    return np.asarray(table[["estimate", "conf_low", "conf_high"]])


def test_standardized_coefficients_are_those_of_standardized_columns(mtcars):
    (ax,) = lw.lm("mpg ~ wt + hp", mtcars).plot_coef(standardized=True, vcov="HC3").axes
    scaled = lw.lm("scale(mpg) ~ scale(wt) + scale(hp)", mtcars, vcov="HC3")
    close(drawn(ax), listed(scaled.tidy())[1:])
    assert ax.get_xlabel() == "Standardized estimate"


def test_standardizing_is_refused_where_it_has_no_meaning(plain, mtcars):
    logit = lw.glm("am ~ wt", mtcars, family="binomial")
    refused(lambda: logit.plot_coef(standardized=True), "standardized=True")
    refused(lambda: logit.plot_coef(standardized=True, exponentiate=True), "only one")
    refused(lambda: plain.plot_coef("cyl", standardized=True, baseline=6), "only one")


@pytest.mark.parametrize(
    ("scale", "name", "no_effect"), [("link", "Difference (log", 0), ("response", "Rate ratio", 1)]
)
def test_pairwise_intervals_are_those_of_the_table(data, scale, name, no_effect):
    fit = lw.glm("breaks ~ wool * tension", data / "warpbreaks.csv", family="poisson")
    options = {"by": "wool", "adjust": "bonferroni", "level": 0.9, "type": scale}
    figure, table = fit.plot_pairwise("tension", **options), fit.pairwise("tension", **options)
    (ax,) = figure.axes
    close(drawn(ax), listed(table))
    assert texts(ax.get_yticklabels()) == table.rows and ax.get_xlabel().startswith(name)
    assert ax.lines[0].get_xdata()[0] == no_effect and "90%" in figure.get_supxlabel()


@pytest.mark.parametrize("criterion", ["bic", "adj_r_squared"])
def test_the_map_has_the_terms_of_each_subset_with_the_best_on_top(mtcars, criterion):
    subsets = lw.lm("mpg ~ .", mtcars).best_subsets()
    (ax,) = subsets.plot_map(criterion).axes
    names = texts(ax.get_xticklabels())
    tiles = np.round([tile.get_center() for tile in ax.patches]).astype(int)
    rows = [" + ".join(names[j] for j in tiles[tiles[:, 1] == i, 0]) for i in range(10)]
    assert sorted(rows) == sorted(subsets["terms"]) and ax.yaxis_inverted()
    assert f"mpg ~ {rows[0]}" == str(subsets.model(criterion).formula)
    refused(lambda: subsets.plot_map("aic"), "criterion")


def test_long_names_that_begin_alike_stay_apart(mtcars):
    stem = "the_same_long_beginning_for_all_of_the_columns_"
    table = {"mpg": mtcars["mpg"]} | {stem + x: mtcars[x] for x in ("wt", "hp", "qsec")}
    legend = lw.lasso("mpg ~ .", table).plot_path().axes[0].get_legend()
    for labels in (
        legend.get_texts()[:3],
        lw.lm("mpg ~ .", table).plot_coef().axes[0].get_yticklabels(),
    ):
        assert {text.rpartition("_")[2] for text in texts(labels)} == {"wt", "hp", "qsec"}
