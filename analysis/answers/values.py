"""What a value is: a quantity, which has a tolerance, or a class, which has none."""

import re
from typing import Any

from .answer import as_number
from .lexicon import activity_of

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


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
