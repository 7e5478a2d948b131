"""Composes a config: our groups, the user's files, and the overrides. All are laid over one another as
text, interpolated, and then typed by the schema."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, OmegaConfBaseException

from ...trainers import listed
from ...trainers.data import DataSpec
from ..errors import ConfigError
from .choices import Idle, drop_other_models, has_command, has_own
from .command import check_command
from .config import StudyConfig
from .environment import mark_secrets, watching_environment
from .groups import CONF, DEFAULTS, File, options, packaged_files, users_files
from .interpolation import escaped, interpolate, referring, variables
from .layers import FILE, GROUP, REMOVED, SPACE, Layers, is_section, leaves, mapping_of
from .schema import KEYS, PART_KEYS, build, convert, required, unknown_key
from .space import parse_space
from .sweeps import as_one_study, sweep
from .text import parse_collection, read_file, unquoted
from .training import targets_in

# The key in each group whose value also selects the group's file.
_NAMES = {
    "model.name": "model",
    "features.name": "features",
    "cluster.name": "cluster",
    "search.method": "search",
}


ConfigSource = str | PathLike[str] | Mapping[str, Any] | DictConfig | None

Given = tuple[str, Any, int, Path]  # key, raw value, rank, folder


def compose(
    config: ConfigSource = None,
    overrides: Sequence[str] = (),
    defaults: Mapping[str, Any] | None = None,
    config_dirs: Sequence[Path] = (),
    multirun: bool = False,
) -> StudyConfig:
    """`config` is a YAML file or the same as a mapping. An override is `key=value`, `group=option` or `~key`.

    `defaults` are a command's own, for keys that nothing else sets. `config_dirs` hold further groups.
    With `multirun`, the overrides may sweep, and the jobs become one grid.
    """
    with watching_environment() as inherited:
        primary = _primary(config)
    folders = [Path.cwd() / folder.expanduser() for folder in config_dirs]
    if strangers := [folder for folder in folders if not folder.is_dir()]:
        raise ConfigError(f"--config-dir is {strangers[0]}, which is no folder.")
    if primary.option or DEFAULTS in primary.tree:
        folders.insert(0, primary.folder)
    jobs = sweep(overrides, [*folders, CONF]) if multirun else [overrides]
    configs, idle = zip(
        *(_job(primary, job, defaults or {}, folders, inherited) for job in jobs), strict=True
    )
    if keys := [key for key in idle[0] if all(key in of_job for of_job in idle)]:
        names = dict.fromkeys(name for of_job in idle for name in of_job[keys[0]])
        raise ConfigError(f"{keys[0]} has no effect on model.name={listed(names)}. Remove it.")
    return as_one_study(configs)


def _primary(config: ConfigSource) -> File:
    if isinstance(config, DictConfig):
        part = _has_parent(config)  # it may refer to the rest of the caller's config
        try:
            tree: Any = OmegaConf.to_container(config, resolve=part, enum_to_str=True)
        except OmegaConfBaseException as error:
            raise ConfigError(f"The config cannot be interpolated: {error}") from error
        return File(escaped(tree) if part else tree, Path.cwd())
    if config is None or isinstance(config, Mapping):
        return File(config or {}, Path.cwd())
    path = Path.cwd() / Path(config).expanduser()
    return File(read_file(path), path.parent, option=path.stem)


def _has_parent(config: DictConfig) -> bool:
    try:
        OmegaConf.select(config, "..")
    except ConfigKeyError:
        return False
    return True


def _job(
    primary: File,
    overrides: Sequence[str],
    defaults: Mapping[str, Any],
    folders: Sequence[Path],
    inherited: Mapping[str, str],
) -> tuple[StudyConfig, Idle]:
    """`inherited` are the environment variables that went into a `DictConfig` as it was resolved."""
    given, files = _given(primary, [split_override(text) for text in overrides], folders)
    choices, given = _chosen_groups(given)
    layers = _laid(defaults, choices, given)
    if indirect := [key for key in _NAMES if any(referring(layers.raw(key)))]:
        _expand(layers, indirect)
        choices |= {
            _NAMES[key]: layers.raw(key) for key in indirect if layers.raw(key) in options(_NAMES[key])
        }
        layers = _laid(defaults, choices, given)
    written = {key: setting.raw for key, setting in layers.settings.items() if any(referring(setting.raw))}
    _expand(layers, [*_NAMES, "model._target_", "features._target_"])
    idle = drop_other_models(layers)
    _choose_searcher(layers)
    named = variables(raw for _, raw, _, _ in given)
    users_keys = {key: setting.raw for key, setting in layers.settings.items() if key.split(".")[0] in named}
    _expand(layers, [key for key in written if key not in users_keys])
    layers.settings = {key: setting for key, setting in layers.settings.items() if key not in users_keys}
    mark_secrets(layers, list(layers.settings), inherited)
    if missing := [
        key for key, setting in layers.settings.items() if type(setting.raw) is str and setting.raw == "???"
    ]:
        raise ConfigError(f"{missing[0]} is ???, which means that it must be given. Add {missing[0]}=….")
    code = next((layers.settings[key].folder for key in _target_keys(layers)), primary.folder)
    others = [
        setting.folder for key, setting in layers.settings.items() if any(targets_in({key: setting.raw}))
    ]
    if files > 1:
        others.append(Path.cwd())  # where a Hydra application has its code
    values = _with_background(_typed(layers))
    config = StudyConfig.of(values, [code, primary.folder, *others], primary.option or choices.get("example"))
    check_command(config, layers)
    written = {key: raw for key, raw in written.items() if key in config.values}
    return replace(config, written=written | users_keys), idle


def _with_background(values: dict[str, Any]) -> dict[str, Any]:
    """The stretches without a label are long and easy to find, so they are no activity records."""
    background = build(DataSpec, "data", values).background_class
    if background is None or values.get("protocol.measure") != "segment_f1":
        return values
    return {"protocol.background": background, **values}


def _expand(layers: Layers, keys: Sequence[str]) -> None:
    keys = [key for key in keys if any(referring(layers.raw(key)))]
    with watching_environment() as read:
        interpolate(layers, keys)
    mark_secrets(layers, keys, read)


def _given(primary: File, typed: list[tuple[str, Any]], folders: Sequence[Path]) -> tuple[list[Given], int]:
    """All that the user set, in rising rank, and the number of files that it came from."""
    chosen: dict[str, str | None] = {}
    for key, raw in (*((str(key), raw) for key, raw in primary.tree.items()), *typed):
        known = options(key, [*folders, CONF])
        if known and raw is REMOVED and (DEFAULTS in primary.tree or not options(key)):
            chosen[key] = None
        elif known and isinstance(raw, str) and raw:
            chosen[key] = _option(key, raw, known)
        elif known and isinstance(raw, list):
            raise ConfigError(f"{key} has several options. To try each, add --multirun.")
    users_groups = {
        key for key, option in chosen.items() if option is None or option in options(key, folders)
    }
    users_groups |= {key for key in chosen if not options(key) or "@" in key}
    files = users_files(primary, chosen, folders) if users_groups or DEFAULTS in primary.tree else [primary]
    # A group that is chosen in an override wins over the other files.
    files.sort(key=lambda file: file.group in users_groups and file.group in dict(typed))

    def stands(key: str, raw: Any) -> bool:
        return key not in users_groups or not (raw is REMOVED or isinstance(raw, str))

    given: list[Given] = []
    for rank, file in enumerate(files, FILE):
        if file.packaged and file.package in (file.group, "") and file.group:
            given.append((file.group, file.option, rank, file.folder))
        elif not file.packaged or file.group:
            items = ((f"{file.package}.{key}".lstrip("."), raw) for key, raw in file.tree.items())
            given += [(key, raw, rank, file.folder) for key, raw in items if stands(key, raw)]
    for rank, (key, raw) in enumerate(typed, FILE + len(files)):
        if stands(key, raw):
            given.append((key, raw, rank, Path.cwd()))
    return given, len(files)


def _option(group: str, name: str, known: list[str]) -> str:
    if name not in known:
        hint = " For recordings, write data.path=." if group == "data" else ""
        raise ConfigError(f'{group} is "{name}", but must be one of {listed(known, 20)}.{hint}')
    return str(name)


def _laid(defaults: Mapping[str, Any], choices: Mapping[str, str], given: list[Given]) -> Layers:
    layers = Layers()
    here = Path.cwd()
    layers.apply("", defaults, GROUP, here)
    for file in packaged_files(*choices.items()):
        layers.apply(file.package, file.tree, GROUP, here)
    for key, raw, rank, folder in given:
        if raw is REMOVED:
            layers.remove(key)
        else:
            layers.apply(key, raw, rank, folder)
    return layers


def split_override(override: str) -> tuple[str, Any]:
    """The key and the value of `key=value`."""
    key, equals, text = override.partition("=")
    key = key.strip().lstrip("+")
    if key.startswith("~") and key[1:]:
        return key[1:], REMOVED
    if not equals or not key:
        raise ConfigError(f'"{override}" is no setting. Write key=value; a config file comes first.')
    owner = mapping_of(key)
    kind = required(get_args(KEYS[owner])[1] if owner else KEYS.get(key, Any))
    textual = kind in (str, Path) or get_origin(kind) is Literal
    return key, unquoted(text) if textual else parse_collection(key, text)


def _chosen_groups(given: list[Given]) -> tuple[dict[str, str], list[Given]]:
    """A group that is chosen at some rank also sets its name there, and so wins over a file and pins."""
    choices = {}
    rest = []
    for key, raw, rank, folder in given:
        if options(key) and isinstance(raw, str) and raw:
            choices[key] = _option(key, raw, options(key))
            if key != "example":
                group = read_file(CONF / key / f"{raw}.yaml")
                chosen = {name: value for name, value in group.items() if key != "model" or name == "name"}
                rest.append((key, chosen, rank, folder))
            continue
        rest.append((key, raw, rank, folder))
        for name, value in () if raw is REMOVED else leaves(key, raw):
            if name in _NAMES and value in options(_NAMES[name]):
                choices[_NAMES[name]] = str(value)
    return choices, rest


def _target_keys(layers: Layers) -> Iterator[str]:
    for key in ("model._target_", "model.command", "features._target_", "data._target_"):
        if layers.raw(key) or key in layers.searched_at:
            yield key if layers.raw(key) else SPACE


def _choose_searcher(layers: Layers) -> None:
    """Of `search.searcher` and `search.method`, the later wins."""
    searcher = layers.settings.get("search.searcher")
    method = layers.settings["search.method"]
    if searcher and method.rank > searcher.rank and method.raw != "searcher":
        del layers.settings["search.searcher"]
    elif layers.raw("search.searcher"):
        layers.settings["search.method"] = replace(method, raw="searcher")


def _typed(layers: Layers) -> dict[str, Any]:
    def kind_of(key: str, prefix: str = "") -> Any:
        section, _, name = key.partition(".")
        if key == "model.command" and has_command(layers):
            return KEYS[key]
        if section in ("model", "features") and has_own(layers, section) and name.isidentifier():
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
    values = {
        key: convert(key, kind_of(key), setting.raw, setting.folder) for key, setting in settings.items()
    }
    path = settings.get("data.path")
    builtin = settings.get("data.builtin")
    if path and builtin and values["data.path"] and path.rank > builtin.rank:
        values["data.builtin"] = None  # the user's own recordings, under an example's settings
    return values | {SPACE: parse_space(space, lambda key: kind_of(key, f"{SPACE}."))}
