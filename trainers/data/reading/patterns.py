"""Fits the names of files to a pattern such as `{subject}/{label}.csv`."""

import re
from collections.abc import Callable, Iterator

from ...errors import InputError
from ..spec import PATH
from .files import ARRAY_SUFFIXES, SIGNAL_SUFFIXES, TABLE_SUFFIXES
from .header import role_named
from .sheet import spelled

WILDCARD = re.compile(r"(\{[^{}/]+\}|\*|\?|\[[^\]/]+\])")
_SUFFIX = "|".join(
    re.escape(suffix) for suffix in (*TABLE_SUFFIXES, *ARRAY_SUFFIXES, *SIGNAL_SUFFIXES, ".zip")
)
ENDING = re.compile(r"\.[A-Za-z]\w*(\.gz)?$")  # any suffix
_BEFORE_NUMBERS = {
    "subject": r"s|p|u|v|id|vp|pt|su\w*?|pa\w*?|pro\w*?|person|user|vol(unteer)?",
    "recording": r"t|r|take|trial|run|rep\w*?|rec\w*?|ses\w*?",
}


def folders_above(name: str) -> list[str]:
    """From the file's own folder up to the root, which is the empty name."""
    steps = name.split("/")
    return ["/".join(steps[:depth]) for depth in range(len(steps) - 1, -1, -1)]


def numberless(name: str) -> str:
    """What `s1/walk_2` shares with `s10/walk_1`."""
    return re.sub(r"\d+", "#", name)


def _expression(pattern: str) -> re.Pattern[str]:
    seen: dict[str, int] = {}

    def translated(token: str, after: str) -> str:
        if token[0] == "[":
            return f"(?:{re.escape(token)}|[{re.sub('^!', '^', token[1:-1])}])"
        if token[0] != "{":
            return "[^/]*" if token == "*" else "[^/]"
        if token in seen:
            return f"(?P=g{seen[token]})"
        seen[token] = len(seen)
        lazy = "?" if after.startswith("[0-9]*") else ""  # walk12 is walk, not walk1
        return f"(?P<g{seen[token]}>[^/]+{lazy})"

    def step(text: str) -> str:
        if text == "**":
            return "(?:[^/]+/)*"
        tokens = WILDCARD.split(text)  # every second one is a wildcard
        pieces = [
            translated(token, "".join(tokens[place + 1 :])) if place % 2 else re.escape(token)
            for place, token in enumerate(tokens)
        ]
        return "".join(pieces) + "/"

    try:
        return re.compile("".join(map(step, pattern.split("/"))), re.IGNORECASE)
    except re.error as error:
        raise InputError(PATH, f': "{pattern}" is not a valid pattern ({error}).') from None


def folder_filter(pattern: str) -> Callable[[str], bool]:
    """Whether a folder can lead to a match, so that a pattern does not walk a whole disk."""
    steps = pattern.split("/") if pattern else []
    fixed = steps[: steps.index("**")] if "**" in steps else steps
    starts = [_expression("/".join(fixed[: depth + 1])) for depth in range(len(fixed))]

    def may_hold(folder: str) -> bool:
        depth = folder.count("/")
        is_meta = folder.rpartition("/")[2] == "meta"  # a phyphox export needs it, whatever the pattern
        return depth >= len(starts) or is_meta or _fits(starts[depth], folder) is not None

    return may_hold


def _fits(expression: re.Pattern[str], name: str, is_file: bool = False) -> re.Match[str] | None:
    """Without the suffix first, so that a closing `{recording}` is `1` and not `1.zip`."""
    bare = re.sub(f"(?i)(?:{_SUFFIX})$", "", name)
    if bare == name and is_file and not name.lower().endswith(".gz"):
        bare = re.sub(r"\.[A-Za-z]\w*$", "", name)
    return expression.fullmatch(f"{bare}/") or expression.fullmatch(f"{name}/")


def roles_in(pattern: str) -> list[str]:
    """What its braces stand for, in order."""
    tokens = dict.fromkeys(token for token in WILDCARD.findall(pattern) if token[0] == "{")
    return [role_named(token) for token in tokens]


def matcher(pattern: str) -> Callable[[str], dict[str, str] | None]:
    """Gives a file's values for the braces, or None. It fits itself, or by a folder or zip that holds it."""
    if not pattern:
        return lambda _: {}
    expression = _expression(pattern)
    keys = roles_in(pattern)

    def match(name: str) -> dict[str, str] | None:
        for candidate in (name, *folders_above(name)[:-1]):
            if fit := _fits(expression, candidate, candidate == name):
                return {key: spelled(fit[f"g{index}"].removesuffix(".zip")) for index, key in enumerate(keys)}
        return None

    return match


def loosened(pattern: str) -> str:
    """The pattern that a file's name fits if it only parts its words otherwise, as `run1` does `run_1`."""
    folders, slash, name = pattern.rpartition("/")
    tokens = WILDCARD.split(name)  # every second one is a wildcard
    tokens[::2] = [re.sub(r"[-_ ]+", "*", text) for text in tokens[::2]]
    return folders + slash + "".join(tokens)


def reworded(pattern: str) -> Callable[[str], list[str]]:
    """Spells a name's people or takes as the pattern does: `P06` or `06` as `S06`, if it has `S{subject}`."""
    swaps = []
    for word, token in re.findall(r"([^\W\d_]+[-_ ]*)(\{[^{}/]+\})", pattern):
        if others := _BEFORE_NUMBERS.get(role_named(token)):
            swaps.append((re.compile(rf"(?i)(?<![^\W_])(({others})[-_ ]*)?(?=\d)"), word))

    def names_for(name: str) -> list[str]:
        found = ((spot, word) for spots, word in swaps for spot in spots.finditer(name))
        return [name[: spot.start()] + word + name[spot.end() :] for spot, word in found]

    return names_for


def up_to_groups(pattern: str) -> Iterator[str]:
    """Each start of the pattern that ends in the folder of a class, or of a group such as a person."""
    folders = pattern.split("/")[:-1]
    for depth, folder in enumerate(folders, start=1):
        if folder == "**":
            break
        if any(role != "recording" for role in roles_in(folder)):
            yield "/".join(folders[:depth])
