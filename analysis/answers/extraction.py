"""Claims from English text, by rule: quantities with units, class names and negation."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from .answer import Claim
from .lexicon import (
    ACTIVITIES,
    NEEDS_UNIT,
    STATISTICS,
    UNITS,
    Unit,
    activity_of,
    class_name,
    key_words,
    plain_text,
)

_NUMBER = r"-?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:[.,]\d+)?|\.\d+)"
_UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
_QUANTITY = re.compile(rf"(?<![\w.,])(?<!\d:)({_NUMBER})(?![.,:]?\d)(?:[ -]?({_UNIT})(?![\w/]))?(?!\w)")
_TIME = rf"({_NUMBER}) ?({'|'.join(name for name, unit in UNITS.items() if unit.dimension == 'time')})\b"
_COMPOUND = re.compile(rf"(?<![\w.,]){_TIME},? (?:and )?{_TIME}")
_RANGE = re.compile(rf"between {_NUMBER}\D{{0,10}} and (?=\d)|(?<![\w.]){_NUMBER} ?(?:-|–|to|or) ?(?=\d)")
_CLAUSE = re.compile(r"[.,](?!\d)|[;!?\n]|\b(?:and|but|then|while|with|before|after|whereas)\b")
_NEGATION = re.compile(r"\b(?:not(?! only)|no|never|without|neither|nor|instead of|rather than)\b|n't\b")
# A bound, a range or a change is not the value itself.
_BOUND = re.compile(
    r"\b(?:over|under|above|below|(?<!rather )than|least|most|from|to|by|exceed\w*)\s*$|[<>≤≥]=?\s*$"
)
_HEDGE = re.compile(r"\b(?:may|might|could|perhaps|possibly|maybe|either|whether|if|should)\b")


@dataclass(frozen=True)
class Vocabulary:
    """What can be talked about. It holds no true value, so an extractor cannot copy one."""

    quantities: tuple[str, ...]  # the names of this answer's numeric facts
    classes: Mapping[str, str]  # class name -> the fact that it is a value of, over all answers


def extract_claims(text: str, vocabulary: Vocabulary) -> list[Claim]:
    """A number that fits no fact, or several, is kept under a name in brackets: it lowers the coverage."""
    text = _COMPOUND.sub(_in_seconds, plain_text(text))
    claims = []
    for clause in _CLAUSE.split(_RANGE.sub("up to ", text)):
        mentions, rest = _mentions(clause, vocabulary)
        for place, fact, name in mentions:
            negated = bool(_NEGATION.search(_BOUND.sub("", _QUANTITY.split(clause[:place])[-1])))
            hedged = _HEDGE.search(clause) or (" or " in clause and len(mentions) > 1 and not negated)
            claims.append(Claim(fact, None if hedged else name, negated))
        claims += _quantities(rest, [(place, name) for place, _, name in mentions], vocabulary)
    return list(dict.fromkeys(claims))


def _in_seconds(found: re.Match[str]) -> str:
    large, small = UNITS[found[2]].size, UNITS[found[4]].size
    return f"{_value(found[1]) * large + _value(found[3]) * small:f} s" if large > small else found[0]


def _value(digits: str) -> float:
    thousands = re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", digits)
    return float(digits.replace(",", "" if thousands else "."))


def _mentions(clause: str, vocabulary: Vocabulary) -> tuple[list[tuple[int, str, str]], str]:
    """Each class named, as (place, fact, class), the longest wording first; and the clause without them."""
    own = {activity_of(name): (fact, name) for name, fact in vocabulary.classes.items()}
    usual = next((own[name][0] for name in ACTIVITIES if name in own), "activity")
    patterns = {forms: own.get(name, (usual, name)) for name, forms in ACTIVITIES.items()}
    for name, fact in vocabulary.classes.items():
        if (spelling := class_name(plain_text(name))) not in ("", "still"):  # mostly the adverb
            patterns.setdefault("[ _-]".join(map(re.escape, spelling.split())), (fact, name))
    hits = [
        (found.span(), meaning)
        for pattern, meaning in patterns.items()
        for found in re.finditer(rf"(?<!\w)(?:{pattern})(?!\w)", clause)
    ]
    mentions = []
    for (start, end), (fact, name) in sorted(hits, key=lambda hit: hit[0][0] - hit[0][1]):
        if "\0" not in clause[start:end]:
            mentions.append((start + 3 * clause.startswith("not ", start), fact, name))
            clause = clause[:start] + "\0" * (end - start) + clause[end:]
    return sorted(mentions), clause.replace("\0", " ")


def _quantities(clause: str, classes: list[tuple[int, str]], vocabulary: Vocabulary) -> Iterator[Claim]:
    numbers = list(_QUANTITY.finditer(clause))
    for index, found in enumerate(numbers):
        before = clause[numbers[index - 1].end() if index else 0 : found.start()]
        after = clause[found.end() :]
        if index + 1 < len(numbers):  # later words lead up to the next number
            after = " ".join(clause[found.end() : numbers[index + 1].start()].split()[:1])
        unit = UNITS.get(found[2])
        said = key_words(f"{before} {after}")
        about = unit.measures if unit else next(iter(key_words(" ".join(after.split()[:1]))), None)
        nearest = min(classes, key=lambda mention: abs(mention[0] - found.start()), default=(0, ""))[1]
        fact = _fact_for(said, about, unit, key_words(nearest), vocabulary.quantities)
        if fact is None or any(rule.search(before) for rule in (_BOUND, _NEGATION, _HEDGE)):
            yield Claim(f"({found[0]}{'' if unit or not about else ' ' + after.split()[0]})", None)
        else:
            theirs = _meaning(fact)[1]
            yield Claim(fact, _value(found[1]) * (unit.size / theirs.size if unit and theirs else 1))


def _fact_for(
    said: frozenset[str], about: str | None, unit: Unit | None, during: frozenset[str], names: tuple[str, ...]
) -> str | None:
    """The one most specific fact whose name is all said, with the same statistic and a fitting unit."""
    meanings = {name: _meaning(name) for name in names}
    fitting = {}
    for name, (words, theirs) in meanings.items():
        if unit and theirs:
            agrees = unit.dimension == theirs.dimension
        elif unit:
            agrees = unit.dimension not in NEEDS_UNIT and (about is None or about in words)
        else:
            agrees = not (theirs and theirs.dimension in NEEDS_UNIT)
            # "3 laps" is not about the steps named beside it, nor "500 steps" about the heart rate.
            agrees &= about in words or not any(about in other for other, _ in meanings.values())
        if agrees and words and words <= {*said, *during, about} and said & STATISTICS <= words:
            fitting[name] = len(words)
    # Where the facts time each activity, the whole recording's duration is not that of one of them.
    if during and any(
        about in words and "duration" in words and len(words) > 1 for words, _ in meanings.values()
    ):
        fitting = {name: size for name, size in fitting.items() if during <= meanings[name][0]}
    best = [name for name, size in fitting.items() if size == max(fitting.values())]
    return best[0] if len(best) == 1 else None


@cache
def _meaning(name: str) -> tuple[frozenset[str], Unit | None]:
    """`duration_min` is the words {duration} in minutes. In `hr_min` and `peak_hr` no word is a unit."""
    *head, last = class_name(re.sub(r"(?<=[a-z])(?=[A-Z])|[()\[\]]", " ", name)).split() or [""]
    words, unit = key_words(" ".join(head)), UNITS.get(last)
    timed = "duration" in words or any(word in ACTIVITIES for word in words)
    if unit is None or (last in ("min", "hr") and not timed):
        return key_words(" ".join([*head, last])), None
    return words | ({unit.measures} if unit.measures else set()), unit
