"""What a further column stands for. The data cannot tell a cause from another name for the class."""

import re
from collections.abc import Iterable
from typing import Literal

from .spellings import folded, names_people, plain

_CIRCUMSTANCES = re.compile(
    r"site|hospital|clinic|cent(er|re)|lab|laboratory|ward|institut(e|ion)|facility|city|country|database"
    r"|dataset|source|batch|device|scanner|recorder|amplifier|phone|watch|serial|firmware|vendor|manufacturer"
    r"|operator|technician|experimenter|examiner|nurse|campaign|microphone|camera|headset|sampling|samplerate"
    r"|sfreq|srate|fs"
)
_OCCASIONS = re.compile(r"date|day|week|month|year")
_CLOCK = re.compile(
    r"((test|visit|study|start|session|record|recording|measurement)_?)?(time|timestamp|date|days?|week|month)|visit"
    r"|[a-z]+(ed|en)_(at|on)|(\w+_)?(date|date_?time|timestamp)"
    r"|(hours|days|weeks|months)_(since|from|after)_(baseline|start|enrol+ment|inclusion|diagnosis|surgery)"
)
_OUTCOMES = re.compile(
    r"label.*|class.*|target|category|type|code|name|activity|diagnos.*|dx|icd\d*|condition|status|state"
    r"|group|cohort|arm|case|control|patient|healthy|is|has|outcome|result|disease|disorder|patholog.*|stage"
    r"|grade|severity|score|symptom.*|medic.*|drug.*|dose|treat.*|therapy|affected|fault|description|notes?"
    r"|pred|predict.*|votes?|majority|confusion|correct|errors?"
)
_STATUSES = ("patient", "athlete", "student", "worker", "driver")
_BLANK = frozenset({"", "none", "na", "n/a", "nan", "null", "-"})


def kind_of_column(name: str) -> Literal["circumstance", "occasion", "outcome"] | None:
    """Whether a word of its name says how a recording was made, or when, or only describes its class."""
    words = plain(name).split("_")
    if words[-1] in ("idx", "index") and "batch" in words:  # a loader's counter
        return None
    if any(map(_CIRCUMSTANCES.fullmatch, words)):
        return "circumstance"
    if any(map(_OCCASIONS.fullmatch, words)):
        return "occasion"
    return "outcome" if any(map(_OUTCOMES.fullmatch, words)) else None


def names_a_clock(name: str) -> bool:
    """Whether it may say when each row was taken, as `test_time` or `date` does."""
    return bool(_CLOCK.fullmatch(plain(name)))


def spell_classes(values: Iterable[object], classes: Iterable[str]) -> bool:
    """Whether the name of a class is among these values."""
    spelt = {folded(str(value)) for value in values}
    return any(folded(name) in spelt for name in classes if len(name) > 1)


def holds_people(name: str, values: Iterable[object]) -> bool:
    """Not where a column `patient` only says whether someone is one. A `subject` 0 or 1 is a person."""
    answers = {"true", "false", "yes", "no", *_BLANK}
    if name in _STATUSES:
        answers |= {"0", "1"}
    return names_people(name) and any(str(value).lower() not in answers for value in values)


def are_names(values: Iterable[object]) -> bool:
    """Not numbers, as of a clinical scale, and not blank where it does not apply."""
    texts = {str(value).lower() for value in values}
    is_measure = all(re.fullmatch(r"[-+\d.,e]+|true|false|yes|no", text) for text in texts)
    return texts.isdisjoint(_BLANK) and not is_measure
