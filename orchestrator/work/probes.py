"""A model must give a few stored answers again before it is used: its code may read what has since
changed."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...analysis.store import Probe
from ...trainers import BY_GROUP, Configuration, FloatArray, InputError, IntArray, Predictor, UserCodeError
from ...trainers.data.signals import Sequences, standardised, with_features
from ...trainers.recipes import trainer_for
from ..config import vouched_for

_WINDOWS = 32
_FEW_LEVELS = 64  # of a channel that may be a category
_KEPT_LEVELS = 3  # an export must not list everybody's age
_SHORTEST = 256  # samples, since a feature function may filter
_TOLERANCES = {"float32": 0.005, "tf32": 0.05, "bfloat16": 0.1}  # of a probability, between machines


def common_levels(channel: FloatArray) -> tuple[float, ...]:
    """Its commonest values, if it has so few that it may be a category."""
    levels, counts = np.unique(channel[np.isfinite(channel)], return_counts=True)
    if len(levels) > _FEW_LEVELS:
        return ()
    return tuple(levels[np.argsort(-counts, kind="stable")[:_KEPT_LEVELS]].tolist())


def probe_windows(
    probe: Probe, configuration: Configuration, channels: Sequence[str]
) -> tuple[FloatArray, IntArray] | None:
    """Made-up samples as the model takes them, and their windows. None if the user's features refuse them.

    They hold no stretch of the recordings, and follow from no generator that a library might change.
    """
    length = configuration.window.length
    width = len(channels)
    pieces = max(_WINDOWS, _SHORTEST // length + 1)
    drawn = np.frombuffer(hashlib.shake_128(b"probe").digest(pieces * (length + 1) * width), np.uint8) / 255
    level, noise = np.split(drawn.reshape(pieces, length + 1, width), [1], axis=1)
    wobble = (np.arange(pieces) % 4 / 3)[:, None, None]
    shares = (wobble * noise + (1 - wobble) * level).reshape(-1, width)
    values = (probe.low + shares * np.subtract(probe.high, probe.low)).astype(np.float32)
    for channel, levels in enumerate(probe.levels):
        if levels:  # an encoder refuses a category that it has not seen
            values[:, channel] = np.take(levels, (shares[:, channel] * len(levels)).astype(int), mode="clip")
    rows = np.arange(len(shares))
    bounds = np.array([0, len(rows)])
    one = np.ones(1)
    whole = Sequences(tuple(channels), values, rows * 0, rows / 1, bounds, rows[:1], one, one, {})
    try:
        values = with_features(whole, configuration.features).values
    except UserCodeError:
        return None
    by_group = configuration.train.normalisation in BY_GROUP
    return standardised(values) if by_group else values, np.arange(_WINDOWS) * length


def answered(
    probe: Probe, probed: Sequence[FloatArray], configuration: Configuration, device: str
) -> Probe | None:
    """The probe with a model's answers. They are given twice, to allow for a model that draws as it
    answers."""
    if not probed:
        return None
    precision = configuration.train.precision
    tolerance = max(
        _TOLERANCES["tf32" if (device, precision) == ("cuda", "float32") else precision],
        3 * float(np.ptp(probed, axis=0).max()),
    )
    chances = tuple(round(float(chance), 4) for chance in probed[0].max(axis=1))
    return replace(
        probe,
        answers=tuple(probed[0].argmax(axis=1).tolist()),
        chances=chances,
        tolerance=round(tolerance, 4),
    )


def load_judged(
    configuration: Configuration,
    weights: bytes | None,
    classes: int,
    channels: Sequence[str],
    probe: Probe | None,
    device: str = "cpu",
) -> Predictor:
    """A stored run's predictor. With a `probe`, it is refused unless it answers as when it was judged."""
    predictor = trainer_for(vouched_for(configuration, [weights])).load(weights, classes, device)
    if probe is None:
        return predictor
    chances = np.zeros(_WINDOWS)
    if windows := probe_windows(probe, configuration, channels):
        chances = predictor.probed(*windows)[np.arange(_WINDOWS), probe.answers]
    if differing := int((np.abs(chances - probe.chances) > probe.tolerance).sum()):
        raise InputError(changed_answers(differing, _WINDOWS))
    return predictor


def changed_answers(differing: int, windows: int) -> str:
    """The refusal of a model that is not the one that was judged."""
    return (
        f"The model no longer answers as it did when it was judged: {differing} of {windows} stored answers "
        "differ. Something that its code reads or imports has changed. Restore that, or train it again "
        "in a new study."
    )
