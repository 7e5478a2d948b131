"""What an extractor may know about an answer: the names of its quantities, and its facts' classes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from .answer import Answer
from .lexicon import ACTIVITIES
from .values import class_key, listed_values, spelled_number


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
