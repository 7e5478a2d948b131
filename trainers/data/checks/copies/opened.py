"""Finds samples of the recordings in a file that a user's code opens, such as extra examples."""

import bz2
import io
import lzma
import pickle
import pickletools
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....arrays import BoolArray, FloatArray, IntArray
from ....files import CarriedFile
from ...signals import Samples
from ..layout import label_runs, once, recording_of

_VALUES = 16  # in a row
_DISTINCT = 6  # of them; with fewer, the signals of other people may have the same
_PLACES = 20_000  # in the data, and as many of its runs
_CHANNELS = 8
_MOST_BYTES = 2**25  # of a file are searched
_ZLIB_OR_GZIP = 47  # as zlib's `wbits`
_TEXT = partial(pd.read_csv, on_bad_lines="skip", low_memory=False, nrows=200_000)
_TABLES: dict[str, Callable[[io.BytesIO], Any]] = {
    ".csv": _TEXT,
    ".tsv": partial(_TEXT, sep="\t"),
    ".txt": partial(_TEXT, sep=r"\s+"),
    ".parquet": pd.read_parquet,
    ".feather": pd.read_feather,
    ".xlsx": pd.read_excel,
}
_FACTORS = np.random.default_rng(0).integers(2**64, size=_VALUES, dtype=np.uint64)


def recordings_in(file: CarriedFile, samples: Samples) -> BoolArray:
    """[recordings]: those of which the file holds a stretch, row by row or channel by channel."""
    recording, sought = _sought(samples)
    places, distinct = pd.factorize(sought)
    known = pd.Index(distinct)
    is_held = np.zeros(len(known), dtype=bool)
    with np.errstate(all="ignore"):  # any bytes are read as numbers
        for values in _arrays_in(file):
            hits = known.get_indexer(_hashes_along(values))
            is_held[hits[hits >= 0]] = True
    return np.isin(np.arange(len(samples.recordings)), recording[is_held[places]])


@once
def _sought(samples: Samples) -> tuple[IntArray, NDArray[np.uint64]]:
    """The recording and the hash of some stretches: from all over the data, and from each run of a label."""
    runs = label_runs(samples)
    middles = (runs.start + runs.size // 2)[:: len(runs.start) // _PLACES + 1]
    starts = np.union1d(middles, np.arange(0, len(samples), len(samples) // _PLACES + 1))
    starts = starts[starts + _VALUES <= len(samples)]
    places = np.arange(_VALUES)
    width = len(samples.channels)
    layouts = [samples.values[starts[:, None] + places // width, places % width]]
    layouts += [samples.values[starts[:, None] + places, channel] for channel in range(min(width, _CHANNELS))]
    layouts += [_rounded(layout) for layout in layouts]
    stretches = np.concatenate(layouts)
    is_varied = (np.diff(np.sort(stretches)) > 0).sum(axis=1) >= _DISTINCT
    is_varied &= (np.diff(stretches) < 0).any(axis=1)  # any table may count its rows as a channel does
    recording = np.tile(recording_of(samples.bounds, starts), len(layouts))
    return recording[is_varied], _bits(stretches[is_varied]) @ _FACTORS


def _arrays_in(file: CarriedFile) -> Iterator[FloatArray]:
    """Its numbers, in each order and width that they may have."""
    content = _unpacked(file.content)
    for table in _tables_in(file.name, content):
        for array in (table.astype(np.float32), _rounded(table)):
            yield array.ravel()
            yield array.ravel("F")
    for part in _bytes_in(content):
        yield np.frombuffer(part, np.float32, len(part) // 4)
        yield np.frombuffer(part, np.float64, len(part) // 8).astype(np.float32)


def _rounded(values: NDArray[Any]) -> FloatArray:
    """A table is often written with fewer decimals."""
    return values.astype(np.float32).round(3) + np.float32(0)  # so that -0.0 is 0.0


def _unpacked(content: bytes) -> bytes:
    for unpacker in (zlib.decompressobj(_ZLIB_OR_GZIP), bz2.BZ2Decompressor(), lzma.LZMADecompressor()):
        with suppress(zlib.error, OSError, lzma.LZMAError):
            return unpacker.decompress(content, _MOST_BYTES) or content
    return content


def _tables_in(name: str, content: bytes) -> list[NDArray[Any]]:
    """Those of a format that does not hold its numbers as plain bytes."""
    suffixes = Path(name.lower()).suffixes[-2:]
    with suppress(Exception):  # the user's code reads it, in whatever way
        if ".mat" in suffixes:
            from scipy.io import loadmat

            arrays = map(np.asarray, loadmat(io.BytesIO(content)).values())
            return [array for array in arrays if array.dtype.kind in "fiu"]
        for suffix in _TABLES.keys() & suffixes:
            numbers = _TABLES[suffix](io.BytesIO(content)).apply(pd.to_numeric, errors="coerce")
            return [numbers.dropna(axis=1, how="all").to_numpy(np.float32)]
    return []


def _bytes_in(content: bytes) -> list[bytes]:
    """NumPy's and PyTorch's archives are zips of plain bytes, and a pickle holds them between its steps."""
    parts: list[bytes] = []
    if content.startswith(b"PK"):
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    parts.append(file.read(_MOST_BYTES - sum(map(len, parts))))
        return parts
    if content.startswith(pickle.PROTO):
        with suppress(ValueError):  # joblib writes its arrays into the stream as they are
            for _, argument, position in pickletools.genops(content):
                if (position or 0) > _MOST_BYTES:
                    break
                if isinstance(argument, bytes | bytearray) and len(argument) >= 4 * _VALUES:
                    parts.append(bytes(argument[:_MOST_BYTES]))
    return [*parts, content[:_MOST_BYTES]]


def _hashes_along(values: FloatArray) -> NDArray[np.uint64]:
    """Of each stretch."""
    bits = _bits(values)
    hashes = np.zeros(max(0, len(bits) - _VALUES + 1), np.uint64)
    for place, factor in enumerate(_FACTORS):
        hashes += bits[place : place + len(hashes)] * factor
    return hashes


def _bits(values: FloatArray) -> NDArray[np.uint64]:
    return np.ascontiguousarray(values, np.float32).view(np.uint32).astype(np.uint64)
