"""The errors of this package, and the wording that their messages share."""

import math
import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Self

_NO_MEMORY = re.compile(r"allocate memory|out of memory|OutOfMemory|bad_alloc|_STATUS_ALLOC_FAILED")


class Key(str):
    """A config key, such as `data.decimal`, as a piece of a message. A command may have a flag for it."""


class InputError(ValueError):
    """The user's data, settings or code cannot be used. The message names the value and the remedy.

    It may be given in pieces, to carry a `Key`: `InputError("Set ", Key("data.decimal"), ".")`.
    """

    def __str__(self) -> str:
        return "".join(map(str, self.args))

    def naming(self, names: Mapping[str, str]) -> Self:
        """This error, with each of its keys that is in `names` called by that name."""
        self.args = tuple(names.get(piece, piece) if isinstance(piece, Key) else piece for piece in self.args)
        return self


class UserCodeError(InputError):
    """The user's own model or feature function failed. The message holds their traceback."""


class CommandFailed(UserCodeError):
    """The user's command failed, or gave predictions that cannot be scored. The message ends in its log."""


class MissingGroup(InputError):
    """A group column that the settings name is not in the data."""

    def __init__(self, message: str, role: str) -> None:
        super().__init__(message)
        self.role = role


def lacks_memory(error: BaseException) -> bool:
    """Whether an allocation failed. On a CPU, torch says so only in the words of a RuntimeError."""
    return isinstance(error, MemoryError) or bool(_NO_MEMORY.search(repr(error)))


def root_cause(error: BaseException) -> BaseException:
    """The error that says why. That of a user's code, for one, only wraps it."""
    while error.__cause__:
        error = error.__cause__
    return error


def listed(names: Iterable[object], most: int = 12) -> str:
    """`a, b and c`; a long list ends with how many more there are."""
    words = [str(name) for name in names]
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]])) or "none"


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name most like `name`."""
    return next(iter(get_close_matches(name, list(known), n=1, cutoff=0)), None)


def require(holds: bool, key: str, value: object, rule: str) -> None:
    """Refuses a setting unless it `holds`, saying what it must be."""
    if not holds:
        raise InputError(f"{key} is {value}, but must be {rule}.")


def require_positive(section: str, **values: float | None) -> None:
    """Refuses any of the section's settings that is not above 0. None passes."""
    for key, value in values.items():
        require(value is None or 0 < value < math.inf, f"{section}.{key}", value, "above 0")
