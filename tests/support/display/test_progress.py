import sys
import time

import pytest

from leastwise.support.display import progress


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr(progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with progress.progress() as report:
        time.sleep(0.2)
        report(0.5)
    assert ("50%" in capsys.readouterr().err) == is_terminal
