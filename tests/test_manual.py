"""Every example in the README and the manual runs in Jupyter, and prints what its page shows."""

import re
import subprocess
import sys

import pytest

from scripts.manual import EXAMPLE, PAGES, ROOT, rerun

# How far two computations agree in their last bits depends on the processor.
ROUNDING = re.compile(r"agree\s+to\s+\d+\s+digits;\s+the\s+largest\s+difference\s+is\s+\S+")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text(encoding="utf-8"))],
    ids=lambda page: page.stem,
)
def test_a_page_shows_what_its_examples_print(page):
    result = rerun(page)
    assert ROUNDING.sub("", result.text) == ROUNDING.sub("", page.read_text(encoding="utf-8"))
    assert [path for path in result.pictures if not path.exists()] == []


def test_the_manual_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Fit a linear model" in (tmp_path / "api" / "index.html").read_text(encoding="utf-8")
