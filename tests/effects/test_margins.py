"""A main effect that other effects explain is not 0, whether or not the formula has it."""

import numpy as np
import polars as pl
import pytest
from helpers import close

import leastwise as lw


@pytest.fixture(scope="module")
def panel():
    firm, year = np.divmod(np.arange(72), 6)
    rng, treat, post = np.random.default_rng(0), firm % 2, 1 * (year > 2)
    table = {"firm": firm, "year": year, "treat": treat, "post": post, "x": rng.normal(size=72)}
    table |= {"region": np.array(list("abc"))[firm % 3], "arm": np.array(["c", "t"])[treat]}
    return pl.DataFrame(table | {"y": 3 * treat * post - 10 * treat + rng.normal(size=72)})


@pytest.mark.parametrize("effects", ["| firm + year", "+ factor(firm) + factor(year)"])
@pytest.mark.parametrize(
    "term",
    [
        "treat:post",
        "I(treat * post)",
        "as.numeric(treat == 1 & post)",
        "factor(treat * post)",
        "ifelse(post == 1, treat, 0)",
        "I((arm == 't') * post * treat / 2)",
    ],
)
def test_the_treated_have_no_slope_beside_their_own_effects(panel, term, effects):
    fit = lw.lm(f"y ~ x + {term} {effects}", panel)
    slopes = fit.slopes(["x", "treat", "post"])["estimate"]
    close(slopes, [fit.coef["x"], np.nan, np.nan])


def test_the_product_itself_keeps_its_slope(panel):
    fit = lw.lm("y ~ I(treat * post) | firm + year", panel)
    close(fit.slopes("I(treat * post)")["estimate"], fit.coef)
    fit = lw.lm("y ~ I(treat & post) | firm + year", panel)
    close(-fit.pairwise("I(treat & post)")["estimate"], fit.coef)


def test_a_margin_that_nothing_explains_is_zero(panel):
    fit = lw.lm("y ~ treat:post | year", panel)
    close(fit.slopes("treat")["estimate"], [fit.coef[0] / 2])


def test_nesting_is_found_from_the_rows_and_is_saved(panel, tmp_path):
    wanted = lw.lm("y ~ x * region + factor(firm)", panel).means("region")
    fit = lw.lm("y ~ x:region + factor(firm)", panel)
    fit.save(tmp_path / "model.json")
    assert np.isfinite(np.asarray(wanted)).all()
    close(fit.means("region"), wanted)
    close(lw.load(tmp_path / "model.json").means("region"), wanted)


def test_the_report_gives_no_such_slope(panel, tmp_path):
    lw.lm("y ~ treat:post | firm + year", panel).report(tmp_path / "report.html")
    assert "having treat = 1" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_numerical_slope_survives_an_aliased_column(panel):
    plain, doubled = (lw.lm(f"y ~ {terms}", panel) for terms in ("poly(x, 3)", "x + poly(x, 3)"))
    close(doubled.slopes("x", by="arm"), plain.slopes("x", by="arm"), 1e-6)


def test_an_explained_margin_of_two_variables_is_not_zero(panel):
    """The effects of `cell` explain treat:post, though they explain neither of its variables."""
    table = panel.with_columns(cell=pl.col("treat") * pl.col("post"))
    fit = lw.lm("y ~ treat:post:x | cell", table)
    slopes = fit.slopes(["x", "treat", "post"])["estimate"]
    close(slopes, [fit.coef[0] / 4, np.nan, np.nan])
