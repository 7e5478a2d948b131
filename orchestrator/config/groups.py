"""Config groups, ours and the user's. Hydra works out the defaults lists: which files, in which order and
under which key. The files are read as text, since Hydra's YAML would turn `007` into 7."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ... import conf
from ..errors import ConfigError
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
    own = _defaults(primary.tree)
    named = {key.split()[-1].lstrip("/") for one in own if isinstance(one, dict) for key in one if key.strip()
             if key.split()[0] != "override"}  # fmt: skip
    # Each of our groups has a place in the list, so that `override model: gru` finds one.
    root = [*({group: None} for group in packaged_groups() if group not in named), _PRIMARY]
    made = {_ROOT: File({DEFAULTS: root}, primary.folder), _PRIMARY: primary}
    return _listed(_ROOT, made, choices, folders)


def _listed(
    root: str, made: Mapping[str, File], choices: Mapping[str, str | None], folders: Sequence[Path]
) -> list[File]:
    from hydra._internal.config_repository import ConfigRepository
    from hydra._internal.core_plugins.file_config_source import FileConfigSource
    from hydra._internal.defaults_list import create_defaults_list
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException
    from hydra.plugins.config_source import ConfigResult
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    files, places = dict(made), (*folders, CONF)

    class Repository(ConfigRepository):
        def __init__(self) -> None:
            self.sources = [FileConfigSource("trueshift", str(folder)) for folder in places]

        def config_exists(self, config_path: str) -> bool:
            return config_path in made or super().config_exists(config_path)

        def load_config(self, config_path: str) -> ConfigResult | None:
            package = None
            if config_path not in made:
                paths = (folder / f"{config_path.removesuffix('.yaml')}.yaml" for folder in places)
                if (path := next(filter(Path.is_file, paths), None)) is None:
                    return None
                group = config_path.rpartition("/")[0]
                files[config_path] = File(read_file(path), path.parent, "", group, path.stem)
                header = re.match(rb"\W*(?:#.*\s*)*?#\s*@package +(\S+)", path.read_bytes()[:512])
                package = header and header[1].decode(errors="replace")
            file = files[config_path]
            defaults = OmegaConf.create([] if made and file.packaged else _defaults(file.tree))
            result = ConfigResult("trueshift", str(file.folder), OmegaConf.create(), {"package": package})
            result.defaults_list = self._create_defaults_list(config_path, defaults)
            return result

    def listing(words: list[str], skip_missing: bool) -> Any:
        overrides = OverridesParser.create().parse_overrides(words)
        return create_defaults_list(Repository(), root, overrides, False, skip_missing)

    try:
        known = listing([], True).overrides.known_choices if made else choices
        words = [
            f"~{group}" if option is None else f"{'+' * (group not in known)}{group}='{option}'"
            for group, option in choices.items()
        ]
        entries = listing(words, False).defaults
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        cause = str(error).partition("Config search path")[0].replace(f"'{_ROOT}'", f"'{_PRIMARY}'")
        raise ConfigError(f"The defaults list cannot be composed. {' '.join(cause.split())}") from error
    found = [(files[entry.config_path], entry.package or "") for entry in entries]
    return [
        File({k: v for k, v in one.tree.items() if k != DEFAULTS}, one.folder, package, one.group, one.option)
        for one, package in found
    ]


def _defaults(tree: Mapping[str, Any]) -> list[Any]:
    def plain(raw: Any) -> Any:
        if isinstance(raw, Mapping):
            return {str(key): plain(value) for key, value in raw.items()}
        return list(map(plain, raw)) if isinstance(raw, list | tuple) else None if is_null(raw) else str(raw)

    if not isinstance(defaults := plain(tree.get(DEFAULTS)) or [], list):
        raise ConfigError("defaults must be a list, with entries such as `- model: gru`.")
    return defaults
