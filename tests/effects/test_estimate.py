import numpy as np
from helpers import close, refused

import leastwise as lw


def test_a_ratio_by_the_delta_method(plain):
    a, b = plain.coef["wt"], plain.coef["hp"]
    gradient = np.array([0, 1 / b, -a / b**2, 0, 0])
    error = np.sqrt(gradient @ np.asarray(plain.vcov()) @ gradient)
    close(plain.estimate("wt / hp")[["estimate", "std_error"]], [[a / b, error]], 1e-7)


def test_one_sided_tests_halve_the_p_value_on_their_side(plain):
    both = plain.estimate("wt", level=0.9)
    less, greater = (plain.estimate("wt", alternative=side) for side in ("less", "greater"))
    close([less["p_value"], 1 - greater["p_value"]], [both["p_value"] / 2] * 2, 1e-7)
    close(less[["conf_low", "conf_high"]], [[-np.inf, both["wt", "conf_high"]]])
    close(greater[["conf_low", "conf_high"]], [[both["wt", "conf_low"], np.inf]])


def test_percentile_limits_follow_a_monotone_function(plain):
    table = plain.estimate("wt", "exp(wt)", vcov=lw.Bootstrap(401))
    close(np.log(table["conf_low"][1]), table["conf_low"][0])


def test_a_term_is_tested_as_drop1_tests_it(plain):
    close(plain.hypothesis("factor(cyl)").p_value, plain.drop1()["factor(cyl)", "p_value"])
    close(plain.hypothesis("wt = 2hp").p_value, plain.estimate("wt - 2 * hp")["p_value"][0])


def test_an_unknown_name_is_named(plain):
    refused(lambda: plain.estimate("wt + hpp"), "hpp")


def test_nested_means_agree_with_emmeans():
    table = {
        "a": ["A"] * 8 + ["B"] * 12,
        "b": np.repeat([f"b{i}" for i in range(1, 6)], 4),
        "c": ["u", "v"] * 10,
        "y": np.sin(np.arange(1, 21)),
    }
    fit = lw.lm("y ~ a / b + c", table)
    close(fit.means("a")["estimate"], [0.1929, -0.0454], atol=5e-5)
    close(fit.means("c")["estimate"], [0.0590, 0.0885], atol=5e-5)


def test_dunnett_agrees_with_emmeans(plain):
    close(plain.pairwise("cyl", adjust="dunnett")["p_value"], [0.0413, 0.2452], atol=5e-4)


def test_lack_of_fit_is_the_test_against_a_mean_for_each_value(mtcars):
    line, means = lw.lm("mpg ~ carb", mtcars), lw.lm("mpg ~ factor(carb)", mtcars)
    close(line.lack_of_fit().p_value, lw.anova(line, means)["2", "p_value"])


def test_glance_and_effect_sizes(plain):
    close(plain.glance()[["sigma", "aic", "nobs"]], [[plain.sigma, plain.aic, 32]])
    without = plain.update("~ . - hp")
    close(plain.effect_sizes()["hp", "partial_r_squared"], 1 - plain.rss / without.rss)
