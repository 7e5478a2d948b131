"""Lays settings over one another by dotted key: our groups, then the user's files, then the overrides."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

from ..errors import ConfigError
from .schema import KEYS, is_mapping, is_null, no_mapping

SPACE = "search.space"
GROUP, FILE = 0, 1  # the ranks of layers; each further file and override has a higher one than the last
REMOVED: Any = object()  # the value of `~key`
_NEEDED = ("model.name", "features.name", "search.method")


@dataclass(frozen=True)
class Setting:
    raw: Any
    rank: int
    folder: Path  # which its paths are relative to


@dataclass
class Layers:
    settings: dict[str, Setting] = field(default_factory=dict)
    searched_at: dict[str, int] = field(default_factory=dict)

    def apply(self, key: str, raw: Any, rank: int, folder: Path) -> None:
        for name, value in leaves(key, raw):
            owner = mapping_of(name)
            if owner is not None:
                value = self._with_entry(owner, name.removeprefix(f"{owner}."), value)
                if owner == SPACE:
                    self.searched_at[name.removeprefix(f"{SPACE}.")] = rank
            elif name == SPACE and (isinstance(value, Mapping) or is_null(value)):
                value = {} if is_null(value) else dict(_space_entries(value))
                self.searched_at = dict.fromkeys(value, rank)
            elif name == SPACE:  # an interpolation, or a mistake that is refused later
                self.searched_at = {}
            elif self.searched_at.get(name, rank) < rank:  # overriding a searched key pins it
                self.unsearch(name)
            self.settings[owner or name] = Setting(value, rank, folder)

    def remove(self, key: str) -> None:
        """Takes out a key, a section's keys or a mapping's entry, so that the default applies."""
        owner = mapping_of(key)
        names = [name for name in self.settings if f"{name}.".startswith(f"{key}.")]
        entries = self._entries(owner) if owner else {}
        entry = key.removeprefix(f"{owner}.")
        if needed := [name for name in names if name in _NEEDED]:
            raise ConfigError(f"~{key} would leave no {needed[0]}. Choose another instead.")
        if owner == SPACE and entry in entries:
            self.unsearch(entry)
        elif owner and entry in entries:
            del entries[entry]
            self.settings[owner] = replace(self.settings[owner], raw=entries)
        elif key == SPACE:
            self.apply(SPACE, {}, GROUP, Path())
        elif names:
            self.settings = {name: setting for name, setting in self.settings.items() if name not in names}
        else:
            raise ConfigError(f"~{key} has nothing to remove, since {key} is not set.")

    def unsearch(self, key: str) -> None:
        del self.searched_at[key]
        self.settings[SPACE].raw.pop(key)

    def droppable(self, section: str) -> list[tuple[str, int, Callable[[str], object]]]:
        """The section's keys, set or searched, each with its rank and the function that removes it."""
        keys: list[tuple[str, int, Callable[[str], object]]] = []
        keys += [(key, setting.rank, self.settings.pop) for key, setting in self.settings.items()]
        keys += [(key, rank, self.unsearch) for key, rank in self.searched_at.items()]
        return [entry for entry in keys if entry[0].startswith(f"{section}.")]

    def raw(self, key: str) -> Any:
        setting = self.settings.get(key)
        return None if setting is None or is_null(setting.raw) else setting.raw

    def _entries(self, owner: str) -> dict[str, Any]:
        entries = self.raw(owner) or {}
        if not isinstance(entries, Mapping):
            raise no_mapping(owner, entries)
        return dict(entries)

    def _with_entry(self, owner: str, name: str, value: Any) -> dict[str, Any]:
        entries = self._entries(owner)
        if is_mapping(get_args(KEYS[owner])[1]) and not isinstance(value, Mapping) and "." in name:
            name, _, inner = name.rpartition(".")
            value = {**entries.get(name, {}), inner: value}
        return entries | {name: value}


def mapping_of(key: str) -> str | None:
    """The mapping that this key names an entry of. All that follows it is one name, dots included."""
    return next(
        (known for known, kind in KEYS.items() if key.startswith(f"{known}.") and is_mapping(kind)), None
    )


def is_section(key: str) -> bool:
    return not key or any(known.startswith(f"{key}.") for known in KEYS)


def leaves(key: str, raw: Any) -> Iterator[tuple[str, Any]]:
    if not is_section(key):
        yield key, raw
    elif isinstance(raw, Mapping):
        for name, value in raw.items():
            yield from leaves(f"{key}.{name}".lstrip("."), value)
    elif not is_null(raw):
        example = next(known for known in KEYS if known.startswith(f"{key}."))
        raise ConfigError(f"{key} is {raw}, but it is a section. Set its keys, such as {example}.")


def _space_entries(space: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """`model: {hidden: [...]}` is `model.hidden: [...]`."""
    for key, entry in space.items():
        yield from leaves(key, entry) if isinstance(entry, Mapping) else [(key, entry)]
