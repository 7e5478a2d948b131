"""Of the files that gave no samples, those that seem to be recordings, and no tables beside them."""

import re
from collections import Counter
from collections.abc import Sequence

from .parts import Reading

_LONG = 100  # rows


def lost_recordings(readings: Sequence[Reading]) -> tuple[str, ...]:
    """Their names. A file is lost if it was all of a person, or one of a few with other columns."""
    read = [reading for reading in readings if reading.parts]
    skipped = [reading for reading in readings if not reading.parts]
    people = set(map(_whose, read))
    usual = Counter(map(_pattern, read))
    strange = Counter(_pattern(reading) for reading in skipped if reading.stranger)

    def is_lost(reading: Reading) -> bool:
        pattern = _pattern(reading)
        if "subject" in reading.given and _whose(reading) not in people:
            return pattern in usual or not reading.stranger or reading.rows >= _LONG
        return reading.stranger is not None and strange[pattern] < usual[pattern]

    return tuple(reading.name for reading in skipped if is_lost(reading))


def _whose(reading: Reading) -> tuple[str | None, str | None]:
    return reading.given.get("subject"), reading.given.get("campaign")


def _pattern(reading: Reading) -> str:
    """The name without its numbers."""
    return re.sub(r"\d+", "#", reading.name)
