"""Settles which model and which features are meant, where several layers of a config name one."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...trainers import FAMILIES, is_target, listed
from ..errors import ConfigError
from .groups import options
from .layers import FILE, GROUP, SPACE, Layers
from .schema import KEYS
from .training import targets_in

Idle = dict[str, list[str]]  # a key that the user set -> the chosen models, none of which takes it


def has_own(layers: Layers, section: str) -> bool:
    searched = layers.raw(SPACE)["model.name"] if "model.name" in layers.searched_at else None
    named = [layers.raw("model.name"), searched] if section == "model" else []
    given = bool(layers.raw(f"{section}._target_")) or f"{section}._target_" in layers.searched_at
    return given or any(targets_in(named, "model.name")) or (section == "model" and has_command(layers))


def has_command(layers: Layers) -> bool:
    """Beside a `_target_`, `model.command` is an argument like any other."""
    given = bool(layers.raw("model.command")) or "model.command" in layers.searched_at
    return given and not layers.raw("model._target_") and "model._target_" not in layers.searched_at


def _built_in(layers: Layers, section: str, name: Any) -> bool:
    return name in options(section) or (section == "features" and name in (layers.raw("features.sets") or {}))


def _refuse_two_models(layers: Layers, section: str, rank: int) -> None:
    """A built-in name beside a `_target_` would be trained in its place, and judged under its name."""
    name = layers.settings[f"{section}.name"]
    if f"{section}.name" in layers.searched_at:
        searched = layers.settings[SPACE].raw[f"{section}.name"]
        names = searched.get("values") if isinstance(searched, Mapping) else searched
    else:
        names = name.raw if name.rank == rank else None
    names = names if isinstance(names, list | tuple) else [names]
    if all(isinstance(one, str) and _built_in(layers, section, one) for one in names):
        raise ConfigError(
            f"{section}._target_ is set, but so is the built-in {section}.name={listed(names)}. Remove "
            "one, or "
            "give your own a name that is not built in."
        )


def drop_other_models(layers: Layers) -> Idle:
    """Choosing a model drops what was set for another. Gives those keys that no later choice excuses."""
    name, target = layers.settings["model.name"], layers.settings.get("model._target_")
    if has_command(layers) and name.rank > GROUP and (is_target(name.raw) or name.raw in options("model")):
        raise ConfigError(f"model.command is set, but so is the model {name.raw}. Keep one.")
    later = max(target.rank if target and target.raw else -1, layers.searched_at.get("model._target_", -1))
    if is_target(name.raw) and later >= name.rank and name.raw != layers.raw("model._target_"):
        if later == name.rank:
            raise ConfigError(f"model.name={name.raw} names code, and so does model._target_. Keep one.")
        layers.settings["model.name"] = replace(name, raw=next(iter(FAMILIES)), rank=GROUP)
    for section in ("model", "features"):
        name, target = layers.settings[f"{section}.name"], layers.settings.get(f"{section}._target_")
        built_in_chosen_later = target and name.rank > target.rank and name.raw in options(section)
        if layers.raw(f"{section}._target_") and target and not built_in_chosen_later:
            _refuse_two_models(layers, section, target.rank)
        if built_in_chosen_later:
            for key, rank, drop in layers.droppable(section):
                if (key not in KEYS or key.endswith("._target_")) and rank < name.rank:
                    drop(key)
        elif (
            has_own(layers, section)
            and (name.rank == GROUP or _built_in(layers, section, name.raw))
            and f"{section}.name" not in layers.searched_at
        ):
            del layers.settings[f"{section}.name"]
    name, own = layers.settings.get("model.name"), has_own(layers, "model")
    searched = layers.settings[SPACE].raw.get("model.name") if "model.name" in layers.searched_at else None
    searched = searched.get("values") if isinstance(searched, Mapping) else searched
    names = [
        str(item) for item in (searched if isinstance(searched, list) else [searched or (name and name.raw)])
    ]
    if not own and not set(names) <= set(FAMILIES):
        return {}  # the unknown name is the error to show
    usable = {f"model.{key}" for family in names for key in ("name", "_target_", *FAMILIES.get(family, ()))}
    idle: Idle = {}
    for key, rank, drop in layers.droppable("model"):
        if key not in KEYS or key in ("model.name", "model._target_"):
            continue
        unusable = not own and key not in usable
        if (own and rank == GROUP) or unusable:
            drop(key)
        if unusable and not (name and rank < max(name.rank, FILE)):
            idle[key] = names
    return idle
