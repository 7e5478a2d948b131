"""Loads the compiled kernel. The structures mirror kernel.h."""

import ctypes
import hashlib
import importlib.util
from collections.abc import Callable
from ctypes import POINTER, c_double, c_int64, c_void_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

OPTIMISERS = ("adam", "adamw", "sgd")
_INSTRUCTION_SETS = ("baseline", "avx2", "avx512")
_REMEDY = "install trueshift again where GCC or Clang is at hand"


class KernelUnavailableError(RuntimeError):
    """The message says why, and how to get it."""


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Problem(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "gates channels hidden layers classes length"),
        *_fields(c_void_p, "values centre scale class_weights workspace"),
    )


class Batch(ctypes.Structure):
    _fields_ = (("size", c_int64), *_fields(c_void_p, "starts labels between last logits"))


class Optimiser(ctypes.Structure):
    _fields_ = (
        *_fields(c_int64, "kind parameters step"),
        *_fields(c_double, "lr momentum weight_decay clip"),
        *_fields(c_void_p, "first second"),
    )


@dataclass(frozen=True)
class Kernel:
    instructions: str
    workspace: Callable[[Problem], int]
    run: Callable[[Problem, Batch, int, int | None], float]
    update: Callable[[Optimiser, int, int], None]


def instruction_sets() -> tuple[str, ...]:
    """Those that this CPU runs, the fastest last."""
    return _INSTRUCTION_SETS[: _function("instruction_sets", c_int64)()]


def load_kernel(instructions: str | None = None) -> Kernel:
    name = instructions or instruction_sets()[-1]
    return Kernel(
        name,
        _function(f"workspace_{name}", c_int64, POINTER(Problem)),
        _function(f"pass_{name}", c_double, POINTER(Problem), POINTER(Batch), c_void_p, c_void_p),
        _function(f"update_{name}", None, POINTER(Optimiser), c_void_p, c_void_p),
    )


def why_no_kernel() -> str | None:
    try:
        _library()
    except KernelUnavailableError as error:
        return str(error)
    return None


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *arguments)((name, _library()))


@cache
def _library() -> ctypes.CDLL:
    spec = importlib.util.find_spec(f"{__package__}._kernel")
    if spec is None or spec.origin is None:
        raise KernelUnavailableError(f"the CPU kernel was not compiled ({_REMEDY})")
    try:
        library = ctypes.CDLL(spec.origin)
        built_from = ctypes.CFUNCTYPE(c_int64)(("source_digest", library))()
    except (OSError, AttributeError) as error:
        raise KernelUnavailableError(f"the CPU kernel does not load: {error} ({_REMEDY})") from error
    if built_from != _source_digest():
        raise KernelUnavailableError(f"the CPU kernel was compiled from other sources ({_REMEDY})")
    return library


def _source_digest() -> int:
    """As setup.py works it out."""
    files = sorted(Path(__file__).parent.glob("kernel*.[ch]"))
    return int(hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:15], 16)
