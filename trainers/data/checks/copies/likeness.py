"""Whether two stretches are one: they share their noise, and more than recordings share anyway."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ....arrays import BoolArray, FloatArray, IntArray
from .traces import CHANNELS

LONGEST = 96  # points of a stretch
_ORDER = 4  # of the prediction from the past
_ALIKE = 0.92  # correlation; one person's repeats of a walk reach 0.83
_SURE = 10.0  # standard errors of that correlation
_LEEWAY = 1.3  # ordinary signals have small spikes too, which should cost them no points
_EXACT = 0.9997  # one patient's filtered heartbeats reach 0.999
_LEAD = 1.0  # over what is shared anyway, in Fisher's z: a seventh of the misfit
_EVEN, _ROUGH = 0.9, 0.3  # of noise: the share of its points that tell, and of its steps that are a surprise


class Likeness(NamedTuple):
    """For pairs of stretches, the correlation of what their past does not predict."""

    correlation: FloatArray
    is_close: BoolArray  # as close as a copy, and not by luck
    is_noise: BoolArray  # neither spiky nor smooth, so that nothing but a copy comes close
    channels: BoolArray  # [n, channels]: those that count

    @classmethod
    def of(cls, first: np.ndarray, second: np.ndarray, lengths: IntArray) -> "Likeness":
        """The stretches are [n, channels, LONGEST]."""
        lively = is_lively(first, lengths) & is_lively(second, lengths)
        points = (lengths - _ORDER - 1)[:, None]
        steps = np.diff(np.stack([first, second]).astype(np.float64))
        steps /= np.sqrt((steps**2).mean(axis=-1, keepdims=True)) + 1e-300
        surprises = _surprises(steps, lengths)
        limit = 1.5 * np.abs(surprises).sum(axis=-1, keepdims=True) / points[..., None]
        each = np.abs(_correlation(*np.clip(surprises, -limit, limit)))  # or any two impacts would look alike
        counted = lively
        if lively.shape[1] == CHANNELS:  # a channel that died may have left noise behind
            weakest = np.arange(CHANNELS) == each.argmin(axis=1)[:, None]
            counted = lively & ~(weakest & lively.all(axis=1, keepdims=True))

        def mean(values: FloatArray) -> FloatArray:
            return (values * counted).sum(axis=1) / np.maximum(1, counted.sum(axis=1))

        correlation = np.minimum(mean(each), 0.9999)
        telling = mean(np.minimum(_telling_points(steps[0]), _telling_points(surprises[0])) / points)
        is_noise = (telling >= _EVEN) & (mean((surprises[0] ** 2).mean(axis=-1)) >= _ROUGH)
        worth = np.minimum(1, _LEEWAY * telling) * (points * counted).sum(axis=1)
        errors = np.arctanh(correlation) * np.sqrt(worth)
        is_close = (correlation >= _ALIKE) & (errors >= _SURE)
        return cls(correlation, is_close, is_noise, counted)


def least_for_a_copy(probe: IntArray, correlation: FloatArray) -> float:
    """The correlation that a spiky or smooth stretch needs, given all places where the probes were compared.

    Heartbeats look alike, down to what seems their noise. But then a probe fits in several places, where a
    copy has one. So the probes' second best places show what the recordings share anyway.
    """
    ranked = np.lexsort((-correlation, probe))
    ranked = ranked[correlation[ranked] < _EXACT]
    is_runner_up = np.diff(probe[ranked], prepend=-1) == 0
    shared = correlation[ranked][is_runner_up].max(initial=0)
    return float(min(np.tanh(np.arctanh(shared) + _LEAD), _EXACT))


def is_lively(shapes: np.ndarray, lengths: IntArray) -> BoolArray:
    """[n, channels]: whether it rises at a fair share of its steps, and falls too."""
    rises = (shapes[..., 1:] > shapes[..., :-1]).sum(axis=2)
    falls = (shapes[..., 1:] < shapes[..., :-1]).sum(axis=2)
    return np.minimum(rises, falls) > lengths[:, None] / 6


def misfits(shape: np.ndarray, values: FloatArray) -> FloatArray:
    """One minus the correlation of their steps, at each place where the shape fits into the values."""
    own = np.diff(shape.astype(np.float64))
    steps = np.diff(values.astype(np.float64))
    products = [np.correlate(*pair) for pair in zip(steps, own, strict=True)]
    energies = [np.correlate(channel**2, np.ones(own.shape[1])) for channel in steps]
    sizes = np.sqrt(np.array(energies) * (own**2).sum(axis=1, keepdims=True))
    return 1 - (np.abs(products) / (sizes + 1e-300)).mean(axis=0)


def _surprises(steps: FloatArray, lengths: IntArray) -> FloatArray:
    """Of [2, n, channels, steps]: what one linear prediction from the last few leaves of both."""
    inside = (np.arange(_ORDER + 1, LONGEST) < lengths[:, None])[:, None]
    lagged = sliding_window_view(steps, _ORDER + 1, axis=-1) * inside[..., None]
    moments = (lagged.swapaxes(-1, -2) @ lagged).sum(axis=0) + 0.1 * np.eye(_ORDER + 1)
    weights = np.linalg.solve(moments[..., :-1, :-1], moments[..., :-1, -1:])
    return lagged[..., -1] - (lagged[..., :-1] @ weights)[..., 0]


def _telling_points(values: FloatArray) -> FloatArray:
    """How many points of even noise would tell as much. A spike, such as a heartbeat, has only a few."""
    squares = values**2
    return 3 * squares.sum(axis=-1) ** 2 / ((squares**2).sum(axis=-1) + 1e-300)


def _correlation(first: FloatArray, second: FloatArray) -> FloatArray:
    """About zero, along the last axis; 0 where either is flat."""
    sizes = np.sqrt((first**2).sum(axis=-1) * (second**2).sum(axis=-1))
    return (first * second).sum(axis=-1) / (sizes + 1e-300)
