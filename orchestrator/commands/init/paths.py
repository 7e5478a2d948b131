"""What the folders and file names of some recordings seem to say."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from ....common.spellings import PERSON_WORD
from ....trainers import InputError, listed
from ....trainers.data import naturally
from ....trainers.data.reading import ENDING, matcher, named_quantity

_LOOKS = {
    "subject": rf"(s|p|u|sa|se|{PERSON_WORD})[-_ ]?\d+",
    "device": r".*(phone|watch|pixel|galaxy|nexus|samsung|android|xiaomi|ipad|tablet|device).*|sp|sw|ios",
}
_NO_MEANING = (
    r"[\d\W_]*|(train|test|val|valid|validat|dev|eval|evaluat)(ing|ion)?([-_ ]?(set|data|split))?|data|raw"
    r"|(rec|recording|run|trial|take|part|day|exp|session|rep|r|t)[-_ ]?\d+"
)
_ACTIVITY = re.compile(r"(?i)(walk|run|jog|sit|stand|rest|idle|jump|fall|lying|sleep)(\w?ing)?")
_MOST_YEARS = 4
_ASK = "Put {subject} and {label} in data.path where they stand, or list the files in data.manifest."


class Unclear(Exception):
    """The names allow no safe guess. The message is the question for the user."""


@dataclass(frozen=True)
class _Field:
    """One place in all the paths."""

    values: Sequence[str]
    before: str = ""  # the mark between it and the field before
    code: str = ""  # letters that all values begin with, where no mark parts the fields
    blank: str = "*"  # its pattern, if it has no role

    def is_like(self, pattern: str) -> bool:
        return all(re.fullmatch(pattern, self.code + value, re.IGNORECASE) for value in self.values)

    def is_unique(self) -> bool:
        return len(set(self.values)) == len(self.values)

    def may_be_sessions_of(self, other: "_Field") -> bool:
        """As s1 to s3 in the folders anna, ben and cleo."""
        own = len(set(self.values))
        pairs = len(set(zip(self.values, other.values, strict=True)))
        names_people = other.is_like(r"\d+") or not other.is_like(_NO_MEANING)
        is_fewer = own < pairs and own <= len(set(other.values))
        return self.is_like(r"se?[-_ ]?\d+") and names_people and is_fewer

    def may_be_campaigns(self) -> bool:
        """A few years, of which the first has enough files to train on."""
        in_first = self.values.count(min(self.values))
        return self.is_like(r"20[0-4]\d") and _MOST_YEARS * in_first >= len(self.values)

    def repeats(self, other: "_Field") -> bool:
        """Whether it says what the other does, as in anna/walk_anna.csv or Subject1/walk_S1.csv."""
        pairs = set(zip(self.values, other.values, strict=True))
        alike = all(
            a in b or b in a or re.findall(r"[1-9]\d*", a) == re.findall(r"[1-9]\d*", b) != []
            for a, b in pairs
        )
        return alike and len(pairs) == len(set(self.values)) == len(set(other.values))


def guess_pattern(names: Sequence[str], known: Collection[str]) -> str | None:
    """A pattern such as `{subject}/{device}/{label}_*.csv` that gives roles which are not `known`.

    It raises `Unclear` where the likeliest pattern would make no sense.
    """
    _refuse_axes(names)
    # What a zip holds is no part of its name.
    trimmed = [re.sub(r"(?i)(?<=\.zip)/.*", "", name) for name in names]
    paths = [
        ENDING.sub("", name).split("/") for name in (trimmed if len(set(trimmed)) == len(names) else names)
    ]
    if len({len(path) for path in paths}) > 1 or any("=" in name for name in names):
        return None
    *folders, stems = zip(*paths, strict=True)
    fields = [_Field(values, "/") for values in folders]
    pieces, mark = _pieces(stems)
    for place, values in enumerate(pieces):
        fields += _codes(values, mark if place else "/")
    roles = _roles(fields, len(folders), known, names[0])
    if not roles:
        return None
    suffixes = {found[0].lower() if (found := ENDING.search(name)) else "" for name in trimmed}
    suffix = suffixes.pop() if len(suffixes) == 1 and len(set(trimmed)) == len(names) else ""
    parts = (
        field.before + field.code + (f"{{{roles[index]}}}" if index in roles else field.blank)
        for index, field in enumerate(fields)
    )
    pattern = "".join(parts).removeprefix("/") + suffix
    match = matcher(pattern)
    for row, name in enumerate(names):
        if match(name) != {role: fields[index].values[row] for index, role in roles.items()}:
            raise Unclear(f"No pattern parts the codes in {name}. List the files in data.manifest.")
    return pattern


def what_it_takes(pattern: str, names: Sequence[str]) -> str:
    """What the pattern takes from these names, for the user to check."""
    match = matcher(pattern)
    values = defaultdict(list)
    for name in names:
        for role, value in (match(name) or {}).items():
            values[role].append(value)
    return " ".join(f"The {role}s: {listed(naturally(values[role]), most=6)}." for role in values)


def _refuse_axes(names: Sequence[str]) -> None:
    by_rest = defaultdict(list)
    for name in names:
        by_rest[re.sub(r"(?i)(?<![a-z])[xyz](?![a-z])", "*", name)].append(name)
    if axes := next((alike for alike in by_rest.values() if len(alike) == 3), None):
        raise InputError(
            f"{listed(axes)} are the axes of one sensor, each in its own file. Put them side by side with a "
            "function of your own: trueshift init DATA data._target_=my_loader.read. The manual has one for "
            "UCI HAR."
        )


def _pieces(stems: Sequence[str]) -> tuple[list[Sequence[str]], str]:
    """`walk_1` and `sit_down_2` part at the last mark only."""
    for mark in "_- .":
        pieces = [stem.split(mark) for stem in stems]
        if min(map(len, pieces)) < 2:
            continue
        if len(set(map(len, pieces))) > 1:
            pieces = [stem.rsplit(mark, 1) for stem in stems]
            if not all(re.fullmatch(_NO_MEANING, last, re.IGNORECASE) for _, last in pieces):
                continue
        return list(zip(*pieces, strict=True)), mark
    return [stems], ""


def _codes(values: Sequence[str], before: str) -> list[_Field]:
    """`S01A03T2` is three fields, and `walk12` two. `s01` and `pixel7` are one."""
    whole = _Field(values, before)
    pairs = [re.findall(r"([^\W\d_]+)(\d*)", value) for value in values]
    regular = all("".join(map("".join, parts)) == value for parts, value in zip(pairs, values, strict=True))
    if not regular or len(set(map(len, pairs))) > 1 or any(map(whole.is_like, _LOOKS.values())):
        return [whole]
    fields = []
    for place, column in enumerate(zip(*pairs, strict=True)):
        letters, digits = zip(*column, strict=True)
        mark = "" if place else before
        if len(set(letters)) == 1 and all(digits) and len(pairs[0]) > 1:
            fields.append(_Field(digits, mark, letters[0]))
        elif len(set(letters)) > 1 and all(digits) and min(map(len, letters)) > 2:
            fields += [_Field(letters, mark), _Field(digits, blank="[0-9]*")]
        else:
            fields.append(_Field(["".join(pair) for pair in column], mark))
    return fields


def _roles(fields: Sequence[_Field], folders: int, known: Collection[str], example: str) -> dict[int, str]:
    varying = [
        index
        for index, field in enumerate(fields)
        if len(set(field.values)) > 1 and not any(map(field.repeats, fields[:index]))
    ]
    roles: dict[int, str] = {}
    for role, pattern in _LOOKS.items():
        alike = [index for index in varying if fields[index].is_like(pattern)]
        if len(alike) > 1 and role == "subject" and role not in known:
            raise Unclear(f"Several parts of {example} may name the subject. {_ASK}")
        roles |= dict.fromkeys(alike[:1], role)
        varying = [index for index in varying if index not in alike]
    named = [index for index in varying if not fields[index].is_like(_NO_MEANING)]
    activities = [index for index in named if any(map(_ACTIVITY.fullmatch, fields[index].values))]
    if "label" not in known and named:
        roles[_label(fields, activities or named, example)] = "label"
    rest = [index for index in named if index not in roles and index not in activities]
    ids = [i for i in rest if fields[i].is_unique() and re.search(r"\d", "".join(fields[i].values))]
    if roles and ids:
        roles[ids[-1]] = "recording"
    for index, role in roles.items():
        if role == "subject" and role not in known:
            above = [fields[i] for i in varying if i < index and i not in roles and i not in activities]
            if any(map(fields[index].may_be_sessions_of, above)):
                raise Unclear(f"Several parts of {example} may name the subject. {_ASK}")
    if "subject" not in (*roles.values(), *known):
        # A word that is left over may well be a person, who must not stand on both sides of a split.
        people = [index for index in rest if index not in roles and (roles or not fields[index].is_unique())]
        if len(people) > 1:
            raise Unclear(f"Several parts of {example} may name the subject. {_ASK}")
        if "label" not in known:
            people += [index for index in varying if index < folders and fields[index].is_like(r"\d+")]
        roles |= dict.fromkeys(people[:1], "subject")
    if "subject" in (*roles.values(), *known):
        years = [index for index in varying if index not in roles and fields[index].may_be_campaigns()]
        roles |= dict.fromkeys(years[:1], "campaign")
    return {index: role for index, role in roles.items() if role not in known}


def _label(fields: Sequence[_Field], named: Sequence[int], example: str) -> int:
    for index in reversed(named):
        values = sorted(set(fields[index].values))
        if fields[index].is_like(r"(.*[\W_])?[xyz]") or all(map(named_quantity, values)):
            raise Unclear(
                f"The file names differ in {listed(values)}, which are axes or sensors and no classes. Where "
                "each has its own file, put them side by side with a function of your own, in data._target_."
            )
        if not fields[index].is_unique():
            return index
    raise Unclear(f"Names such as {example} would give each file a class of its own. {_ASK}")
