"""The English that the extractor knows: units, activities, small words, synonyms and numerals."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Unit:
    dimension: str
    size: float = 1.0
    measures: str | None = None  # what a number in this unit is about, unless the text says more


UNITS = {
    spelling: unit
    for spellings, unit in {
        "ms millisecond milliseconds": Unit("time", 0.001, "duration"),
        "s sec secs second seconds": Unit("time", 1, "duration"),
        "min mins minute minutes": Unit("time", 60, "duration"),
        "h hr hrs hour hours": Unit("time", 3600, "duration"),
        "m meter meters metre metres": Unit("length", 1, "distance"),
        "km kilometer kilometers kilometre kilometres": Unit("length", 1000, "distance"),
        "mi mile miles": Unit("length", 1609.344, "distance"),
        "m/s mps": Unit("speed", 1, "speed"),
        "km/h kmh kph": Unit("speed", 1 / 3.6, "speed"),
        "mph": Unit("speed", 0.44704, "speed"),
        "g": Unit("acceleration", 9.80665),
        "m/s2 m/s^2 ms2": Unit("acceleration"),
        "hz": Unit("frequency"),
        "bpm": Unit("bpm", 1, "hr"),
        "spm": Unit("spm", 1, "cadence"),
        "kcal calorie calories": Unit("kcal", 1, "calorie"),
        "°c c celsius": Unit("celsius", 1, "temperature"),
        "°f f fahrenheit": Unit("fahrenheit", 1, "temperature"),
        "% percent pct": Unit("percent"),
    }.items()
    for spelling in spellings.split()
}
# 22 could be seconds or minutes, so a fact of these kinds must name its unit.
NEEDS_UNIT = ("time", "length", "speed")
STATISTICS = frozenset({"max", "min", "std", "median", "resting"})

_BEING = ("was", "were", "is", "are", "be", "been", "stayed", "remained", "kept", "not")
_AFTER_BEING = "|".join([*(rf"(?<=\b{word} )" for word in _BEING), "(?<=wasn't )", "(?<=weren't )"])
ACTIVITIES = {
    "walking": "walk|walks|walked|walking",
    "running": "run|runs|ran|running",
    "jogging": "jog|jogs|jogged|jogging",
    "cycling": "cycled|cycling|biked|biking|bike ride|bike|(?:(?<=not )|(?<=n't )|(?<= or ))cycle",
    "swimming": "swim|swims|swam|swimming",
    "sitting": "sit|sits|sat|sitting|seated",
    "standing": "stand|stands|stood|standing",
    "lying": "lie|lies|lay|lying|laying",
    "sleeping": "sleep|sleeps|slept|sleeping|asleep",
    "napping": "nap|naps|napped|napping",
    "still": f"(?:{_AFTER_BEING})still(?! \\w+ing)|stationary|motionless",
    "walking upstairs": "(?:walk\\w* )?up ?(?:the )?stairs|climb\\w* (?:the )?stairs",
    "walking downstairs": "(?:walk\\w* )?down ?(?:the )?stairs|descend\\w* (?:the )?stairs",
}
KINDS = {"napping": "sleeping"}
PAST_FORMS = re.compile(r"(?!seated)\w+ed|ran|swam|sat|stood|lay|slept")

CLAUSE_BREAK = re.compile(r",(?!\d)|\b(?:and|but|then|while|with|before|after|whereas)\b")
NEGATION = re.compile(
    r"\b(?:not(?! only| just)|cannot|no|none of|never|without|neither|nor|instead of|rather than)\b|n't\b"
)
HEDGE = re.compile(
    r"\b(?:may|might|could|perhaps|possibly|maybe|either(?= +\S)|whether|if|should|unlikely)\b"
)
# As classes, these are too common in other senses to count wherever they stand.
EVERYDAY_WORDS = frozenset(
    word
    for words in (
        "yes true false none null other unknown all any some both off out the and not still",
        "normal abnormal regular irregular typical average stable steady positive negative present absent",
        "high medium moderate low light heavy deep mild severe good bad poor fair fine great excellent",
        "easy hard fast slow short long small large left right top bottom front back down first last",
    )
    for word in words.split()
)

_PHRASES = {
    r"[*`]": "",  # Markdown
    r"beats (?:per |a |/)min(?:ute)?": "bpm",
    r"steps ?(?:per |a |/)min(?:ute)?": "spm",
    r"(?:km|kilomet(?:er|re)s) (?:per|an) hour": "km/h",
    r"miles (?:per|an) hour": "mph",
    r"met(?:er|re)s per second": "m/s",
    r"degrees (?=celsius|fahrenheit)": "",
    r"half an hour": "30 min",
    r"(?:an|one) hour and a half": "90 min",
    r"(?<=for )(?:about )?an? (?=hour|minute)": "1 ",
    r"\bonce\b(?= ?[.,;]|$)": "1 times",
    r"\btwice\b": "2 times",
    r"\bno (?=steps\b)": "0 ",
    r"’": "'",
    r"(?m)^ *\d+[.)] ": "",  # the numbers of a list
    r"−": "-",
    r"⁄": "/",
    r"\?\s+(?=(?:yes|no)\b *(?:[.,;!\n]|$))": ": ",  # a question with its answer
}
_SYNONYMS = {
    word: words.split()[0]
    for words in (
        "max maximum peak peaked peaking highest top",
        "min minimum lowest",
        "mean average averaged averaging avg",
        "hr pulse heartrate",
        "bout bouts times episode episodes",
        "temperature temp",
        "duration time",
    )
    for word in words.split()
}
_FILLERS = {"mean", "total", "count", "number", "num", "n", "of"}


def plain_text(text: str) -> str:
    """Lower case, with units as single words."""
    text = _folded(re.sub(r"(?<=\d)(?=[¼½¾])", " ", text))  # folding would make 11/2 of 1½
    for phrase, short in _PHRASES.items():
        text = re.sub(phrase, short, text)
    return text


def class_name(name: object) -> str:
    """One spelling for `WALKING_UPSTAIRS` and `walking upstairs`."""
    return " ".join(_folded(str(name)).replace("_", " ").split()).removesuffix(".")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=4096)
def activity_of(name: str) -> str:
    """The activity that a class name spells, such as `lying` for `LAYING`; else the name itself."""
    name = class_name(name)
    if name == "cycle":  # in a sentence it is mostly the noun
        return "cycling"
    return next((known for known, forms in ACTIVITIES.items() if re.fullmatch(forms, name)), name)


def key_words(text: str) -> frozenset[str]:
    """The words that say which quantity is meant, in one form each."""
    text = class_name(text).replace("heart rate", "hr").replace("standard deviation", "std")
    words = (_SYNONYMS.get(word) or activity_of(word) for word in re.findall(r"[^\W_]+", text))
    return frozenset(word.removesuffix("s") or word for word in words if word not in _FILLERS)


NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?|\.\d+)"

_ONES = "one|two|three|four|five|six|seven|eight|nine"
_TEENS = "ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
_TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_WORDS = {word: value for value, word in enumerate(f"zero|{_ONES}|{_TEENS}".split("|"))}
_WORDS |= {word: 20 + 10 * index for index, word in enumerate(_TENS.split("|"))}
_SCALES = {"hundred": 100, "thousand": 1000, "million": 1_000_000, "k": 1000}

_SMALL = rf"(?:(?:{_TENS})(?:[ -](?:{_ONES}))?|{_TEENS}|{_ONES}|zero)\b"
# The look-aheads keep "one hundred and two hundred" two numbers.
_HUNDREDS = rf"(?:(?:{_SMALL}|a)[ -]hundred(?:[ -](?:and[ -])?{_SMALL}(?![ -]hundred))?|{_SMALL})"
_THOUSANDS = rf"(?:{_HUNDREDS}|a)[ -]thousand(?:(?:[ -](?:and )?|, (?=\w+ hundred)){_HUNDREDS}(?! thousand))?"
_PRONOUN = r"(?:(?<=\bno )|(?<=this )|(?<=that ))one\b(?![ -](?:h|min|k|m|thousand))|one of\b"
_SPELLED = re.compile(
    rf"\b(?!{_PRONOUN}|(?<=\bat )one point\b(?! {_SMALL}))({_THOUSANDS}|{_HUNDREDS})\b"
    rf"(?: point((?: (?:zero|{_ONES})\b)+))?"
)
_HALF = re.compile(
    r"(?<![\w.,])(\d+)(?:[ -]and[ -]a[ -]half| 1/2|( hours?| minutes?) and a half(?![ -](?:mi|k|marathon)))\b"
)
# "A 5k run" is a distance, so k is a thousand only before steps.
_SCALED = re.compile(rf"(?<![\w.,])({NUMBER}) ?(hundred|thousand|million|k(?= steps))\b")
_SPACED = re.compile(r"(\b[a-z]+ )?(?<![\w.,:])(?<!\d )([1-9]\d{0,2}(?:[ ']\d{3})+)(?!\d| \d)")
_LABEL = re.compile(r"(?:day|week|lap|set|zone|bout|session|round|stage|phase|level|subject|minute) ")
_TIME_UNIT = "|".join(name for name, unit in UNITS.items() if unit.dimension == "time")
_TIME = re.compile(rf"({NUMBER})[ -]?({_TIME_UNIT})(?![a-z/])")
_TIMES = re.compile(rf"(?<![\w.,]){_TIME.pattern}(?:,? ?(?:and )?{_TIME.pattern})+")
_SHORT_MINUTES = re.compile(r"(?:(?<=\dh)|(?<=\dh ))(\d\d?)m(?![a-z/])|(?<![\w.,])(\d\d?)m(?= ?\d\d?s\b)")


def with_digits(text: str) -> str:
    """For plain text. "Three thousand", "3 000" and "3 thousand" give 3000; "1 min 5 s" gives 65 s."""
    text = _SPACED.sub(_joined, text)
    text = _HALF.sub(r"\1.5\2", _SPELLED.sub(_spelled, text))
    text = _SCALED.sub(lambda found: _digits(number_value(found[1]) * _SCALES[found[2]]), text)
    return _TIMES.sub(_in_seconds, _SHORT_MINUTES.sub(r"\1\2min", text))


def number_value(digits: str) -> float:
    thousands = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits)
    return float(digits.replace(",", "" if thousands else "."))


def _digits(value: float) -> str:
    return f"{value:f}".rstrip("0").removesuffix(".")


def _joined(found: re.Match[str]) -> str:
    """In "on day 3 500 steps" the 3 may be the day's."""
    word = found[1] or ""
    return found[0] if _LABEL.fullmatch(word) else word + re.sub("[ ']", "", found[2])


def _spelled(found: re.Match[str]) -> str:
    thousands = rest = 0
    for word in re.split("[ ,-]+", found[1]):
        if word == "thousand":
            thousands, rest = 1000 * (rest or 1), 0
        elif word == "hundred":
            rest = 100 * (rest or 1)
        else:
            rest += _WORDS.get(word, 0)
    decimals = "".join(str(_WORDS[word]) for word in (found[2] or "").split())
    return f"{thousands + rest}.{decimals}".removesuffix(".")


def _in_seconds(found: re.Match[str]) -> str:
    """Parts in falling units are one duration; others are a list of durations."""
    parts = [(number_value(digits), UNITS[unit].size) for digits, unit in _TIME.findall(found[0])]
    sizes = [size for _, size in parts]
    if sizes != sorted(set(sizes), reverse=True):
        return found[0]
    return f"{_digits(sum(value * size for value, size in parts))} s"
