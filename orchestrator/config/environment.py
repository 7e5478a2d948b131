"""Keeps the secrets that come in through `${oc.env:…}` out of all that is stored or shown."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...trainers import Secret, variables_in
from ..errors import ConfigError
from .layers import SPACE, Layers
from .schema import KEYS, PART_KEYS, convert

# `HF_TOKEN` and `API_KEY`, but not `NUM_TOKENS` or `PIN_MEMORY`.
SECRET_NAME = re.compile(r"secret|passw|passphrase|credential|(token|apikey|(^|_)(key|pass|pin|auth))$", re.I)
_SIGNED_ADDRESS = re.compile(r"://[^/]*@|://.*\?")
_SWITCH = re.compile(r"true|false|null|\d{1,3}", re.I)  # no secret, whatever its name
_NAMING = ("name", "_target_", "command")  # beside the arguments of the user's code, but they say what runs


@contextmanager
def watching_environment() -> Iterator[dict[str, str]]:
    """Gives a mapping that fills with the variables which OmegaConf reads meanwhile."""
    from omegaconf import OmegaConf
    from omegaconf.resolvers import oc

    read: dict[str, str] = {}

    def env(name: str, *default: Any) -> str | None:
        if os.environ.get(name):
            read[name] = os.environ[name]
        return oc.env(name, *default)

    OmegaConf.register_new_resolver("oc.env", env, replace=True)
    try:
        yield read
    finally:
        OmegaConf.register_new_resolver("oc.env", oc.env, replace=True)


def mark_secrets(layers: Layers, keys: Collection[str], read: Mapping[str, str]) -> None:
    """Makes a `Secret` of each argument of the user's code, in these settings, that holds one.

    All other settings have to be recorded, so a plain secret is refused there.
    """
    for key in keys if read else ():
        setting = layers.settings[key]
        layers.settings[key] = replace(setting, raw=_marked(key, setting.raw, read))


def _marked(key: str, raw: Any, read: Mapping[str, str]) -> Any:
    if isinstance(raw, Mapping):
        return {name: _marked(f"{key}.{name}", value, read) for name, value in raw.items()}
    if isinstance(raw, list | tuple):
        return [_marked(key, item, read) for item in raw]
    if not isinstance(raw, str):
        return raw
    held = {name: value for name, value in read.items() if value in raw and not _SWITCH.fullmatch(value)}
    plain = [
        name for name, value in held.items() if SECRET_NAME.search(name) or _SIGNED_ADDRESS.search(value)
    ]
    if _is_argument(key):
        possible = {name: value for name, value in held.items() if name in plain or _may_be_secret(value)}
        return Secret(raw, variables_in(raw) | possible) if possible else raw
    if plain:
        raise ConfigError(
            f"{key} takes the environment variable {plain[0]}, which looks like a secret, but this setting "
            "is stored and shown. Let your own code or command read the variable. If it is no secret, give "
            "its value in an override."
        )
    return raw


def _is_argument(key: str) -> bool:
    """Whether only the user's own code reads the value."""
    key = key.removeprefix(f"{SPACE}.").removesuffix(".values")
    own = key.startswith(("model.", "features.", *(f"{part}." for part in PART_KEYS)))
    parts = key.split(".")
    return own and parts[-1] not in _NAMING and key not in KEYS and not key.startswith("features.sets.")


def _may_be_secret(value: str) -> bool:
    """Any text may, but for a number, a truth value or the path of something that exists."""
    return isinstance(convert("", Any, value, Path()), str) and not os.path.exists(value)  # noqa: PTH110 (it never raises)
