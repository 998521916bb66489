import numpy as np
import pytest
from helpers import close, refused

import leastwise as lw


@pytest.fixture(scope="module")
def models(data):
    first = lw.lm("log(wage) ~ education + gender", data / "CPS1985.csv", vcov="HC1")
    return first, first.update("~ . + occupation + education:gender")


def test_a_table_for_a_journal(models):
    table = lw.compare(
        *models,
        drop="(Intercept)",
        rename={"education": "School", "gendermale": "Male"},
        indicate={"Occupations": "occupation"},
        stars=[0.1, 0.05],
        statistics=["nobs", "vcov"],
    )
    labels = ["School", "Male", "School × Male", "Occupations", "Observations", "Standard errors"]
    assert list(filter(None, table.rows)) == labels
    assert list(table["(1)"]) == "0.077**,(0.0079),0.232**,(0.041),,,No,534,HC1".split(",")
    assert table["Occupations", "(2)"] == "Yes"
    assert r"\toprule" in table.to_latex(booktabs=True)


def test_keep_orders_the_rows_and_intervals_replace_errors(models):
    table = lw.compare(models[0], keep=["gender", "edu*"], intervals=True, stars=False)
    assert list(table["(1)"][:4]) == ["0.232", "[0.152, 0.312]", "0.077", "[0.061, 0.092]"]
    refused(lambda: lw.compare(*models, keep="educaton"), "'educaton'", "education")


def drawn(figure):
    (ax,) = figure.axes
    return ax, np.array(ax.collections[0].get_segments())


def test_plot_coef_draws_the_intervals(models):
    _, bars = drawn(models[0].plot_coef())
    close(bars[:, :, 0], models[0].confint()[1:])


def test_an_event_study_is_measured_from_its_baseline(data):
    formula = "I(fatal / pop) ~ state + factor(year) + early:factor(year)"
    table = lw.read(data / "Fatalities.csv")
    table = table.with_columns(early=(table["state"] < "m").cast(int))
    fit = lw.lm(formula, table, vcov=lw.Cluster("state"))
    _, bars = drawn(fit.plot_coef("factor(year):early", baseline=1984))
    rebased = fit.update("~ state + factor(year) + early * relevel(factor(year), ref = '1984')")
    close(bars[:, 0, 0], [1982, 1983, 1985, 1986, 1987, 1988])
    close(bars[:, :, 1], rebased.confint()[-6:], 1e-6)


def test_plot_means_draws_the_means(data):
    fit = lw.lm("breaks ~ wool * tension", data / "warpbreaks.csv")
    _, bars = drawn(fit.plot_means("tension", by="wool"))
    close(bars[:, :, 1], fit.means("tension", by="wool")[:3][["conf_low", "conf_high"]])
