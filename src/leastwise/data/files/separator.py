"""This module guesses which character separates the cells of a text file."""

import csv
import re
import statistics

# A file of one column is split at this control character, which ordinary text does not contain.
NO_SEPARATOR = "\x1f"
_LINES_EXAMINED = 200


def separator_of(opening: str) -> str:
    """Return the separator that the top of a file suggests, or `NO_SEPARATOR` for one column.

    A space stands for any run of spaces and tabs. The candidates are narrowed to those that most
    lines have. Each row is then reduced to an outline, such as `a;a;a`, and `csv.Sniffer` is shown
    the most common outline.
    """
    if declared := re.match(r'"?sep=([\t !#-~])"?\n', opening):  # Excel's way to declare it
        return declared[1]
    # Each quoted cell becomes one letter, since the marks within it separate nothing.
    text = re.sub(r'(?<![^\s,;|])"(?:[^"]++|"")*+"', "a", opening)
    lines = [x for x in text.split("\n") if x.strip(" \t,;") and x[:2] != "# "][:_LINES_EXAMINED]
    # A comma also stands within cells, so it yields to any mark that is as common.
    least = max(sum(bool(re.search(r",\S", x)) for x in lines), len(lines) / 2)
    marks = [mark for mark in "\t;|" if sum(mark in x for x in lines) >= least] or [",", " "]
    # Numbers aligned by runs of spaces, or written as in `0,5 0,1`, suggest that spaces separate.
    spaced_lines = sum(bool(re.search(r"\d(  +|,\d+ )-?\d", x)) for x in lines)
    if 2 * spaced_lines > len(lines):
        marks = [mark for mark in ";|" if mark in marks] or [" "]
    # Lines with digits are more likely to be data than titles.
    rows = [x for x in lines if re.search(r"\d", x)] or lines or [""]
    # Padding varies from row to row, and would keep their outlines from being alike.
    unpadded = (re.sub(" +", " ", x.strip(" ")) for x in rows)
    outlines = [re.sub(f"[^{''.join(marks)}]+", "a", x) for x in unpadded]
    try:
        return csv.Sniffer().sniff(statistics.mode(outlines), "".join(marks)).delimiter
    except csv.Error:
        return NO_SEPARATOR
