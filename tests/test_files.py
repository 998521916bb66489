"""One table saved in many ways must give one fit, and a broken file a message that says where."""

import csv
import datetime as dt
import gzip
import io

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import close, refused
from hypothesis import given, settings
from hypothesis import strategies as st

import leastwise as lw
from leastwise.data.files import source, text
from leastwise.data.files.regularity import regular_lines

_rng = np.random.default_rng(0)
TABLE = pl.DataFrame(
    {
        "y": _rng.normal(500, 900, 400).round(2),
        "x": _rng.integers(1, 5000, 400),
        "g": _rng.choice(["Café", "None", "two words"], 400),
    }
)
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
    "aligned": written(
        " ", lambda value: f"{value:>9}", quoted, header=["        y", "        x", "g"]
    ),
    "title": "Trial, second season\n\n" + written(),
    "padded title": "Trial,,\nBy the lab,2024,\n,,\n" + written(),
    "comments": "# a, b, c, d\n# e, f, g\n" + written(),
    "separator line": "sep=;\n" + written(";"),
    "empty rows": written(end="\n\n") + ",,\n",
}
BROKEN = {
    "stray cell": (with_line(350, "1.5,<5,None"), ["'<5'", "line 350"]),
    "stray cell in an incomplete row": (with_line(350, ",n.d.,None"), ["'n.d.'", "line 350"]),
    "stray response in an incomplete row": (with_line(9, "kg,,None"), ["'kg'", "line 9"]),
    "stray among decimal commas": (SAME["decimal commas"] + "1.5;3;None\n", ["'1.5'", "line 402"]),
    "percentages": (written(number=lambda value: f"{value}%"), ["%'", "line 2"]),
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
    "repeated name": (written(header="yxx"), ["'x' is repeated"]),
    "ambiguous": ('y,x\n1,"1,037"\n2,980\n4,"2,500"\n', ["'1,037'", "line 2", "1037 or 1.037"]),
    "ambiguous dates": (
        "y,day\n1,01/02/2024\n2,03/02/2024\n4,05/06/2024\n",
        ["'01/02/2024'", "date_format"],
    ),
    "no header": ("1,2\n3,4\n5,7\n", ["header"]),
    "header only": ("y,x\n", ["no rows"]),
    "empty": ("", ["empty"]),
    "binary": (bytes(range(256)), ["not text"]),
    "cut gzip": (SAME["gzip"][:900], ["Cannot read"]),
    "cut workbook": (b"PK\x03\x04...", ["xlsx"]),
    "cut parquet": (b"PAR1...", ["Cannot read"]),
}


@pytest.fixture(params=["one block", "many blocks"])
def save(request, tmp_path, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(text, "BLOCK_BYTES", 700)
        monkeypatch.setattr(source, "KEPT_BYTES", 0)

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
    path = save("y,rooms\n" + "1,1.50\n2,2\n4,1.5\n" * 200 + "3,3+\n")
    assert list(lw.lm("y ~ factor(rooms)", path).coef)[1:] == ["factor(rooms)2", "factor(rooms)3+"]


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
        [(1.037, None, "NA"), (2, 3, "ő")],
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
    assert "case or spaces" in fit.summary().notes[0]


def test_line_breaks_and_inch_marks_in_cells(save):
    path = save(
        "y,x,note\n" + '1,2,"two\nlines"\n2,3,5" nail\n4,1,"say ""hi"", ok"\n' * 60 + "1,?,end\n"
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
    refused(lambda: lw.read(tmp_path), "no Parquet or CSV")
    refused(lambda: lw.read("https://example.invalid/a.csv"), "local")


@settings(max_examples=10 * settings().max_examples)
@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "1", "a b", '"a,b"', '"a""b"', 'a"', '"', '"a\nb"', '""']),
            min_size=1,
            max_size=3,
        ),
        min_size=1,
        max_size=4,
    )
)
def test_polars_gets_only_blocks_that_it_reads_as_csv_does(rows):
    block = "".join(",".join(row) + "\n" for row in rows)
    if height := regular_lines(block.encode(), ",", 2):
        parsed = pl.read_csv(block.encode(), has_header=False, infer_schema=False).fill_null("")
        assert (parsed.height, [list(row) for row in parsed.rows()]) == (
            height,
            list(csv.reader(io.StringIO(block))),
        )


@settings(max_examples=10 * settings().max_examples)
@given(st.text('yx12.,; \t"\n\r-é', max_size=40), st.sampled_from(["", "y,x\n", "y;x\n1;2\n"]))
def test_any_text_gives_a_fit_or_our_error(tmp_path_factory, content, start):
    (path := tmp_path_factory.getbasetemp() / "fuzz.csv").write_text(
        start + content, encoding="utf-8"
    )
    try:
        fit = lw.lm("y ~ .", path)
    except (lw.LeastwiseError, lw.LeastwiseWarning):
        return
    assert fit.nobs <= lw.read(path).height
