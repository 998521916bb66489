"""A model of every estimator, as each release saved it, opens with that release's answers."""

import json
from pathlib import Path

import pytest
from helpers import close, refused

import leastwise as lw

SAVED = Path(__file__).with_name("saved")
# What release 0.1.0, which wrote format version 2, printed and predicted for these files.
ANSWERS = json.loads((SAVED / "version-2-answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", ANSWERS)
def test_version_2_gives_the_answers_of_its_release(name, mtcars, tmp_path):
    old = lw.load(SAVED / f"version-2-{name}.json")
    old.save(tmp_path / "again.json")
    for model in (old, lw.load(tmp_path / "again.json")):
        assert ANSWERS[name]["printed"] in (str(model), str(model.summary()))
        close(model.predict(mtcars.head(4)), ANSWERS[name]["predictions"], 1e-13)


@pytest.mark.parametrize("name", sorted(ANSWERS.keys() - {"lasso"}))
def test_version_2_knows_how_to_fit_itself_again(name, mtcars):
    again = lw.load(SAVED / f"version-2-{name}.json").update(data=mtcars)
    close(again.predict(mtcars.head(4)), ANSWERS[name]["predictions"], 1e-7)


def test_a_penalty_that_was_tuned_by_group_is_not_tuned_again_at_random(mtcars):
    old = lw.load(SAVED / "version-2-lasso.json")
    refused(lambda: old.update(data=mtcars), "Give groups= again")
    again = old.update(data=mtcars, groups="carb")
    close(again.predict(mtcars.head(4)), ANSWERS["lasso"]["predictions"])


# What each model printed and predicted before it was saved in format version 3.
FRESH = json.loads((SAVED / "version-3-answers.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", FRESH)
def test_version_3_gives_the_answers_of_the_fresh_fit(name, mtcars):
    saved = lw.load(SAVED / f"version-3-{name}.json")
    assert str(saved.summary()) == FRESH[name]["summary"]
    close(saved.predict(mtcars)[:5], FRESH[name]["predictions"])
