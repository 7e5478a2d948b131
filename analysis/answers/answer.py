"""An answer and its claims, how they are read from JSON, and whether a value is a quantity or a class."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import AnalysisError
from .lexicon import activity_of

_DECIMAL = re.compile(r"(?!0\d)[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


@dataclass(frozen=True)
class Claim:
    """`name` is the fact that it is about. A value of None is too vague to check."""

    name: str
    value: float | str | bool | None
    negated: bool = False
    tolerance: float | None = None


@dataclass(frozen=True)
class Answer:
    """What one system said to one question, and the facts that it is checked against."""

    system: str
    id: str  # of the question; the same for every system that answered it
    facts: Mapping[str, Any] = field(default_factory=dict)  # a list holds all the values that are true
    claims: tuple[Claim, ...] | None = None  # None: extract them from the text
    text: str | None = None
    question: str | None = None
    subject: str | None = None
    model: str | None = None
    split: str | None = None
    confidence: float | None = None
    latency: float | None = None
    cost: float | None = None
    estimated: bool = False  # the facts come from the signal, which tells only coarse activities apart


def parse_answer(line: Any) -> Answer:
    """An answer from a decoded JSON object. Fields that it does not know are left alone: logs carry many."""
    if not isinstance(line, Mapping):
        raise AnalysisError('this is no JSON object. Write one {"system": ..., "id": ..., ...} per line.')
    names = ("system", "id", "text", "question", "subject", "model", "split")
    texts: dict[str, Any] = {name: _text(line, name) for name in names}
    for name in ("system", "id"):
        if not texts[name]:
            raise AnalysisError(f'"{name}" is missing. Every answer needs a system and an id.')
    if line.get("claims") is None and texts["text"] is None:
        raise AnalysisError('there is neither "claims" nor "text". For an empty answer, write "text": "".')
    facts = line.get("facts")
    if facts is None and line.get("recording") is None:
        raise AnalysisError(
            'there is neither "facts" nor "recording". With nothing known, write "facts": {}.'
        )
    return Answer(
        **{**texts, "subject": texts["subject"] or None},
        facts=checked_facts({} if facts is None else facts),
        claims=None if line.get("claims") is None else _claims(line["claims"]),
        confidence=_amount(line, "confidence", most=1),
        latency=_amount(line, "latency"),
        cost=_amount(line, "cost"),
    )


def checked_facts(facts: Any) -> dict[str, Any]:
    """A mapping of facts as a dict, without the unknown ones: null, or NaN as Python's `json` writes it."""
    if not isinstance(facts, Mapping):
        raise AnalysisError(f'the facts are {facts!r}, but must be an object such as {{"peak_hr": 148}}.')
    for name, value in facts.items():
        items = value if isinstance(value, list) else [value]
        if any(isinstance(item, Mapping | list) for item in items):
            raise AnalysisError(f'the fact "{name}" is {value!r}. Give a number, a name or a list of names.')
    return {
        str(name): value
        for name, value in facts.items()
        if value is not None and not (isinstance(value, float) and not math.isfinite(value))
    }


def as_number(value: Any) -> float | None:
    """A number, or text that spells one. True and False are categories, and so are codes: 007, 1_2."""
    if isinstance(value, bool) or (isinstance(value, str) and not _DECIMAL.fullmatch(value.strip())):
        return None
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return None


def _claims(claims: Any) -> tuple[Claim, ...]:
    if isinstance(claims, Mapping):
        claims = [
            {**item, "name": name} if isinstance(item, Mapping) else {"name": name, "value": item}
            for name, value in claims.items()
            for item in (value if isinstance(value, list) else [value])
        ]
    if not isinstance(claims, list):
        raise AnalysisError(f'"claims" is {claims!r}, but must be an object such as {{"peak_hr": 168}}.')
    return tuple(_claim(claim) for claim in claims)


def _claim(claim: Any) -> Claim:
    if (
        not isinstance(claim, Mapping)
        or not {"name", "value"} <= set(claim) <= {"name", "value", "tolerance", "tau", "negated"}
        or isinstance(claim["value"], Mapping | list)
        or not isinstance(claim.get("negated", False), bool)
    ):
        raise AnalysisError(
            f'the claim {claim!r} needs a "name" and one "value". It may have a "tolerance", and "negated" '
            "as true or false, and nothing else."
        )
    tolerance = _amount(claim, "tau" if "tau" in claim else "tolerance")
    return Claim(str(claim["name"]), claim["value"], claim.get("negated", False), tolerance)


def _text(line: Mapping[str, Any], name: str) -> str | None:
    value = line.get(name)
    if isinstance(value, Mapping | list):
        raise AnalysisError(f'"{name}" is {value!r}, but must be text.')
    return None if value is None or value != value else str(value)


def _amount(line: Mapping[str, Any], name: str, most: float = math.inf) -> float | None:
    value = line.get(name)
    if value is None or value == "" or value != value:
        return None
    number = as_number(value)
    if number is None or not 0 <= number <= most or math.isinf(number):
        wanted = "of 0 or more" if math.isinf(most) else f"from 0 to {most:g}"
        raise AnalysisError(f'"{name}" is {value!r}, but must be a number {wanted}.')
    return number


def quantity(fact: Any) -> float | None:
    """Text is never a quantity: "110" may be a room, and room 101 is not nearly right."""
    return None if isinstance(fact, str) else as_number(fact)


def spelled_number(value: Any) -> float | None:
    """A number, or text that spells one, with or without commas between the thousands."""
    return as_number(_ungrouped(value) if isinstance(value, str) else value)


def class_key(value: Any) -> str:
    """The same for two spellings of one class: `walk` and `WALKING`, 1200.0 and "1,200"."""
    return activity_of(f"{value:.15g}" if isinstance(value, float) else _ungrouped(str(value)))


def listed_values(fact: Any) -> list[Any]:
    return fact if isinstance(fact, list) else [fact]


def _ungrouped(text: str) -> str:
    return text.replace(",", "") if _GROUPED.fullmatch(text.strip()) else text
