"""A `vcov` given at the fit is that of every method."""

import pickle

import numpy as np
import pytest
from helpers import close, refused

import leastwise as lw

FORMULA = "y ~ x * g + z"
KINDS = [
    "HC3",
    lw.Cluster("h"),
    lw.Cluster("h", kind="CR2"),
    lw.NeweyWest(2),
    lw.Bootstrap(50, cluster="h"),
]
NEW = {"x": [4], "g": ["b"], "z": [3]}
CALLS = [
    lambda fit, **vcov: fit.tidy(**vcov),
    lambda fit, **vcov: fit.glance(**vcov),
    lambda fit, **vcov: fit.anova(2, **vcov),
    lambda fit, **vcov: fit.drop1(**vcov),
    lambda fit, **vcov: fit.estimate("x / z", **vcov),
    lambda fit, **vcov: fit.pairwise("g", **vcov),
    lambda fit, **vcov: fit.predict(NEW, "confidence", **vcov),
    lambda fit, **vcov: fit.summary(**vcov).coefficients,
]


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_every_method_a_file_and_a_pickle_honour_it(mixed, kind, tmp_path):
    plain, robust = (lw.lm(FORMULA, mixed, weights="w", vcov=x) for x in (None, kind))
    robust.save(tmp_path / "model.json")
    unpickled = pickle.loads(pickle.dumps(robust))
    for fit in (robust, plain.update(vcov=kind), lw.load(tmp_path / "model.json"), unpickled):
        for call in CALLS:
            close(call(fit), call(plain, vcov=kind), 1e-7)
            close(call(fit, vcov="classical"), call(plain), 1e-7)
    close(unpickled.update("~ . - z").tidy(), plain.update("~ . - z").tidy(vcov=kind), 1e-7)
    close(robust.update(vcov="classical").tidy(), plain.tidy())


def test_chosen_models_inherit_it(mtcars):
    fit = lw.lm("mpg ~ wt + hp + qsec", mtcars, vcov="HC1")
    for chosen in (fit.step(), fit.best_subsets().model(2)):
        close(chosen.tidy(), lw.lm(chosen.formula, mtcars).tidy(vcov="HC1"))
    refused(lambda: fit.step(criterion="p"), "robust")


def test_adding_and_dropping_a_term_is_one_wald_test(mtcars):
    small = lw.lm("mpg ~ wt", mtcars, vcov="HC3")
    large = small.update("~ . + factor(cyl)")
    wanted = large.hypothesis("factor(cyl)").p_value
    close(small.add1("~ . + factor(cyl)")["factor(cyl)", "p_value"], wanted)
    close(large.drop1()["factor(cyl)", "p_value"], wanted)
    close(lw.anova(small, large)["2", "p_value"], wanted)


def test_clusters_by_position_do_not_pass_to_other_rows(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, vcov=lw.Cluster(mtcars["carb"].to_numpy()))
    close(fit.update("~ hp").tidy(), lw.lm("mpg ~ hp", mtcars).tidy(vcov=lw.Cluster("carb")))
    refused(lambda: fit.update(data=mtcars.reverse()), "Give vcov= again")


def test_prediction_intervals_stay_classical_and_say_so(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars, vcov="HC3")
    with pytest.warns(lw.LeastwiseWarning, match="classical"):
        found = fit.predict({"wt": 3}, "prediction")
    close(found, fit.predict({"wt": 3}, "prediction", vcov="classical"))


def test_check_does_not_advise_what_is_done():
    rng = np.random.default_rng(0)
    x, walk = rng.uniform(-3, 3, 300), np.convolve(rng.normal(size=309), np.ones(10), "valid")
    for errors, kind, vcov in (
        (rng.normal(size=300) * (x + 3.3), "heteroscedasticity", "HC3"),
        (walk, "autocorrelation", lw.NeweyWest()),
    ):
        fit = lw.lm("y ~ x", {"x": x, "y": x + errors})
        assert kind in [finding.kind for finding in fit.check().findings]
        after = fit.update(vcov=vcov).check()
        assert kind not in [finding.kind for finding in after.findings]
        assert "vcov=" not in str(after) and "allow for this" in " ".join(after.notes)


def test_nested_models_must_agree_on_it_and_show_its_degrees_of_freedom(mtcars):
    small = lw.lm("mpg ~ wt", mtcars, vcov=lw.Cluster("carb", "CR1"))
    refused(lambda: lw.anova(small, lw.lm("mpg ~ wt + hp", mtcars)), "vcov=")
    assert lw.anova(small, small.update("~ . + hp"))["2", "df_denominator"] == 5


def test_clusters_are_copied(mtcars):
    ids = np.arange(32) // 2
    fit = lw.lm("mpg ~ wt", mtcars, vcov=lw.Cluster(ids))
    ids //= 4
    assert "16 clusters" in fit.update("~ hp").tidy().notes[0]
    assert "4 clusters" in fit.tidy(vcov=lw.Cluster(ids)).notes[0]
