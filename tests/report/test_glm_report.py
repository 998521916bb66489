"""What the report says of a generalized linear model, on tables small enough to check by hand."""

import pytest

import leastwise as lw

# The chances are 0.2 and 0.4, so the odds ratio is (2/3) / (1/4) = 2.67.
ARMS = {
    "arm": ["control"] * 50 + ["drug"] * 50,
    "cured": ["yes"] * 10 + ["no"] * 40 + ["yes"] * 20 + ["no"] * 30,
}


def test_a_logit_is_read_in_odds_ratios_and_percentage_points(text_of):
    text = text_of(lw.glm("cured ~ arm", ARMS, family="binomial"))
    assert "logit(chance of cured = yes) = − 1.386 + 0.9808 × armdrug" in text
    assert (
        "The chance of cured = yes is 20% when arm is control (95% interval 11.1% to 33.3%)" in text
    )
    # Woolf's standard error is √(1/10 + 1/40 + 1/20 + 1/30) = 0.456.
    assert "odds of cured = yes that are 2.67 times as large (95% interval 1.09 to 6.52)" in text
    assert "is its odds ratio" in text
    assert "a chance of cured = yes that is 20 percentage points higher" in text
    # Of the 30 × 70 pairs, 20 × 40 are in order, and 20 × 30 + 10 × 40 are tied.
    assert "AUC 0.619" in text
    assert "ROC curve." in text
    assert "R²" not in text and "Normal errors" not in text


@pytest.mark.parametrize(
    ("link", "phrase"),
    [
        ("log", "a chance of cured = yes that is: 2 times as large"),
        ("identity", "a chance of cured = yes that is 20 percentage points higher"),
        ("probit", "a probit of the chance of cured = yes that is 0.588 higher"),
    ],
)
def test_other_links_speak_of_no_odds(text_of, link, phrase):
    text = text_of(lw.glm("cured ~ arm", ARMS, family="binomial", link=link))
    assert phrase in text
    assert "odds" not in text.lower()


def test_counts_with_an_exposure_are_read_in_rate_ratios(text_of):
    # The rates are 12 / 6 and 9 / 3, and the mean exposure is 1.5.
    rows = {"g": list("aaabbb"), "claims": [1, 5, 6, 2, 3, 4], "years": [1, 2, 3, 1, 1, 1]}
    text = text_of(lw.glm("claims ~ g + offset(log(years))", rows, family="poisson"))
    assert "is its rate ratio" in text
    assert "a rate of claims that is 1.5 times as large" in text
    assert "The average claims is 2 for each unit of years when g is a (" in text
    assert "an average claims that is 1.5 higher" in text
    assert "AUC" not in text


def test_an_interaction_is_a_ratio_of_odds_ratios(text_of):
    # The odds ratios for b are 2 / 1 where a is p, and 6 / 0.5 where a is q.
    rows = {"a": list("ppqq"), "b": list("uvuv"), "won": [9, 20, 5, 30], "lost": [9, 10, 10, 5]}
    text = text_of(lw.glm("cbind(won, lost) ~ b * a", rows, family="binomial"))
    assert "The odds ratio for b = v rather than u is 6 times as large when a is q as when" in text
    assert text.count("goes with odds of") == 2


def test_an_infinite_coefficient_is_explained_and_its_contrast_has_no_interval(text_of):
    rows = {"arm": [*ARMS["arm"], "none"], "cured": [*ARMS["cured"], "no"]}
    with pytest.warns(lw.LeastwiseWarning, match="separation"):
        fit = lw.glm("cured ~ arm", rows, family="binomial")
    text = text_of(fit)
    assert "− ∞ × armnone" in text
    assert "armnone: No finite estimate exists" in text
    assert "other columns determine" not in text
    assert (
        "20 percentage points lower for arm = none, on average over the rows (no interval" in text
    )
    assert "points higher for arm = drug, on average over the rows (95% interval" in text


def test_the_name_of_the_event_stays_text(text_of):
    event = r"yes<script>$\frac{$"
    rows = ARMS | {"cured": [event if x == "yes" else x for x in ARMS["cured"]]}
    assert f"odds of cured = {event}" in text_of(lw.glm("cured ~ arm", rows, family="binomial"))
