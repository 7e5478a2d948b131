"""Globs and patterns such as `{subject}/{device}/{label}_{recording}.csv`."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from ...errors import InputError
from .files import TABLE_SUFFIXES
from .names import SYNONYMS, plain
from .words import spelled

WILDCARD = re.compile(r"(\{[^{}/]+\}|\*|\?|\[[^\]/]+\])")
_SUFFIX = "|".join(re.escape(suffix) for suffix in (*TABLE_SUFFIXES, ".zip"))


def folders_above(name: str) -> list[str]:
    """From the file's own folder up to the root, which is the empty name."""
    steps = name.split("/")
    return ["/".join(steps[:depth]) for depth in range(len(steps) - 1, -1, -1)]


def partitions(name: str) -> dict[str, str]:
    """Folders such as `subject=s1`, as Spark and pandas write them."""
    pairs = (step.partition("=") for step in name.split("/")[:-1])
    return {plain(key): unquote(value) for key, sign, value in pairs if sign and key}


def _expression(pattern: str) -> re.Pattern[str]:
    seen: dict[str, int] = {}

    def translated(token: str) -> str:
        if token[0] == "[":
            return f"(?:{re.escape(token)}|[{re.sub('^!', '^', token[1:-1])}])"
        if token[0] != "{":
            return "[^/]*" if token == "*" else "[^/]"
        if token in seen:
            return f"(?P=g{seen[token]})"
        seen[token] = len(seen)
        return f"(?P<g{seen[token]}>[^/]+)"

    def step(text: str) -> str:
        if text == "**":
            return "(?:[^/]+/)*"
        tokens = WILDCARD.split(text)
        return "".join(translated(t) if index % 2 else re.escape(t) for index, t in enumerate(tokens)) + "/"

    try:
        return re.compile("".join(map(step, pattern.split("/"))), re.IGNORECASE)
    except re.error as error:
        raise InputError(f'data.path: "{pattern}" is not a valid pattern ({error}).') from None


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


def _fits(expression: re.Pattern[str], name: str) -> re.Match[str] | None:
    """Without the suffix first, so that a closing `{recording}` is `1` and not `1.zip`."""
    bare = re.sub(f"(?i)(?:{_SUFFIX})$", "", name)
    return expression.fullmatch(f"{bare}/") or expression.fullmatch(f"{name}/")


def matcher(pattern: str) -> Callable[[str], dict[str, str] | None]:
    """A file matches where it does itself, or a folder or a zip that holds it."""
    if not pattern:
        return lambda _: {}
    expression = _expression(pattern)
    tokens = dict.fromkeys(token for token in WILDCARD.findall(pattern) if token[0] == "{")
    keys = [role_named(token) for token in tokens]

    def match(name: str) -> dict[str, str] | None:
        for candidate in (name, *folders_above(name)[:-1]):
            if found := _fits(expression, candidate):
                return {
                    key: spelled(found[f"g{index}"].removesuffix(".zip")) for index, key in enumerate(keys)
                }
        return None

    return match


def role_named(name: str) -> str:
    return next((role for role, names in SYNONYMS.items() if plain(name) in names), plain(name))
