"""Numbers as English writes them, rewritten so that each is one run of digits."""

import re

from .lexicon import UNITS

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
