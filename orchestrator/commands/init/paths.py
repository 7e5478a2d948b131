"""What the folders and file names of some recordings seem to say."""

import re
from collections.abc import Collection, Sequence

_SUFFIX = re.compile(r"\.[A-Za-z]\w*(\.gz)?$")
_LOOKS = {
    "subject": r"(s|p|u|sub|subj|subject|user|person|participant|volunteer)[-_ ]?\d+",
    "device": r".*(phone|watch|pixel|galaxy|nexus|samsung|android|xiaomi|ipad|tablet|device).*|sp|sw|ios",
}
_NO_MEANING = (
    r"[\d\W_]*|train|test|val|valid|validation|data|raw"
    r"|(rec|recording|run|trial|take|part|day|exp|session|r|t)[-_ ]?\d+"
)


def guess_pattern(names: Sequence[str], known: Collection[str]) -> str | None:
    """A pattern such as `{subject}/{device}/{label}_*.csv` that gives roles which are not `known`."""
    # What a zip holds is no part of its name.
    trimmed = [re.sub(r"(?i)(?<=\.zip)/.*", "", name) for name in names]
    paths = [
        _SUFFIX.sub("", name).split("/") for name in (trimmed if len(set(trimmed)) == len(names) else names)
    ]
    if len({len(path) for path in paths}) > 1 or any("=" in name for name in names):
        return None
    *folders, stems = zip(*paths, strict=True)
    fields, separator = _fields(stems)
    roles = _roles([*folders, *fields], len(folders), known)
    if not roles:
        return None
    pieces = [f"{{{roles[index]}}}" if index in roles else "*" for index in range(len(folders) + len(fields))]
    suffixes = {found[0].lower() if (found := _SUFFIX.search(name)) else "" for name in trimmed}
    suffix = suffixes.pop() if len(suffixes) == 1 and len(set(trimmed)) == len(names) else ""
    return "/".join([*pieces[: len(folders)], separator.join(pieces[len(folders) :])]) + suffix


def _fields(stems: Sequence[str]) -> tuple[list[Sequence[str]], str]:
    """`walk_1` and `sit_down_2` part at the last mark only."""
    for mark in "_- ":
        pieces = [stem.split(mark) for stem in stems]
        if min(map(len, pieces)) < 2:
            continue
        if len(set(map(len, pieces))) > 1:
            pieces = [stem.rsplit(mark, 1) for stem in stems]
            if not all(re.fullmatch(_NO_MEANING, last, re.IGNORECASE) for _, last in pieces):
                continue
        return list(zip(*pieces, strict=True)), mark
    return [stems], ""


def _roles(fields: Sequence[Sequence[str]], folders: int, known: Collection[str]) -> dict[int, str]:
    def all_like(pattern: str, index: int) -> bool:
        return all(re.fullmatch(pattern, value, re.IGNORECASE) for value in fields[index])

    varying = [index for index, values in enumerate(fields) if len(set(values)) > 1]
    roles: dict[int, str] = {}
    for role, pattern in _LOOKS.items():
        if alike := [index for index in varying if all_like(pattern, index)]:
            roles[alike[0]] = role
            varying = [index for index in varying if index not in alike]
    named = [index for index in varying if not all_like(_NO_MEANING, index)]
    # A class that has one file cannot stand on both sides of a split.
    repeating = [index for index in named if len(set(fields[index])) < len(fields[index])]
    if "label" not in known and named:
        roles[(repeating or named)[-1]] = "label"
    if "subject" not in roles.values() and "label" not in known:
        people = [
            i for i in varying if i < folders and i not in roles and (i in named or all_like(r"\d+", i))
        ]
        roles |= dict.fromkeys(people[:1], "subject")
    return {index: role for index, role in roles.items() if role not in known}
