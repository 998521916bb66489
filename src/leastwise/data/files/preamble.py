"""Codes for a missing value that the lines above a table announce."""

import re
from collections.abc import Sequence

_SPEAKS_OF_GAPS = re.compile(r"(?i)missing|no.?data|fill.?value|not available")
_NUMBER = r"-?\d+(?:\.\d+)?"
_CODE = re.compile(
    rf"(?i)(?<![\w.])(-\d+(?:\.\d+)?|9{{2,}}(?:\.[09]+)?)(?!\w|\.\d|%)"  # the usual sentinels
    rf"|(?:\b(?:as|by|coded?|with)|=)[ :\"']*({_NUMBER})(?!\w|\.\d|%)"
    rf"|(?<![\w.])({_NUMBER})[\"' ]*(?:=|means|marks|indicates|denotes|represents)"
)


def announced_codes(lines: Sequence[str]) -> dict[float, tuple[str, int]]:
    """Each such number, with how it is written and on which line, from 1."""
    codes: dict[float, tuple[str, int]] = {}
    for number, line in enumerate(lines, 1):
        if _SPEAKS_OF_GAPS.search(line):
            written = ("".join(groups) for groups in _CODE.findall(line))
            codes |= {float(text): (text, number) for text in written}
    return codes
