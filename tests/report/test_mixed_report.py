"""What the report says of mixed models and repeated measures. The figures are lmerTest's."""

from pathlib import Path

import polars as pl

import leastwise as lw

DATA = Path(__file__).parents[2] / "examples" / "data"
SLEEP = pl.read_csv(DATA / "sleepstudy.csv")


def test_random_slopes_are_in_the_equation_and_in_words(text_of):
    text = text_of(lw.lmer("Reaction ~ Days + (Days | Subject)", SLEEP))
    assert "Reaction ≈ 251.4 + 10.47 × Days + b₁[Subject] + b₂[Subject] × Days" in text
    assert "95% interval 7.21 to 13.7 higher, 17 df)" in text
    assert (
        "where Days is 0, have a standard deviation of 24.7, so about 95% lie within 48.5" in text
    )
    assert "coefficients of Days have a standard deviation of 5.92" in text
    assert "The correlation of the two is 0.07." in text
    assert "Marginal R² 0.279 Conditional R² 0.799" in text
    assert "What each level of Subject adds to the coefficient of Days" in text
    assert "Residuals against leverage" not in text
    assert "two rows with the same" not in text


def test_random_intercepts_far_from_the_data_get_no_spread(text_of):
    data = SLEEP.with_columns(pl.col("Days") + 30)
    text = text_of(lw.lmer("Reaction ~ Days + (Days | Subject)", data))
    assert "Their intercepts hold at a Days of 0, which is outside the data." in text
    assert "The correlation of the two" not in text


def test_a_random_intercept_gives_the_correlation_of_two_rows(text_of):
    data = SLEEP.rename({"Subject": "<script>"})
    text = text_of(lw.lmer("Reaction ~ Days + (1 | `<script>`)", data))
    # The variances are 1378.2 between subjects and 960.5 within them.
    assert "58.9% is due to the random effects" in text
    assert "two rows with the same `<script>`" in text


def test_unstructured_errors_have_no_one_spread(text_of):
    data = SLEEP.filter(pl.col("Days") < 3)
    fit = lw.gls(
        "Reaction ~ factor(Days)", data, correlation="unstructured", unit="Subject", time="Days"
    )
    text = text_of(fit)
    first = data.filter(Days=0)["Reaction"].std()
    assert f"Residual standard error at the first time {first:.1f}" in text
    assert ", 17 df)" in text
    assert "Log likelihood" not in text


def test_a_series_is_headed_by_its_correlation(text_of):
    text = text_of(lw.gls("Temp ~ Wind", DATA / "airquality.csv"))
    assert "Residual standard error 9.41 AR(1) correlation 0.818" in text
