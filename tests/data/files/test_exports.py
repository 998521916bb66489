"""Other programs' files mean what their makers meant, and a suggested option works."""

import ast
import datetime as dt
import io
import pickle
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from helpers import close, refused
from sklearn.feature_selection import SelectFromModel

import leastwise as lw
from leastwise.data.files import epochs

SAMPLES = Path(__file__).parent / "samples"
X = np.round(np.random.default_rng(0).uniform(5, 60, 24), 1)
Y = np.round(2 * X + np.random.default_rng(1).normal(size=24), 1)
ROWS = [f"{x},{y}" for x, y in zip(X, Y, strict=True)]
WANTED = np.polyfit(X, Y, 1)[::-1]
NOON = dt.datetime(2020, 1, 1, 12)


@pytest.mark.parametrize(
    ("convert", "display", "stored", "meant"),
    [
        (epochs.from_spss, "TIME8", 100_000, dt.timedelta(seconds=100_000)),
        (epochs.from_spss, "DTIME14.2", -5, dt.timedelta(seconds=-5)),
        (epochs.from_spss, "MOYR8", 13_797_216_000, NOON.date()),
        (epochs.from_spss, "YMDHMS19", 13_797_259_200, NOON),
        (epochs.from_spss, "F8.2", 3, 3),
        (epochs.from_sas, "HHMM5.", 90_000, dt.timedelta(hours=25)),
        (epochs.from_sas, "mmddyys10", 21_915, NOON.date()),
        (epochs.from_sas, "E8601DT19.", 1_893_499_200, NOON),
        (epochs.from_sas, "BEST12", 3, 3),
        (epochs.from_stata, "%-tdMon_dd,_CCYY", 21_915, NOON.date()),
        (epochs.from_stata, "%dD_m_Y", 21_915, NOON.date()),
        (epochs.from_stata, "%tcDDmonCCYY_HH:MM", 1_893_499_200_000, NOON),
        (epochs.from_stata, "%tC", 1_893_499_227_000, NOON),
        (epochs.from_stata, "%tcHH:MM:SS.sss", 90_000_000, dt.timedelta(hours=25)),
        (epochs.from_stata, "%tm", -1, dt.date(1959, 12, 1)),
        (epochs.from_stata, "%tq", 241, dt.date(2020, 4, 1)),
        (epochs.from_stata, "%tw", 3_121, dt.date(2020, 1, 8)),
        (epochs.from_stata, "%ty", 2020, 2020),
        (epochs.from_stata, "%9.0g", 3, 3),
    ],
)
def test_the_family_of_a_format_says_what_a_number_counts(convert, display, stored, meant):
    assert convert(pl.Series([float(stored), None]), display).to_list() == [meant, None]


def test_a_duration_does_not_wrap(tmp_path):
    frame = pd.DataFrame({"x": X * 3600, "y": Y})
    pyreadstat.write_sav(frame, path := tmp_path / "a.sav", variable_format={"x": "TIME8"})
    close(lw.lm("y ~ x", path).coef, WANTED / [1, 3600])


@pytest.fixture
def survey(tmp_path):
    table = {"y": Y, "school": np.tile([8, 12, 16], 8), "female": np.tile([0, 1], 12)}
    table |= {
        "age": [99, *range(20, 43)],
        "hours": [-9, *range(23)],
        "scale": np.tile(range(1, 9), 3),
    }
    table |= {"agree": np.tile([1, 2, 8], 8)}
    labels = {"school": {8: "primary", 12: "high", 16: "college", 20: "doctorate"}}
    labels |= {
        "female": {0: "male", 1: "female"},
        "age": {99: "Refused"},
        "hours": {-9: "Not asked"},
    }
    labels |= {
        "scale": {1: "low", 7: "high", 8: "Undecided"},
        "agree": {1: "no", 2: "yes", 8: "DK"},
    }
    pyreadstat.write_dta(
        pd.DataFrame(table), path := tmp_path / "a.dta", variable_value_labels=labels
    )
    return path


def test_labelled_values_keep_their_codes(survey, tmp_path):
    fit = lw.lm("y ~ as.numeric(school)", survey)
    close(fit.coef, np.polyfit(np.tile([8, 12, 16], 8), Y, 1)[::-1])
    fit.save(tmp_path / "model.json")
    for model in (fit, lw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        close(model.predict({"school": ["high"]}), model.predict({"school": [12]}))
    counts = {"female != 1": 12, "female == 'male'": 12, "school > 8": 16, "school != 20": 24}
    counts |= {"school %in% c(8, 12)": 16, "'8' == school": 8, "school >= 'high'": 16}
    assert {x: lw.lm("y ~ 1", survey, subset=x).nobs for x in counts} == counts
    assert lw.lm("y ~ 1", survey, subset="school > 8", by="female")["male"].nobs == 8
    refused(lambda: lw.lm("y ~ as.numeric(agree)", survey), "'DK'")
    assert lw.lm("y ~ as.numeric(agree)", lw.scan(survey, missing={"agree": "DK"})).nobs == 16


@pytest.mark.parametrize(
    "condition", ["g != 'A'", "g != 1", "g %in% c('a', 'c')", "factor(x) == 7"]
)
def test_a_factor_is_not_compared_with_what_is_none_of_its_levels(condition, tmp_path):
    frame = pl.DataFrame({"y": Y, "g": ["a", "b"] * 12, "x": [1, 2, 3] * 8})
    frame.write_csv(tmp_path / "a.csv")
    for rows in (frame, frame.cast({"g": pl.Enum(["a", "b"])}), frame.lazy(), tmp_path / "a.csv"):
        refused(lambda rows=rows: lw.lm("y ~ 1", rows, subset=condition), "none of its levels")
        refused(lambda rows=rows: lw.lm(f"y ~ I({condition})", rows), "none of its levels")
    assert len(lw.lm("y ~ 1", frame, subset="g == 'a' | x == 1", by="g")) == 2


def test_each_labelled_code_needs_its_own_word(survey):
    refused(lambda: lw.lm("y ~ hours + age", lw.scan(survey, missing=-9)), "99", "'Refused'")
    refused(lambda: lw.lm("y ~ scale", survey), "'Undecided'")
    assert lw.lm("y ~ hours + age", lw.scan(survey, missing={"hours": -9, "AGE": ""})).nobs == 23
    refused(lambda: lw.scan(survey, missing={"ages": 99}), "'ages'", "age")
    command = [sys.executable, "-m", "leastwise", "fit", "y ~ age", survey]
    assert "--missing-in age=99" in subprocess.run(command, capture_output=True, text=True).stderr
    assert not subprocess.run([*command, "--missing-in", "age=99"], capture_output=True).returncode


def test_an_r_file_means_what_it_declares():
    """In R, the columns were made with haven's labelled_spss and labelled, and with addNA."""
    path = SAMPLES / "declared.rds"
    column = {x: lw.lm(f"y ~ {x}", path) for x in ("coded", "ranged", "with_na", "text")}
    assert {x: fit.nobs for x, fit in column.items()} == {
        "coded": 5,
        "ranged": 4,
        "with_na": 6,
        "text": 6,
    }
    assert "with_naNA" in column["with_na"].coef
    refused(lambda: lw.lm("y ~ twice", path), "twice", "repeated")


def saved(tmp_path, *lines):
    (path := tmp_path / "table.csv").write_text("\n".join(lines) + "\n")
    return path


PADDED = [
    f"{i},{x:8.2f},{y:8.2f}" + f",{x - y:8.2f}" * 9
    for i, (x, y) in enumerate(zip(X, Y, strict=True))
]
READ_AS_THEY_ARE = {
    "padded": ["Returns of 12 funds", "", "t,x,y," + ",".join("abcdefghi"), *PADDED],
    "field widths": ["x,y", "8s,14n", *ROWS],
    "scaled units": ["x,y", "1000 t,1/s", *ROWS],
    "metadata": [
        "x,y",
        *(f"{x},{x}" for x in ["Index", "Original", "Stock", "Quarter", "Code"]),
        *ROWS,
    ],
    "dated metadata": [
        *("when,x,y", "Unit,Index,Index", "Type,Trend,Trend", "Data,Stock,Stock", "No. Obs,24,24"),
        *(f"2020-01-{day:02},{row}" for day, row in enumerate(ROWS, 1)),
    ],
    "a code that is not used": ["Missing values are -99.99.", "x,y", *ROWS],
}


@pytest.mark.parametrize("name", READ_AS_THEY_ARE)
def test_files_as_agencies_write_them(name, tmp_path):
    close(lw.lm("y ~ x", saved(tmp_path, *READ_AS_THEY_ARE[name])).coef, WANTED)


NEEDING_AN_OPTION = {
    "announced": ["# Gaps: missing data are shown as -99.99 or -999.", "x,y", "5,-99.99", *ROWS],
    "some short": ["x,y,note", *(row + "," * (i < 5) for i, row in enumerate(ROWS))],
    "most short": ["x,y,note", *(row + ",ok" * (i == 7) for i, row in enumerate(ROWS))],
    "doubtful units": ["x,y", "5 kg,3 m", *ROWS],
    "calibration": ["standard,area", "1,10.2", "2,20.1", "3,29.8", "", "x,y", *ROWS],
    "wide calibration": ["std,area,r", "1,10.2,1", "2,20.1,1", "3,29.8,1", "", "x,y", *ROWS],
    "table below": ["x,y", *ROWS, "", "a,b,c", "1,2,3", "4,5,6", "7,8,9"],
}


@pytest.mark.parametrize("name", NEEDING_AN_OPTION)
def test_the_first_option_that_is_suggested_gives_the_right_fit(name, tmp_path):
    path = saved(tmp_path, *NEEDING_AN_OPTION[name])
    with pytest.raises(lw.LeastwiseError) as refusal:
        lw.lm("y ~ x", path)
    option, value = re.search(r"lw\.scan\(path, (\w+)=(.*?\)?)\)", str(refusal.value)).groups()
    close(lw.lm("y ~ x", lw.scan(path, **{option: ast.literal_eval(value)})).coef, WANTED)


def test_a_given_word_adds_to_the_usual_ones(tmp_path):
    path = saved(
        tmp_path,
        "x,y,g",
        "tbd,1,red",
        *(f"{r},{g}" for r, g in zip(ROWS, ["red", "NA", "tan"] * 8, strict=True)),
    )
    assert lw.lm("y ~ x + g", lw.scan(path, missing="tbd")).nobs == 16
    assert lw.lm("y ~ x + g", lw.scan(path, missing={"x": "tbd", "g": ""})).nobs == 24


@pytest.mark.parametrize("label", ["Total", "All regions", "Australia"])
def test_a_level_that_totals_the_others_is_refused(label, tmp_path):
    parts = pl.DataFrame({"x": X, "y": Y, "region": list("EWN") * 8, "year": np.arange(24) // 3})
    totals = parts.group_by("year").agg(pl.col("x", "y").sum().round(1), region=pl.lit(label))
    pl.concat([parts, totals], how="diagonal").sort("region").write_csv(path := tmp_path / "a.csv")
    refused(lambda: lw.lm("y ~ x", path), label, "keep_totals")
    close(lw.lm("y ~ x", path, subset=f"region != '{label}'").coef, WANTED)


def test_a_level_that_is_only_called_total_is_data(tmp_path):
    makers = ["Total" if x > 40 else "Shell" for x in X]
    pl.DataFrame({"x": X, "y": Y, "maker": makers}).write_csv(path := tmp_path / "a.csv")
    close(lw.lm("y ~ x", path).coef, WANTED)


def test_a_bare_number_is_not_taken_for_a_hundred_times_a_percentage(tmp_path):
    lw.lm("y ~ x", saved(tmp_path, "x,y", *(x.replace(",", "%,") for x in ROWS))).save(
        tmp_path / "m.json"
    )
    fit = lw.load(tmp_path / "m.json")
    refused(lambda: fit.predict(saved(tmp_path, "x", "25")), "%")
    refused(lambda: fit.predict({"x": [25]}), "2,500%", "0.25")
    close(fit.predict(saved(tmp_path, "x", "25%")), fit.predict({"x": [0.25]}))


def test_levels_keep_their_order_from_arrow_and_duckdb(monkeypatch):
    levels = pa.DictionaryArray.from_arrays([0, 1] * 12, ["lo", "hi"])
    frame = pa.table({"y": Y, "g": levels}).to_pandas(types_mapper=pd.ArrowDtype)
    assert "ghi" in lw.lm("y ~ g", frame).coef
    query = "select i^2 as y, (['lo', 'hi'])[1 + i % 2]::enum('lo', 'hi') as g from range(6) t(i)"
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    assert "ghi" in lw.lm("y ~ g", duckdb.sql(query)).coef


@pytest.mark.parametrize("kind", ["date", "timestamp"])
def test_an_infinite_date_is_refused(kind):
    days = "['2020-01-01', '2020-01-05', '2020-02-01', '-infinity']"
    rows = duckdb.sql(f"select i as y, ({days})[i + 1]::{kind} as t from range(4) r(i)")
    refused(lambda: lw.lm("y ~ t", rows), "infinite in row 4")


def test_a_partition_key_with_a_zone_is_a_time(tmp_path):
    for day in (1, 2, 4):
        (folder := tmp_path / f"t=2020-01-0{day} 00%3A00%3A00%2B02").mkdir()
        pl.DataFrame({"y": [day - 0.5, day + 0.5]}).write_parquet(folder / "part.parquet")
    close(lw.lm("y ~ t", tmp_path).coef["t"], 1 / 86_400)


def test_the_top_rows_have_no_order_among_ties():
    rows = pl.LazyFrame({"x": X, "y": Y, "k": [0, 1] * 12})
    refused(lambda: lw.lm("y ~ x", rows.top_k(12, by="k")).residuals(), "no fixed order")
    assert len(lw.lm("y ~ x", rows.top_k(12, by=["x", "y"])).residuals()) == 12


def test_files_are_refused_for_their_true_cause(survey, tmp_path):
    assert lw.lm("y ~ school", lw.scan(survey, encoding="latin-1")).nobs == 24
    with zipfile.ZipFile(packed := tmp_path / "survey.zip", "w") as archive:
        archive.write(survey, "survey.dta")
    refused(lambda: lw.read(packed), "survey.dta", "Unpack")
    table = pa.table({"x": X, "y": Y})
    with pa.ipc.new_stream(str(stream := tmp_path / "a.arrows"), table.schema) as writer:
        writer.write(table)
    close(lw.lm("y ~ x", stream).coef, WANTED)
    table.to_pandas().to_excel(usual := io.BytesIO(), index=False)
    with zipfile.ZipFile(usual) as old, zipfile.ZipFile(strict := tmp_path / "s.xlsx", "w") as new:
        for name in old.namelist():
            spaces = (
                b"schemas.openxmlformats.org/spreadsheetml/2006",
                b"purl.oclc.org/ooxml/spreadsheetml",
            )
            new.writestr(name, old.read(name).replace(*spaces))
    refused(lambda: lw.read(strict), "Strict Open XML")
    (locked := tmp_path / "p.xlsx").write_bytes(
        b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le")
    )
    refused(lambda: lw.read(locked), "password")


def test_the_regressor_follows_the_columns_of_x():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))
    assert lw.Regressor().fit(rows[:-1], rows["a"].shift(-1)[:-1]).coef_.all()
    y = 3 * rows["c"].to_numpy() + rows["b"].to_numpy() ** 2 / 9
    chosen = SelectFromModel(lw.Regressor("~ c + b"), max_features=1).fit(rows, y)
    assert chosen.get_feature_names_out().tolist() == ["c"]
    assert not hasattr(lw.Regressor("~ c + a * b").fit(rows, y), "coef_")
    refused(lambda: lw.Regressor("a ~ .").fit(rows, y), "another column")


def test_points_in_a_worksheets_text_may_group_thousands(tmp_path):
    pd.DataFrame({"x": X, "y": [f"{10 * y:.3f}" for y in X]}).to_excel(path := tmp_path / "a.xlsx")
    refused(lambda: lw.lm("y ~ x", path), "ambiguous", "decimal")
    close(lw.lm("y ~ x", lw.scan(path, decimal=",")).coef["x"], 10_000)
