"""Finds samples of the recordings in a file of arrays that a user's code opens, such as extra examples."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....arrays import BoolArray, FloatArray, IntArray
from ...signals import Samples
from ..layout import label_runs, once, recording_of

_VALUES = 16  # in a row
_DISTINCT = 6  # of them; with fewer, the signals of other people may have the same
_PLACES = 20_000  # in the data, and as many of its runs
_CHANNELS = 8
_MOST_BYTES = 2**25  # of a file are searched
_FACTORS = np.random.default_rng(0).integers(2**64, size=_VALUES, dtype=np.uint64)


def recordings_in(content: bytes, samples: Samples) -> BoolArray:
    """[recordings]: those of which the file holds a stretch unchanged, row by row or channel by channel."""
    recording, sought = _sought(samples)
    found = np.zeros(len(samples.recordings), dtype=bool)
    for values in _arrays_in(content):
        held = _hashes_along(values)
        shared = held[pd.Index(held).isin(sought)]
        found[recording[np.isin(sought, shared)]] = True
    return found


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
    stretches = np.concatenate(layouts)
    is_varied = (np.diff(np.sort(stretches)) > 0).sum(axis=1) >= _DISTINCT
    recording = np.tile(recording_of(samples.bounds, starts), len(layouts))
    return recording[is_varied], _bits(stretches[is_varied]) @ _FACTORS


def _arrays_in(content: bytes) -> Iterator[FloatArray]:
    """Its bytes as numbers of either width. NumPy's and PyTorch's archives are zips of such bytes."""
    parts = [content[:_MOST_BYTES]]
    if content.startswith(b"PK"):
        parts = []
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                with archive.open(member) as file:
                    parts.append(file.read(_MOST_BYTES - sum(map(len, parts))))
    for part in parts:
        yield np.frombuffer(part, np.float32, len(part) // 4)
        with np.errstate(all="ignore"):
            narrowed = np.frombuffer(part, np.float64, len(part) // 8).astype(np.float32)
        yield narrowed


def _hashes_along(values: FloatArray) -> NDArray[np.uint64]:
    """Of each stretch."""
    bits = _bits(values)
    hashes = np.zeros(max(0, len(bits) - _VALUES + 1), np.uint64)
    for place, factor in enumerate(_FACTORS):
        hashes += bits[place : place + len(hashes)] * factor
    return hashes


def _bits(values: FloatArray) -> NDArray[np.uint64]:
    return np.ascontiguousarray(values, np.float32).view(np.uint32).astype(np.uint64)
