"""The store's dataclasses as JSON, and back."""

import json
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

from ..errors import StoreError

T = TypeVar("T")


def to_json(document: Any) -> bytes:
    return _adapter(type(document)).dump_json(document, indent=1)


def from_json(kind: type[T], data: bytes | str) -> T:
    try:
        return _adapter(kind).validate_python(json.loads(data))
    except ValueError as error:
        raise StoreError(f"A stored {kind.__name__} is damaged: {error}") from error


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
