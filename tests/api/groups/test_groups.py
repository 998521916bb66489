"""`by=` gives what a loop over the groups gives."""

import datetime as dt
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import Pieces, assert_same_answers, close, refused, trimmed
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.design.collation import collation_key
from leastwise.fitting import group_rows

LEVELS = ["A", "b", "c"]


def loop(formula, table, by, **options):
    """The models, and the keys of those that cannot be fitted."""
    models, failed = {}, []
    for key in table[by].drop_nulls().unique().sort():
        try:
            models[key] = lw.lm(formula, table.filter(pl.col(by) == key), **options)
        except lw.LeastwiseError:
            failed.append(key)
    return models, failed


def assert_same_tables(fits, models, rtol=1e-9, **options):
    assert set(fits) == set(models)
    for method in ("tidy", "glance"):
        ours = getattr(fits, method)(**options)
        theirs = [getattr(models[key], method)(**options) for key in fits]
        assert ours.columns == theirs[0].columns
        close(ours, np.vstack(theirs), rtol, 1e-12)
    terms = [term for key in fits for term in models[key].coef]
    assert list(fits.tidy(**options)["term"]) == terms


def in_pieces(table, count=4):
    return Pieces(*table.iter_slices(-(-table.height // count)))


def awkward_group(rng, key, size, trouble):
    x, z, w = rng.normal(size=size), rng.normal(size=size), rng.uniform(0.1, 3, size)
    f = rng.choice(list("uvw"[: 2 if trouble == "lacks a level" else 3]), size)
    y = x - z + (trouble != "exact") * rng.normal(size=size)
    match trouble:
        case "collinear":
            z = 2 * x + 1
        case "nearly collinear":
            z = x + 1e-3 * z
        case "collinear as stored":
            z = (x / 3).astype(np.float32).astype(float)
        case "constant":
            x = np.full(size, 0.1)
        case "offset":
            x, y = x + 1e5, y + 1e8
        case "huge offset":
            x = x + 1e9
        case "gaps":
            x[::3], w[1::7] = np.nan, np.nan
        case "zero weights":
            w[::2] = 0
        case "infinite":
            z[0] = np.inf
        case "negative weight":
            w[0] = -1
        case "enormous":
            z = z * 1e200
    return pl.DataFrame({"g": [key] * size, "y": y, "x": x, "z": z, "w": w, "f": f})


TROUBLES = [None] * 6 + (
    "collinear,nearly collinear,collinear as stored,constant,offset,huge offset,gaps,zero weights,"
    "infinite,negative weight,enormous,exact,lacks a level"
).split(",")


@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
@given(
    st.integers(0, 2**32),
    st.lists(
        st.tuples(st.sampled_from([1, 2, 3, 4, 9, 20, 21, 60]), st.sampled_from(TROUBLES)),
        min_size=3,
        max_size=8,
    ),
    st.sampled_from(["x + z", "0 + x + z", "x + f", "x + offset(z)", "scale(x) + z", "1"]),
    st.sampled_from([None, "w"]),
    st.sampled_from([None, "z < 1"]),
    st.sampled_from([None, None, "HC1", "HC3"]),
    st.integers(1, 3),
)
def test_by_equals_a_loop(seed, groups, right, weights, subset, vcov, pieces):
    rng = np.random.default_rng(seed)
    parts = [awkward_group(rng, key, *each) for key, each in enumerate([(30, None), *groups])]
    table = pl.concat(parts).sample(fraction=1, shuffle=True, seed=seed)
    options = {"weights": weights, "subset": subset, "vcov": vcov}
    models, failed = loop(f"y ~ {right}", table, "g", **options)
    fits = lw.lm(f"y ~ {right}", in_pieces(table, pieces), by="g", **options)
    chosen = set(table.filter(pl.col("z") < 1)["g"]) if subset else failed
    assert list(fits.failures) == [key for key in failed if key in chosen]
    assert list(fits) == list(models)
    tidy, glance = fits.tidy(), fits.glance()
    for key, model in models.items():
        # Without an intercept, neither can take an offset out before it costs digits.
        rtol = 1e-4 if right.startswith("0") and key and "offset" in str(groups[key - 1]) else 1e-8
        close(
            tidy[tidy["g"] == key][["estimate", "std_error"]], np.array(model.tidy())[:, :2], rtol
        )
        close(glance[glance["g"] == key], model.glance(), 100 * rtol, 1e-9)
        close(fits[key].coef, model.coef, rtol)
        assert fits[key].summary().to_dict()["missing"] == model.summary().to_dict()["missing"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z", {}),
        ("y ~ x * h", {"contrasts": {"h": "sum"}}),
        ("log(y) ~ poly(x, 2) + ns(z, 3)", {"weights": "w"}),
        ("y ~ x", {"subset": "z > mean(z)"}),
        ("y ~ x + z", {"weights": "w", "vcov": "HC4"}),
        ("y ~ x", {"vcov": lw.Cluster("h", kind="CR2")}),
        ("y ~ x", {"vcov": lw.NeweyWest(3)}),
        ("y ~ x", {"vcov": lw.Bootstrap(50)}),
    ],
)
def test_every_argument_holds_in_each_group(mixed, formula, options):
    fits = lw.lm(formula, mixed, by="g", **options)
    models, _ = loop(formula, mixed, "g", **options)
    assert list(fits) == LEVELS
    assert_same_tables(fits, models)
    assert_same_tables(fits, models, vcov="HC2")
    assert_same_tables(fits, models, vcov="classical")
    assert str(fits["b"].summary()) == str(models["b"].summary())


def test_arrays_go_by_the_rows_of_the_whole(mixed):
    w, keep = mixed["w"].to_numpy(), (mixed["z"] > 2).to_numpy()
    fits = lw.lm("y ~ x", mixed, by="g", weights=w, subset=keep)
    models, _ = loop("y ~ x", mixed, "g", weights="w", subset="z > 2")
    assert_same_tables(fits, models)
    close(pickle.loads(pickle.dumps(fits["c"])).residuals(), models["c"].residuals())
    refused(lambda: fits.tidy(vcov=lw.Cluster(mixed["h"])), "as a column")


def test_a_large_offset_costs_no_digits():
    rng = np.random.default_rng(0)
    g, x, y = np.arange(400) % 4, *rng.integers(100, size=(2, 400))
    near = lw.lm("y ~ x", {"g": g, "x": x, "y": y}, by="g")
    far = in_pieces(pl.DataFrame({"g": g, "x": x + 4e6 * g, "y": y + 1e10 * g}))
    close(lw.lm("y ~ x", far, by="g").tidy()[1::2], near.tidy()[1::2], 1e-12)
    assert far.passes == 1


def test_near_collinearity_costs_no_more_digits_than_in_one_fit():
    table = awkward_group(np.random.default_rng(0), 0, 60, "nearly collinear")
    source = in_pieces(table, 1)
    close(lw.lm("y ~ x + z", source, by="g").tidy(), lw.lm("y ~ x + z", table).tidy(), 1e-11)
    assert source.passes == 1


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ poly(x, 2) + h"])
@pytest.mark.parametrize("kind", ["pandas", "csv", "parquet", "lazy", "dask", "arrow", "dict"])
def test_every_source(mixed, folder, kind, formula):
    table = mixed.sort("h", maintain_order=True)
    data = {
        "pandas": table.to_pandas,
        "csv": lambda: folder / "*.text",
        "parquet": lambda: folder / "*.parquet",
        "lazy": table.lazy,
        "dask": lambda: dd.from_pandas(table.to_pandas(), npartitions=3),
        "arrow": lambda: pa.table(table),
        "dict": lambda: table.to_dict(as_series=False),
    }[kind]()
    fits, (models, _) = lw.lm(formula, data, by="g"), loop(formula, table, "g")
    assert_same_tables(fits, models, vcov="HC1")
    close(fits["b"].residuals(), models["b"].residuals(), atol=1e-10)
    close(fits.predict(data)[table["g"] == "c"], models["c"].predict(table.filter(g="c")))
    close(pickle.loads(pickle.dumps(fits))["c"].fitted(), models["c"].fitted())
    augmented = fits["b"].augment()
    assert type(augmented) is type(lw.lm(formula, data).augment())
    augmented = augmented.collect() if kind == "lazy" else augmented
    close(augmented["hat"], models["b"].augment()["hat"])
    close(augmented["z"], table.filter(g="b")["z"])


def test_passes_do_not_grow_with_the_groups(mixed):
    source = in_pieces(mixed)
    fits = lw.lm("y ~ x + z", source, by="h")
    source.locked = True
    assert len(fits.tidy()) == 27 and len(fits.glance()) == len(fits.coef) == 9
    assert "h = h8" in str(fits) and all(model.sigma > 0 for model in fits.values())
    fits.predict(mixed)
    assert source.passes == 1 and source.columns_read == {"y", "x", "z", "h"}
    source.locked = False
    fits.tidy(vcov="HC3")
    fits.glance(vcov="HC3")
    assert source.passes == 2
    for model in fits.values():
        model.summary()
    assert source.passes == 3
    lw.lm("y ~ poly(x, 2)", source, by="h").tidy(vcov="HC1")
    assert source.passes == 5


def test_only_the_rows_of_awkward_groups_are_held(mixed):
    table = mixed.with_columns(z=pl.when(h="h4").then("x").otherwise("z"))
    fits = lw.lm("y ~ x + z", in_pieces(table), by="h")
    assert fits._fits.row_cache._cached.rows.size == table.filter(h="h4").height
    assert list(fits.tidy().to_pandas().query("note != ''")["h"].unique()) == ["h4"]


@pytest.mark.parametrize(("cells", "passes"), [(5 * 250, range(4, 6)), (5 * 30, [1 + 9 * 3])])
def test_rows_are_held_a_few_groups_at_a_time(mixed, monkeypatch, cells, passes):
    monkeypatch.setattr(group_rows, "HELD_CELLS", cells)
    source, formula = in_pieces(mixed), "y ~ poly(x, 2) + z"
    fits, (models, _) = lw.lm(formula, source, by="h"), loop(formula, mixed, "h")
    assert source.passes in passes
    assert_same_tables(fits, models, vcov=lw.NeweyWest(2))


@pytest.mark.parametrize("formula", ["y ~ x + z + (w > 1)", "y ~ poly(x, 2) + z"])
def test_a_groups_model_is_like_any_other(mixed, formula, tmp_path):
    frame = mixed.to_pandas().set_axis(range(1001, 1601))
    own = frame[frame.g == "b"]
    model, expected = lw.lm(formula, frame, by="g")["b"], lw.lm(formula, own)
    assert_same_answers(model, expected)
    assert_same_answers(
        pickle.loads(pickle.dumps(model.update(vcov=lw.Cluster("h")))).update(vcov="classical"),
        expected,
    )
    assert model.influence().rows == expected.influence().rows
    pd.testing.assert_frame_equal(model.augment(), expected.augment())
    close(model.update("~ . + h", weights=own.w).coef, expected.update("~ . + h", weights="w").coef)
    assert len(model.plot().axes) == 4 and model.plot_fit("z", without=own.index[:2]).axes
    model.save(tmp_path / "b.json")
    close(lw.load(tmp_path / "b.json").predict(own), expected.predict(own))


def test_augment_needs_no_order_but_for_an_array(mixed):
    own = mixed.filter(g="b")
    query = mixed.lazy().join(pl.LazyFrame({"g": LEVELS}), on="g")
    augmented = lw.lm("y ~ z", query, by="g")["b"].augment().collect().sort("z")
    close(augmented["hat"], lw.lm("y ~ z", own.sort("z")).augment()["hat"])
    weighted = lw.lm("y ~ z", in_pieces(mixed), by="g")["b"].update(weights=own["w"])
    close(weighted.augment()["hat"], lw.lm("y ~ z", own, weights="w").augment()["hat"])


def test_rows_keep_their_numbers(mixed):
    numbers = np.flatnonzero((mixed["g"] == "c").to_numpy()) + 1
    assert lw.lm("y ~ z", mixed, by="g")["c"].influence().rows == list(map(str, numbers))


def test_a_pickle_holds_no_other_group_or_column():
    table = {"g": list("aaaabbbb"), "y": [1, 3, 2, 5, 1, 2, 4, 3], "x": [1, 2, 3, 4] * 2}
    table |= {"f": ["p", "q"] * 2 + ["secret", "q"] * 2, "other": ["private"] * 8}
    with pytest.warns(lw.LeastwiseWarning, match="g = b, f is measured from 'q' and not 'p'"):
        fits = lw.lm("y ~ x + f", pl.DataFrame(table), by="g")
    assert "not comparable" in fits.coef.notes[0] and fits.tidy().to_polars()["note"][-1]
    assert b"private" not in pickle.dumps(fits)
    assert b"secret" in pickle.dumps(fits["b"]) and b"secret" not in pickle.dumps(fits["a"])


def test_a_failure_spoils_no_other(mixed):
    table = mixed.with_columns(z=pl.when(pl.int_range(600) == 9).then(0).otherwise("z"))
    key = table["g"][9]
    with pytest.warns(lw.LeastwiseWarning, match=f"For g = {key}: log.z. is infinite in row 10"):
        fits = lw.lm("y ~ log(z)", table, by="g")
    assert list(fits.failures) == [key] and key not in fits and len(fits) == 2
    assert_same_tables(fits, loop("y ~ log(z)", table, "g")[0])
    assert "could not be fitted" in str(fits) and "could not be fitted" in fits.tidy().notes[-1]
    refused(lambda: fits[key], "has no model", "infinite")
    with pytest.warns(lw.LeastwiseWarning, match="whose model could not be fitted"):
        assert list(np.isnan(fits.predict(table.drop_nulls()))) == list(
            table.drop_nulls()["g"] == key
        )


def test_errors_that_one_group_cannot_have(mixed):
    table = mixed.with_columns(h=pl.when(g="b").then(pl.lit("one")).otherwise("h"))
    tidy = lw.lm("y ~ x", table, by="g").tidy(vcov=lw.Cluster("h"))
    assert list(np.isnan(tidy["std_error"])) == list(tidy["g"] == "b")
    assert np.isfinite(tidy["estimate"]).all()
    assert any(note.startswith("For g = b: Clustered errors need") for note in tidy.notes)


def test_missing_keys_are_counted(mixed):
    table = mixed.with_columns(g=pl.when(pl.int_range(600) >= 7).then("g"))
    fits = lw.lm("y ~ z", in_pieces(table, 100), by=["g", "z > 5"])
    assert fits.missing_keys == 7 and fits.glance()["nobs"].sum() == 593
    assert "7 rows left out, because g or z > 5 is missing." in str(fits)
    assert list(np.isnan(fits.predict(table))) == [True] * 7 + [False] * 593
    assert lw.lm("y ~ z", table, by="g", subset="!is.na(g)").missing_keys == 0


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([10, 9, -1], [-1, 9, 10]),
        (np.float32([0.2, 0.1, 3]), [0.1, 0.2, 3.0]),
        ([True, False, True], [False, True]),
        (["b", "Z", "é"], ["b", "é", "Z"]),
        (pd.Categorical(["lo", "hi", "mid"], ["lo", "no", "mid", "hi"]), ["lo", "mid", "hi"]),
        ([dt.date(2024, m, 1) for m in (3, 1, 1)], [dt.date(2024, m, 1) for m in (1, 3)]),
        (
            pd.to_datetime(["2024-01-02"] * 3).tz_localize("Asia/Tokyo"),
            [dt.datetime(2024, 1, 1, 15, tzinfo=dt.UTC)],
        ),
    ],
)
def test_keys_are_the_values_in_level_order(values, keys):
    frame = pd.DataFrame({"g": values}).iloc[np.arange(12) % 3].assign(y=np.arange(12.0) ** 2)
    fits = lw.lm("y ~ 1", frame, by="g")
    assert list(fits) == keys and list(map(type, fits)) == list(map(type, keys))
    assert fits.tidy().to_polars()["g"].to_list() == keys
    means = frame.groupby("g", observed=True).y.transform("mean")
    close([fits[key].coef[0] for key in frame.g.astype(object).map(_typed)], means)
    close(fits.predict(frame), means)


def _typed(key):
    return round(key, 6) if isinstance(key, float) else key


@given(st.lists(st.text(st.characters(max_codepoint=127), max_size=3), min_size=1, max_size=30))
@pytest.mark.filterwarnings("ignore::leastwise.LeastwiseWarning")
def test_text_is_in_the_order_of_a_factor(keys):
    keys += [key.swapcase() for key in keys]
    fits = lw.lm("y ~ 1", {"g": keys * 2, "y": range(2 * len(keys))}, by="g")
    assert list(fits) == sorted(set(keys), key=collation_key)


def test_several_ways_and_expressions(mtcars):
    fits = lw.lm("mpg ~ wt", mtcars, by=["factor(am)", "hp > median(hp)"])
    assert list(fits) == [("0", False), ("0", True), ("1", False), ("1", True)]
    close(fits[0, True].coef, lw.lm("mpg ~ wt", mtcars, subset="am == 0 & hp > 123").coef)
    assert list(fits.tidy().to_pandas())[:4] == [
        "factor(am)",
        "hp > median(hp)",
        "term",
        "estimate",
    ]
    close(fits.predict({"wt": 3, "am": 0, "hp": 200}), fits[0, True].predict({"wt": 3}))
    assert list(lw.lm("mpg ~ wt", mtcars, by="cyl", subset="cyl > 4")) == [6, 8]


def test_the_dot_leaves_out_the_key(mtcars):
    table = mtcars.select("mpg", "wt", "am")
    for formula in ("mpg ~ .", "mpg ~ . - am"):
        assert str(lw.lm(formula, table, by="am").formula) == "mpg ~ wt"


def test_codes_in_a_file_stay_apart(tmp_path):
    (tmp_path / "d.csv").write_text(
        "g,y\n" + "".join(f"{g},{y}\n" for y, g in enumerate(["1", "01", "x"] * 3))
    )
    (tmp_path / "new.csv").write_text("g,x\n01,5\n1,7\n")
    fits = lw.lm("y ~ 1", tmp_path / "d.csv", by="g")
    assert list(fits) == ["01", "1", "x"]
    close(fits.predict(tmp_path / "new.csv"), [4, 3])


@pytest.mark.parametrize("formula", ["log(y) ~ z + h + offset(w / 9)", "log(y) ~ poly(z, 2)"])
@pytest.mark.parametrize(
    "options",
    [{}, {"interval": "prediction", "weights": "w", "se": True}, {"back_transform": "mean"}],
)
def test_each_row_goes_to_its_own_model(mixed, formula, options):
    fits, (models, _) = lw.lm(formula, mixed, by="g"), loop(formula, mixed, "g")
    new = mixed.reverse().drop("y").with_columns(z=pl.when(pl.col("z") > 2).then("z"))
    ours = np.asarray(fits.predict(in_pieces(new), **options))
    for key, model in models.items():
        close(ours[new["g"] == key], model.predict(new.filter(g=key), **options))


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ scale(x)"])
def test_without_new_data_the_rows_are_those_used(mixed, formula):
    fits, used = (
        lw.lm(formula, mixed, by="g", subset="z > 3"),
        mixed.drop_nulls().filter(pl.col("z") > 3),
    )
    close(fits.predict(), fits.predict(used))
    close(fits.predict(interval="confidence"), fits.predict(used, "confidence"))


def test_predictions_warn_once_and_refuse_new_groups(mixed):
    fits = lw.lm("y ~ log(z)", mixed, by="g")
    for z, words in ((1e9, "For g = A: 1 new row lies far.*row 2.*g = b too"), (-1, "undefined")):
        with pytest.warns(lw.LeastwiseWarning, match=words) as caught:
            fits.predict({"g": ["c", "A", "b"], "z": [3, z, z]})
        assert len(caught) == 1
    refused(lambda: fits.predict({"g": ["b", "d"], "z": 1}), "no group g = d", "row 2")
    refused(lambda: fits.predict({"z": 1}), "no column 'g' in the new data")
    assert len(fits.predict(mixed[:0])) == 0


def test_the_print_is_short(mtcars):
    assert trimmed(lw.lm("mpg ~ wt", mtcars, by="am")) == (
        "Call:\nlm(formula = mpg ~ wt, by = am)\n\nCoefficients of 2 models:\n"
        "       (Intercept)     wt\nam = 0       31.42 -3.786\nam = 1       46.29 -9.084"
    )
    many = lw.lm("y ~ 1", {"y": range(60), "g": [f"<{i}>" for i in range(30)] * 2}, by="g")
    assert "first 10 of 30 models" in str(many) and len(str(many).splitlines()) < 20
    assert "&lt;0&gt;" in many._repr_html_()


def test_a_changed_file_is_noticed(mixed, tmp_path):
    mixed.write_parquet(tmp_path / "d.parquet")
    fits = lw.lm("y ~ x", tmp_path / "d.parquet", by="g")
    mixed[1:].write_parquet(tmp_path / "d.parquet")
    refused(lambda: fits.tidy(vcov="HC1"), "has changed")
    refused(fits["b"].residuals, "has changed")


@pytest.mark.parametrize(
    ("formula", "by", "words"),
    [
        ("y ~ x", "gg", ["no column 'gg'"]),
        ("y ~ x", [], ["at least one"]),
        ("y ~ x", ["g", "g"], ["twice"]),
        ("y ~ x", "3", ["a column"]),
        ("y ~ x", "z + w", ["by=['z', 'w']"]),
        ("y ~ x", "poly(z, 2)", ["one column"]),
        ("y ~ x", "z * NA", ["missing in every row"]),
        ("y ~ x", "I(z * 1e20)", ["too long"]),
        ("y ~ g", "g", ["every group", "only one level"]),
        ("h ~ x", "g", ["h must be numeric"]),
    ],
)
def test_refusals(mixed, formula, by, words):
    refused(lambda: lw.lm(formula, mixed, by=by), *words)


def test_what_only_all_the_rows_can_show(mixed):
    stray = mixed.with_columns(z=pl.Series(["oops", *map(str, np.arange(599) % 9)]))
    for formula in ("y ~ z", "y ~ z + poly(w, 2)"):
        refused(lambda: lw.lm(formula, stray, by="g"), "looks numeric", "oops")  # noqa: B023
    refused(lambda: lw.lm("y ~ 1", {"y": range(2000)}, by="y"), "a group of its own")
    refused(lambda: lw.lm("y ~ x", mixed[:0], by="g"), "no rows")


@pytest.mark.parametrize("by", ["g", "z > median(z)", ["g", "round(w)"]])
def test_a_groups_model_keeps_its_group(mixed, by, tmp_path):
    model = list(lw.lm("y ~ z", mixed, by=by).values())[1]
    model.save(tmp_path / "model.json")
    mixed.write_csv(tmp_path / "group_rows.csv")
    for twin in (model, lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for table in (mixed.reverse(), mixed.to_pandas(), tmp_path / "group_rows.csv"):
            close(twin.update(data=table).coef, model.coef)
    refused(lambda: model.update("w ~ x", data=mixed.select("w", "x")), "group")
    first, second = map(int, model.influence().rows[:2])  # as the whole data numbers them
    for twin in (model, pickle.loads(pickle.dumps(model))):
        assert twin.update(subset=f"-c({first})").influence().rows[0] == str(second)


def test_the_subset_that_check_advises_drops_the_row_that_it_names():
    x = np.tile(np.arange(20.0), 2)
    table = {"g": np.repeat(["a", "b"], 20), "x": x, "y": x + np.sin(np.arange(40))}
    table["y"][30] += 25
    assert 'subset="-c(31)"' in str(lw.lm("y ~ x", table, by="g")["b"].check())


def test_robust_errors_of_a_batch_notice_changed_data(mixed):
    source = in_pieces(mixed)
    fits = lw.lm("y ~ x", source, by="g")
    source.frames = [frame.with_columns(pl.col("y") * 1.001) for frame in source.frames]
    refused(lambda: fits.tidy(vcov="HC1"), "has changed")


def test_a_batch_aliases_what_is_constant_but_for_rounding():
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([1, 1, 1], 200).astype(np.float32)
    table = {"y": rng.normal(size=200), "total": shares.sum(axis=1), "g": np.arange(200) % 2}
    assert np.ptp(table["total"]) > 0
    assert np.isnan(lw.lm("y ~ total", table, by="g").coef["total"]).all()


def test_a_summary_is_found_by_its_key_as_a_model_is(mtcars):
    fits = lw.lm("mpg ~ wt", mtcars, by="factor(cyl)", weights="2")
    assert str(fits.summary()[4]) == str(fits[4].summary())
    refused(lambda: fits.summary()[5], "no summary for 5")


def test_another_baseline_also_changes_the_intercept_and_the_slope_that_it_interacts_with():
    rng = np.random.default_rng(0)
    data = {name: rng.normal(size=60) for name in "xzy"}
    data |= {"g": ["u"] * 30 + ["v"] * 30, "f": [*"abc" * 10, *"bc" * 15]}
    with pytest.warns(lw.LeastwiseWarning, match="not comparable"):
        table = lw.lm("y ~ x * f + z", data, by="g").tidy().to_polars().filter(g="v")
    marked = {term for term, note in table.select("term", "note").iter_rows() if note}
    assert marked == {"(Intercept)", "x", "fc", "x:fc"}
