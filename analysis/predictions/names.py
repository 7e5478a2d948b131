"""Columns that name people, and one name in two spellings.

These follow `trainers.data.names`, which this package may not import. A test holds the two together.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator

PEOPLE = re.compile(
    r"(subject|subj|participant|user|person|patient|volunteer|wearer|proband|athlete|player|speaker|driver"
    r"|worker|student|individual|animal|cow|dog|horse)(_?(id|no|nr|num|number|name|code))?|pid"
)
_VISIT = r"(ses|session|visit|day|night|week|trial|run|take|rec|recording)[\W_]*\d+"
_OCCASION = (
    r"(left|right|pre|post|(smart)?(phone|watch)|wrist|hip|waist|chest|thigh|ankle"
    r"|20\d\d[-_]?[01]\d[-_]?[0-3]\d)"
)
_SESSION = re.compile(  # the part of a person's name that differs between their sessions
    rf"(?<=[^\W_])([\W_]*{_VISIT}|[\W_]+{_OCCASION}|(?<=\d)[\W_]*([trv]\d+|[lrabte]))$"
    rf"|^({_VISIT}|{_OCCASION})[\W_]+(?=[^\W_])",
    re.IGNORECASE,
)
_PERSON = r"(?:s|p|u|pt|sub|subj|subject|participant|patient|person|user)[\W_]?\d{1,3}"
_COHORT = r"(?:m|f|male|female|young|old|control|healthy|hc|patient|pd|case|(?:site|group|cohort)\w{1,3})"
_THEN = rf"[\W_]+(?!(?:{_PERSON}|\d{{3,}}|{_COHORT})$)"  # but not what tells two people apart
# Names as a stem and an ending. The stems are people if there are so many times as many as endings.
_PARTED = {
    re.compile(rf"((?:.*[\W_])??{_PERSON}){_THEN}(.+)", re.IGNORECASE): 0,  # s01_walk_2
    re.compile(rf"(.+?){_THEN}([^\W\d_].*)", re.IGNORECASE): 2,  # anna_indoors
    re.compile(r"(.*\D)([1-9])"): 1,  # anna_1, but not s_1
}


def plain(name: str) -> str:
    """In lower case, with `_` for spaces and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def alike(names: Iterable[str], people: bool = False) -> Iterator[list[str]]:
    """Those that differ only in case, spaces or leading zeros. Those of `people` may end with a session."""
    names = list(names)
    spellings = defaultdict(list)
    for name, stem in zip(names, _without_sessions(names) if people else names, strict=True):
        folded = unicodedata.normalize("NFKC", stem).casefold()
        spellings[re.sub(r"(?<![\d.])0+(?=\d)|(?<!\d)[\s_]|[\s_](?!\d)", "", folded)].append(name)
    return (own for own in spellings.values() if len(own) > 1)


def _without_sessions(names: list[str]) -> list[str]:
    """Each name without what tells one person's sessions or devices apart."""
    names = [_SESSION.sub("", name) for name in names]
    for pattern, times in _PARTED.items():
        parts = [match.groups() for name in names if (match := pattern.fullmatch(name))]
        stems = {stem for stem, _ in parts}
        endings = {ending for _, ending in parts}
        if len(stems) > max(2, times * len(endings)):
            names = [match[1] if (match := pattern.fullmatch(name)) else name for name in names]
    prefixes = {name.rstrip("0123456789") for name in names if re.fullmatch(_PERSON, name, re.IGNORECASE)}
    if len(prefixes) == 1:  # then `1` is `user01`, as another export numbers them
        (prefix,) = prefixes
        names = [prefix + name if name.isdecimal() else name for name in names]
    return names
