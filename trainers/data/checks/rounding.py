"""Finds copies that were rounded so far that their ups and downs are gone, by rounding the others too."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...arrays import BoolArray, IntArray
from ..signals import Samples
from .copies import STRETCH, hash_stretches
from .layout import in_order, once, scattered

_DECIMALS = (0, 1, 2)  # a finer rounding leaves the shape


def rounded_copies(coarse: Samples, fine: Samples, channels: IntArray) -> Iterator[tuple[int, int, int]]:
    """Each recording of `coarse` that is for the most part one of `fine`, that one, and the decimals."""
    for decimals in _DECIMALS:
        copies, sources = _decimals(coarse) == decimals, _decimals(fine) > decimals
        if not (copies.any() and sources.any()):
            continue
        own, other = _marks(coarse, copies, channels, decimals), _marks(fine, sources, channels, decimals)
        sizes = np.bincount(own["recording"], minlength=len(copies))
        shared = own.merge(other, on="hash").value_counts(["recording_x", "recording_y"])
        for copy, source, count in shared.reset_index().to_numpy():
            if count >= STRETCH // 2 and 2 * count > sizes[copy]:
                yield int(copy), int(source), decimals


@once
def _decimals(samples: Samples) -> IntArray:
    """[recordings]: how many decimals a few of its rows need, or one more than is looked for."""
    rows = samples.bounds[:-1, None] + np.diff(samples.bounds)[:, None] * scattered(16)[:8] // 16
    values = np.nan_to_num(samples.values[:, :32][rows]).astype(np.float64)
    return np.sum(
        [(values.round(decimals).astype(np.float32) != values).any(axis=(1, 2)) for decimals in _DECIMALS],
        axis=0,
    )


def _marks(samples: Samples, recordings: BoolArray, channels: IntArray, decimals: int) -> pd.DataFrame:
    """The stretches that vary and occur once among these, unlike a resting or a periodic signal."""
    owner = np.repeat(np.arange(len(recordings)), np.diff(samples.bounds))
    values = samples.values[:, channels][in_order(samples)][recordings[owner]]
    owner = owner[recordings[owner]]
    if len(values) < STRETCH:
        return pd.DataFrame({"recording": owner[:0], "hash": np.zeros(0, dtype=np.uint64)})
    hashes, changes = hash_stretches(np.round(values * np.float32(10**decimals)))
    kept = (changes >= STRETCH // 4) & (owner[: 1 - STRETCH] == owner[STRETCH - 1 :])
    marks = pd.DataFrame({"recording": owner[: 1 - STRETCH][kept], "hash": hashes[kept]})
    return marks.drop_duplicates("hash", keep=False)
