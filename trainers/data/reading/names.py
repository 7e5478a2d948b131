"""Column names, free of letter case, spaces and units, and the search for a column by name."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from ...errors import InputError, listed
from ..names import natural_key

TIME_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "seconds"], "s"),
    **dict.fromkeys(["ms", "msec", "millis", "milliseconds"], "ms"),
    **dict.fromkeys(["us", "μs", "usec", "micros", "microseconds"], "us"),
    **dict.fromkeys(["ns", "nanos", "nanoseconds"], "ns"),
}
# Not among the synonyms, since t_min is as likely a least temperature.
LONG_UNITS = {"min": "min", "minutes": "min", "h": "h", "hours": "h"}
_TIME_NAMES = ("timestamp", "time", "datetime", "epoch", "seconds_elapsed", "elapsed", "t")

# In order of preference. Words with other common meanings (session, trial, id, y) are left out.
SYNONYMS = {
    "time": (*_TIME_NAMES, *(f"{name}_{unit}" for name in _TIME_NAMES for unit in TIME_UNITS), "seconds"),
    "label": ("label", "labels", "activity", "class", "activity_label", "activity_id", "gesture"),
    "recording": ("recording", "recording_id"),
    "device": ("device", "device_id", "device_name"),
    "subject": ("subject", "subject_id", "participant", "participant_id", "user", "user_id", "person"),
    "campaign": ("campaign",),
    "site": ("site",),
}

_UNIT = re.compile(
    "|".join(TIME_UNITS | LONG_UNITS)
    + r"|[mμnk]?(g|t|v|a|m|n|w|hz|pa)|cm|hpa|m?bar|dbm?|deg|degrees|rad|dps|lu?x|bpm|gauss|units?|utc"
    + r"|%|°[cf]?|[\w°]{1,4} ?/ ?(s|sec|h|min)(\^?2|/s)?|(hh|yyyy).*"
)
_BRACKETED_END = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]*)[)\]]\s*", re.DOTALL)


def plain(text: str) -> str:
    """`Acc X` and ` acc-x` are both `acc_x`."""
    return re.sub(r"[\W_]+", "_", _folded(text)).strip("_")


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(_folded(text).strip(" ()[]")))


def split_unit(header: str) -> tuple[str, str]:
    """`Time (s)` is the name `time` and the unit `s`."""
    parts = _BRACKETED_END.fullmatch(header)
    if parts and is_unit(parts[2]):
        return plain(parts[1]), _folded(parts[2]).strip()
    return plain(header), ""


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _plain_pattern(pattern: str) -> str:
    pieces = re.split(r"(\[[^\]]+\]|[*?])", _folded(pattern))
    return "".join(p if index % 2 else re.sub(r"[\W_]+", "_", p) for index, p in enumerate(pieces)).strip("_")


class Header:
    """The column names of one table."""

    def __init__(self, file: str, written: Sequence[str]) -> None:
        self.file = file
        self.written = [text.strip() for text in written]
        split = [split_unit(text) for text in self.written]
        uses = Counter(name for name, _ in split)
        self.units = [unit for _, unit in split]
        self.names = [
            (name if uses[name] == 1 else plain(text)) or f"column_{index + 1}"
            for index, (text, (name, _)) in enumerate(zip(self.written, split, strict=True))
        ]
        self._exact: dict[str, list[int]] = defaultdict(list)
        self._squeezed: dict[str, list[int]] = defaultdict(list)
        for index, name in enumerate(self.names):
            for spelling in {name, plain(self.written[index])} - {""}:
                self._exact[spelling].append(index)
            self._squeezed[name.replace("_", "")].append(index)

    def find(self, name: str) -> int | None:
        key = plain(name)
        found = self._exact.get(key) or self._squeezed.get(key.replace("_", ""), [])
        if len(found) > 1:
            places = listed(f'"{self.written[index]}" (column {index + 1})' for index in found)
            raise InputError(f'{self.file} has several columns named "{name}": {places}. Rename all but one.')
        return found[0] if found else None

    def select(self, request: str, taken: Collection[int] = ()) -> dict[str, int]:
        """The columns of a name or a pattern. A pattern's stand in name order, and never include `taken`."""
        if not re.search(r"[*?]", request) and (index := self.find(request)) is not None:
            exact = plain(request) in self._exact
            return {self.names[index] if exact else plain(request): index}
        pattern = _plain_pattern(request)
        matches = {
            name
            for index, name in enumerate(self.names)
            if index not in taken and fnmatchcase(name, pattern) and (self.written[index] or pattern != "*")
        }
        found = {name: self.find(name) for name in sorted(matches, key=natural_key)}
        return {name: index for name, index in found.items() if index is not None}

    def describe(self) -> str:
        return listed(self.names, most=30)
