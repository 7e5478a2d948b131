"""Arguments that several commands share."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from ..config import StudyConfig, compose


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "settings",
        nargs="*",
        metavar="CONFIG.yaml | key=value",
        help="a config file, then overrides such as model=gru or 'search.space.model.hidden=[16,32]'",
    )


def add_study(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="the study's folder")


def add_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--code", type=Path, metavar="FOLDER", help="where your own model's source is, if it moved"
    )


def composed(arguments: argparse.Namespace, defaults: dict[str, str] | None = None) -> StudyConfig:

    words = arguments.settings
    if words and ("=" not in words[0] or words[0].endswith((".yaml", ".yml"))):
        return compose(words[0], words[1:], defaults)
    return compose(None, words, defaults)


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
