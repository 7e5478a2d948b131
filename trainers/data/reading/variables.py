"""The named arrays of a MATLAB, HDF5 or NumPy file. Those of HDF5 are loaded only when they are used."""

import atexit
import math
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ...errors import InputError
from ..spec import MISSING_WORDS, DataSpec
from .files import OWN_FUNCTION, File, parsing

_NESTED = np.array("(nested)")  # stands for cells of unequal arrays, and the like
_LOAD_MATLAB = """
import pickle, sys, scipy.io
while sys.stdin.buffer.peek():
    try:
        answer = pickle.dumps(scipy.io.loadmat(pickle.load(sys.stdin.buffer)))
    except Exception as error:
        answer = pickle.dumps(repr(error))
    sys.stdout.buffer.write(answer)
    sys.stdout.buffer.flush()
    del answer
"""
_matlab_lock = threading.Lock()


@dataclass(frozen=True)
class Variable:
    """An array of numbers or text, with its shape as its writer saw it."""

    name: str
    shape: tuple[int, ...]
    kind: str  # of its dtype
    load: Callable[[], np.ndarray]
    first: Callable[[int], np.ndarray]  # so many values of a vector

    @classmethod
    def of(cls, name: str, array: np.ndarray) -> "Variable":
        """Of an array that is loaded already."""
        return cls(name or "column", array.shape, array.dtype.kind, lambda: array, lambda n: array.flat[:n])

    @property
    def size(self) -> int:
        """How many values it holds."""
        return math.prod(self.shape)


def read_variables(file: File, kind: str, spec: DataSpec) -> list[Variable]:
    """`kind` is NumPy, MATLAB or HDF5."""
    with parsing(file.name, kind):
        if kind == "HDF5":
            return _hdf5(file, spec)
        return list(_leaves("", _numpy(file) if kind == "NumPy" else _matlab(file)))


def _leaves(name: str, value: Any) -> Iterator[Variable]:
    """Structures and records give a name to each of their fields."""
    fields = getattr(getattr(value, "dtype", None), "names", None)
    if fields or isinstance(value, Mapping):
        for key in fields or value:
            yield from _leaves(f"{name}_{key}".lstrip("_"), value[key])
        return
    array = np.asarray(value)
    is_plain = array.dtype.kind in "biufSUM" or all(isinstance(item, str | bytes) for item in array.flat)
    yield Variable.of(name, array if is_plain else _NESTED)


def _numpy(file: File) -> Any:
    try:
        content = np.load(file.seekable(), allow_pickle=False)
        return dict(content) if isinstance(content, Mapping) else content
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise InputError(
            f"{file.name} holds pickled objects, which can run any code. Save plain arrays. "
            f"Or, if you trust the file: {OWN_FUNCTION}"
        ) from None


@cache
def _matlab_reader() -> subprocess.Popen[bytes]:
    """SciPy's reader trusts the types that a file declares, so a damaged file can end its process."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _LOAD_MATLAB], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    )
    atexit.register(_end, process)
    return process


def _end(process: subprocess.Popen[bytes]) -> None:
    atexit.unregister(_end)
    _matlab_reader.cache_clear()
    with suppress(OSError), process:
        process.kill()


def _matlab(file: File) -> dict[str, Any]:
    source = file.seekable()
    with _matlab_lock:
        process = _matlab_reader()
        assert process.stdin and process.stdout
        try:
            pickle.dump(source, process.stdin)
            process.stdin.flush()
            content = pickle.load(process.stdout)
        except BaseException as error:  # whatever it still answers would be taken for the next file
            _end(process)
            if isinstance(error, EOFError):
                raise ValueError("it made SciPy's reader crash") from None
            raise
    if isinstance(content, str):
        raise ValueError(content)
    return {name: _unwrapped(value) for name, value in content.items() if not name.startswith("__")}


def _unwrapped(value: Any) -> Any:
    """MATLAB wraps each structure, cell and text in an array. SciPy's own unwrapping drops axes too."""
    if not isinstance(value, np.ndarray):  # a sparse matrix
        return _NESTED
    if value.dtype.names:
        return {key: _unwrapped(value[key]) for key in value.dtype.names} if value.size == 1 else _NESTED
    if value.dtype.kind != "O":
        return value
    items = [_unwrapped(item) for item in value.flat]
    if len(items) == 1:
        return items[0]
    if all(isinstance(item, np.ndarray) and item.dtype.kind == "U" and item.size < 2 for item in items):
        return np.array(["".join(item.flat) for item in items], object).reshape(value.shape)
    return _NESTED


def _hdf5(file: File, spec: DataSpec) -> list[Variable]:
    import h5py

    source = file.seekable()
    variables = []

    def take(path: str, item: Any) -> None:
        # MATLAB keeps the insides of its cells under #refs#. Data that lie in other files are not followed.
        if isinstance(item, h5py.Dataset) and not (path.startswith("#") or item.external or item.is_virtual):
            variables.extend(_stored(file.name, source, item, spec))

    with h5py.File(source, "r") as opened:
        if any("pandas_type" in getattr(item, "attrs", ()) for item in opened.values()):
            raise InputError(f"{file.name} is in pandas' own layout. Save it as Parquet. Or: {OWN_FUNCTION}")
        for name, value in opened.attrs.items():
            if np.isscalar(value) and name not in opened:
                variables.extend(_leaves(name, value))
        opened.visititems(take)
    return variables


def _stored(file: str, source: Any, dataset: Any, spec: DataSpec) -> Iterator[Variable]:
    """A dataset, or each field of one that holds records. The file is opened again to load it."""
    import h5py

    path = dataset.name
    shape = dataset.shape
    name = path.lstrip("/")
    matlab_class = dataset.attrs.get("MATLAB_class")
    if shape is None or dataset.attrs.get("MATLAB_empty"):
        return

    def load(fields: tuple[str, ...], rows: int | None = None) -> np.ndarray:
        with parsing(file, "HDF5"), h5py.File(source, "r") as opened:
            stored: Any = opened[path]
            if rows is None:
                _require_written(file, stored, spec)
            values = np.asarray(stored[() if rows is None else (slice(rows),) * len(shape)])
        for field in fields:
            values = values[field]
        return values.T if matlab_class else values  # MATLAB writes its axes in reverse

    def variables(fields: tuple[str, ...], dtype: np.dtype) -> Iterator[Variable]:
        full_name = "_".join([name, *fields])
        if dtype.names:
            for field in dtype.names:
                yield from variables((*fields, field), dtype[field])
        elif dtype.base.kind in "biufS" or h5py.check_string_dtype(dtype):
            axes = shape[::-1] if matlab_class else (*shape, *dtype.shape)
            yield Variable(
                full_name, axes, dtype.base.kind, lambda: load(fields), lambda n: load(fields, n).ravel()
            )
        else:
            yield Variable.of(full_name, _NESTED)

    def text(_: int = 1) -> np.ndarray:
        return np.array("".join(map(chr, load(()).flat)))

    if matlab_class == b"char":
        yield Variable(name, (), "U", text, text)
    else:
        yield from variables((), dataset.dtype)


def _require_written(file: str, dataset: Any, spec: DataSpec) -> None:
    """HDF5 gives a fill value, by default 0, for all that was never written."""
    if dataset.chunks:
        chunks = math.prod(
            -(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True)
        )
        is_whole = dataset.id.get_num_chunks() >= chunks
    else:
        is_whole = dataset.id.get_storage_size() > 0 or not dataset.size
    if is_whole or dataset.dtype.kind in "SO":
        return
    fill = dataset.fillvalue
    if dataset.dtype.names or not (fill != fill or f"{float(fill):g}" in spec.missing):
        raise InputError(
            f"{file}: parts of {dataset.name.lstrip('/')} were never written, as when a logger stops early, "
            f"and would be read as {fill}. Cut the dataset to what was written, or list that value in ",
            MISSING_WORDS,
            ".",
        )
