"""Angles and quaternions jump where the motion does not, so they are made continuous before interpolation."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import FloatArray, IntArray

_ANGLE = re.compile(r"yaw|pitch|roll|head|azimut|bearing|course|euler|angle|orient|compass|phase|longitude")
_QUATERNION = re.compile(r"(.*(?:quat[a-z]*|rot[a-z_]*vec[a-z]*|(?<![a-z])q))_?[wxyz0-4]")


@dataclass(frozen=True)
class Unwrapped:
    """A signal without its jumps. What is interpolated from `values` goes back through `wrapped`."""

    values: FloatArray  # [n, channels]
    turns: Sequence[tuple[int, float, float]]  # an angle's channel, the low end of its range, its full turn
    signs: Sequence[tuple[list[int], FloatArray]]  # a quaternion's channels, and [n] what each row was times

    @classmethod
    def of(cls, values: FloatArray, names: Sequence[str]) -> "Unwrapped":
        """Takes one unbroken run [n, channels], and the names of the channels that may be changed."""
        result = values.astype(np.float64)
        turns = []
        signs = []
        for channel, name in enumerate(names):
            if name and (turn := _turn(result[:, channel], bool(_ANGLE.search(name)))):
                result[:, channel] = np.unwrap(result[:, channel], period=turn[1])
                turns.append((channel, *turn))
        for channels in _quaternions(result, names):
            flips = (result[1:, channels] * result[:-1, channels]).sum(axis=1) < -0.25
            if flips.any():
                sign = np.cumprod(np.r_[1.0, np.where(flips, -1.0, 1.0)])
                result[:, channels] *= sign[:, None]
                signs.append((channels, sign))
        return cls(result, turns, signs)

    def wrapped(self, values: FloatArray, nearest: IntArray) -> FloatArray:
        """In the range and with the sign that was recorded. `nearest` is each row's nearest recorded one."""
        for channel, low, turn in self.turns:
            values[:, channel] = (values[:, channel] - low) % turn + low
        for channels, sign in self.signs:
            values[:, channels] *= sign[nearest, None]
        return values


def _turn(values: FloatArray, named: bool) -> tuple[float, float] | None:
    """An angle stays within one turn, and jumps by nearly all of it. Unless named so, it only jumps so."""
    least, most = values.min(), values.max()
    for turn in (2 * np.pi, 360.0):
        low = -turn / 2 if least < -0.01 * turn else 0.0
        if least >= low - 0.01 * turn and most <= low + 1.01 * turn and most - least > 0.75 * turn:
            steps = np.abs(np.diff(values)) / turn
            jumps = steps[steps > 0.25]
            if len(jumps) and (jumps.max() > 0.75 if named else jumps.min() > 0.9):
                return low, turn
    return None


def _quaternions(values: FloatArray, names: Sequence[str]) -> Iterator[list[int]]:
    """Channels that are named as one, and any four in a row whose length is 1."""
    small = np.abs(values).max(axis=0) <= 1.01
    named: dict[str, list[int]] = defaultdict(list)
    for channel, name in enumerate(names):
        if small[channel] and (match := _QUATERNION.fullmatch(name)):
            named[match[1]].append(channel)
    yield from (channels for channels in named.values() if 3 <= len(channels) <= 4)
    for first in range(len(names) - 3):
        four = slice(first, first + 4)
        if small[four].all() and np.allclose(np.linalg.norm(values[:, four], axis=1), 1, atol=0.02):
            yield list(range(first, first + 4))
