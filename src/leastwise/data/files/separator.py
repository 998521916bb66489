"""Which character stands between the cells of a text file."""

import csv
import re
import statistics

NO_SEPARATOR = "\x1f"  # of a single column


def separator_of(opening: str) -> str:
    """A space stands for any run of spaces and tabs."""
    if declared := re.match(r'"?sep=([\t !#-~])"?\n', opening):  # as Excel has it
        return declared[1]
    text = re.sub(r'(?<![^\s,;|])"(?:[^"]++|"")*+"', "a", opening)
    lines = [x for x in text.split("\n") if x.strip(" \t,;") and x[:2] != "# "][:200]
    # A comma also stands within cells, so it yields to any mark that is as common.
    least = max(sum(bool(re.search(r",\S", x)) for x in lines), len(lines) / 2)
    marks = [mark for mark in "\t;|" if sum(mark in x for x in lines) >= least] or [",", " "]
    if 2 * sum(bool(re.search(r"\d(  +|,\d+ )-?\d", x)) for x in lines) > len(lines):
        marks = [mark for mark in ";|" if mark in marks] or [" "]  # aligned numbers
    rows = [x for x in lines if re.search(r"\d", x)] or lines or [""]
    # Padding varies from row to row, and would keep their outlines from being alike.
    unpadded = (re.sub(" +", " ", x.strip(" ")) for x in rows)
    outlines = [re.sub(f"[^{''.join(marks)}]+", "a", x) for x in unpadded]
    try:
        return csv.Sniffer().sniff(statistics.mode(outlines), "".join(marks)).delimiter
    except csv.Error:
        return NO_SEPARATOR
