"""Settles which model and which features are meant, where several layers of a config name one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...trainers import FAMILIES, is_target, listed
from ..errors import ConfigError
from .groups import options
from .layers import FILE, GROUP, SPACE, Layers
from .schema import KEYS, as_list
from .training import targets_in

Idle = dict[str, list[str]]  # a key that the user set -> the chosen models, none of which takes it


def has_own(layers: Layers, section: str) -> bool:
    """Whether the user's own code or command makes the `model` or the `features`."""
    searched = layers.raw(SPACE)["model.name"] if "model.name" in layers.searched_at else None
    named = [layers.raw("model.name"), searched] if section == "model" else []
    given = bool(layers.raw(f"{section}._target_")) or f"{section}._target_" in layers.searched_at
    return given or any(targets_in(named, "model.name")) or (section == "model" and has_command(layers))


def has_command(layers: Layers) -> bool:
    """Beside a `_target_`, `model.command` is an argument like any other."""
    given = bool(layers.raw("model.command")) or "model.command" in layers.searched_at
    return given and not layers.raw("model._target_") and "model._target_" not in layers.searched_at


def _searched(layers: Layers, key: str) -> Any:
    """The key's choices as the search space writes them. None if it is not searched."""
    entry = layers.settings[SPACE].raw[key] if key in layers.searched_at else None
    return entry.get("values") if isinstance(entry, Mapping) else entry


def _built_in(layers: Layers, section: str, name: Any) -> bool:
    return name in options(section) or (section == "features" and name in (layers.raw("features.sets") or {}))


def _refuse_two_models(layers: Layers, section: str, rank: int) -> None:
    """A built-in name beside a `_target_` would be trained in its place, and judged under its name."""
    name = layers.settings[f"{section}.name"]
    if f"{section}.name" in layers.searched_at:
        names = _searched(layers, f"{section}.name")
    else:
        names = name.raw if name.rank == rank else None
    names = as_list(names)
    if all(isinstance(choice, str) and _built_in(layers, section, choice) for choice in names):
        raise ConfigError(
            f"{section}._target_ is set, but so is the built-in {section}.name={listed(names)}. Remove "
            "one, or give your own a name that is not built in."
        )


def drop_other_models(layers: Layers) -> Idle:
    """Choosing a model drops what was set for another. Gives those keys that no later choice excuses."""
    name = layers.settings["model.name"]
    if has_command(layers) and name.rank > GROUP and (is_target(name.raw) or name.raw in options("model")):
        raise ConfigError(f"model.command is set, but so is the model {name.raw}. Keep one.")
    _settle_two_targets(layers)
    for section in ("model", "features"):
        _settle_name_and_target(layers, section)
    return _drop_unusable(layers)


def _settle_two_targets(layers: Layers) -> None:
    """`model.name` may name code too. A later `model._target_` takes its place."""
    name = layers.settings["model.name"]
    target = layers.settings.get("model._target_")
    later = max(target.rank if target and target.raw else -1, layers.searched_at.get("model._target_", -1))
    if is_target(name.raw) and later >= name.rank and name.raw != layers.raw("model._target_"):
        if later == name.rank:
            raise ConfigError(f"model.name={name.raw} names code, and so does model._target_. Keep one.")
        layers.settings["model.name"] = replace(name, raw=next(iter(FAMILIES)), rank=GROUP)


def _settle_name_and_target(layers: Layers, section: str) -> None:
    """Of a built-in name and the user's own code, the later one stays."""
    name = layers.settings[f"{section}.name"]
    target = layers.settings.get(f"{section}._target_")
    if target and name.rank > target.rank and name.raw in options(section):
        for key, rank, drop in layers.droppable(section):
            if (key not in KEYS or key.endswith("._target_")) and rank < name.rank:
                drop(key)
        return
    if target and layers.raw(f"{section}._target_"):
        _refuse_two_models(layers, section, target.rank)
    names_a_built_in = name.rank == GROUP or _built_in(layers, section, name.raw)
    if has_own(layers, section) and names_a_built_in and f"{section}.name" not in layers.searched_at:
        del layers.settings[f"{section}.name"]


def _drop_unusable(layers: Layers) -> Idle:
    """Drops the keys of the built-in models that none of the chosen ones takes."""
    name = layers.settings.get("model.name")
    is_own = has_own(layers, "model")
    searched = _searched(layers, "model.name")
    chosen = searched if isinstance(searched, list) else [searched or (name and name.raw)]
    names = list(map(str, chosen))
    if not is_own and not set(names) <= set(FAMILIES):
        return {}  # the unknown name is the error to show
    usable = {f"model.{key}" for family in names for key in FAMILIES.get(family, ())}
    idle: Idle = {}
    for key, rank, drop in layers.droppable("model"):
        if key not in KEYS or key in ("model.name", "model._target_"):
            continue
        unusable = not is_own and key not in usable
        if (is_own and rank == GROUP) or unusable:
            drop(key)
        if unusable and not (name and rank < max(name.rank, FILE)):
            idle[key] = names
    return idle
