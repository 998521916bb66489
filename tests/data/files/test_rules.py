"""The general rules by which text is read: each on the tables that it must and must not touch."""

import datetime as dt
import multiprocessing

import numpy as np
import polars as pl
import pytest
from helpers import close, refused
from hypothesis import given
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.files import blocks


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "rounded": lambda rng, n: rng.normal(50, 10, n).round(1),
    "skewed": lambda rng, n: rng.lognormal(3, 1.5, n).round(2),
    "counts": lambda rng, n: rng.poisson(2, n),
    "trend": lambda rng, n: np.arange(n),
    "years": lambda rng, n: rng.integers(1990, 2025, n),
    "doses": lambda rng, n: np.resize([0, 0.5, 1, 2.5, 4], n),
    "doubling": lambda rng, n: 2 ** (np.arange(n) % 40),
    "words": lambda rng, n: rng.choice(["red", "two words", "a, b", 'a 5" nail', "?", "x^2"], n),
    "dates": lambda rng, n: np.datetime64("2020-01-01") + rng.integers(0, 999, n),
}


@given(
    st.lists(st.sampled_from(list(KINDS)), min_size=1, max_size=5),
    st.sampled_from([2, 5, 12, 40, 400, 3000]),
    st.sampled_from(",;\t|"),
    st.integers(0, 2**32),
)
def test_a_clean_table_is_never_refused_or_changed(tmp_path_factory, kinds, rows, separator, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "clean.csv"
    columns = {f"c{j}": KINDS[kind](rng, rows) for j, kind in enumerate(["normal", *kinds])}
    (table := pl.DataFrame(columns)).write_csv(path, separator=separator)
    found = lw.read(path)
    assert (found.columns, found.rows()) == (table.columns, table.rows())


def sums(rows):
    return rows.select(g=pl.lit("Alle"), x=pl.col("x").sum().round(1), y=pl.col("y").sum().round(1))


@pytest.mark.parametrize("count", [30, 9000])
@pytest.mark.parametrize(
    "place", ["last", "first", "middle", "among", "below groups", "above groups", "mean"]
)
def test_totals_are_found_by_arithmetic(tmp_path, monkeypatch, count, place):
    monkeypatch.setattr(blocks, "PASSAGE_SIZE", 2_500)
    x = np.random.default_rng(1).uniform(1, 20, (2, count))
    rows = pl.DataFrame({"g": "a", "x": x[0].round(1), "y": (2 * x[0] + x[1]).round(1)})
    half, groups = count // 2, list(rows.iter_slices(count // 3))
    parts = {
        "last": [rows, sums(rows)],
        "first": [sums(rows), rows],
        "middle": [rows[:half], sums(rows[max(half - 400, 5) : half]), rows[half:]],
        "among": [rows[:half], sums(rows), rows[half:]],
        "below groups": [part for group in groups for part in (group, sums(group))],
        "above groups": [part for group in groups for part in (sums(group), group)],
        "mean": [rows, rows.mean().with_columns(g=pl.lit("Mittel"))],
    }
    pl.concat(parts[place]).write_csv(path := tmp_path / "totals.csv")
    refused(lambda: lw.lm("y ~ x", path), "totals", "keep_totals=True")
    assert lw.lm("y ~ x", lw.scan(path, keep_totals=True)).nobs > count


@pytest.mark.parametrize("seed", [3, 15, 16, 20])
def test_one_amount_in_several_units_does_not_multiply_the_evidence_of_a_total(tmp_path, seed):
    """In these tables, one area is by chance near the sum of a run of others, in every unit."""
    acres = np.random.default_rng(seed).lognormal(3, 1, 30).round(1)
    areas = {
        "acres": acres,
        "hectares": (acres * 0.404686).round(2),
        "square_feet": (acres * 43_560).round(),
        "square_metres": (acres * 4046.86).round(),
    }
    pl.DataFrame(areas).write_csv(path := tmp_path / "farms.csv")
    close(lw.read(path)["acres"], acres)


@pytest.mark.parametrize(
    ("text", "names", "height"),
    [
        ("1 2.5\n3 4.5\n5 7.5\n", ["V1", "V2"], 3),
        ("0,5\n0.1,5.2\n0.2,5.5\n", ["V1", "V2"], 3),
        ("".join(f"a,{i},{5 * i}\n" for i in range(1, 400)), ["V1", "V2", "V3"], 399),
        ("0,1,2\n0.1,0.2,0.4\n0.3,0.5,0.1\n", ["0", "1", "2"], 2),
        ("A trial\n\na,1,2\nb,3,4\nc,5,7\n", ["V1", "V2", "V3"], 3),
        ("a,NA,2\nb,3,4\nc,5,7\n", ["V1", "V2", "V3"], 3),
        ("a,1990,1995\nb,1970,2001\nc,1985,1999\n", ["V1", "V2", "V3"], 3),
        ("land,2019,2020\na,1500,2500\nb,3100,4000\nc,5000,7000\n", ["land", "2019", "2020"], 3),
        ("nm,400,410\na,0.1,0.2\nb,0.3,0.5\nc,0.2,0.9\n", ["nm", "400", "410"], 3),
        ("land,2021,2020\na,850,1950\nb,340,350\nc,77,79\n", ["land", "2021", "2020"], 3),
        ("land,2024-01-01,2024-02-01\na,1,2\nb,3,5\n", ["land", "2024-01-01", "2024-02-01"], 2),
        ("a,850,900,950\nb,34,35,37\nc,7,8,5\n", ["V1", "V2", "V3", "V4"], 3),
        ("a,1,,,\nb,2,,,\n" + "c,1,2,3,4\nd,4,2,5,1\n" * 9, ["V1", "V2", "V3", "V4", "V5"], 20),
        ("time, conc.\ns,mg\n1,2\n2,5\n3,4\n", ["time", "conc."], 3),
        ("Annual report,2024\n\nx,y\n1,2.5\n2,5.5\n3,4.1\n", ["x", "y"], 3),
        (",Male,Male\nage,n,wt\n1,2,3\n2,5,4\n3,4,9\n", ["age", "n", "wt"], 3),
        ("x,y\nA,1,2\nB,2,5\nC,3,4\n", ["", "x", "y"], 3),
        ('"mpg"\n"Mazda RX4" 21\n"Fiat 128" 32.4\n', ["", "mpg"], 2),
        ("name,x\nAl,1\nBo,2\nMary Jo Smith,\n", ["name", "x"], 3),
        ("place\tx\n" + "Troy, Ohio\t0.5\n" * 40, ["place", "x"], 40),
        ("name;x\n" + "Smith, John;6,5\n" * 40, ["name", "x"], 40),
        ("x y\n" + "0,5 0,1\n" * 40, ["x", "y"], 40),
        ("x,y\n1,31\n2,57\n3,48\n\n" + "Note: a first run\n" * 5, ["x", "y"], 3),
        ("x\ty\n1\t1\n2\t1.414\n3\t1.732\n4\t2\n", ["x", "y"], 4),
        ("a,b,y\n-1,-1,39.3\n1,-1,40.9\n-1,1,40.0\n1,1,41.5\n0,0,40.4\n", ["a", "b", "y"], 5),
        ("dose\n" + "0\n0.5\n1\n2.5\n4\n" * 8, ["dose"], 40),
        (
            "dose,year\n"
            + "".join(f"{x},{2000 + i % 7}\n" for i, x in enumerate([0, 0.5, 1, 2.5, 4] * 8)),
            ["dose", "year"],
            40,
        ),
        ("g,y\na,1\nb,3\na,2\nb,7\n\nLast updated,2024\n", ["g", "y"], 4),
        ("g,y\na,1\nb,3\na,2\nNew York,2024\n", ["g", "y"], 4),
        ("firm,y\nBP,31\nEni,12\nShell,45\nTotal,28\nValero,9\n", ["firm", "y"], 5),
        ("#,Name,HP\n1,Ivy,45\n2,Oak,60\n3,Elm,80\n", ["#", "Name", "HP"], 3),
        ("colour,y\n#FF0000,1\n#00FF00,2\n#0000FF,4\n", ["colour", "y"], 3),
        ("Body weight\n1.5\n2.5\n", ["Body weight"], 2),
        ("land,x,y\nChad,1,2\nMali,2,5\nPeru,3,4\nSri Lanka,,\n", ["land", "x", "y"], 4),
    ],
)
def test_the_header_is_told_from_the_data(save, text, names, height):
    table = lw.read(save(text))
    assert (table.columns, table.height) == (names, height)


def test_header_names_and_lines_say_it_outright(save):
    path = save("1,2\n3,4\n5,7\n\nx,y\n8,9\n")
    assert lw.read(path, lines=(1, 3), header=True).to_dict(as_series=False) == {
        "1": [3, 5],
        "2": [4, 7],
    }
    assert lw.read(path, lines=(1, 3), names=["a", "b"])["a"].to_list() == [1, 3, 5]
    assert lw.read(path, lines=(5, None), names=["a", "b"]).rows() == [(8, 9)]
    assert lw.read(path, lines=(5, 6), header=False).rows() == [("x", "y"), ("8", "9")]
    refused(lambda: lw.read(path, lines=(1, 3), names=["a"]), "2 columns")
    refused(lambda: lw.read(path, lines=(3, 1)), "3 or more")


def test_a_name_in_another_case_is_found_if_it_is_the_only_one(save):
    path = save("Y,X,t,Ab,AB\n1,1,4,0,1\n2,3,1,1,1\n4,4,9,0,0\n3,9,2,1,0\n7,5,5,1,1\n")
    assert list(lw.lm("y ~ . - Ab - AB - x", path).coef) == ["(Intercept)", "t"]
    fit = lw.lm("y ~ poly(x, 2, raw = T)", path)
    close(fit.predict(path), lw.lm("Y ~ X + I(X^2)", path).fitted())
    refused(lambda: lw.lm("y ~ ab", path), "no column 'ab'")


def test_empty_rows_are_not_missing_but_keep_predictions_in_place(save):
    fit = lw.lm("y ~ x", save("x,y\n1,2\n,\n\n2,4\n4,8\n,\n"))
    assert "missingness" not in str(fit.summary())
    for ending in ("", "\n", ",\n,\n"):
        close(fit.predict(save("x,z\n1,a\n,\n3,b\n" + ending, "new.csv")), [2, np.nan, 6])
    close(fit.predict(save("x\n1\n\n3\n\n", "new.csv")), [2, np.nan, 6])


def test_marks_are_missing_among_numbers_and_levels_among_words(save):
    path = save("x,g\n" + "*,?\n" * 400 + "1,yes\n..,no\n-999.0,no\n2,-\n")
    table = lw.read(path, missing=-999)
    assert table["x"].drop_nulls().to_list() == [1, 2]
    assert set(table["g"]) == {"?", "yes", "no", "-"}
    frame = {"y": range(30), "x": ["*"] * 24 + list("123123")}
    refused(lambda: lw.lm("y ~ x", frame), "'*'")


def test_na_among_codes_goes_by_its_quotes(save):
    path = save('y,g\n1,"EU"\n2,"NA"\n3,NA\nNA,"EU"\n5,"NA"\n')
    assert lw.read(path)["g"].to_list() == ["EU", "NA", None, "EU", "NA"]
    close(lw.lm("y ~ g", path).predict(save("g\nNA\nEU\n", "new.csv")), [3.5, 1])
    bare = save("y,g\n1,EU\n2,NA\nNA,EU\n")
    assert lw.read(bare, missing="").rows() == [(1, "EU"), (2, "NA"), (None, "EU")]
    assert lw.read(bare, missing="NA")["g"].null_count() == 1


def test_codes_that_are_one_number_stay_apart(save):
    path = save("y,code,dose\n" + "1,1.1,1\n2,1.10,1.0\n4,1.2,10\n" * 3 + "3,1.2,2\n")
    assert lw.lm("y ~ factor(code)", path).contrasts("code").rows == ["1.1", "1.10", "1.2"]
    assert lw.lm("y ~ factor(dose)", path).contrasts("dose").rows == ["1", "2", "10"]
    assert lw.lm("y ~ code", path).rank == 2
    assert "3 clusters" in lw.lm("y ~ 1", path).tidy(vcov=lw.Cluster("code")).notes[0]


@pytest.mark.filterwarnings("ignore:.*far outside the data")
def test_one_decimal_mark_serves_every_file_and_new_data(save, tmp_path):
    save("y\tx\n2\t1.020\n4\t2.040\n", "a.tsv")
    save("y\tx\n1,5\t765\n", "b.tsv")
    assert lw.read(tmp_path)["x"].to_list() == [1020, 2040, 765]
    lw.lm("y ~ x", tmp_path).save(tmp_path / "model.json")
    close(lw.load(tmp_path / "model.json").predict(save("x\n3.060\n", "new.txt")), [6])


@pytest.mark.parametrize(
    ("cells", "form", "last"),
    [
        (["2019-12", "2020-01"], None, dt.date(2020, 1, 1)),
        (["Dec 2019", "Jan 2020"], None, dt.date(2020, 1, 1)),
        (["2009-10", "2010-11"], None, "2010-11"),
        (["25/12/98", "25/12/03"], None, dt.date(2003, 12, 25)),
        (["2022-05-01_05:30"], "%Y-%m-%d_%H:%M", dt.datetime(2022, 5, 1, 5, 30)),
        (["2022050105"], "%Y%m%d%H", dt.datetime(2022, 5, 1, 5)),
        (["05:30 01/05/2022"], "%H:%M %d/%m/%Y", dt.datetime(2022, 5, 1, 5, 30)),
        (
            ["2022-05-01 05:30:01.25"],
            "%Y-%m-%d %H:%M:%S.%f",
            dt.datetime(2022, 5, 1, 5, 30, 1, 250000),
        ),
    ],
)
def test_more_dates(save, cells, form, last):
    path = save("y,t\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert lw.read(path, date_format=form)["t"][-1] == last


def test_long_cells_and_cells_of_many_lines(save):
    long, address = "word, " * 50_000, "Unit 4\nFlat 2, 10 High St, Anytown\nUK"
    path = save(f'note,x,y\nx^2,1,2\n"{long}",2,5\n"{address}",3,4\n')
    assert lw.read(path)["note"].to_list() == ["x^2", long.strip(), address]


def _fit_or_message(path):
    try:
        return lw.lm("mpg ~ wt", path).nobs
    except lw.LeastwiseError as error:
        return str(error)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_fits_or_says_to_spawn(data):
    lw.lm("mpg ~ wt", data / "mtcars.csv")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        answer = pool.apply_async(_fit_or_message, [data / "mtcars.csv"]).get(30)
    assert answer == 32 or "spawn" in answer


@pytest.mark.parametrize("label", ["B: high", "*Isle of Man", "#5 Elm Street Store"])
def test_a_last_row_of_data_is_no_note(save, label):
    rows = "g,x,y,z\nA: low,1,2.5,3\nB: high,2,3.1,4\nA: low,3,4.7,8\nB: high,5,1.1,2\n"
    close(lw.lm("y ~ x", save(f"{rows}{label},4,9.9,not done\n")).coef["x"], 0.4)
    assert lw.lm("y ~ x", save(f"{rows}Source: Smith and Jones, 2020, 14, notes\n")).nobs == 4


def test_the_first_and_last_new_rows_keep_their_places(save):
    fit = lw.lm("y ~ x", {"x": [1, 2, 3], "y": [2, 4, 6]})
    close(fit.predict(save("g,x\nA: low,1\nB: high,2\nA: low,4\nB: high,NA\n")), [2, 4, 8, np.nan])
    rest = "S2,1,2.5,1\nS3,2,3.1,1\nS4,3,4.7,1\n"
    close(fit.predict(save(f"id,x,z,u\nS1,,refused,refused\n{rest}")), [np.nan, 2, 4, 6])
    with pytest.warns(lw.LeastwiseWarning, match="line 2 .* units"):
        close(fit.predict(save(f"id,x,z,u\nName,cm,kg,s\n{rest}")), [2, 4, 6])


def test_a_comment_that_could_be_data_is_named(save):
    path = save("item,x,y\napples,1,2.5\n# of pears,2,3.1\nfigs,3,4.7\nkiwi,4,9.1\n")
    with pytest.warns(lw.LeastwiseWarning, match="line 3"):
        assert lw.lm("y ~ x", path).nobs == 3


@pytest.mark.parametrize("codes", [range(97, 100), np.array([98, 99]), frozenset([98])])
def test_missing_codes_in_any_collection(save, codes):
    assert lw.read(save("x,y\n1,2\n98,3\n4,1\n"), missing=codes)["x"].to_list() == [1, None, 4]


def test_a_byte_order_mark_with_the_encoding_given(save):
    path = save("\ufeff1,2.5\n2,3.5\n4,1.5\n5,0.5\n")
    assert lw.read(path, encoding="utf8", names=["x", "y"])["x"].to_list() == [1, 2, 4, 5]


@pytest.mark.parametrize("first", [2**53, 1234567890123456780, 10**22])
def test_long_ids_are_read_exactly(save, first):
    frame = lw.read(save(f"id,y\n{first},6.02e23\n{first + 1},1e20\n,3e20\n{first + 7},2e20\n"))
    assert frame["id"].to_list() == [first, first + 1, None, first + 7]
    assert frame["y"].to_list() == [6.02e23, 1e20, 3e20, 2e20]


def test_a_column_that_only_later_files_have_is_named(save):
    paths = [save("x,y\n1,2\n3,5\n", "a.csv"), save("x,y,z\n1,2,7\n3,5,8\n", "b.csv")]
    with pytest.warns(lw.LeastwiseWarning, match="no such column: z"):
        assert lw.read(paths).columns == ["x", "y"]


def test_an_unnamed_column_that_starts_late_is_named(save):
    rows = [f"{i},{i * i % 7},{'9' * (i > 400)}\n" for i in range(1, 420)]
    with pytest.warns(lw.LeastwiseWarning, match="Column 3 .* line 401"):
        assert lw.read(save("".join(rows))).columns == ["V1", "V2"]


def test_a_huge_number_as_a_partition_key(save, tmp_path):
    (tmp_path / "dose=1e20").mkdir()
    save("x,y\n1,2\n3,5\n", "dose=1e20/a.csv")
    assert lw.read(tmp_path)["dose"].to_list() == [1e20, 1e20]
