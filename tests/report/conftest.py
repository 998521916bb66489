import html
import re

import pytest


@pytest.fixture
def words_of(tmp_path, monkeypatch):
    """A function that gives the words of a fit's report. It draws nothing, to save time."""
    for module in ("fit_pictures", "guides", "dependence"):
        monkeypatch.setattr(f"leastwise.report.{module}.as_data_uri", lambda draw: "data:,")
    return lambda fit: _text(fit, tmp_path / "report.html")


@pytest.fixture
def text_of(tmp_path):
    """A function that gives the words of a fit's report, after drawing all its pictures."""
    return lambda fit: _text(fit, tmp_path / "report.html")


def _text(fit, path):
    fit.report(path)
    page = path.read_text(encoding="utf-8")
    assert "<script" not in page
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page[page.index("<body") :])).split())
