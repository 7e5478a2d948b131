"""All that trueshift uses of Hydra beyond its public interface: the working out of a defaults list.

The public `hydra.compose` cannot do it. It gives only the merged values, read as YAML, where we need each
file by itself, as text, with its rank and its folder. And it needs the one global Hydra, which a caller's own
application already holds. `tests/orchestrator/test_private_names.py` fails when these names change.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple


class Heading(NamedTuple):
    """What Hydra must know of a config file: its defaults list, and its `# @package` line."""

    defaults: list[Any]
    package: str | None


class DefaultsList(NamedTuple):
    """A defaults list, worked out to its end."""

    files: list[tuple[str, str]]  # each one's config path and package, in the order in which they are merged
    groups: set[str]  # those that the lists name, as an override would


def defaults_list(
    root: str,
    overrides: list[str],
    folders: Sequence[Path],
    heading_of: Callable[[str], Heading | None],
    skip_missing: bool = False,
) -> DefaultsList:
    """What the config `root` composes. `heading_of` gives None for a config path that has no file.

    `folders` hold the groups. With `skip_missing`, a group whose option is `???` is no error.
    """
    from hydra._internal.config_repository import ConfigRepository
    from hydra._internal.core_plugins.file_config_source import FileConfigSource
    from hydra._internal.defaults_list import create_defaults_list
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.plugins.config_source import ConfigResult
    from omegaconf import OmegaConf

    class Repository(ConfigRepository):
        def __init__(self) -> None:
            self.sources = [FileConfigSource("trueshift", str(folder)) for folder in folders]

        def config_exists(self, config_path: str) -> bool:
            return heading_of(config_path) is not None

        def load_config(self, config_path: str) -> ConfigResult | None:
            heading = heading_of(config_path)
            if heading is None:
                return None
            result = ConfigResult("trueshift", config_path, OmegaConf.create(), {"package": heading.package})
            result.defaults_list = self._create_defaults_list(config_path, OmegaConf.create(heading.defaults))
            return result

    parsed = OverridesParser.create().parse_overrides(overrides)
    composed = create_defaults_list(
        Repository(), root, parsed, prepend_hydra=False, skip_missing=skip_missing
    )
    files = [(str(entry.config_path), entry.package or "") for entry in composed.defaults]
    return DefaultsList(files, set(composed.overrides.known_choices))
