"""Which windows of an array were cut from the same samples."""

import numpy as np

from ...arrays import FloatArray, IntArray

_PROBES = 200  # windows are looked up
_HEAD = 4  # samples
_FEWEST_VALUES = 8  # that differ, in an overlap that is no chance


def overlapping_windows(windows: FloatArray) -> tuple[IntArray, IntArray]:
    """Pairs of [n, length, channels] windows, of which the later begins with the end of the earlier.

    Only some windows are tried as the later one.
    """
    count, length, _ = windows.shape
    pairs = []
    if length >= 2 * _HEAD:
        keys = _keys(windows)
        probes = np.arange(0, count, count // _PROBES + 1)
        earlier, offsets = np.nonzero(np.isin(keys[:, 1:], keys[probes, 0]))
        offsets += 1
        held = keys[earlier, offsets]
        for probe in probes.tolist():
            places = np.flatnonzero(held == keys[probe, 0])
            if len(places) >= length:  # a resting or a periodic signal
                continue
            for place in places:
                end = windows[earlier[place], offsets[place] :]
                if np.array_equal(end, windows[probe, : len(end)]) and len(np.unique(end)) >= _FEWEST_VALUES:
                    pairs.append((earlier[place], probe))
    earlier, later = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return earlier, later


def _keys(windows: FloatArray) -> np.ndarray:
    """[n, places]: a hash of the few samples from each place on."""
    weights = np.random.default_rng(0).integers(2**32, size=(_HEAD, windows.shape[2]), dtype=np.uint32)
    bits = windows.view(np.uint32)
    places = windows.shape[1] - _HEAD + 1
    keys = np.zeros((len(windows), places), np.uint32)
    for shift, own in enumerate(weights | 1):
        keys += (bits[:, shift : shift + places] @ own) ^ (keys >> 15)
    return keys
