"""One table saved in many ways must give one fit, and a broken file a message that says where."""

import bz2
import csv
import datetime as dt
import gzip
import io
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from helpers import close, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.files import blocks, file_source
from leastwise.data.files.delimited_rows import split_rows

_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "y": _rng.normal(500, 900, 400).round(2),
        "x": _rng.integers(1, 5000, 400),
        "g": _rng.choice(["Café", "None", "two words"], 400),
    }
)
SUMS = f"{TABLE['y'].sum():.2f},{TABLE['x'].sum()}"
CLEAN = lw.lm("y ~ .", TABLE)


def written(separator=",", number=str, word=str, header=("y", "x", "g"), label=None, end="\n"):
    rows = [[number(y), number(x), word(g)] for y, x, g in TABLE.rows()]
    if label:
        rows = [[label(i + 1), *row] for i, row in enumerate(rows)]
    return "".join(separator.join(row) + end for row in [header, *rows])


def quoted(cell):
    return f'"{cell}"'


def with_line(number, line):
    lines = written().splitlines()
    lines[number - 1] = line
    return "\n".join(lines)


def continental(value):
    return f"{value:,}".translate(str.maketrans(",.", ".,"))


SAME = {
    "crlf": written(end="\r\n"),
    "old mac": written(end="\r"),
    "bom": written().encode("utf-8-sig"),
    "windows": written().encode("cp1252"),
    "utf-16": written("\t", end="\r\n").encode("utf-16"),
    "gzip": gzip.compress(written().encode()),
    "padded": written(" , "),
    "hard spaces": written(word=lambda word: word.replace(" ", "\u00a0")),
    "decomposed accents": written().replace("é", "e\u0301", 5),
    "trailing separators": written(end=",,\n"),
    "decimal commas": written(";", lambda value: str(value).replace(".", ",")),
    "grouped with points": written(";", continental),
    "grouped with commas": written(number=lambda value: quoted(f"{value:,}")),
    "grouped with spaces": written(
        "\t", lambda value: f"{value:,}".replace(",", "\u202f").replace("-", "−")
    ),
    "money": written(number=lambda value: quoted(f"${value:,.2f}")),
    "all quoted": written(number=quoted, word=quoted, header=map(quoted, "yxg")),
    "write.csv": written(word=quoted, header=map(quoted, ["", *"yxg"]), label=quoted),
    "write.table": written(" ", word=quoted, header=map(quoted, "yxg"), label=quoted),
    "write.table with commas": written(label=str),
    "aligned": written(
        " ", lambda value: f"{value:>9}", quoted, header=["        y", "        x", "g"]
    ),
    "title": "Trial, second season\n\n" + written(),
    "padded title": "Trial,,\nBy the lab,2024,\n,,\n" + written(),
    "comments": "# a, b, c, d\n# e, f, g\n" + written(),
    "separator line": "sep=;\n" + written(";"),
    "bzip2": bz2.compress(written().encode()),
    "xz": lzma.compress(written().encode()),
    "bars": "sep=|\n" + written("|"),
    "spaces and tabs": written("   ", word=lambda x: f'\t"{x}"', header=["y\tx\tg"]),
    "header as a comment": "# Trial\n#\n# " + written(" ", word=quoted),
    "many comments": "# a remark\n" * 400 + written(),
    "comments among the rows": written().replace("None\n", "None\n# checked, twice\n", 30),
    "settings": "Station,12\nHeight,340\nStart,2020-01-01\nRuns,3\n\n" + written(),
    "units": written().replace("\n", "\nkg,%,\n", 1),
    "rule": written().replace("\n", "\n-,,---\n", 1),
    "questions": written().replace(
        "\n", '\nHow much?,"How many, in all?",Which?\n{a},{b},{c}\n', 1
    ),
    "notes": written() + "\nSource: ONS, 2021\nAll rights reserved\n1 Provisional\n",
    "padded notes": written() + "Source: ONS,,\n,,\n,,Figures are rounded\n" + ",,\n" * 20,
    "brackets": written(number=lambda value: f"({-value})" if value < 0 else str(value)),
    "percentages": written(number=lambda value: f"{value * 100:.0f}%"),
    "empty rows": written(end="\n\n") + ",,\n",
}
BROKEN = {
    "stray cell": (with_line(350, "1.5,<5,None"), ["'<5'", "line 350"]),
    "stray cell in an incomplete row": (with_line(350, ",n.d.,None"), ["'n.d.'", "line 350"]),
    "stray response in an incomplete row": (with_line(9, "kg,,None"), ["'kg'", "line 9"]),
    "stray among decimal commas": (SAME["decimal commas"] + "1.5;3;None\n", ["'1.5'", "line 402"]),
    "one percentage": (with_line(350, "1.5,5%,None"), ["'5%'", "line 350"]),
    "thousands or decimals": ("y\tx\n1\t980\n2\t1.020\n4\t1.100\n", ["1020 or 1.020", "decimal="]),
    "NA among codes": ("y,g\n1,EU\n2,NA\n4,APAC\n", ["line 3", 'missing="NA"']),
    "distant short years": ("y,x\n1,15/03/55\n2,16/03/61\n4,17/03/84\n", ["15/03/55", "years"]),
    "year or day first": ("y,x\n1,23-01-05\n2,23-01-16\n4,23-02-27\n", ["%y-%m-%d", "%d-%m-%y"]),
    "second table": (written() + "\nBy year\ny,x,g\n1,2,a\n", ["line 403", "lines=(1, 402)"]),
    "second table, padded": (written() + ",,\ny,x,g\n1,2,a\n", ["line 403", "lines=(1, 402)"]),
    "second table, narrow": (written() + "\na,b\n1,2\n3,4\n", ["line 403", "lines="]),
    "first table, narrow": ("a,b\n" + "1,2\n3,4\n" * 5 + "\n" + written(), ["lines=(13, None)"]),
    "first table, short": ("g,x,y\nA,1,2\nB,2,5\n\nx,y\n1,9\n2,7\n3,4\n4,3\n", ["lines=(5, None)"]),
    "total of three": ("g,x,y\na,12,25.1\nb,31,60.4\nc,7,16.2\nTotal,50,101.7\n", ["line 5"]),
    "statistics": (written() + "1,2,Mean\n3,4,SD\n0,1,Min\n9,9,Max\n", ["line 402"]),
    "word in the first row": ("g,x,y\nAl,tbd,\nBo,2,1\nCy,3,5\nDi,4,4\n", ["'tbd'"]),
    "remark in the last row": ("x,y\n1,2\n2,5\n3,4\n\n5,12 (an estimate)\n", ["line 6"]),
    "thousands among commas": ("y,x\n1,980\n2,1.020\n4,1.150\n", ["1020 or 1.020"]),
    "cut last row": (written() + "1.5,2", ["line 402", "2 cells"]),
    "bound in the first row": (with_line(2, "<1,<5,None"), ["'<5'", "line 2"]),
    "endless line": (gzip.compress(b"y,x\n" + b"1" * 30_000_000), ["limit", "characters"]),
    "short row": (with_line(333, "1.5,2"), ["line 333", "2 cells"]),
    "long row": (with_line(333, "1,5,2,None"), ["line 333", "4 cells"]),
    "open quotation": (with_line(333, '1.5,2,"None'), ["line 333", "quotation"]),
    "totals": (
        written() + f"{TABLE['y'].sum():.2f},{TABLE['x'].sum()},Total\n",
        ["line 402", "totals"],
    ),
    "unlabelled totals": (
        written() + f"{TABLE['y'].sum():.2f},{TABLE['x'].sum()},\n",
        ["line 402", "totals"],
    ),
    "averages": (
        written() + f"{TABLE['y'].mean():.1f},{TABLE['x'].mean():.0f},Average\n",
        ["line 402"],
    ),
    "totals above a footnote": (written() + f"{SUMS},Total\n,,Source: ONS\n", ["line 402"]),
    "totals and averages": (written() + f"{SUMS},Sum\n1,2,Average\n3,4,SD\n", ["line 402"]),
    "totals first": (written().replace("\n", f"\n{SUMS},Total\n", 1), ["line 2", "totals"]),
    "subtotals": (
        "y,x,g\n1,2,a\n3,5,a\n4,7,Subtotal\n2,2,b\n9,1,b\n11,3,Subtotal\n5,5,c\n",
        ["line 4", "totals"],
    ),
    "ditto marks": ('y,g,x\n1,a,2\n2,",3\n4,",4\n3,b,9\n', ["line 3", "quotation"]),
    "units": (written(number=str, word=lambda _: f"{_rng.normal():.1f} mg/L"), ["mg/L'", "line 2"]),
    "repeated name": (written(header="yxx"), ["'x' is repeated"]),
    "ambiguous": ('y,x\n1,"1,037"\n2,980\n4,"2,500"\n', ["'1,037'", "line 2", "1037 or 1.037"]),
    "ambiguous dates": (
        "y,day\n1,01/02/2024\n2,03/02/2024\n4,05/06/2024\n",
        ["'01/02/2024'", "date_format"],
    ),
    "no header": ("1,2\n3,4\n5,7\n", ["V1", "header=True"]),
    "header only": ("y,x\n", ["no rows"]),
    "empty": ("", ["empty"]),
    "binary": (bytes(range(256)), ["not text"]),
    "cut gzip": (SAME["gzip"][:900], ["Cannot read"]),
    "cut workbook": (b"PK\x03\x04...", ["Cannot read"]),
    "cut parquet": (b"PAR1...", ["Cannot read"]),
}


@pytest.fixture(params=["one block", "many blocks"])
def save(request, tmp_path, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(blocks, "PASSAGE_SIZE", 300)
        monkeypatch.setattr(file_source, "KEPT_BYTES", 0)

    def save(content, name="data [final].csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize("variant", SAME)
def test_the_same_fit(save, variant):
    path = save(SAME[variant])
    fit = lw.lm("y ~ .", path)
    assert (list(fit.coef), fit.nobs) == (list(CLEAN.coef), 400)
    close(fit.coef, CLEAN.coef)
    assert lw.read(path).select("y", "x", "g").equals(TABLE)


@pytest.mark.parametrize("variant", BROKEN)
def test_a_message_that_says_where(save, variant):
    content, words = BROKEN[variant]
    refused(lambda: lw.lm("y ~ .", save(content)), *words)


def test_rules_apply_to_the_columns_used(save):
    assert lw.lm("y ~ g", save(BROKEN["stray cell"][0])).nobs == 400
    assert lw.lm("y ~ as.numeric(x)", save(BROKEN["stray cell"][0])).nobs == 399
    assert lw.lm("y ~ 1", save(BROKEN["repeated name"][0])).nobs == 400
    refused(lambda: lw.lm("y ~ 1", save(BROKEN["long row"][0])), "line 333")


def test_factor_overrides_a_late_stray_cell(save):
    path = save("y,rooms\n" + "1,01\n2,2\n4,01\n" * 200 + "3,3+\n")
    assert lw.lm("y ~ factor(rooms)", path).contrasts("rooms").rows == ["01", "2", "3+"]
    assert lw.read(path)["rooms"].unique().sort().to_list() == ["01", "2", "3+"]
    assert lw.model_matrix("~ factor(rooms)", path).shape == (601, 3)
    assert "3 clusters" in lw.lm("y ~ 1", path).tidy(vcov=lw.Cluster("rooms")).notes[0]


@pytest.mark.parametrize("formula", ["y ~ x", "x ~ y", "y ~ log(x)", "y ~ poly(x, 2)"])
def test_a_stray_cell_after_many_distinct_numbers_is_named(save, formula):
    path = save("y,x\n" + "".join(f"{i % 7},{i}.5\n" for i in range(9000)) + "1,<5\n")
    refused(lambda: lw.lm(formula, path), "'<5'", "line 9002")


def folder_of(tmp_path, *contents):
    for number, content in enumerate(contents):
        (tmp_path / f"{number}.csv").write_text(content, encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize(
    ("first", "second", "levels"),
    [
        (["T", "F"], ["T", "T"], ["FALSE", "TRUE"]),
        (["01", "02"], ["01", "A"], ["01", "02", "A"]),
        (["A", "B"], ["01", "01"], ["01", "A", "B"]),
        (["FALSE", "FALSE"], ["maybe", "FALSE"], ["FALSE", "maybe"]),
        (["", ""], ["a", "b"], ["a", "b"]),
        ([], ["a", "b"], ["a", "b"]),
        (["25/01/2024"], ["02/03/2024"], ["2024-01-25", "2024-03-02"]),
        (["02/03/2024"], ["25/01/2024"], ["2024-01-25", "2024-03-02"]),
    ],
)
def test_a_column_means_the_same_in_every_file(tmp_path, first, second, levels):
    texts = ("y,g\n" + "".join(f"{y},{g}\n" for y, g in enumerate(x)) for x in (first, second))
    fit = lw.lm("y ~ factor(g)", folder_of(tmp_path, *texts))
    assert fit.contrasts("g").rows == levels


@pytest.mark.parametrize(("first", "second"), [("2024-01-31", "45292"), ("$5", "€5"), ("5%", "55")])
def test_files_that_disagree_about_a_column_are_refused(tmp_path, first, second):
    folder = folder_of(tmp_path, f"y,x\n1,{first}\n2,{first}\n", f"y,x\n4,{second}\n")
    refused(lambda: lw.lm("y ~ x", folder), second, "line 2", "1.csv")


def test_no_file_of_a_folder_is_skipped_silently(tmp_path):
    folder = folder_of(tmp_path, written())
    (folder / "more.xlsx").touch()
    refused(lambda: lw.read(folder), "more.xlsx", "*.csv")
    (folder / "more.xlsx").unlink()
    TABLE.write_parquet(folder / "more.parquet")
    refused(lambda: lw.read(folder), "more.parquet", "0.csv")


def test_one_cell_cannot_change_the_decimal_mark(save):
    lines = [f"{i}\t{i % 9 + 1}.{250 + i % 7}\n" for i in range(400)]
    for place in (3, 400):
        path = save("".join(["y\tx\n", *lines[:place], "1\t2,5\n", *lines[place:]]))
        refused(lambda path=path: lw.lm("y ~ x", path), "'2,5'", f"line {place + 2}")


def test_later_rows_settle_the_order_of_day_and_month(save):
    path = save("y,day\n" + "1,01/02/2024\n" * 400 + "2,13/02/2024\n")
    assert lw.read(path)["day"][0] == dt.date(2024, 2, 1)


def test_new_data_is_read_as_the_fit_was(save):
    fit = lw.lm("y ~ g", {"y": [1, 2, 4, 8, 9], "g": ["01", "A", "B", "T", "F"]})
    close(fit.predict(save("g\n01\n")), [1])
    close(fit.predict(save("g\nT\nF\n")), [8, 9])
    dated = lw.lm("y ~ day", save("y,day\n1,2024-01-01\n2,2024-01-02\n4,2024-01-09\n"))
    refused(lambda: dated.predict({"day": [45292]}), "day held dates")


def test_codes_compare_with_the_strings_in_the_file(save):
    path = save("y,code,sex\n" + "1,01,F\n2,02,T\n4,02,T\n")
    assert [lw.lm("y ~ 1", path, subset=x).nobs for x in ('code != "01"', 'sex != "F"')] == [2, 2]


@pytest.mark.parametrize(
    ("content", "values"),
    [("g\nNew York\nSan Jose\n", ["New York", "San Jose"]), ("g\n1,5\n2,5\n", [1.5, 2.5])],
)
def test_a_single_column(save, content, values):
    assert lw.read(save(content)).to_dict(as_series=False) == {"g": values}


@pytest.mark.parametrize("top", ["id,x,y\n\nblank,n.d.,<LOD\n", "Sample ID,x,y\nblank,ND,ND\n"])
def test_a_first_row_of_words_is_not_the_header(save, top):
    assert lw.read(save(top + "a,1,2\nb,2,5\nc,3,4\n")).columns[1:] == ["x", "y"]


def test_rows_that_only_resemble_totals(save):
    groups = "".join(f"Men,{i},3\nWomen,4,{i}\nTotal,{i + 4},{i + 3}\n" for i in range(5))
    assert lw.lm("y ~ x", save("sex,y,x\n" + groups), subset='sex != "Total"').nobs == 10
    assert lw.lm("y ~ x", lw.scan(save(BROKEN["totals"][0]), keep_totals=True)).nobs == 401


def test_parquet_from_pandas_gives_the_frames_fit(tmp_path):
    frame = TABLE.to_pandas().iloc[[0, 2, 3, 5, 7, 8, 20, 31, 32]]
    frame["g"] = pd.Categorical(["lo", "hi", "mid"] * 3, ["lo", "mid", "hi"])
    frame.to_parquet(tmp_path / "table.parquet")
    fit, expected = lw.lm("y ~ .", tmp_path / "table.parquet"), lw.lm("y ~ .", frame)
    assert str(fit.summary()) == str(expected.summary())
    assert fit.influence().rows == expected.influence().rows


def test_what_the_top_of_a_file_does_not_show(save):
    path = save(("y;x;g\n" + "1;2;\n3;5;\n" * 300 + "2,5;1;é\n4;3;e\n1;1;e\n").encode("cp1252"))
    assert lw.read(path).tail(3).rows() == [(2.5, 1, "é"), (4, 3, "e"), (1, 1, "e")]
    assert list(lw.lm("y ~ g", path).coef) == ["(Intercept)", "gé"]


@pytest.mark.parametrize("word", ["", "NA", ".", "#N/A", "NULL", " n/a"])
def test_missing_words(save, word):
    assert lw.lm("y ~ .", save(with_line(350, f"1,{word},None") + f"\n1,2,{word}")).nobs == 399


def test_options_given_outright(save):
    path = save("a|b|c\nnotes\n1990|2000|code\n1,037|-999|NA\n2|3|ő\n".encode("iso8859-2"))
    table = lw.read(path, separator="|", decimal=",", encoding="iso8859-2", missing="-999", skip=2)
    assert (table.columns, table.rows()) == (
        ["1990", "2000", "code"],
        [(1.037, None, None), (2, 3, "ő")],
    )
    refused(lambda: lw.read(path, sep="|"), "separator")
    refused(lambda: lw.read(path, encoding="utf-8"), "utf-8")


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", '"%B %d, %Y"']
)
def test_dates(save, form):
    days = [dt.date(2024, 1, 2), dt.date(2024, 3, 25), dt.date(2025, 12, 1)]
    assert (
        lw.read(save("y,day\n" + "".join(f"1,{day:{form}}\n" for day in days)))["day"].to_list()
        == days
    )


def test_unclear_dates_stay_text_until_a_format_is_given(save):
    path = save(BROKEN["ambiguous dates"][0])
    with pytest.warns(lw.LeastwiseWarning, match="ambiguous"):
        assert lw.read(path)["day"][0] == "01/02/2024"
    assert lw.read(path, date_format="%d/%m/%Y")["day"][0] == dt.date(2024, 2, 1)


def test_lookalike_levels_are_pointed_out(save):
    with pytest.warns(lw.LeastwiseWarning, match="'none' and 'None'"):
        fit = lw.lm("y ~ g", save(with_line(5, "1,2,none")))
    assert "case, spaces" in fit.summary().notes[0]


def test_line_breaks_and_inch_marks_in_cells(save):
    path = save(
        "y,x,note\n" + '1,2,"two\nlines"\n2,3,5" nail\n4,1,"say ""hi"", ok"\n' * 60 + "1,n.d.,end\n"
    )
    assert lw.read(path)["note"].to_list()[-4:] == ["two\nlines", '5" nail', 'say "hi", ok', "end"]
    refused(lambda: lw.lm("y ~ x", path), "line 242")


def test_workbooks(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("Cover").write(0, 0, "Exported today")
        for name in ("Good", "Bad"):
            sheet = book.add_worksheet(name)
            sheet.write(1, 1, "A title")
            for i, row in enumerate([TABLE.columns, *TABLE.with_columns(pl.col("y") / 7e9).rows()]):
                sheet.write_row(3 + i, 1, row)
        sheet.write_formula(379, 2, "=1/0", None, "#DIV/0!")
    close(lw.lm("y ~ .", lw.scan(path, sheet="Good")).coef, np.asarray(CLEAN.coef) / 7e9, 1e-12)
    with pytest.warns(lw.LeastwiseWarning, match="Reading 'Good'"):
        assert lw.read(path).shape == TABLE.shape
    refused(lambda: lw.lm("y ~ .", lw.scan(path, sheet=3)), "#DIV/0!", "row 380")
    refused(lambda: lw.read(path, sheet="good"), "'Good'")


def test_paths_that_lead_nowhere(tmp_path):
    refused(lambda: lw.read(tmp_path / "absent.csv"), "absent.csv")
    refused(lambda: lw.read(tmp_path), "no data files")


@given(st.lists(st.lists(st.text('a1, "\n', max_size=4), min_size=1, max_size=3), min_size=1))
def test_rows_are_split_as_they_were_written(table):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [*row, "end", "of", "the", "row"] for row in table
    )
    rows, rest, _ = split_rows(text.getvalue(), ",", 1)
    assert ([row.cells[:-4] for row in rows.listed()], rest) == (table, "")


def test_any_ending_gives_a_fit_of_the_rows_above_or_our_error(tmp_path):
    fits, path = [], tmp_path / "fuzz.csv"

    @settings(max_examples=10 * settings().max_examples)
    @given(st.text('yx12.,; \t"\n\r-é', max_size=12), st.sampled_from(",;"))
    def check(ending, mark):
        path.write_text("y,x\n1,7\n3,5\n9,8\n6,1\n".replace(",", mark) + ending, encoding="utf-8")
        try:
            fits.append(lw.lm("y ~ x", path))
        except lw.LeastwiseError:
            return
        close((fits[-1].fitted() + fits[-1].residuals())[:4], [1, 3, 9, 6])

    check()
    assert len(fits) >= 25


def test_no_use_of_a_source_changes_it(save):
    source = lw.scan(save(BROKEN["stray cell"][0]))
    for _ in range(2):
        refused(lambda: lw.cor(source), "'<5'", "line 350")
        assert lw.lm("y ~ as.numeric(x)", source).nobs == 399


def test_only_folders_that_tell_files_apart_give_columns(tmp_path):
    for group in "ab":
        TABLE.drop("g").write_parquet(tmp_path / "run=3" / f"g={group}" / "0.parquet", mkdir=True)
    assert lw.lm("y ~ .", tmp_path / "run=3").terms == ["x", "g"]
