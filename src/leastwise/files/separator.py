"""Which character stands between the cells of a text file."""

import re

NO_SEPARATOR = "\x1f"  # of a single column


def separator_of(lines: list[str]) -> str:
    """A space stands for any run of spaces and tabs."""
    from clevercsv import Detector

    if declared := re.match(r'"?sep=([^"])"?$', lines[0]):  # as Excel has it
        return declared[1]
    lines = [x for x in lines if x.strip(" \t,;") and x[:2] != "# "][:200]
    sample = [
        x[:1000] for x in lines[len(lines) // 4 * (len(lines) > 20) :][:20]
    ]  # below any title
    if 2 * sum(bool(re.search(r"\d  +-?\d", x)) for x in sample) > len(sample):  # aligned numbers
        sample = [x.replace("\t", " ") for x in sample]
    squeezed = "\n".join(re.sub(" +", " ", x).strip(" ") for x in sample if not x.count('"') % 2)
    dialect = Detector().detect(squeezed, delimiters=[",", ";", "\t", "|", " "])
    return (dialect.delimiter if dialect else ",") or NO_SEPARATOR
