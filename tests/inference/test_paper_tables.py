"""What `compare` adds for a paper: captions, rows of one's own, slopes, and files."""

import sys

import docx
import numpy as np
import polars as pl
import pytest
from helpers import refused

import leastwise as lw
from scripts.contract import SETUPS, TABLE, fitted

FIT = fitted("lm")
CAPTION = "R&D <b>50%</b> of β"
PAPER = lw.compare(FIT, FIT, caption=CAPTION, label="tab:r_d", add_rows={"Sample": ["All", None]})


def test_the_caption_is_text_in_every_format():
    assert str(PAPER).startswith(CAPTION)
    latex = PAPER.to_latex()
    assert r"\caption{R\&D \textless{}b\textgreater{}50\%" in latex and r"$\beta$}" in latex
    assert latex.index(r"\caption") < latex.index(r"\label{tab:r_d}") < latex.index("tabular")
    assert "{lcc}" in latex and "$-$" in latex and "$^{***}$" in latex
    assert latex.endswith(r"\end{table}")
    for text in (PAPER.to_html(), PAPER.to_markdown()):
        assert "R&amp;D &lt;b&gt;" in text and "<b>" not in text


def test_added_rows_come_before_the_statistics():
    added = {"Controls": [True, False], "F": np.array([12.34567, 2]), "Firms": (10, "all")}
    table = lw.compare(FIT, FIT, add_rows=added, statistics="nobs")
    assert table.rows[-4:] == ["Controls", "F", "Firms", "Observations"]
    assert np.asarray(table)[-4:-1].tolist() == [["Yes", "No"], ["12.346", "2.000"], ["10", "all"]]


def shown_mean(fit):
    table = lw.compare(fit, statistics=["response_mean"], digits=8)
    return float(table["Mean of the response", "(1)"])


@pytest.mark.parametrize("setup", SETUPS)
def test_the_mean_of_the_response_is_that_of_the_rows_used(setup, tmp_path):
    gappy = TABLE.with_columns(pl.when(pl.int_range(pl.len()) > 2).then("x"))
    fit = fitted(setup, gappy, weights="z")
    y = fit.fitted() + fit.residuals("response")
    fit.save(tmp_path / "fit.json")
    for each in (fit, lw.load(tmp_path / "fit.json")):
        assert shown_mean(each) == pytest.approx(np.average(y, weights=TABLE["z"][3:]), abs=1e-8)


def test_an_offset_is_not_taken_from_the_mean():
    assert shown_mean(lw.lm("y ~ x + offset(z)", TABLE)) == pytest.approx(TABLE["y"].mean())


def test_tables_of_slopes_stand_side_by_side():
    slopes = FIT.slopes(level=0.9), fitted("logistic").slopes(["g", "x"], level=0.9, vcov="HC1")
    table = lw.compare(*slopes, keep=["g", "z"], rename={"g": "Group"}, names=["OLS", "Logit"])
    assert table.rows[::2] == ["Group: b - a", "Group: c - a", "z", "Response"]
    assert table["OLS"][4:6].tolist() == lw.compare(FIT, keep="z")["(1)"][:2].tolist()
    assert table["z", "Logit"] == "" and table["Observations", "Logit"] == "120"
    assert "Logit: Standard errors: hetero" in " ".join(table.notes)
    assert "90% intervals" in str(lw.compare(*slopes, intervals=True))
    assert "*" not in str(lw.compare(FIT.means("g")))
    refused(lambda: lw.compare(slopes[0], FIT.slopes(), intervals=True), "different levels")
    refused(lambda: lw.compare(slopes[0], FIT), "either models or tables")
    refused(lambda: lw.compare(*slopes, vcov="HC3"), "for models")
    refused(lambda: lw.compare(*slopes, drop="w"), "no row")
    refused(lambda: lw.compare(FIT.anova()), "needs the column estimate")


@pytest.mark.parametrize("suffix", ["tex", "html", "md", "docx"])
def test_a_file_replaces_only_an_earlier_table(suffix, tmp_path):
    path = tmp_path / f"table.{suffix}"
    lw.compare(FIT).save(path)
    PAPER.save(path)
    if suffix == "docx":
        edited = docx.Document(path)
        assert edited.paragraphs[0].text == CAPTION
        edited.core_properties.last_modified_by = "The author"
        edited.save(path)
    else:
        text = {"tex": PAPER.to_latex, "html": PAPER.to_html, "md": PAPER.to_markdown}[suffix]()
        assert text in path.read_text(encoding="utf-8")
        path.write_text("My paper")
    refused(lambda: PAPER.save(path), "not an earlier")


def test_word_has_every_cell_and_note(tmp_path, monkeypatch):
    PAPER.save(tmp_path / "t.docx")
    document = docx.Document(tmp_path / "t.docx")
    cells = [[cell.text.replace("−", "-") for cell in row.cells] for row in document.tables[0].rows]
    assert cells == [["", "(1)", "(2)"], *np.column_stack([PAPER.rows, PAPER]).tolist()]
    assert [paragraph.text for paragraph in document.paragraphs[1:]] == PAPER.notes
    monkeypatch.setitem(sys.modules, "docx", None)
    refused(lambda: PAPER.save(tmp_path / "t.docx"), "Writing t.docx", "[formats]")


def test_bad_options_are_refused(tmp_path):
    refused(lambda: lw.compare(FIT, label="tab:a"), "caption=")
    refused(lambda: lw.compare(FIT, caption="A", label="a}b"), "label must be")
    refused(lambda: lw.compare(FIT, caption=3), "caption must be")
    refused(lambda: lw.compare(FIT, FIT, add_rows={"Sample": "ab"}), "2 cells")
    refused(lambda: lw.compare(FIT, add_rows=["Sample"]), "add_rows must map")
    refused(lambda: PAPER.save(tmp_path / "t.pdf"), ".docx")
    refused(lambda: PAPER.sort("(1)"), "keep=")
    refused(lambda: PAPER.round(2), "digits=")
