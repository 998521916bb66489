"""Whatever is passed in the wrong place is refused, and the error is ours."""

import inspect

import pandas as pd
import pytest

import leastwise as lw

FRAME = pd.DataFrame(
    {"y": [1, 3, 2, 5, 4, 7, 9, 6.5], "x": range(8), "f": list("aabbaabb"), "g": list("uvuvuvuv")}
)
FIT = lw.lm("y ~ x + f + g", FRAME)
WRONG = {
    "names": ["x", "f"],
    "dict": {"x": ["f"]},
    "nested": [["f"]],
    "number": 2.5,
    "none": None,
    "frame": FRAME,
    "column": FRAME["f"],
    "grouped": FRAME.groupby("f"),
    "function": len,
}
# For each parameter, those of the values above that do make sense for it. No other may be accepted.
SENSIBLE = {
    **dict.fromkeys("keep drop by terms name scope columns equations".split(), "names"),
    "indicate": "names dict",
    "data": "frame",
    "new": "frame none",
    "values": "names dict frame column",
    "weights": "number",
    "y": "number",
    "add_rows": "dict",
    "penalty": "number none",
    **dict.fromkeys(["groups", "unit", "time"], "column"),
    "at": "column",
    "stars": "none",
    "interval": "none",
}
RIGHT = {
    "formula": "y ~ x",
    "data": FRAME,
    "new": FRAME,
    "name": "f",
    "names": "f",
    "values": FRAME["f"],
    "penalty": 1,
    "y": 2,
    "scope": "~ .^2",
    "path": "out.csv",
}
CALLS = {f"lw.{x}": f for x, f in inspect.getmembers(lw, inspect.isfunction) if x[0] != "_"} | {
    x: f for x, f in inspect.getmembers(FIT, inspect.ismethod) if x[0] != "_"
}
FITS = lw.lm("cbind(y, y^2) ~ x", FRAME, by="g")
LASSO = lw.lasso("y ~ x + f", FRAME)
CALLS |= {f"lasso.{x}": f for x, f in inspect.getmembers(LASSO, inspect.ismethod) if x[0] != "_"}
CALLS |= {f"Models.{x}": getattr(FITS, x) for x in vars(lw.Models) if x[0] != "_"}
CALLS = {name: call for name, call in CALLS.items() if inspect.isroutine(call)}
CALLS["Models.__getitem__"] = FITS.__getitem__


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.filterwarnings("ignore:More than 20 figures", "ignore::leastwise.LeastwiseWarning")
def test_no_raw_error(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    function, failures = CALLS[call], []
    parameters = inspect.signature(function).parameters.values()
    needed = {p.name: RIGHT[p.name] for p in parameters if p.name in RIGHT and p.default is p.empty}
    needed |= {"data": FRAME} if call in ("lw.lm", "lw.rlm", "lw.gls", "lw.lasso") else {}
    models = [FIT] * any(p.name == "models" for p in parameters)
    for p in (p for p in parameters if p.kind != p.VAR_KEYWORD):
        for kind, wrong in WRONG.items():
            if wrong is p.default:
                continue
            try:
                if p.kind == p.VAR_POSITIONAL:
                    function(wrong, **needed)
                else:
                    function(*models, **needed | {p.name: wrong})
            except lw.LeastwiseError:
                continue
            except Exception as error:
                failures.append(f"{p.name}={str(wrong)[:20]!r}: {error!r:.90}")
            else:
                if kind not in SENSIBLE.get(p.name, "").split():
                    failures.append(f"{p.name}={kind} was accepted")
    assert not failures, "\n".join(failures)


def test_the_cause_is_named():
    with pytest.raises(lw.LeastwiseError, match="data is missing"):
        lw.lm("y ~ x")
    with pytest.raises(lw.LeastwiseError, match="not its groups"):
        lw.lm("y ~ x", FRAME.groupby("f"))


def test_a_response_of_two_words_points_to_glm():
    data = {"passed": ["Y", "N", "N", "Y"], "x": [1, 2, 4, 3]}
    with pytest.raises(lw.LeastwiseError, match=r"holds 'Y'\. .* use lw\.glm with family="):
        lw.lm("passed ~ x", data)
    with pytest.raises(lw.LeastwiseError, match=r"holds 'Y'\.$"):
        lw.lm("x ~ log(passed)", data)
