"""Config groups, ours and the user's. Hydra works out the defaults lists: which files, in which order and
under which key. The files are read as text, since Hydra's YAML would turn `007` into 7."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from ... import conf
from ..errors import ConfigError
from .private_hydra import Heading, defaults_list
from .schema import KEYS, is_null
from .text import read_file

CONF = Path(conf.__file__).parent
DEFAULTS = "defaults"
_ROOT, _PRIMARY = "_root_", "your config"


@dataclass(frozen=True)
class File:
    """One config file, without its defaults list. `package` is the key under which its values stand."""

    tree: Mapping[str, Any]
    folder: Path
    package: str = ""
    group: str = ""
    option: str = ""

    @property
    def packaged(self) -> bool:
        """Whether it comes with trueshift."""
        return self.folder == CONF / self.group


def options(group: str, folders: Sequence[Path] = (CONF,)) -> list[str]:
    """The names of the group's files in these folders. `group@package` has those of `group`."""
    group = group.partition("@")[0]
    if group in KEYS or not re.fullmatch(r"[\w-]+(/[\w-]+)*", group):
        return []
    return sorted({path.stem for folder in folders for path in (folder / group).glob("*.yaml")})


def packaged_groups() -> list[str]:
    """The names of the groups that come with trueshift."""
    return sorted(path.name for path in CONF.iterdir() if options(path.name))


@cache
def packaged_files(*choices: tuple[str, str]) -> list[File]:
    """What the packaged config composes with these options, each given with its group."""
    return _listed("config", {}, dict(choices), ())


def users_files(primary: File, choices: Mapping[str, str | None], folders: Sequence[Path]) -> list[File]:
    """What the user's config composes. A choice of None takes a group out.

    A packaged option among them is only a choice: `packaged_files` says what it brings.
    """
    named = _named_groups(_defaults(primary.tree))
    # Each of our groups has a place in the list, so that `override model: gru` finds one.
    root = [*({group: None} for group in packaged_groups() if group not in named), _PRIMARY]
    made = {_ROOT: File({DEFAULTS: root}, primary.folder), _PRIMARY: primary}
    return _listed(_ROOT, made, choices, folders)


def _named_groups(defaults: list[Any]) -> set[str]:
    """The groups that a defaults list brings in, as opposed to overriding them."""
    entries = [key.split() for entry in defaults if isinstance(entry, dict) for key in entry]
    return {words[-1].lstrip("/") for words in entries if words and words[0] != "override"}


def _listed(
    root: str, made: Mapping[str, File], choices: Mapping[str, str | None], folders: Sequence[Path]
) -> list[File]:
    """The files that `root` composes, in their order. Those that are `made` stand in no folder."""
    from hydra.errors import HydraException
    from omegaconf.errors import OmegaConfBaseException

    files = dict(made)
    places = (*folders, CONF)

    @cache
    def heading_of(config_path: str) -> Heading | None:
        if config_path in made:
            return Heading(_defaults(made[config_path].tree), None)
        paths = (folder / f"{config_path.removesuffix('.yaml')}.yaml" for folder in places)
        path = next(filter(Path.is_file, paths), None)
        if path is None:
            return None
        file = File(read_file(path), path.parent, group=config_path.rpartition("/")[0], option=path.stem)
        files[config_path] = file
        only_a_choice = bool(made) and file.packaged
        return Heading([] if only_a_choice else _defaults(file.tree), _declared_package(path))

    try:
        known = defaults_list(root, [], places, heading_of, skip_missing=True).groups if made else choices
        overrides = [_override(group, option, group in known) for group, option in choices.items()]
        composed = defaults_list(root, overrides, places, heading_of)
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = str(error).partition("Config search path")[0].replace(f"'{_ROOT}'", f"'{_PRIMARY}'")
        raise ConfigError(f"The defaults list cannot be composed. {' '.join(cause.split())}") from error
    return [_placed(files[config_path], package) for config_path, package in composed.files]


def _override(group: str, option: str | None, is_listed: bool) -> str:
    """The choice in Hydra's grammar."""
    if option is None:
        return f"~{group}"
    return f"{group}='{option}'" if is_listed else f"+{group}='{option}'"


def _declared_package(path: Path) -> str | None:
    header = re.match(rb"\W*(?:#.*\s*)*?#\s*@package +(\S+)", path.read_bytes()[:512])
    return header[1].decode(errors="replace") if header else None


def _placed(file: File, package: str) -> File:
    values = {key: raw for key, raw in file.tree.items() if key != DEFAULTS}
    return replace(file, tree=values, package=package)


def _defaults(tree: Mapping[str, Any]) -> list[Any]:
    defaults = _plain(tree.get(DEFAULTS)) or []
    if not isinstance(defaults, list):
        raise ConfigError("defaults must be a list, with entries such as `- model: gru`.")
    return defaults


def _plain(raw: Any) -> Any:
    if isinstance(raw, Mapping):
        return {str(key): _plain(value) for key, value in raw.items()}
    if isinstance(raw, list | tuple):
        return [_plain(item) for item in raw]
    return None if is_null(raw) else str(raw)
