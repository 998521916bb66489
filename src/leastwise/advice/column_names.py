"""What the name of a column suggests that it holds.

A name is only a hint. It decides which columns are looked at, and the data decides what is said.
"""

import re

_UNITS = """
    subject subj patient participant person individual respondent pupil student child infant worker
    employee customer user teacher doctor physician rater judge interviewer player speaker listener
    mother father sire dam twin pair couple family fam household hh litter brood nest animal rat
    mouse dog cow calf pig bird fish chick tree plant seed eye item word school class classroom
    hospital clinic ward center centre site lab laboratory study firm company bank store team
    village town city county district state province country nation neighborhood neighbourhood
    tract zip postcode block plot field farm herd cage pen tank pond lake station transect location
    batch lot wafer plate run machine operator sample specimen replicate rep cluster psu unit group
    grp panel
"""
_IDS = {"id", "ids", "idcode", "idnum", "identifier", "nr", "fips", "pid", "uid"}
_ID_NAMES = {unit + suffix for unit in _UNITS.split() for suffix in ("id", "code", "name")}
_UNIT_NAMES = {unit + end for unit in _UNITS.split() for end in ("", "no", "nr", "num", "number")}
_TIMES = {
    "year",
    "yr",
    "date",
    "time",
    "datetime",
    "timestamp",
    "period",
    "t",
    "trend",
    "wave",
    "week",
}
_SEASONS = {"month", "mon", "quarter", "qtr", "season", "weekday", "wday", "dow", "hour", "day"}
_EXPOSURES = """
    exposure exposed population pop popn pyears pyrs personyears atrisk risk followup duration years
    months weeks days hours minutes time area effort length miles km volume size holders policies
"""
_TRIALS = {"n", "m", "total", "tot", "trials", "size", "number", "tested", "attempts", "exposed"}
_COUNTS = {
    "count",
    "counts",
    "n",
    "num",
    "number",
    "freq",
    "frequency",
    "cases",
    "deaths",
    "events",
}
_SCORES = {"score", "rating", "grade", "rank", "scale", "likert", "satisfaction", "pain", "stars"}
_DURATIONS = {"time", "days", "weeks", "months", "years", "duration", "survival", "surv"}
_ENDINGS = {
    "status",
    "stat",
    "event",
    "delta",
    "death",
    "dead",
    "died",
    "cens",
    "censor",
    "censored",
}
_PERCENTAGES = {"percent", "percentage", "pct", "perc"}
_PROPORTIONS = {"proportion", "prop", "share", "fraction", "frac", "rate", "prob", "probability"}


def _words(name: str) -> list[str]:
    """The words of a name such as `schoolID2` or `person_years`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def says_id(name: str) -> bool:
    """Whether the name says outright that its values are labels, as `firm_id` does."""
    words = _words(name)
    return "".join(words) in _ID_NAMES or not _IDS.isdisjoint(words)


def suggests_id(name: str) -> bool:
    """Whether the name is that of an id or of a unit. `school` may still be years of schooling."""
    return says_id(name) or "".join(_words(name)) in _UNIT_NAMES


def suggests_time(name: str) -> bool:
    return suggests_season(name) or not _TIMES.isdisjoint(_words(name))


def suggests_season(name: str) -> bool:
    return not _SEASONS.isdisjoint(_words(name))


def suggests_exposure(name: str) -> bool:
    return suggests_trials(name) or not set(_EXPOSURES.split()).isdisjoint(_words(name))


def suggests_trials(name: str) -> bool:
    return not _TRIALS.isdisjoint(_words(name))


def suggests_count(name: str) -> bool:
    return not _COUNTS.isdisjoint(_words(name))


def suggests_score(name: str) -> bool:
    return not _SCORES.isdisjoint(_words(name)) and not suggests_count(name)


def suggests_status(name: str, duration: str) -> bool:
    """Whether the names are those of a duration and of how it ended, as `fu_time` and `fu_stat`.

    A status has a bare name or shares the duration's prefix, which `marital_status` does not.
    """
    own, other = ("".join(_words(x)) for x in (name, duration))
    prefixes = {other.removesuffix(x) for x in _DURATIONS if other.endswith(x)}
    return any(own in _ENDINGS or own.removeprefix(prefix) in _ENDINGS for prefix in prefixes)


def suggests_percentage(name: str) -> bool:
    return "%" in name or not _PERCENTAGES.isdisjoint(_words(name))


def suggests_proportion(name: str) -> bool:
    return suggests_percentage(name) or not _PROPORTIONS.isdisjoint(_words(name))
