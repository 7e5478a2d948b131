"""Claims from English text, by rule: class names, and each number with the fact that it is about."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from .answer import Claim
from .lexicon import (
    ACTIVITIES,
    CLAUSE_BREAK,
    HEDGE,
    NEEDS_UNIT,
    NEGATION,
    NUMBER,
    STATISTICS,
    UNITS,
    Unit,
    class_name,
    key_words,
    number_value,
    plain_text,
    with_digits,
)
from .mentions import Vocabulary, find_mentions
from .negation import denials

_RANGE = re.compile(rf"between {NUMBER}\D{{0,10}} and (?=\d)|(?<![\w.]){NUMBER} ?(?:-|–|to|or) ?(?=\d)")
_SENTENCE_END = re.compile(r"\.(?!\d)|[;!\n]|(?<=\?)")
_UNIT = "|".join(map(re.escape, sorted(UNITS, key=len, reverse=True)))
_QUANTITY = re.compile(rf"(?<![\w.,])(?<!\d:)({NUMBER})(?![.,:]?\d)(?:[ -]?({_UNIT})(?![\w/]))?(?!\w)")
# A bound, a range or a change is not the value itself.
_BOUND = re.compile(
    r"\b(?:over|under|above|below|(?<!rather )than|least|most|from|to|by|between|within|exceed\w*)\s*$"
    r"|[<>≤≥]=?\s*$"
)
# Nor is a piece of a number that was not understood: "one sixty-eight", "3/4", "2 dozen".
_PIECE_AFTER = re.compile(r"[ /]\d|[ -](?:dozen|hundred|thousand|million|billion|and a|quarters?|thirds?)\b")
_PIECE_BEFORE = re.compile(r"(?:(?<![\w.,])[\d.,]*\d[ /]|\b(?:hundred|thousand|million|half an?) )$")
_PERIOD = "second|minute|hour|day|night|week|km|kilomet(?:er|re)|mile|lap"
_RATE = re.compile(
    rf"(?: ?[a-z]+)?(?: per\b| ?/ ?(?:{_PERIOD}|{_UNIT})\b| (?:an?|each|every) (?:{_PERIOD})\b)"
)
# A time that says when, how often or how fast is no duration.
_MOMENT_BEFORE = re.compile(
    r"\b(?:after|before|at|every|(?:first|last|final)|pace(?: of| was| is|:)?) (?:about |around |the )?$"
)
_MOMENT_AFTER = re.compile(r"[ -](?:ago|later|earlier|into|mark|pace|miles?|kilomet(?:er|re)s?)\b")
_ASIDE = re.compile(r"[(\[](?![^)\]]*[)\]])| [/|–—-] |—")
_MEAN = re.compile(r"\b(?:mean|averag\w+|avg)\b")


def extract_claims(text: str, vocabulary: Vocabulary) -> list[Claim]:
    """The claims that an English text makes about the facts of the vocabulary.

    A number that fits no fact, or several, is kept under a name in brackets: it lowers the coverage.
    """
    text = _RANGE.sub("up to ", with_digits(plain_text(text)))
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]
    claims = (claim for each in sentences for claim in _claims(each, vocabulary, len(sentences) == 1))
    return list(dict.fromkeys(claims))


def _claims(sentence: str, vocabulary: Vocabulary, whole: bool) -> Iterator[Claim]:
    mentions = find_mentions(sentence, vocabulary, whole)
    stances = list(zip(mentions, denials(sentence, mentions), strict=True))
    for mention in mentions:  # the 2 of "zone 2" is no quantity
        if not NEGATION.fullmatch(sentence[mention.start : mention.end]):
            sentence = sentence[: mention.start].ljust(mention.end) + sentence[mention.end :]
    for lead, start, end in _clauses(sentence):
        named = [(mention, denied) for mention, denied in stances if start <= mention.start < end]
        for mention, denied in named:
            yield Claim(
                mention.fact, None if denied is None or mention.doubtful else mention.name, bool(denied)
            )
        classes = [(mention.start - start, mention.name) for mention, _ in named]
        unasserted = bool(named) and all(denied is not False for _, denied in named)
        zero = re.search(r"(?<![\w.,])0(?![.,]?\d)", sentence[start:end])  # "walking: 0 min" is an amount
        yield from _quantity_claims(
            sentence[start:end], lead, classes, vocabulary.quantities, unasserted and not zero
        )


def _clauses(sentence: str) -> Iterator[tuple[str, int, int]]:
    """Each clause as the word that opens it, its start and its end."""
    lead, start = "", 0
    for found in CLAUSE_BREAK.finditer(sentence):
        yield lead, start, found.start()
        lead, start = found[0], found.end()
    yield lead, start, len(sentence)


def _quantity_claims(
    clause: str, lead: str, classes: Sequence[tuple[int, str]], names: tuple[str, ...], denied: bool
) -> Iterator[Claim]:
    """`lead` is the word that opened the clause; `classes` are those it names, each with its place."""
    numbers = list(_QUANTITY.finditer(clause))
    for found, (before, after, shared) in zip(numbers, _contexts(clause, numbers), strict=True):
        unit, rest = UNITS.get(found[2]), clause[found.end() :]
        said = key_words(f"{before} {after}")
        if _statistics(before):  # in "the average was 140 bpm, below your peak" the first one counts
            said -= STATISTICS - key_words(before)
        about = unit.measures if unit else next(iter(key_words(" ".join(after.split()[:1]))), None)
        nearest = min(classes, key=lambda mention: abs(mention[0] - found.start()), default=(0, ""))[1]
        fitting = tuple(name for name in names if "per" in _meaning(name)[0]) if _RATE.match(rest) else names
        fact = _fact_for(said, about, unit, key_words(nearest), fitting)
        vague = any(rule.search(before) for rule in (_BOUND, NEGATION, HEDGE))
        if (
            fact is None
            or denied
            or shared
            or vague
            or _is_no_amount(lead + clause[: found.start()], unit, rest)
        ):
            yield Claim(f"({found[0]}{'' if unit or not about else ' ' + after.split()[0]})", None)
        else:
            theirs = _meaning(fact)[1]
            yield Claim(fact, number_value(found[1]) * (unit.size / theirs.size if unit and theirs else 1))


def _is_no_amount(before: str, unit: Unit | None, after: str) -> bool:
    if _PIECE_BEFORE.search(before) or (unit is None and _PIECE_AFTER.match(after)):
        return True
    return bool(
        unit and unit.dimension == "time" and (_MOMENT_BEFORE.search(before) or _MOMENT_AFTER.match(after))
    )


def _statistics(text: str) -> frozenset[str]:
    return key_words(text) & STATISTICS | ({"mean"} if _MEAN.search(text) else set())


def _contexts(clause: str, numbers: list[re.Match[str]]) -> Iterator[tuple[str, str, bool]]:
    """The words before and after each number that are about it, and whether its statistic is in doubt."""
    starts = [0, *(found.end() for found in numbers)]
    gaps = [clause[a:b] for a, b in zip(starts, [*(found.start() for found in numbers), None], strict=True)]
    before, shared = gaps[0], False
    for index, gap in enumerate(gaps[1:-1]):
        first, _, rest = gap.strip().partition(" ")
        contested = False
        if aside := _ASIDE.search(gap):  # "140 bpm (peak 168 bpm)"
            after, following = gap[: aside.start()], gap[aside.end() :]
        elif not _statistics(first):  # later words lead up to the next number
            after, following = first, gap
        elif _statistics(before) or re.search(r"(?:\bat|\bof|\bwas|:) *$", gap):  # "140 bpm peaking at 168"
            after, following = "", gap
        else:  # "168 bpm peak 140 bpm average", unless nothing follows to show which way the words point
            after, following = first, rest + " "
            alike = numbers[index][2] == numbers[index + 1][2]
            contested = alike and not _statistics(f"{rest} {gaps[index + 2]}")
        yield before, after, shared or contested
        before, shared = following, contested
    if numbers:
        yield before, gaps[-1], shared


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
