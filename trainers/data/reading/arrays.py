"""Files of named arrays (MATLAB, HDF5 and NumPy) and of cut series (`.ts`), as DataFrames."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from ...errors import InputError
from .. import table as limits
from .files import File, open_text

CASE = "recording"  # the column that numbers cut windows
_OTHERWISE = "Read it with a function of your own, in data._target_."

Named = Iterator[tuple[str, Any]]


def array_frames(file: File, kind: str) -> dict[str, tuple[pd.DataFrame, bool]]:
    """A table for each length that the arrays have, by that length, and whether its rows are cut windows.

    A vector is a column, a matrix a column for each channel, and a single value stands in every row.
    """
    with _reading(file, kind):
        arrays = {name: np.squeeze(value) for name, value in _READERS[kind](file)}
    single = {name: array.item() for name, array in arrays.items() if not array.ndim}
    vectors = {len(array) for array in arrays.values() if array.ndim == 1}
    by_length: dict[int, dict[str, Any]] = defaultdict(dict)
    for name, array in arrays.items():
        if array.ndim > 3:
            raise InputError(f"{file.name}: {name} has the shape {array.shape}. {_OTHERWISE}")
        if array.ndim == 2:  # the samples run along the side that a vector shares, or else the longer one
            array = max(array, array.T, key=lambda one: (len(one) in vectors, len(one)))
        if array.ndim == 3 and array.shape[2] > array.shape[1]:
            array = array.transpose(0, 2, 1)
        if array.ndim and array.size:
            by_length[len(array)][name] = array
    return {f"{length} rows": _frame(file, own, single) for length, own in by_length.items()}


def _frame(file: File, arrays: Mapping[str, Any], single: Mapping[str, Any]) -> tuple[pd.DataFrame, bool]:
    lengths = {array.shape[1] for array in arrays.values() if array.ndim == 3}
    if len(lengths) > 1:
        raise InputError(f"{file.name} holds windows of several lengths. {_OTHERWISE}")
    length, columns = max(lengths, default=1), {}
    for name, array in arrays.items():
        if lengths:
            array = array.reshape(-1, array.shape[2]) if array.ndim == 3 else np.repeat(array, length, axis=0)
        array = array.astype(array.dtype.newbyteorder("="), copy=False)
        limits.check_size(file.name, len(array), array[0].size if array.ndim > 1 else 1)
        columns |= {name: array} if array.ndim == 1 else {f"{name}_{n}": c for n, c in enumerate(array.T, 1)}
    frame = pd.DataFrame(columns | dict(single), copy=False)
    if lengths:
        frame[CASE] = _cases(file, np.full(len(frame) // length, length))
    return frame, bool(lengths)


def _cases(file: File, lengths: Any) -> pd.Categorical:
    names = pd.Index([f"{file.name}/{number}" for number in range(1, len(lengths) + 1)])
    return pd.Categorical.from_codes(np.repeat(np.arange(len(lengths)), lengths), names)


@contextmanager
def _reading(file: File, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, OSError, TypeError, KeyError, EOFError, BadZipFile) as error:
        if "pickle" in str(error):
            raise InputError(
                f"{file.name} holds pickled objects, which can run any code. Save plain arrays. "
                f"Or, if you trust the file: {_OTHERWISE}"
            ) from None
        raise InputError(f"{file.name} cannot be read as {kind} ({error}). Copy it again.") from None


def _leaves(name: str, value: Any) -> Named:
    """Structures and records give a name to each of their fields."""
    fields = getattr(getattr(value, "dtype", None), "names", None)
    if fields or isinstance(value, Mapping):
        for key in fields or value:
            yield from _leaves(f"{name}_{key}".lstrip("_"), value[key])
    elif (array := np.asarray(value)).dtype.kind in "biufSUM":
        yield name or "column", array
    elif all(isinstance(item, str | bytes) for item in array.flat):
        yield name, array
    else:
        raise TypeError(f"{name} is neither numbers nor text")


def _numpy(file: File) -> Named:
    content = np.load(file.seekable(), allow_pickle=False)
    yield from _plain(content if isinstance(content, Mapping) else {"": content})


def _matlab(file: File) -> Named:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        content = loadmat(file.seekable(), simplify_cells=True)
    except MatReadError as error:
        raise ValueError(error) from None
    yield from _plain({name: value for name, value in content.items() if not name.startswith("__")})


def _hdf5(file: File) -> Named:
    import h5py

    content: dict[str, Any] = {}

    def take(name: str, item: Any) -> None:
        # MATLAB keeps the insides of its cells under #refs#. Data that lie in other files are not followed.
        if isinstance(item, h5py.Dataset) and not (name.startswith("#") or item.external or item.is_virtual):
            limits.check_size(file.name, (item.size or 0) // 10, 10)
            is_text = item.attrs.get("MATLAB_class") == b"char"
            content[name] = "".join(map(chr, np.ravel(item[()]))) if is_text else item[()]

    with h5py.File(file.seekable(), "r") as opened:
        if any("pandas_type" in getattr(item, "attrs", ()) for item in opened.values()):
            raise InputError(f"{file.name} is in pandas' own layout. Save it as Parquet. Or: {_OTHERWISE}")
        content |= {name: value for name, value in opened.attrs.items() if np.isscalar(value)}
        opened.visititems(take)
    yield from _plain(content)


def _plain(content: Mapping[str, Any]) -> Named:
    for name, value in content.items():
        try:
            yield from _leaves(name, value)
        except (TypeError, ValueError):  # cells of unequal arrays
            yield name, np.array("(nested)")


_READERS = {"NumPy": _numpy, "MATLAB": _matlab, "HDF5": _hdf5}


def series_frame(file: File, encoding: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The cases of a `.ts` file, and each sample's line. The channels are `dim_1`, `dim_2` and so on.

    aeon and sktime read the format too, but would bring a whole toolkit, and hold pandas back.
    """
    tags, cases, labels, lines = {}, [], [], []
    with open_text(file, encoding) as stream:
        for number, line in enumerate(map(str.strip, stream), start=1):
            if line.startswith("@"):
                tag, *values = line.lower().split()
                tags[tag] = values[:1] == ["true"]
            elif "@data" in tags and line and line[0] not in "#%":
                if tags.get("@timestamps"):
                    raise InputError(f"{file.name} has a time with each value. {_OTHERWISE}")
                fields = line.replace("?", "nan").split(":")
                labels.append(fields.pop() if tags.get("@classlabel") or tags.get("@targetlabel") else "")
                try:
                    cases.append(np.array([field.split(",") for field in fields], np.float32).T)
                    if cases[-1].ndim != 2 or cases[-1].shape[1] != cases[0].shape[1]:
                        raise ValueError("the number of channels differs")
                except ValueError as error:
                    raise InputError(
                        f"{file.name}, row {number} is not a case with equally long channels of numbers "
                        f"({error}). Correct or remove it."
                    ) from None
                lines.append(number)
    lengths = [len(case) for case in cases]
    frame = pd.DataFrame(np.concatenate(cases or [np.zeros((0, 1))])).rename(columns=lambda n: f"dim_{n + 1}")
    frame[CASE] = _cases(file, np.array(lengths, np.int64))
    if tags.get("@classlabel"):
        frame["label"] = np.repeat(labels, lengths)
    return frame, np.repeat(lines, lengths)
