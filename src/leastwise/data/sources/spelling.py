"""These patterns recognise numbers, dates and signs of a missing value in text."""

import re

CURRENCY = "[$€£¥₹]"
GAPS = "'’ \u00a0\u202f\u2009"  # apostrophes and spaces, which may separate thousands
MARK = r"[-‐–—−*.?:;_/…·†‡!()\[\]]+"  # punctuation alone, which among numbers means missing

_PLAIN_NUMBER = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf)\s*", re.ASCII)
_DIGITS = rf"\d+([.,{GAPS}]\d{{3}})*([.,]\d*)?|[.,]\d+|[Ii]nf"
_FORMATTED_NUMBER = re.compile(
    rf"([-+−–('\s]|{CURRENCY})*({_DIGITS})([eEdD][-+−]?\d+)?([-)%\s]|{CURRENCY})*"
)
# A measurement is a number with an optional currency code before it and short unit after it.
_MEASUREMENT = re.compile(r"([A-Z]{3} |[A-Z]{1,2}\$ ?)?[-+−–]?\d[\d.,]*\s?[^\d\s]{0,6}")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}|{_MONTH} \d\d?, \d{{4}}"
    rf"|(?:1[6-9]|20)\d\d[-/](?:0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}}"
)
_DATE = re.compile(rf"(?P<day>{_DAY})(?P<time>[ T]\d\d?:\d\d.*)?", re.IGNORECASE)

is_mark = re.compile(MARK).fullmatch  # such as * or ..
looks_like_measurement = _MEASUREMENT.fullmatch  # such as 12 kg or USD 40
looks_like_bound = re.compile(r"[<>≤≥]=? ?\d[\d.,]*").fullmatch  # such as <5
looks_like_date = _DATE.fullmatch  # the match has the groups "day" and "time"
looks_like_time = re.compile(r"\d{1,3}:\d\d(:\d\d)?([.,]\d+)?").fullmatch


# This matches the labels that surveys give to non-response, such as "Don't know" or "Refused".
means_no_answer = re.compile(
    r"(?i)\W*((do ?n.?t|do not|does ?n.?t|not) know|can.?t (choose|say)|refus|missing\b|unknown\b"
    r"|no (answer|response|opinion)|not (applicable|asked|answered|stated|ascertained)"
    r"|inapplicable|prefer not|(dk|n/?a|iap)\b)"
).match


def is_number(text: str) -> bool:
    """Return whether the text is a plain number, which both Python and R would read."""
    return _PLAIN_NUMBER.fullmatch(text) is not None


def looks_numeric(text: str) -> bool:
    """Return whether the text is a number, however it is formatted.

    It may have a decimal comma, thousands separators, a currency, brackets or a per cent sign.
    """
    return _FORMATTED_NUMBER.fullmatch(text) is not None


def is_value(text: str) -> bool:
    """Return whether the text is a number or a date, as opposed to a word."""
    return looks_numeric(text) or looks_like_date(text.strip()) is not None
