import numpy as np
import pandas as pd
import pytest

import leastwise as lw


@pytest.fixture(scope="module")
def panel():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(6), 5)
    black, x = person % 2, rng.normal(size=30)
    table = {"y": 3 * black + x + rng.normal(size=30), "black": black, "x": x, "person": person}
    return lw.lm("y ~ black + x + factor(person)", table)


def test_a_term_that_cannot_be_separated_says_so_wherever_it_is_shown(panel, tmp_path):
    results = [
        panel,
        panel.summary(),
        panel.tidy(),
        panel.confint(),
        panel.vcov(),
        lw.compare(panel),
    ]
    for result in results:
        assert "black cannot be separated from factor(person)" in " ".join(str(result).split())
    lines = str(panel.tidy()).splitlines()
    assert lines[2].startswith("black †") and lines[3].startswith("x  ")
    assert panel.tidy().rows[1] == "black" and panel.tidy().shape == (8, 6)
    notes = panel.tidy().to_pandas()["note"]
    assert (notes["black"], notes["x"]) == ("cannot be separated from factor(person)", "")
    panel.report(tmp_path / "report.html")
    assert "It cannot be separated from factor(person)" in (tmp_path / "report.html").read_text()
    assert "separated" in panel.plot_partial("black").axes[0].get_title()


def test_compare_gives_it_no_stars(panel):
    table = lw.compare(panel.update("~ black + x"), panel)
    assert [table["black", model][-1] for model in table.columns] == ["*", "†"]
    assert table["x", "(2)"].endswith("*")


def test_a_sound_model_has_no_such_mark(plain):
    assert "†" not in str(plain.tidy()) and "note" not in plain.tidy().to_polars().columns


@pytest.mark.parametrize(
    ("right", "notes"),
    [
        ("day", ["day is counted in days since 1970, so a slope on it is per day."]),
        (
            "t",
            [
                "t is counted in seconds since 1970, so a slope on it is per second. For a slope "
                "per day, write as.Date(t)."
            ],
        ),
        ("as.Date(t)", ["as.Date(t) is counted in days since 1970, so a slope on it is per day."]),
        ("log(wait)", ["wait is counted in seconds, so a slope on it is per second."]),
        ("I(t > '2024-01-03')", []),
        ("as.numeric(t > '2024-01-03')", []),
        ("I((t - min(t))/3600)", []),
        ("I(as.numeric(t)/86400)", []),
        ("I(as.numeric(day)/365.25)", []),
        ("I(24 * as.numeric(as.Date(t)) + 1)", []),
        ("scale(day)", []),
        ("I(day - min(day))", ["day is counted in days since 1970, so a slope on it is per day."]),
    ],
)
def test_the_summary_gives_the_unit_of_a_trend(right, notes):
    t = pd.date_range("2024-01-01", periods=5)
    table = {"y": [1, 3, 2, 5, 4], "t": t, "day": t.date, "wait": t - pd.Timestamp("2023-01-01")}
    assert lw.lm(f"y ~ {right}", table).summary().notes == notes


def test_the_dagger_is_just_where_the_manual_says(panel):
    assert all("†" in str(x) for x in (panel.tidy(), panel.confint(), panel.vcov()))
    assert "†" not in f"{panel}{panel.summary()}"
