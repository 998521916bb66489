"""The default for few clusters, CR2 with absorbed effects, and what rests on one cluster."""

import numpy as np
import polars as pl
import pytest
from helpers import Pieces, close, refused

import leastwise as lw


def panel(units=12, periods=8):
    rng, (unit, time) = np.random.default_rng(units), np.divmod(np.arange(units * periods), periods)
    table = {"unit": unit, "time": time, "state": unit // 3, "w": rng.uniform(0.2, 5, len(unit))}
    table |= {"x": rng.normal(size=len(unit)), "y": rng.normal(size=len(unit))}
    return pl.DataFrame(table).filter(rng.random(len(unit)) > 0.1)


def test_the_default_is_cr2_below_thirty_clusters():
    for units, kind in ((29, "CR2"), (30, "CR1")):
        fit = lw.lm("y ~ x", panel(units))
        close(fit.tidy(vcov=lw.Cluster("unit")), fit.tidy(vcov=lw.Cluster("unit", kind)))
    assert "CR2" in " ".join(fit.summary(lw.Cluster("unit")).notes)
    assert "CR2" not in " ".join(fit.summary(lw.Cluster(["unit", "time"])).notes)


def test_where_cr2_is_past_its_limits_the_default_is_cr1_with_no_caution(monkeypatch):
    monkeypatch.setattr(lw.support.limits, "CR2_COLUMNS", 5)
    fit = lw.lm("y ~ x | unit + time", panel(), vcov=lw.Cluster("unit"))
    close(fit.tidy(), fit.tidy(vcov=lw.Cluster("unit", "CR1")))
    assert "CR2" not in " ".join(fit.summary().notes)
    refused(lambda: fit.tidy(vcov=lw.Cluster("unit", "CR2")), "at most 5 columns")


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("by", ["unit", "state", "time"])
@pytest.mark.parametrize("effects", [["unit"], ["time"], ["unit", "time"], ["unit", "state:time"]])
def test_cr2_is_the_same_absorbed_or_with_dummies(effects, by, weights, tmp_path):
    rows, options = panel(), {"weights": weights, "vcov": lw.Cluster(by, "CR2")}
    fit = lw.lm(f"y ~ x + w | {' + '.join(effects)}", Pieces(rows[:50], rows[50:]), **options)
    factors = [":".join(f"factor({x})" for x in effect.split(":")) for effect in effects]
    wanted = lw.lm(f"y ~ x + w + {' + '.join(factors)}", rows, **options)
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json")):
        close(model.tidy(), wanted.tidy()[1:3], 1e-6)
        close(model.hypothesis("x", "w").p_value, wanted.hypothesis("x", "w").p_value, 1e-6)


TREATMENTS = {
    "one treated": ("unit == 0 & time > 3", False),
    "one control": ("unit > 0 & time > 3", False),
    "coded 5 and 7": ("5 + 2 * (unit == 1) * (time > 3)", False),
    "two treated": ("unit < 2 & time > 3", True),
}


@pytest.mark.parametrize("kind", ["CR1", "CR2"])
@pytest.mark.parametrize("units", [4, 12, 60])
@pytest.mark.parametrize("treatment", TREATMENTS)
def test_one_cluster_gives_no_test_however_the_treatment_is_coded(treatment, units, kind):
    column, has_test = TREATMENTS[treatment]
    fit = lw.lm(f"y ~ I({column}) + x | unit + time", panel(units), vcov=lw.Cluster("unit", kind))
    assert np.isfinite(fit.tidy()["std_error"]).tolist() == [has_test, True]


def test_an_event_study_of_one_cluster_has_no_tests_even_if_leverage_is_unknown(monkeypatch):
    monkeypatch.setattr(lw.linalg.fixed_effect_solver, "FACTORED_LEVELS", 1)
    formula = "y ~ I(unit < 3):factor(time) | unit + time"
    fit = lw.lm(formula, panel(120), vcov=lw.Cluster("state"))
    assert np.isnan(fit.tidy()["std_error"]).all()
    refused(lambda: fit.tidy(vcov=lw.Cluster("state", "CR2")), "leverage")


def test_newey_west_does_not_chain_units():
    refused(lambda: lw.lm("y ~ x | unit", panel(), vcov=lw.NeweyWest(2)), "time", "unit")


def test_the_summary_says_that_a_two_way_covariance_was_raised():
    fit = lw.lm("y ~ x + w + I(x * w) + I(x^2)", panel(4, 4), vcov=lw.Cluster(["unit", "time"]))
    assert "raised" in fit.tidy().notes[1] and fit.tidy().notes[1] in fit.summary().notes
