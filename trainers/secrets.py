"""Arguments of a user's code that came from the environment. The code gets them, and nothing else does."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Self

_MARK = re.compile(r"<secret ([^<>]+)>")
_in_this_process: dict[str, str] = {}  # the variable's name, by its value
_SHORTEST_SOUGHT = 4  # letters. Less is all over any text, and no secret


class Secret(str):
    """Text that holds the values of some environment `variables`, which go by name."""

    variables: Mapping[str, str]

    def __new__(cls, text: str, variables: Mapping[str, str]) -> Self:
        secret = super().__new__(cls, text)
        secret.variables = variables
        _in_this_process.update({value: name for name, value in variables.items()})
        return secret

    def __reduce__(self) -> tuple[Any, ...]:
        return Secret, (str.__str__(self), self.variables)


def concealed(tree: Any) -> Any:
    """The tree as it is stored and shown: each secret has `<secret NAME>` for its variable's value."""
    return map_texts(tree, lambda text: _marked(text, text.variables) if isinstance(text, Secret) else text)


def revealed(tree: Any, value_of: Callable[[str], str]) -> Any:
    """What `concealed` was given. `value_of` gives a variable's value."""

    def reveal(text: str) -> str:
        variables = {name: value_of(name) for name in _MARK.findall(text)}
        return Secret(_MARK.sub(lambda mark: variables[mark[1]], text), variables) if variables else text

    return map_texts(tree, reveal)


def variables_in(tree: Any) -> dict[str, str]:
    """The variables of all the secrets in a tree."""
    variables: dict[str, str] = {}
    map_texts(tree, lambda text: variables.update(getattr(text, "variables", {})))
    return variables


def without_secrets(message: str) -> str:
    """A message that may quote a secret, such as the traceback of a user's code, with each one concealed."""
    for value in sorted(_in_this_process, key=len, reverse=True):
        if len(value) >= _SHORTEST_SOUGHT:
            message = _marked(message, {_in_this_process[value]: value})
    return message


def map_texts(tree: Any, change: Callable[[str], Any]) -> Any:
    """A copy of a tree of mappings, lists and tuples, with each text among its values changed."""
    if isinstance(tree, Mapping):
        return {key: map_texts(value, change) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return type(tree)(map_texts(item, change) for item in tree)
    return change(tree) if isinstance(tree, str) else tree


def _marked(text: str, variables: Mapping[str, str]) -> str:
    names = {value: name for name, value in variables.items()}
    values = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(values, lambda value: f"<secret {names[value[0]]}>", text)
