"""Every config key with its type, and the making of typed values from text."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from ...trainers import FAMILIES, PARTS, Secret, SequenceRules, TrainSpec, WindowSpec, listed, nearest
from ...trainers.data import DataSpec, names_a_table
from ...trainers.data.examples import MineSpec
from ..errors import ConfigError
from .sections import ClusterSpec, ConformalSpec, FeatureKeys, ProtocolSpec, SearchSpec, TrackingSpec
from .text import Quoted

T = TypeVar("T")
# For a key that takes a folder or a truth value.
_YES = ("true", "yes", "on", "1")
_NO = ("false", "no", "off", "0", "none")

SECTIONS: tuple[tuple[str, type], ...] = (
    ("data", DataSpec),
    ("data", SequenceRules),
    ("data.simulation", MineSpec),
    ("features", FeatureKeys),
    ("window", WindowSpec),
    ("train", TrainSpec),
    ("search", SearchSpec),
    ("protocol", ProtocolSpec),
    ("conformal", ConformalSpec),
    ("cluster", ClusterSpec),
    ("tracking", TrackingSpec),
)


def _keys(prefix: str, section: type) -> Iterator[tuple[str, Any]]:
    for name, kind in get_type_hints(section).items():
        nested = isinstance(kind, type) and is_dataclass(kind)
        yield from _keys(f"{prefix}.{name}", kind) if nested else [(f"{prefix}.{name}", kind)]


PART_KEYS = tuple(f"train.{key}" for key in PARTS)  # a name, or a mapping whose entries are keys too
KEYS: dict[str, Any] = {
    "study": Path | None,
    "data.builtin": Literal["watch", "mine"] | None,
    "data._source_": str | None,  # in a stored config: the hash of the code of `data._target_`
    "model.name": str,
    "model._target_": str | None,
    "model.command": str | None,
    "features._target_": str | None,
    **{f"model.{key}": type(value) for params in FAMILIES.values() for key, value in params.items()},
    **{key: kind for prefix, section in SECTIONS for key, kind in _keys(prefix, section)},
    **dict.fromkeys(PART_KEYS, Any),
}


def build(section: type[T], prefix: str, values: Mapping[str, Any]) -> T:
    """The section's dataclass, from typed values by dotted key. A key that is left out has its default."""
    assert is_dataclass(section)
    kinds = get_type_hints(section)
    arguments = {}
    for name in (field.name for field in fields(section)):
        if isinstance(kinds[name], type) and is_dataclass(kinds[name]):
            arguments[name] = build(kinds[name], f"{prefix}.{name}", values)
        elif f"{prefix}.{name}" in values:
            arguments[name] = values[f"{prefix}.{name}"]
    return section(**arguments)


@cache
def default_values() -> dict[str, Any]:
    """Of the keys that have a single value by default."""
    defaults = {
        f"{prefix}.{field.name}": field.default for prefix, section in SECTIONS for field in fields(section)
    }
    return {key: value for key, value in defaults.items() if isinstance(value, str | int | float | None)}


def unknown_key(key: str, prefix: str = "") -> ConfigError:
    if key.partition(".")[0] == "hydra":
        return ConfigError(f"{key} has no effect. Set study for the folder, and cluster for the launcher.")
    same_end = [known for known in KEYS if known.rpartition(".")[2] == key.rpartition(".")[2]]
    meant = same_end if same_end and "." not in key else [str(nearest(key, same_end or KEYS))]
    return ConfigError(f"{prefix}{key} is not a config key. Did you mean {' or '.join(meant)}?")


def no_mapping(key: str, raw: Any) -> ConfigError:
    return ConfigError(f"{key} is {_shown(raw)}, but must be a mapping, such as {{name: value}}.")


def required(kind: Any) -> Any:
    """The type without its `| None`."""
    if get_origin(kind) in (Union, UnionType):
        return next(option for option in get_args(kind) if option is not NoneType)
    return kind


def is_mapping(kind: Any) -> bool:
    return get_origin(required(kind)) is Mapping


def is_null(raw: Any) -> bool:
    return raw is None or (type(raw) is str and raw in ("", "~", "null"))


def as_list(raw: Any) -> list[Any]:
    """A lone value stands for a list of one."""
    return list(raw) if isinstance(raw, list | tuple) else [raw]


def convert(key: str, kind: Any, raw: Any, folder: Path) -> Any:
    """`raw` is a tree of text, or of values from Python or Hydra. Paths are taken from `folder`."""
    if kind is Any:
        return _by_its_look(key, raw)
    if is_null(raw) and NoneType in get_args(kind):
        return None
    if {str, Path} <= set(get_args(kind)) and names_a_table(str(raw)):
        kind = Path
    if set(get_args(kind)) == {Path, bool}:
        if is_null(raw) or str(raw).lower() in (*_YES, *_NO):
            return str(raw).lower() in _YES
        kind = Path
    kind = required(kind)
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Mapping:
        if not (is_null(raw) or isinstance(raw, Mapping)):
            raise no_mapping(key, raw)
        items = {} if is_null(raw) else raw
        return {str(name): convert(f"{key}.{name}", parts[1], item, folder) for name, item in items.items()}
    if origin is tuple:
        items = [] if is_null(raw) else as_list(raw)
        if parts[-1] is not Ellipsis and len(items) != len(parts):
            raise ConfigError(f"{key} has {_shown(raw)}, where it needs a list of {len(parts)}.")
        return tuple(convert(key, parts[0], item, folder) for item in items)
    if raw is None or isinstance(raw, Mapping | list | tuple):
        hint = f" To try several, use --multirun or search.space.{key}." if isinstance(raw, list) else ""
        raise ConfigError(f"{key} is {_shown(raw)}, but must be a single value.{hint}")
    return _scalar(key, kind, str(raw), folder)


def _scalar(key: str, kind: Any, text: str, folder: Path) -> Any:
    if kind is Path:
        return folder / Path(text).expanduser()
    try:  # by way of a decimal, `1e3` is a whole number too
        return _adapter(kind).validate_python(
            _adapter(Decimal).validate_python(text) if kind is int else text
        )
    except ValidationError:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}.get(kind)
        raise ConfigError(
            f'{key} is "{text}", but must be {wanted or "one of " + listed(get_args(kind))}.'
        ) from None


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    # Without its limit, `1e999999999` would be written out in memory.
    bounded: Any = (
        Annotated[Decimal, Field(gt=-1e30, lt=1e30, decimal_places=30)] if kind is Decimal else kind
    )
    return TypeAdapter(bounded, config={"allow_inf_nan": False})


def _by_its_look(key: str, raw: Any) -> Any:
    """For the arguments of a user's own code, which no schema types: as JSON reads them, else text."""
    if isinstance(raw, Mapping):
        return {str(name): _by_its_look(key, item) for name, item in raw.items()}
    if isinstance(raw, list | tuple):
        return [_by_its_look(key, item) for item in raw]
    if isinstance(raw, Quoted):
        return str(raw)
    if not isinstance(raw, str | int | float | None):
        raise ConfigError(f"{key} is {raw!r}, but a config holds only text, numbers, lists and mappings.")
    if not isinstance(raw, str) or isinstance(raw, Secret):
        return raw
    if re.fullmatch(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d{1,2})?", raw.lower()):
        return json.loads(raw.lower())
    return None if raw == "None" else raw


def _shown(raw: Any) -> str:
    return json.dumps(raw, ensure_ascii=False, default=str)
