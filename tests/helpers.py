import json
import re
from pathlib import Path

import numpy as np
import pytest

import leastwise as lw
from leastwise.advice.closing_notes import WITHOUT_OTHER_COLUMNS
from leastwise.data.sources.frames import PolarsFrame
from leastwise.data.sources.stream import Batch, StreamSource
from leastwise.support.display.prose import wrapped

ORACLE = Path(__file__).parent / "oracle"
_OF_A_PICKLE = wrapped(WITHOUT_OTHER_COLUMNS)
FORMULA = "y ~ poly(x, 2) + scale(w) + ns(z, 3) + h + g"


def close(got, want, rtol=1e-9, atol=0.0):
    np.testing.assert_allclose(np.asarray(got, float), np.array(want, float), rtol=rtol, atol=atol)


def trimmed(printable):
    return "\n".join(line.rstrip() for line in str(printable).splitlines()).strip("\n")


def refused(call, *words):
    """The call must raise our error, with each of the words in its message."""
    with pytest.raises(lw.LeastwiseError) as caught:
        call()
    assert [word for word in words if word not in str(caught.value)] == [], str(caught.value)


def as_if_alone(printable):
    """The calls that a group's check offers name the grouping, unlike those for its rows alone.

    The note that a pickle lacks the other columns is left out too.
    """
    return re.sub(r', by="\w+"', "", str(printable).removesuffix(f"\n\n{_OF_A_PICKLE}"))


def assert_same_answers(fit, expected):
    assert str(fit.summary()) == str(expected.summary())
    assert as_if_alone(fit.check()) == str(expected.check())
    close(fit.influence(), expected.influence(), 1e-7)
    for kind in ("HC3", lw.Cluster("h"), lw.NeweyWest(4)):
        close(fit.vcov(kind), expected.vcov(kind), 1e-7, 1e-12)
    close(fit.cross_validate(5).rmse, expected.cross_validate(5).rmse)


class Pieces(StreamSource):
    """Exactly these frames as chunks. It counts its passes, and can be locked against more."""

    def __init__(self, *frames):
        self.frames, self.names = frames, frames[0].columns
        self.passes, self.locked, self.columns_read = 0, False, set()

    def _schema(self, columns):
        return PolarsFrame(self.frames[0]).chunk(columns, slice(0, 0))

    def batches(self, columns):
        return map(Batch, self.frames)

    def chunks(self, columns, most):
        assert not self.locked, "the rows were read"
        self.passes += 1
        self.columns_read.update(columns)
        start = 0
        for frame in self.frames:
            yield PolarsFrame(frame).chunk(columns, slice(0, frame.height), start), None
            start += frame.height


def oracle_table(name):
    """One of the tables from which R's stored answers were computed."""
    return lw.read(ORACLE / name)


def stored_results(part):
    """A part of what `oracle/results.R` stored."""
    return json.loads((ORACLE / "results.json").read_text())[part]
