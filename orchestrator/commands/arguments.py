"""Arguments that several commands share."""

import argparse
import textwrap
from collections.abc import Iterable
from pathlib import Path

from ..config import KEYS, StudyConfig, compose, options, packaged_groups
from ..errors import ConfigError


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="CONFIG.yaml | key=value",
        help="a config file, then overrides such as model=gru or 'search.space.model.hidden=[16,32]'",
    )
    parser.add_argument(
        "-cd",
        "--config-dir",
        action="append",
        default=[],
        type=Path,
        metavar="DIR",
        help="more config groups",
    )
    parser.add_argument("-cn", "--config-name", metavar="NAME", help="the config file, found in --config-dir")
    parser.add_argument(
        "-m", "--multirun", action="store_true", help="make sweeps such as model=lstm,gru one study's grid"
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.epilog = _groups_and_keys()


def _groups_and_keys() -> str:
    keys: dict[str, list[str]] = {}
    for key in KEYS:
        section, dot, name = key.partition(".")
        if name != "_source_":
            keys.setdefault(section + dot, []).append(name)
    groups = {f"{group}=": options(group) for group in packaged_groups()}
    lines = []
    for title, rows in (("groups", groups), ("keys", keys)):
        lines += [f"\n{title}:"]
        for head, names in rows.items():
            lines += textwrap.wrap(f"  {head:12}{', '.join(names)}", 100, subsequent_indent=" " * 14)
    return "\n".join(lines).lstrip()


def add_study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="the study's folder")


def add_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--code", type=Path, metavar="FOLDER", help="trust the model's code, whose source is in this folder"
    )


def composed(arguments: argparse.Namespace, defaults: dict[str, str] | None = None) -> StudyConfig:
    """The config that the arguments of `add_config` give."""
    file = None
    words = arguments.settings
    if words and _names_a_file(words[0]):
        file, *words = words
    if (name := arguments.config_name) is not None:
        if file is not None:
            raise ConfigError(f"Both {file} and --config-name {name} name the config. Keep one.")
        paths = [folder / f"{name.removesuffix('.yaml')}.yaml" for folder in (*arguments.config_dir, Path())]
        file = next(filter(Path.is_file, paths), paths[0])
    return compose(file, words, defaults, arguments.config_dir, arguments.multirun)


def _names_a_file(word: str) -> bool:
    """Any word does, but for an override: `key=value` or `~key`."""
    return word.endswith((".yaml", ".yml")) or not ("=" in word or word.startswith("~"))


def config_words(arguments: argparse.Namespace) -> list[str]:
    """The words from which `composed` makes the same config again."""
    words = [*arguments.settings, *(f"--config-dir={folder}" for folder in arguments.config_dir)]
    if arguments.multirun:
        words.append("--multirun")
    if arguments.config_name:
        words.append(f"--config-name={arguments.config_name}")
    return words


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document, and nothing else")


def flags_for(settings: Iterable[str]) -> dict[str, str]:
    """For a command without a config: the flag of each of these `data` settings, by its key."""
    return {f"data.{name}": f"--{name.replace('_', '-')}" for name in settings}


def add_model(parser: argparse.ArgumentParser) -> None:
    """An exported model, and the recordings to use it on."""
    parser.add_argument("model", metavar="MODEL", help="a folder written by `trueshift export`")
    parser.add_argument("data", metavar="DATA", help="recordings, with or without labels")
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="data.* keys, where these files differ"
    )
    add_code(parser)
