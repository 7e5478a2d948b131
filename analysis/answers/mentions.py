"""What an answer can be about, and where a sentence names a class rather than just using its word."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .answer import Answer, class_key, listed_values, spelled_number
from .lexicon import (
    ACTIVITIES,
    CLAUSE_BREAK,
    EVERYDAY_WORDS,
    activity_of,
    class_name,
    key_words,
    plain_text,
    with_digits,
)

_COPULA = r"(?: ?[:=] ?| (?:is|was|are|were|of|seems|seemed|looks|looked|remained|stayed)(?:n't)? )"
_DEGREE = r"(?:(?:not|very|quite|rather|fairly|mostly|also|an?) )*"
_POSTURE = re.compile(r"stands?|stood|standing|sits?|sat|sitting|lies?|lay|lying")
_PLACE = r"at|within|between|around|near|above|below|in|inside|outside|out|close|from|up to|high|low"
_ADVERB = r"(?:(?:\w+ly|well|just|right|now|still|also) )*"
_PLACED = re.compile(rf" {_ADVERB}(?:{_PLACE})\b")
_ON_A_SCALE = re.compile(rf"{_PLACED.pattern} (?:(?:about )?-?\d|(?:[\w-]+ ){{0,3}}(?:range|limits|norm)\b)")
_MEASURE = re.compile(
    r"\b(?:rate|hr|pulse|value|data|count|total|reading|level|average|mean|peak|cadence|temperature|speed|"
    r"pace|score|signal|recording|sensor)s? "
    rf"(?P<helper>(?:is|was|are|were|does|did|do)(?: not|n't)? )?{_ADVERB}$"
)
_PERSON = re.compile(
    r"\b(?:i|you|he|she|we|they|who|user|person|subject|participant|wearer|patient)s?\b(?!'s \w+ \w)"
)


@dataclass(frozen=True)
class Vocabulary:
    """What can be talked about. It does not say which class is true, so an extractor cannot copy it."""

    quantities: tuple[str, ...]  # the names of this answer's numeric facts
    classes: Mapping[str, str]  # class name -> the fact of this answer that it can be a value of


def classes_by_fact(answers: Iterable[Answer]) -> dict[str, set[str]]:
    """Without the classes of the other answers, a right class would be seen and a wrong one never."""
    classes: dict[str, set[str]] = {}
    for answer in answers:
        for fact, name in _classes(answer):
            classes.setdefault(fact, set()).add(name)
    return classes


def vocabulary_of(answer: Answer, known: Mapping[str, set[str]], taxonomy: Mapping[str, str]) -> Vocabulary:
    """The answer's own facts settle which fact a class belongs to, before any other answer's do."""
    own = sorted(_classes(answer), key=_activity_first)
    shared = sorted(
        ((fact, name) for fact in answer.facts for name in known.get(fact, ())), key=_activity_first
    )
    names = sorted({*(name for _, name in shared), *taxonomy, *taxonomy.values()})
    links = [(class_key(child), class_key(parent)) for child, parent in taxonomy.items()]
    facts = _extended({}, own, links)
    usual = next((fact for fact, name in own if fact == "activity" or class_key(name) in ACTIVITIES), None)
    if usual:
        facts = _extended(facts, [(usual, name) for name in ACTIVITIES], links)
        named = set(map(class_key, names))
        names += [name for name in ACTIVITIES if name not in named]
    facts = _extended(facts, shared, links)
    if any(class_key(name) not in facts for name in names):  # a taxonomy of some fact that this answer lacks
        foreign = sorted((fact, name) for fact, classes in known.items() for name in classes)
        facts = _extended(facts, foreign, links)
    return Vocabulary(
        tuple(name for name, fact in answer.facts.items() if spelled_number(fact) is not None),
        {name: facts.get(class_key(name), usual or "activity") for name in names},
    )


def _classes(answer: Answer) -> Iterator[tuple[str, str]]:
    for fact, values in answer.facts.items():
        for value in listed_values(values):
            if isinstance(value, str) and spelled_number(value) is None:
                yield fact, value


def _activity_first(pair: tuple[str, str]) -> tuple[bool, tuple[str, str]]:
    return pair[0] != "activity", pair


def _extended(
    facts: dict[str, str], pairs: list[tuple[str, str]], links: list[tuple[str, str]]
) -> dict[str, str]:
    """Class -> fact, with the pairs that are new and their relatives. The first pair of a class wins."""
    facts = {class_key(name): fact for fact, name in reversed(pairs)} | facts
    while near := {
        a: facts[b] for link in links for a, b in (link, link[::-1]) if b in facts and a not in facts
    }:
        facts |= near
    return facts


@dataclass(frozen=True)
class Mention:
    start: int
    end: int
    fact: str
    name: str
    doubtful: bool = False  # the word may mean something else here


def find_mentions(sentence: str, vocabulary: Vocabulary, whole: bool) -> list[Mention]:
    """In the sentence's order; of two that overlap, the longer. `whole`: the answer says nothing more."""
    taken: list[Mention] = []
    hits = [*_activities(sentence, vocabulary), *_other_classes(sentence, vocabulary, whole)]
    for hit in sorted(hits, key=lambda hit: hit.start - hit.end):
        if all(hit.end <= other.start or other.end <= hit.start for other in taken):
            taken.append(hit)
    return sorted(taken, key=lambda mention: mention.start)


def _activities(sentence: str, vocabulary: Vocabulary) -> Iterator[Mention]:
    own = {activity_of(name): (fact, name) for name, fact in vocabulary.classes.items()}
    facts = [own[name][0] for name in ACTIVITIES if name in own]
    usual = facts[0] if facts and "activity" not in facts else "activity"
    for activity, forms in ACTIVITIES.items():
        fact, name = own.get(activity, (usual, activity))
        for found in re.finditer(rf"(?<!\w)(?:{forms.replace(' ', '[ _-]')})(?!\w)", sentence):
            before, after = CLAUSE_BREAK.split(sentence[: found.start()])[-1], sentence[found.end() :]
            literal = _is_literal(before, found[0], after)
            # Beside `activity`, a class of `previous_activity` must be called that.
            narrower = any(key_words(other) < key_words(fact) for other in facts)
            unnamed = narrower and not key_words(fact) <= key_words(before)
            if literal is not False:
                yield Mention(*found.span(), fact, name, literal is None or unnamed)


def _is_literal(before: str, verb: str, after: str) -> bool | None:
    """Heart rates stand at, lie within and run high, too. None where the subject does not tell."""
    posture, finite = _POSTURE.fullmatch(verb), not verb.endswith("ing")
    placed = _PLACED.match(after)
    if not (posture and placed) and not (
        verb in ("ran", "runs", "running") and (placed or after.startswith(" for "))
    ):
        return True
    if (measure := _MEASURE.search(before)) and (finite or measure["helper"]):
        return False
    if not (posture and finite):
        return True
    if _ON_A_SCALE.match(after):
        return None if _PERSON.search(before) else False
    return True if _PERSON.search(before) or not (before.strip() or verb.endswith("s")) else None


def _other_classes(sentence: str, vocabulary: Vocabulary, whole: bool) -> Iterator[Mention]:
    for name, fact in vocabulary.classes.items():
        words = class_name(with_digits(plain_text(name))).split()
        if not words or words[0] not in sentence:
            continue
        everyday = _is_everyday(" ".join(words))
        if activity_of(name) in ACTIVITIES and not everyday:
            continue
        for found in re.finditer(rf"(?<![\w']){'[ _-]'.join(map(re.escape, words))}(?![\w+])", sentence):
            alone = whole and sentence.strip() == found[0]
            if not everyday or alone or _beside_its_fact(found, fact):
                yield Mention(*found.span(), fact, name)


def _is_everyday(spelling: str) -> bool:
    return spelling in EVERYDAY_WORDS or len(spelling) <= 2 or not any(map(str.isalpha, spelling))


def _beside_its_fact(found: re.Match[str], fact: str) -> bool:
    """As in "grade A", "the intensity was high" or "no fall"; but not "a grade" or "fall: no problem"."""
    word, before, after = found[0], found.string[: found.start()], found.string[found.end() :]
    label = rf"\b(?:{'|'.join(map(re.escape, class_name(fact).split()))})s?\b"
    closes = not re.search(r"\w", CLAUSE_BREAK.split(after)[0].partition("(")[0])
    opens_a_phrase = word in ("a", "an", "i", "no", "on", "in", "other", "still")
    if re.search(rf"{label}(?: of \w+(?: \w+)?)?{_COPULA}{_DEGREE}$", before):
        return closes or not opens_a_phrase
    if re.search(rf"{label} $", before) and (closes or word == "a" or not opens_a_phrase):
        return True
    return (word == "no" or not opens_a_phrase) and bool(re.match(rf"[ -]{label}", after))
