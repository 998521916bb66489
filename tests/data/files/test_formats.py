"""Workbooks, the files of other programs, and folders of files."""

import bz2
import datetime as dt
import sys
import warnings
import zipfile

import duckdb
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
import xlsxwriter
from helpers import close, refused
from pyarrow import parquet

import leastwise as lw

BANDS = ["low", "mid", "high"]
FRAME = pd.DataFrame(
    {
        "y": [1.5, 2.25, 4.0, 3.5, 8.0, 6.5, 9.0, 7.25, 12.5],
        "x": [1.0, 3, 2, 5, 4, 7, 9, 6, 11],
        "g": pd.Categorical(BANDS * 3, BANDS),
    }
)
EXPECTED = lw.lm("y ~ .", FRAME)


def assert_same_fit(data, formula="y ~ ."):
    fit = lw.lm(formula, data)
    assert list(fit.coef) == list(EXPECTED.coef)
    close(fit.coef, EXPECTED.coef)


def write_spss(frame, path, labels=None):
    coded = frame.assign(g=frame["g"].cat.codes + 1.0)
    labels = {"g": dict(enumerate(BANDS, 1))} | (labels or {})
    pyreadstat.write_sav(coded, path, variable_value_labels=labels)


WRITERS = {
    "dta": lambda path: FRAME.to_stata(path, write_index=False),
    "sav": lambda path: write_spss(FRAME, path),
    "feather": FRAME.to_feather,
    "parquet": FRAME.to_parquet,
    "pq": lambda path: parquet.write_table(pa.table(FRAME).replace_schema_metadata(), path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_declared_order_survives(tmp_path, suffix):
    WRITERS[suffix](path := tmp_path / f"table.{suffix}")
    assert_same_fit(path)
    path.write_bytes(path.read_bytes()[:90])
    refused(lambda: lw.read(path), "Cannot read")


@pytest.mark.parametrize("name", ["table.rds", "table.rda", "table.xls", "table.ods"])
def test_files_of_r_and_older_workbooks(request, name):
    table = lw.read(request.path.parent / "samples" / name)
    assert table["y"].to_list() == [1.5, None, 4.0]
    assert table["day"].to_list() == [dt.date(2024, 1, 31), dt.date(2024, 2, 1), None]
    assert table["g"].to_list() == BANDS
    assert table["g"].dtype == (pl.Enum(BANDS) if ".rd" in name else pl.String)


def test_labels_and_odd_columns_from_r(request):
    path = request.path.parent / "samples" / "odd.rds"
    assert lw.lm("y ~ g", path).contrasts("g").rows == ["no", "maybe"]
    close(lw.lm("y ~ scaled", path).coef, [2, 1])
    close(lw.lm("y ~ at", path).coef[1], 1 / 3600, 1e-7)
    refused(lambda: lw.lm("y ~ wide", path), "not a plain column")


def test_a_labelled_code_among_numbers_must_be_declared(tmp_path):
    frame = FRAME.assign(x=[*FRAME["x"][:-1], 99])
    write_spss(frame, path := tmp_path / "a.sav", {"x": {99: "refused", 1: "none"}})
    refused(lambda: lw.lm("y ~ x", path), "'refused'", 'missing={"x": ["99"]}')
    assert lw.lm("y ~ x", lw.scan(path, missing=99)).nobs == 8
    assert lw.lm("y ~ g", path).nobs == 9


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    WRITERS["dta"](path := tmp_path / "a.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    refused(lambda: lw.read(path), "leastwise[formats]")


def test_arrow_streams_and_unused_columns():
    table = pa.table(FRAME.assign(band=pd.cut(FRAME["x"], 2)))
    union = pa.UnionArray.from_sparse(pa.array([0] * 9, pa.int8()), [pa.array(range(9))])
    assert_same_fit(table.append_column("odd", union).to_reader(4), "y ~ x + g")
    assert_same_fit(duckdb.from_df(FRAME).select("*, interval 1 month as gap"), "y ~ x + g")
    close(lw.lm("y ~ band", table).coef, lw.lm("y ~ I(x > 6)", FRAME).coef)


@pytest.mark.parametrize("form", ["frame", "arrow", "parquet"])
def test_index_levels_and_periods(tmp_path, form):
    frame = FRAME.assign(month=pd.period_range("2020-01", periods=9, freq="M"), id=range(10, 19))
    expected = lw.lm("y ~ month + id", frame.assign(month=frame["month"].dt.start_time.dt.date))
    frame = frame.set_index(["id", "month"])
    frame.to_parquet(tmp_path / "a.parquet")
    data = {"frame": frame, "arrow": pa.table(frame), "parquet": tmp_path / "a.parquet"}[form]
    assert_same_fit(data)
    close(lw.lm("y ~ month + id", data).coef, expected.coef, 1e-7)


def test_intervals_and_string_views():
    text = pd.array(FRAME["g"].astype(str), pd.ArrowDtype(pa.string_view()))
    bands = pd.arrays.IntervalArray(pd.cut(FRAME["x"], [0, 5, 10, 20]))
    fit = lw.lm("y ~ g + band", FRAME.assign(g=text, band=bands))
    assert list(fit.coef)[1:] == ["glow", "gmid", "band(5, 10]", "band(10, 20]"]


def test_category_lists_of_several_files_are_merged(tmp_path):
    for number, part in enumerate([FRAME[FRAME["g"] != "low"][:3], FRAME[FRAME["g"] == "low"]]):
        part.assign(g=part["g"].cat.set_categories([BANDS[1:], BANDS[:2]][number])).to_parquet(
            tmp_path / f"{number}.parquet"
        )
    assert lw.lm("y ~ g", tmp_path).contrasts("g").rows == BANDS


def test_cells_of_a_workbook(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["g", "y", "at", "twice"])
        sheet.merge_range(1, 0, 2, 0, "two\r\nlines")
        sheet.write(3, 0, "b")
        for row in (1, 2, 3):
            sheet.write(row, 1, row + 0.125)
            sheet.write_datetime(row, 2, dt.time(row, 30), book.add_format({"num_format": "h:mm"}))
            sheet.write_formula(row, 3, f"=2*B{row + 1}")
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    filters = list(warnings.filters)
    assert lw.lm("y ~ g", path).contrasts("g").rows == ["b", "two lines"]
    close(lw.lm("y ~ at", path).coef, [-0.375, 1 / 3600])
    refused(lambda: lw.lm("y ~ twice", path), "formula", "row 2")
    assert warnings.filters == filters


def test_a_formula_with_no_value_is_not_missing(tmp_path):
    book = openpyxl.Workbook()
    for row in [("y", "x"), (1, 2), (2, "=1+2"), (4, 9), (3, 5)]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    refused(lambda: lw.lm("y ~ x", path), "formula", "row 3")


def test_every_data_file_of_a_folder_is_read(tmp_path):
    (folder := tmp_path / "all").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (folder / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(folder)
    (folder / "a.csv.bz2").write_bytes(bz2.compress(b"x\n1\n"))
    with zipfile.ZipFile(folder / "b.zip", "w") as archive:
        archive.writestr("b.csv", "x\n2\n")
    for name, text in {
        "licenses.csv": "x\n3\n",
        "linked/d.csv": "x\n4\n",
        "README.md": "Read me",
    }.items():
        (folder / name).write_text(text)
    for name in ("_SUCCESS", "~$a.xlsx", ".a.crc"):
        (folder / name).touch()
    (folder / "empty.csv").touch()
    assert lw.read(folder)["x"].to_list() == [1, 2, 3, 4]
    (folder / "README.md").unlink()
    assert lw.read(folder / "*")["x"].to_list() == [1, 2, 3]
    (folder / "a.csv").write_text("x\n1\n")
    refused(lambda: lw.read(folder), "packed and unpacked")


@pytest.mark.parametrize(
    ("log", "call"),
    [
        ("_delta_log/0.json", "scan_delta"),
        ("metadata/v1.metadata.json", "scan_iceberg"),
        (".hoodie/x", "Hudi"),
    ],
)
def test_tables_that_keep_deleted_files_are_refused(tmp_path, log, call):
    pl.from_pandas(FRAME).write_parquet(tmp_path / "data" / "0.parquet", mkdir=True)
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    for path in (tmp_path, tmp_path / "data", tmp_path / "**" / "*.parquet"):
        refused(lambda path=path: lw.read(path), call)
    assert lw.read(tmp_path / "data" / "0.parquet").height == 9


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_keys_are_typed_once_and_taken_only_from_below_the_path(tmp_path, suffix):
    root = tmp_path / "x=5"
    for month, key in [("01", "007"), ("02", "07"), ("10", "A%2F3")]:
        (folder := root / "year=2024" / f"m={month}" / f"k={key}").mkdir(parents=True)
        getattr(pl.DataFrame({"x": [1.5], "y": [2.5]}), f"write_{suffix}")(folder / f"0.{suffix}")
    table = lw.read(root)
    assert table.columns == ["x", "y", "year", "m", "k"]
    assert table.rows() == [
        (1.5, 2.5, 2024, *keys) for keys in [(1, "007"), (2, "07"), (10, "A/3")]
    ]
    assert lw.model_matrix("~ k", root).shape == (3, 3)


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_output_replaces_only_one_of_its_own_kind(tmp_path, name):
    path = tmp_path / name
    writers = [EXPECTED.save, EXPECTED.report, lambda to: EXPECTED.write_predictions(FRAME, to)]
    getattr(FRAME, f"to_{path.suffix[1:]}")(path)
    for own in [None, *writers]:
        for _ in range(2 if own else 0):
            own(path)
        before = path.read_bytes()
        for other in (write for write in writers if write is not own):
            refused(lambda other=other: other(path), "not an earlier")
        assert path.read_bytes() == before
        path.unlink()


@pytest.mark.parametrize("levels", [[4.0, 6.5], [False, True]])
def test_parquet_spells_levels_as_a_frame_does(tmp_path, levels):
    frame = pd.DataFrame({"y": [1, 2, 4, 7], "k": pd.Categorical(levels * 2)})
    frame.to_parquet(path := tmp_path / "a.parquet")
    fit = lw.lm("y ~ k", frame)
    assert list(lw.lm("y ~ k", path).coef) == list(fit.coef)
    close(fit.predict(path), [2.5, 4.5, 2.5, 4.5])
    refused(lambda: lw.scan(path, lines=(1, 3)), "lines", "a.parquet")


def test_a_time_of_day_far_below_midnights(tmp_path):
    times = [dt.datetime(2020, 1, 1) + dt.timedelta(days) for days in [*range(400), 400.5]]
    book = openpyxl.Workbook()
    for row in [("at", "y"), *zip(times, range(401), strict=True)]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert lw.read(path)["at"].to_list() == times
