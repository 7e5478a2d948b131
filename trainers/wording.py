"""Lists as they stand in messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def listed(names: Iterable[object], most: int = 12) -> str:
    """`a, b and c`; a long list ends with how many more there are."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "none"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name most like `name`."""
    return next(iter(get_close_matches(name, list(known), n=1, cutoff=0)), None)
