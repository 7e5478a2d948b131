"""The config of a stored study, with the few things that may still change. Nothing is interpolated."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from ...trainers.data import names_a_table
from ..errors import ConfigError
from .composing import split_override
from .config import StudyConfig
from .layers import FILE, REMOVED, Layers
from .schema import KEYS, convert, is_mapping, unknown_key
from .trust import StoredCode

_GroupMap = Mapping[str, Mapping[str, str]]
_LOADER = "data._target_"
_TRAINED = ("data.rate", "data.max_gap", "data.min_length")


def typed_overrides(values: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """For a stored study: only how files are read, and where the work runs, can still be changed."""
    layers = Layers()
    here = Path.cwd()
    for key, value in values.items():
        if is_mapping(KEYS[key]):
            layers.apply(key, value, FILE, here)
    for override in overrides:
        key, raw = split_override(override)
        if raw is REMOVED:
            raise ConfigError(f"~{key} cannot be applied to a stored study. Set {key} to a value or to null.")
        if key == "cluster" and isinstance(raw, str):
            key = "cluster.name"
        if (
            not key.startswith(("data.", "cluster.", "protocol.campaign_order", "protocol.accept"))
            or key in _TRAINED
        ):
            raise ConfigError(f"{key} cannot be changed for trained models; data.* and cluster.* keys can.")
        layers.apply(key, raw, FILE + 1, here)
    if strangers := [key for key in layers.settings if key not in KEYS]:
        raise unknown_key(strangers[0])
    if _LOADER in layers.settings:  # whoever names it here, trusts it as it is now
        values = {**values, "data._source_": None}
    changed = {key: convert(key, KEYS[key], setting.raw, here) for key, setting in layers.settings.items()}
    return {**values, **changed}


def for_other_data(
    stored: dict[str, Any], path: Path, overrides: Sequence[str], code: Path | None, **changes: Any
) -> StudyConfig:
    """Reads `path` as the study read its own recordings, but for the overrides."""
    if stored.get("data.examples"):
        raise ConfigError("This study ran a command, which leaves no model that could answer other data.")
    fresh = {
        "data.path": path.absolute(),
        "data.builtin": None,
        "data.manifest": None,
        "data.intervals": None,
        "data.channels": (),  # the trained ones, by name: a pattern might match others here
    }
    if names_a_table(str(stored.get("data.events"))):
        fresh["data.events"] = None
    base = StudyConfig.restore(stored, fresh | changes, code)
    values = typed_overrides(base.values, overrides)
    finder = base.code
    overridden = tuple(split_override(text)[0] for text in overrides)
    if isinstance(finder, StoredCode) and _LOADER in overridden:
        finder = replace(finder, named=(values[_LOADER],))
    config = StudyConfig.of(values, ())
    group_map = _with_earlier_names(config.data.group_map, base.data.group_map)
    return replace(config, data=replace(config.data, group_map=group_map), code=finder, overridden=overridden)


def _with_earlier_names(given: _GroupMap, stored: _GroupMap) -> _GroupMap:
    """A new data.group_map adds to the study's, or someone who was trained on would pass for a newcomer."""
    joined = dict(given)
    for role, earlier in stored.items():
        names = dict(earlier)
        for old, new in given.get(role, {}).items():
            names[old] = new if old in earlier else earlier.get(new, new)
        joined[role] = names
    return joined


def as_trained(stored: Mapping[str, Any], data: Path | pd.DataFrame | None, code: Path | None) -> StudyConfig:
    """`data` and `code` say where the recordings and the user's source are, if they moved."""
    key = "data.examples" if stored.get("data.examples") else "data.path"
    moved = {key: data.absolute(), "data.builtin": None} if isinstance(data, Path) else {}
    # The fingerprint vouches for these recordings, so nothing in them is refused anew.
    trusted = {} if stored.get("data.bad_rows") == "skip" else {"data.trust": ("*",)}
    config = StudyConfig.restore(stored, moved | trusted, code)
    path = config.data.path or config.data.examples
    gone = path is None or not (set("*?[{") & set(str(path)) or path.exists())
    if gone and data is None and not config.builtin and not config.data.manifest:
        raise ConfigError(
            f"The run's recordings are not at {path or 'any recorded path'}. Give them with --data."
        )
    return config
