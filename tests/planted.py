"""Faults that a new device may have, planted in the rows of a frame."""

import numpy as np
from recordings import walks

# By name: the kind of cause that should be named, and which of three axes.
FAULTS = {
    "offset": ("offset", [0]),
    "units": ("scale", [0, 1, 2]),
    "gain": ("scale", [1]),
    "flip": ("flipped", [2]),
    "swap": ("swapped", [0, 1]),
    "dead": ("dead", [1]),
}


def lopsided(**settings):
    """As `walks`, in which swapping x and y would be the same as flipping both."""
    frame = walks(**settings)
    return frame.assign(y=frame["y"] + 7 * (frame["label"] == "c"))


def planted(values, fault):
    """A copy of `values` [..., channels], with the fault in its first three channels."""
    values = np.array(values)
    x, y, z = (values[..., n].copy() for n in range(3))
    changed = {
        "offset": [x + 2 * np.std([x, y, z]), y, z],
        "units": [x / 9.81, y / 9.81, z / 9.81],
        "gain": [x, 4 * y, z],
        "flip": [x, y, -z],
        "swap": [y, x, z],
        "dead": [x, 0 * y, z],
    }[fault]
    values[..., :3] = np.stack(changed, axis=-1)
    return values


def with_fault(frame, rows, fault, channels=("x", "y", "z")):
    frame, channels = frame.copy(), list(channels)
    frame.loc[rows, channels] = planted(frame.loc[rows, channels].to_numpy(), fault)
    return frame


def named(shifts):
    return {(cause.kind, frozenset(cause.channels)) for shift in shifts for cause in shift.causes}


def expected(fault, channels=("x", "y", "z")):
    kind, axes = FAULTS[fault]
    return {(kind, frozenset(channels[n] for n in axes))}
