"""Expands `${…}` with OmegaConf, once, before the values get their types. A stored config never comes
here."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, count
from typing import Any

from ..errors import ConfigError
from .layers import Layers, is_section
from .schema import KEYS, default_values

_SCRATCH = "_being_resolved_"
_COUNTED = "trueshift.counted"  # a resolver
_MOST_EXPANSIONS = 1000  # for one setting


def referring(raw: Any) -> Iterator[str]:
    """The texts in this tree that hold an interpolation."""
    if isinstance(raw, Mapping | list | tuple):
        for item in raw.values() if isinstance(raw, Mapping) else raw:
            yield from referring(item)
    elif isinstance(raw, str) and "${" in raw:
        yield raw


def variables(trees: Iterable[Any]) -> set[str]:
    """The user's own top-level keys: those that are no config keys, but that something refers to."""
    texts = " ".join(referring(list(trees)))
    names = re.findall(r"\$\{\s*(?:oc\.select:)?\.*([\w-]+)", texts)
    return {name for name in names if name not in KEYS and not is_section(name)}


def interpolate(layers: Layers, keys: Iterable[str]) -> None:
    """Expands these settings in place. What they refer to may be any setting, or a key's default."""
    keys = [key for key in keys if any(referring(layers.raw(key)))]
    if not keys:
        return
    from omegaconf import DictConfig, OmegaConf
    from omegaconf.errors import InterpolationToMissingValueError, OmegaConfBaseException

    values = default_values() | {key: setting.raw for key, setting in layers.settings.items()}
    if target := layers.raw("model._target_"):
        values.setdefault("model.name", str(target).rpartition(".")[2])
    values |= dict.fromkeys(layers.searched_at, "???")
    for key in keys:
        setting = layers.settings[key]
        try:
            node = OmegaConf.create(_nested(values))
            for part in key.split(".")[:-1]:  # so that `${.length}` finds its neighbour
                node = node[part] if isinstance(node.get(part), DictConfig) else node
            node[_SCRATCH] = _for_omegaconf(setting.raw)
            with _bounded():
                expanded = node[_SCRATCH]
                if OmegaConf.is_config(expanded):
                    expanded = OmegaConf.to_container(expanded, resolve=True, throw_on_missing=True)
        except InterpolationToMissingValueError as error:
            raise ConfigError(
                f"{key} refers to a key that is searched or not given, and so has no one value. With "
                "--multirun, each job's own value of a swept key is used."
            ) from error
        except OmegaConfBaseException as error:
            cause = str(error).splitlines()[0].rstrip(".")
            raise ConfigError(
                f"{key} cannot be interpolated: {cause}. For the text itself, write \\${{."
            ) from error
        layers.settings[key] = replace(setting, raw=_merged(setting.raw, expanded))


@contextmanager
def _bounded() -> Iterator[None]:
    """References to references make a few lines into billions of values, and OmegaConf has no limit.

    So `_counting` sends each text through a resolver of ours, which passes it on and counts.
    """
    from omegaconf import OmegaConf
    from omegaconf.errors import InterpolationResolutionError

    expansions = count(1)

    def counted(value: Any) -> Any:
        if next(expansions) > _MOST_EXPANSIONS:
            raise InterpolationResolutionError(f"it takes over {_MOST_EXPANSIONS:,} references")
        return value

    OmegaConf.register_new_resolver(_COUNTED, counted, replace=True)
    try:
        yield
    finally:
        OmegaConf.clear_resolver(_COUNTED)


def _counting(text: str) -> str:
    """The text with the same value. A lone interpolation stays one, since it may stand for a list."""
    depths = list(accumulate((letter == "{") - (letter == "}") for letter in text[1:]))
    if text.startswith("${") and depths[-1] == 0 and all(depths[:-1]):
        return f"${{{_COUNTED}:{text}}}"
    return f"${{{_COUNTED}:''}}{text}"


def escaped(raw: Any) -> Any:
    """The tree as it must be written for `interpolate` to give it back."""
    if isinstance(raw, Mapping):
        return {key: escaped(value) for key, value in raw.items()}
    if isinstance(raw, list | tuple):
        return [escaped(item) for item in raw]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", raw) if isinstance(raw, str) else raw


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, raw in values.items():
        node: Any = tree
        *parents, name = key.split(".")
        for part in parents:
            node = node.setdefault(part, {}) if isinstance(node, dict) else None
        if isinstance(node, dict):
            both = isinstance(node.get(name), dict) and isinstance(raw, Mapping)
            value = _for_omegaconf(raw)
            node[name] = node[name] | value if both else value
    return tree


def _for_omegaconf(raw: Any) -> Any:
    """The tree in the plain types that OmegaConf takes, with its interpolations counted."""
    if isinstance(raw, Mapping):
        return {str(key): _for_omegaconf(value) for key, value in raw.items()}
    if isinstance(raw, list | tuple):
        return [_for_omegaconf(item) for item in raw]
    if type(raw) in (bool, int, float, type(None)):
        return raw
    text = str(raw)
    return _counting(text) if "${" in text else text


def _merged(raw: Any, expanded: Any) -> Any:
    """Text without an interpolation stays the very same, and so keeps its quotes."""
    if isinstance(raw, Mapping):
        return {key: _merged(value, expanded[str(key)]) for key, value in raw.items()}
    if isinstance(raw, list | tuple):
        return [_merged(*pair) for pair in zip(raw, expanded, strict=True)]
    return expanded if any(referring(raw)) else raw
