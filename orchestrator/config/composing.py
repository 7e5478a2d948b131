"""Composes a config. Hydra chooses and merges the packaged groups; the user's values are laid over them
by the schema's types, because Hydra's own grammar and YAML would misread many of them."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import pandas as pd

from ... import conf
from ...trainers import FAMILIES, is_target, listed
from ..errors import ConfigError
from .config import StudyConfig
from .layers import FILE, GROUP, SPACE, Layers, is_section, leaves, mapping_of
from .schema import KEYS, PART_KEYS, convert, is_mapping, required, unknown_key
from .space import parse_space
from .text import parse_collection, read_file, unquoted
from .training import targets_in

# The key in each group whose value also selects the group's file.
_NAMES = {
    "model.name": "model",
    "features.name": "features",
    "cluster.name": "cluster",
    "search.method": "search",
}
_TRAINED = ("data.rate", "data.max_gap", "data.min_length")


CONF = Path(conf.__file__).parent


ConfigSource = str | PathLike[str] | Mapping[str, Any] | None

Given = tuple[str, Any, int, Path]  # key, raw value, rank, folder


def compose(
    config: ConfigSource = None, overrides: Sequence[str] = (), defaults: Mapping[str, Any] | None = None
) -> StudyConfig:
    """`config` is a YAML file or the same as a mapping; each override is `key=value` or `group=option`.

    `defaults` are a command's own, for keys that nothing else sets.
    """
    here = folder = Path.cwd()
    tree, stem = config or {}, None
    if not isinstance(tree, Mapping):
        path = here / Path(tree).expanduser()
        tree, folder, stem = read_file(path), path.parent, path.stem
    given: list[Given] = [(str(key), raw, FILE, folder) for key, raw in tree.items()]
    given += [(*_split(text), FILE + 1 + n, here) for n, text in enumerate(overrides)]
    choices, given = _chosen_groups(given)

    layers = Layers()
    layers.apply("", defaults or {}, GROUP, here)
    layers.apply("", deepcopy(_hydra(*choices.items())), GROUP, here)
    for key, raw, rank, base in given:
        layers.apply(key, raw, rank, base)
    _drop_other_models(layers)
    code = next((layers.settings[key].folder for key in _target_keys(layers)), folder)
    others = [one.folder for key, one in layers.settings.items() if any(targets_in({key: one.raw}))]
    return StudyConfig.of(_typed(layers), [code, folder, *others], stem or choices.get("example"))


def options(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml")) if group.isidentifier() else []


def _split(override: str) -> tuple[str, Any]:
    key, equals, text = override.partition("=")
    key = key.strip().lstrip("+")
    if not equals or not key:
        raise ConfigError(f'"{override}" is no setting. Write key=value; a config file comes first.')
    owner = mapping_of(key)
    kind = required(get_args(KEYS[owner])[1] if owner else KEYS.get(key, Any))
    textual = kind in (str, Path) or get_origin(kind) is Literal
    return key, unquoted(text) if textual else parse_collection(key, text)


def _chosen_groups(given: list[Given]) -> tuple[dict[str, str], list[Given]]:
    """A group that is chosen at some rank also sets its name there, and so wins over a file and pins."""
    choices, rest = {}, []
    for key, raw, rank, folder in given:
        if options(key) and isinstance(raw, str) and raw:
            if raw not in options(key):
                hint = " For recordings, write data.path=." if key == "data" else ""
                raise ConfigError(f'{key} is "{raw}", but must be one of {listed(options(key), 20)}.{hint}')
            choices[key] = str(raw)
            if key != "example":
                group = read_file(CONF / key / f"{raw}.yaml")
                chosen = {name: value for name, value in group.items() if key != "model" or name == "name"}
                rest.append((key, chosen, rank, folder))
            continue
        rest.append((key, raw, rank, folder))
        for name, value in leaves(key, raw):
            if name in _NAMES and value in options(_NAMES[name]):
                choices[_NAMES[name]] = str(value)
    return choices, rest


@cache
def _hydra(*choices: tuple[str, str]) -> Any:
    """The packaged groups never change, and Hydra takes a tenth of a second to merge them."""
    import hydra
    from hydra.core.global_hydra import GlobalHydra
    from omegaconf import OmegaConf

    theirs = GlobalHydra.instance().hydra  # the caller may be a Hydra application itself
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONF), version_base=None):
            composed = hydra.compose("config", [f"{group}={option}" for group, option in choices])
    finally:
        GlobalHydra.instance().hydra = theirs
    return OmegaConf.to_container(composed, resolve=True)


def _target_keys(layers: Layers) -> Iterator[str]:
    for key in ("model._target_", "features._target_", "data._target_"):
        if layers.raw(key) or key in layers.searched_at:
            yield key if layers.raw(key) else SPACE


def _has_own(layers: Layers, section: str) -> bool:
    searched = layers.raw(SPACE)["model.name"] if "model.name" in layers.searched_at else None
    named = [layers.raw("model.name"), searched] if section == "model" else []
    given = bool(layers.raw(f"{section}._target_")) or f"{section}._target_" in layers.searched_at
    return given or any(targets_in(named, "model.name"))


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


def _drop_other_models(layers: Layers) -> None:
    """Choosing a model drops what earlier layers set for another. A key without effect is refused."""
    name, target = layers.settings["model.name"], layers.settings.get("model._target_")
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
            _has_own(layers, section)
            and (name.rank == GROUP or _built_in(layers, section, name.raw))
            and f"{section}.name" not in layers.searched_at
        ):
            del layers.settings[f"{section}.name"]
    name, own = layers.settings.get("model.name"), _has_own(layers, "model")
    searched = layers.settings[SPACE].raw.get("model.name") if "model.name" in layers.searched_at else None
    searched = searched.get("values") if isinstance(searched, Mapping) else searched
    names = [
        str(item) for item in (searched if isinstance(searched, list) else [searched or (name and name.raw)])
    ]
    if not own and not set(names) <= set(FAMILIES):
        return  # the unknown name is the error to show
    usable = {f"model.{key}" for family in names for key in ("name", "_target_", *FAMILIES.get(family, ()))}
    for key, rank, drop in layers.droppable("model"):
        if key not in KEYS or key in ("model.name", "model._target_"):
            continue
        unusable = not own and key not in usable
        if (own and rank == GROUP) or (unusable and name and rank < max(name.rank, FILE)):
            drop(key)
        elif unusable:
            raise ConfigError(f"{key} has no effect on model.name={listed(names)}. Remove it.")


def _typed(layers: Layers) -> dict[str, Any]:
    def kind_of(key: str, prefix: str = "") -> Any:
        section, _, name = key.partition(".")
        if section in ("model", "features") and _has_own(layers, section) and name.isidentifier():
            return (
                KEYS[key] if name in ("name", "_target_") or (section == "features" and key in KEYS) else Any
            )
        if key.startswith(tuple(f"{part}." for part in PART_KEYS)):
            return Any
        if key not in KEYS or is_section(key):
            raise unknown_key(key, prefix)
        return KEYS[key]

    settings = dict(layers.settings)
    space = settings.pop(SPACE).raw or {}
    if not isinstance(space, Mapping):
        raise ConfigError(f"{SPACE} must map keys to their choices, such as {{model.hidden: [16, 32]}}.")
    values = {key: convert(key, kind_of(key), one.raw, one.folder) for key, one in settings.items()}
    path, builtin = settings.get("data.path"), settings.get("data.builtin")
    if path and builtin and values["data.path"] and path.rank > builtin.rank:
        values["data.builtin"] = None  # the user's own recordings, under an example's settings
    return values | {SPACE: parse_space(space, lambda key: kind_of(key, f"{SPACE}."))}


def typed_overrides(values: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """For a stored study: only how files are read, and where the work runs, can still be changed."""
    layers, here = Layers(), Path.cwd()
    for key, value in values.items():
        if is_mapping(KEYS[key]):
            layers.apply(key, value, FILE, here)
    for override in overrides:
        key, raw = _split(override)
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
    if "data._target_" in layers.settings:  # whoever names it here, trusts it as it is now
        values = {**values, "data._source_": None}
    return {**values, **{key: convert(key, KEYS[key], one.raw, here) for key, one in layers.settings.items()}}


def for_other_data(
    stored: dict[str, Any], path: Path, overrides: Sequence[str], code: Path | None, **changes: Any
) -> StudyConfig:
    """Reads `path` as the study read its own recordings, but for the overrides."""
    fresh = {
        "data.path": path.absolute(),
        "data.builtin": None,
        "data.manifest": None,
        "data.intervals": None,
    }
    fresh["data.channels"] = ()  # the trained ones, by name: a pattern might match others here
    base = StudyConfig.restore(stored, fresh | changes, code)
    return StudyConfig.of(typed_overrides(base.values, overrides), base.code.folders)


def as_trained(stored: Mapping[str, Any], data: Path | pd.DataFrame | None, code: Path | None) -> StudyConfig:
    """`data` and `code` say where the recordings and the user's source are, if they moved."""
    moved = {"data.path": data.absolute(), "data.builtin": None} if isinstance(data, Path) else {}
    # The fingerprint vouches for these recordings, so nothing in them is refused anew.
    trusted = {} if stored.get("data.bad_rows") == "skip" else {"data.trust": ("*",)}
    config = StudyConfig.restore(stored, moved | trusted, code)
    path = config.data.path
    gone = path is None or not (set("*?[{") & set(str(path)) or path.exists())
    if gone and data is None and not config.builtin and not config.data.manifest:
        raise ConfigError(
            f"The run's recordings are not at {path or 'any recorded path'}. Give them with --data."
        )
    return config
