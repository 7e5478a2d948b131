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
_SESSION = re.compile(  # the end of a person's name, where each of their sessions has its own
    r"(?<=[^\W_])([\W_]*(ses|session|visit|day|night|week|trial|run|take|rec|recording)[\W_]*\d+"
    r"|[\W_]+(left|right|pre|post)|(?<=\d)[\W_]*[trv]\d+|(?<=\d)[\W_]*[lrab]|[\W_]+20\d\d[-_]?[01]\d[-_]?[0-3]\d)$",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(.*\D)([1-9])")


def alike(names: Iterable[str], people: bool = False) -> Iterator[list[str]]:
    """Those that differ only in case, spaces or leading zeros. Those of `people` may end with a session."""
    names = list(names)
    spellings = defaultdict(list)
    for name, stem in zip(names, _without_sessions(names) if people else names, strict=True):
        folded = unicodedata.normalize("NFKC", stem).casefold()
        spellings[re.sub(r"(?<![\d.])0+(?=\d)|(?<!\d)[\s_]|[\s_](?!\d)", "", folded)].append(name)
    return (own for own in spellings.values() if len(own) > 1)


def _without_sessions(names: list[str]) -> list[str]:
    """A bare digit numbers sessions where more names share it than it counts to: `anna_1`, but not `s_1`."""
    names = [_SESSION.sub("", name) for name in names]
    numbered = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    stems = {match[1] for match in numbered}
    if len(stems) <= max([2, *(int(match[2]) for match in numbered)]):
        return names
    return [re.sub(r"(?<=\D)[1-9]$", "", name) for name in names]
