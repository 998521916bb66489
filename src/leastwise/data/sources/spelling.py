"""Recognising numbers and dates in text, for files and frames alike."""

import re

CURRENCY = "[$€£¥₹]"
GAPS = "'’ \u00a0\u202f\u2009"  # which may group thousands
MARK = r"[-‐–—−*.?:;_/…·†‡!()\[\]]+"  # punctuation alone, which among numbers means missing

_PLAIN = re.compile(r"\s*[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|[iI]nf)\s*", re.ASCII)
_DIGITS = rf"\d+([.,{GAPS}]\d{{3}})*([.,]\d*)?|[.,]\d+|[Ii]nf"
_DRESSED = re.compile(
    rf"([-+−–('\s]|{CURRENCY})*({_DIGITS})([eEdD][-+−]?\d+)?([-)%\s]|{CURRENCY})*"
)
_MEASUREMENT = re.compile(r"([A-Z]{3} |[A-Z]{1,2}\$ ?)?[-+−–]?\d[\d.,]*\s?[^\d\s]{0,6}")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = (
    rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){{1,2}}"
    rf"|\d\d?[- ]{_MONTH}[- ](?:\d\d){{1,2}}|{_MONTH} \d\d?, \d{{4}}"
    rf"|(?:1[6-9]|20)\d\d[-/](?:0[1-9]|1[0-2])|{_MONTH}[- ]\d{{4}}"
)
_DATE = re.compile(rf"(?P<day>{_DAY})(?P<time>[ T]\d\d?:\d\d.*)?", re.IGNORECASE)

is_mark = re.compile(MARK).fullmatch
looks_like_measurement = _MEASUREMENT.fullmatch  # 12 kg
looks_like_bound = re.compile(r"[<>≤≥]=? ?\d[\d.,]*").fullmatch  # <5
looks_like_date = _DATE.fullmatch
looks_like_time = re.compile(r"\d{1,3}:\d\d(:\d\d)?([.,]\d+)?").fullmatch


means_no_answer = re.compile(
    r"(?i)\W*((do ?n.?t|do not|does ?n.?t|not) know|can.?t (choose|say)|refus|missing\b|unknown\b"
    r"|no (answer|response|opinion)|not (applicable|asked|answered|stated|ascertained)"
    r"|inapplicable|prefer not|(dk|n/?a|iap)\b)"
).match


def is_number(text: str) -> bool:
    """As Python and R read one."""
    return _PLAIN.fullmatch(text) is not None


def looks_numeric(text: str) -> bool:
    """Also with a decimal comma, groups of digits, a currency, brackets or a per cent sign."""
    return _DRESSED.fullmatch(text) is not None


def is_value(text: str) -> bool:
    """A number or a date, as opposed to a word."""
    return looks_numeric(text) or looks_like_date(text.strip()) is not None
