"""Nested dicts and lists of tensors, arrays and numbers as one safetensors file. Nothing is pickled."""

import json
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.torch
import torch

_SEQUENCES = {"list": list, "tuple": tuple}


def pack(tree: Any) -> bytes:
    """Raises TypeError for anything else in it."""
    tensors: dict[str, torch.Tensor] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, torch.Tensor | np.ndarray):
            array = isinstance(value, np.ndarray)
            tensor = torch.from_numpy(np.array(value, order="C")) if array else torch.as_tensor(value)
            tensors[name := str(len(tensors))] = tensor.detach().to("cpu", copy=True).contiguous()
            return ["array" if array else "tensor", name]
        if isinstance(value, Mapping):
            kind = "counter" if isinstance(value, Counter) else "dict"
            return [kind, [[described(key), described(item)] for key, item in value.items()]]
        if isinstance(value, list | tuple):
            return ["list" if isinstance(value, list) else "tuple", [described(item) for item in value]]
        raise TypeError(f"a {type(value).__name__} cannot be saved; arrays, tensors, numbers and text can")

    layout = torch.frombuffer(bytearray(json.dumps(described(tree)).encode()), dtype=torch.uint8)
    return safetensors.torch.save(tensors | {"layout": layout})


def unpack(data: bytes) -> Any:
    """What `pack` was given, on the CPU."""
    tensors = safetensors.torch.load(data)

    def made(described: Any) -> Any:
        if not isinstance(described, list):
            return described
        kind, content = described
        if kind in ("array", "tensor"):
            return tensors[content].numpy() if kind == "array" else tensors[content]
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(made, content))
        items = {made(key): made(item) for key, item in content}
        return Counter(items) if kind == "counter" else items

    return made(json.loads(tensors["layout"].numpy().tobytes()))
