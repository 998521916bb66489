import json
import pickle

import numpy as np
import polars as pl
import pytest
from helpers import close, refused
from panel_helpers import PANEL, PANEL_FILE

import leastwise as lw
from leastwise.cli import run
from leastwise.covariance.kinds import OwnCovariance, kind_of
from leastwise.saving.covariances import loaded_covariance, saved_covariance
from leastwise.saving.schema import SavedCovariance

KINDS = [
    kind_of("HC3"),
    lw.NeweyWest(),
    lw.NeweyWest(2),
    lw.Cluster("carb"),
    lw.Cluster(["carb", "round(qsec)"]),
    lw.Cluster("carb", kind="CR2"),
    lw.Cluster("qsec", kind="CR2"),
    lw.Bootstrap(100, seed=4),
    lw.Bootstrap(100, cluster="qsec"),
]


def saved(fit, kind):
    return saved_covariance(OwnCovariance.of(fit._data, kind)).model_dump_json()


def loaded(fit, text):
    own = loaded_covariance(SavedCovariance.model_validate_json(text), fit._fit)
    return own.kind, own.covariance


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weights", [None, "hp"])
def test_a_loaded_covariance_gives_the_same_answers(mtcars, kind, weights):
    fit = lw.lm("mpg ~ wt + I(carb == 8)", mtcars, weights=weights)
    text, first = saved(fit, kind), kind.covariance(fit._data)
    same_kind, second = loaded(fit, text)
    assert same_kind == kind and "Maserati" not in text
    assert (second.notes, second.cautions) == (first.notes, first.cautions)
    before, after = (x.estimates(fit._fit.estimated) for x in (first, second))
    assert np.isnan(after.std_errors).tolist() == [False, False, True]
    close([*after.tests().values()], [*before.tests().values()], 1e-8)
    close([*after.limits(0.9).values()], [*before.limits(0.9).values()], 1e-8)
    basis = np.linalg.qr(fit._fit.estimated.coordinates[:2].T).Q.T
    close(*(x.joint_test(basis, np.ones(2)).p_value for x in (first, second)), 1e-8)


def test_cr2_keeps_no_cluster_of_its_own(mtcars):
    fit = lw.lm("mpg ~ wt", mtcars)
    kind = json.loads(saved(fit, lw.Cluster("qsec", kind="CR2")))["kind"]
    for stack in ("own", "shared", "overlap"):  # a row's own matrix would have rank 1
        assert np.linalg.matrix_rank(np.reshape(kind[stack], (-1, 2, 2))).tolist() == [2] * 3


@pytest.mark.parametrize("make", [lw.Cluster, lambda ids: lw.Bootstrap(50, cluster=ids)])
def test_clusters_given_as_an_array_are_not_kept(plain, make):
    ids = [f"id{i % 16}" for i in range(32)]
    kind, covariance = loaded(plain, text := saved(plain, make(ids)))
    again = saved_covariance(OwnCovariance(kind, covariance)).model_dump(mode="json")
    assert "id1" not in text and again["kind"]["by"] == [] == json.loads(text)["kind"]["by"]
    assert again["description"] == json.loads(text)["description"]
    close(again["meat"], json.loads(text)["meat"], 1e-12)  # its draws were summed in another order
    refused(lambda: plain.vcov(kind), "array", "vcov=")


@pytest.mark.parametrize("kind", KINDS)
def test_a_damaged_record_is_refused(plain, kind):
    record = json.loads(saved(plain, kind))
    changes = [{"df": -1}, {"df": 99}, {"meat": record["meat"][1:]}, {"unseen": [[1.0]]}]
    for key, value in record["kind"].items():
        wrong = [[1.0]] if isinstance(value, list) else "other"
        changes.append({"kind": record["kind"] | {key: wrong}})
    for change in changes:
        with pytest.raises(ValueError, match=r"validation error|does not agree"):
            loaded(plain, json.dumps(record | change))


BY_FLAGS = {
    "NeweyWest:2": lw.NeweyWest(2),
    "DriscollKraay": lw.DriscollKraay(),
    "Survey:region": lw.Survey(strata="region"),
    "Survey:region --cluster psu": lw.Survey(strata="region", cluster="psu"),
    "Wild:99:3 --cluster firm": lw.Bootstrap(99, 3, "firm", "wild"),
}


@pytest.mark.parametrize("flags", BY_FLAGS)
@pytest.mark.parametrize("formula", ["y ~ x + v", "y ~ x + v | firm"])
def test_a_kind_is_saved_pickled_and_named_on_the_command_line(flags, formula, tmp_path):
    rows = PANEL.with_columns(secret=pl.lit("confidential"))
    fit = lw.lm(formula, rows, unit="firm", time="year", vcov=BY_FLAGS[flags])
    path = tmp_path / "model.json"
    options = ["--unit", "firm", "--time", "year", "--save", str(path), "--vcov", *flags.split()]
    assert run(["fit", formula, str(PANEL_FILE), *options]) == 0
    lw.load(path).save(path)
    pickled = pickle.dumps(fit)
    assert b"confidential" not in pickled and "north" not in path.read_text(encoding="utf-8")
    for again in (lw.load(path), pickle.loads(pickled)):
        close(again.tidy(), fit.tidy(), 1e-7)
        close(again.glance(), fit.glance(), 1e-7)
        assert again.summary().notes == fit.summary().notes
        close(again.update("~ . - v", rows).tidy(), fit.update("~ . - v").tidy())


@pytest.mark.parametrize(
    "kind",
    [
        lw.Survey(strata="region", cluster=PANEL["psu"]),
        lw.Bootstrap(99, cluster=PANEL["firm"], kind="wild"),
    ],
)
def test_clusters_in_an_array_are_not_kept(kind, tmp_path):
    fit = lw.lm("y ~ x", PANEL, subset="firm > 2", vcov=kind)
    pickle.loads(pickle.dumps(fit)).save(tmp_path / "model.json")
    again = lw.load(tmp_path / "model.json")
    close(again.tidy(), fit.tidy())
    refused(lambda: again.update(data=PANEL), "vcov= again")
