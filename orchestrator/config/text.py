"""Reads files and overrides as trees of text. The schema gives each value its type afterwards, so that
`007`, `no` and `2014.10` stay what the user wrote."""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml.reader import ReaderError

from ..errors import ConfigError

_MOST_VALUES = 100_000
_QUOTED = r"""'([^']*)'|"([^"]*)["]"""
_INTERPOLATION = r"\$\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"


class Quoted(str):
    """Text that the user put in quotes: never null, a number or a truth value by its look."""


def read_file(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise ConfigError(f"There is no config file {path}. Settings are written key=value.")
    try:
        root = yaml.compose(path.read_bytes(), yaml.BaseLoader)
        if _expanded_size(root, {}) > _MOST_VALUES:
            raise ConfigError(f"{path} has over {_MOST_VALUES:,} values once its aliases are written out.")
        tree = _tree(root, path)
    except ReaderError as error:
        raise ConfigError(
            f"{path} is not text in UTF-8. Save a config as UTF-8; for recordings, write data.path={path}."
        ) from error
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(
            f"{path}{line}: {error.problem}. Indent with spaces, and quote odd values."
        ) from error
    except (yaml.YAMLError, RecursionError) as error:
        raise ConfigError(f"{path} is not a YAML config. For recordings, write data.path={path}.") from error
    if not isinstance(tree, dict):
        raise ConfigError(f"{path} is not a YAML config with keys. For recordings, write data.path={path}.")
    return tree


def _expanded_size(node: yaml.Node | None, known: dict[int, int]) -> int:
    """Aliases of aliases make a few lines into billions of values."""
    if not isinstance(node, yaml.CollectionNode):
        return 1
    if id(node) not in known:
        parts = node.value if isinstance(node, yaml.SequenceNode) else [value for _, value in node.value]
        known[id(node)] = 1 + sum(_expanded_size(part, known) for part in parts)
    return known[id(node)]


def _tree(node: yaml.Node | None, path: Path) -> Any:
    if isinstance(node, yaml.ScalarNode):
        return Quoted(node.value) if node.style else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_tree(item, path) for item in node.value]
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value if node else ():
        if not isinstance(key, yaml.ScalarNode):
            raise ConfigError(
                f"{path}, line {key.start_mark.line + 1}: quote a value that begins with a brace."
            )
        if key.value in own:
            raise ConfigError(
                f'{path}, line {key.start_mark.line + 1}: "{key.value}" stands twice. Keep one.'
            )
        if key.value == "<<" and isinstance(value, yaml.MappingNode):
            merged |= _tree(value, path)
        else:
            own[key.value] = _tree(value, path)
    return merged | own


def unquoted(text: str) -> str:
    return Quoted(text[1:-1]) if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def parse_collection(key: str, text: str) -> Any:
    """`[a, b]`, `{a: b}` or `a,b` from the command line. Only a comma or a bracket in a name needs quotes."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        is_list = "," in re.sub(_INTERPOLATION, "", text) and not re.fullmatch(_QUOTED, text)
        return parse_collection(key, f"[{text}]") if is_list else unquoted(text)
    value, rest = _parse(text, ",]}")
    if rest is None or rest.strip():
        raise ConfigError(
            f"{key} is {text}, whose brackets do not match. Write [a,b] or {{a:b}}, in shell quotes."
        )
    return value


def alternatives(text: str) -> list[str]:
    """What `a,b` or `[a,b],[c]` sweeps over, each as it was written."""
    written = []
    while (rest := _parse(text, ",")[1]) is not None and rest.lstrip().startswith(","):
        written.append(text[: len(text) - len(rest)].strip())
        text = rest.lstrip()[1:]
    return [*written, text.strip()]


def _parse(text: str, ends: str) -> tuple[Any, str | None]:
    """The first value and what follows it; None follows a collection that is not closed."""
    text = text.lstrip()
    if match := re.match(_QUOTED, text):
        return Quoted(match[1] or match[2] or ""), text[match.end() :]
    if not text.startswith(("[", "{")):
        stops = re.finditer(rf"{_INTERPOLATION}|([{re.escape(ends)}])", text)
        end = next((stop.start() for stop in stops if stop[1]), len(text))
        return text[:end].strip(), text[end:]
    mapping = text[0] == "{"
    close = "}" if mapping else "]"
    items = []
    rest: str | None = text[1:]
    while rest is not None and not (rest := rest.lstrip()).startswith(close):
        name = None
        if mapping:
            name, rest = _parse(rest, ":,]}")
            if rest is None or not isinstance(name, str) or not rest.lstrip().startswith(":"):
                return None, None
            rest = rest.lstrip()[1:]
        item, rest = _parse(rest, ",]}")
        items.append((name, item))
        if rest is None or not (rest := rest.lstrip()).startswith((",", close)):
            return None, None
        rest = rest.removeprefix(",")
    return (dict(items) if mapping else [item for _, item in items]), rest and rest[1:]
