"""Which character stands between the cells of a text file."""

import re

NO_SEPARATOR = "\x1f"  # of a single column


def separator_of(opening: str) -> str:
    """A space stands for any run of spaces and tabs."""
    from clevercsv import Detector

    if declared := re.match(r'"?sep=([^"\n])"?\n', opening):  # as Excel has it
        return declared[1]
    unquoted = re.sub(r'(?<![^\s,;|])"(?:[^"]++|"")*+"', "text", opening)
    lines = [x for x in unquoted.split("\n") if x.strip(" \t,;") and x[:2] != "# "][:200]
    figures = [x for x in lines if re.search(r"\d", x)]
    rows = figures if 3 * len(figures) >= len(lines) else lines
    sample = [x[:5000] for x in rows[max(len(rows) // 2 - 6, 0) :][:12]]  # past any title
    # A comma also stands within cells, so it is no candidate where another mark is as common.
    counts = {mark: sum(mark in line for line in lines) for mark in ",;\t|"}
    marks = [x for x in ";\t|" if counts[x] >= max(counts[","], len(lines) / 2)] or [*counts, " "]
    if 2 * sum(bool(re.search(r"\d(  +|,\d+ )-?\d", x)) for x in sample) > len(sample):
        sample, marks = [x.replace("\t", " ") for x in sample], [*{*marks} & {";", "|"}, " "]
    text = "\n".join(re.sub(" +", " ", x).strip(" ") for x in sample)
    dialect = Detector().detect(text, delimiters=[x for x in marks if x in text] or [","])
    return (dialect.delimiter if dialect else ",") or NO_SEPARATOR
