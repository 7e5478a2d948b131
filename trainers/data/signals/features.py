"""From the recorded channels to those that a model sees."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import pairwise
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np
import pandas as pd

from ...arrays import FloatArray, IntArray, rows_by_key
from ...configuration import BY_GROUP, GEOMAGNETIC, Configuration, FeatureSpec
from ...errors import InputError, UserCodeError, listed
from ..cache import cache_of
from ..pieces import Pile, converted, piled
from ..remembering import remembered
from .geomagnetic import angle_periods, geomagnetic
from .samples import BLOCK, Samples
from .sequences import Sequences, cut_sequences, padded

# Sequences that somebody still holds are not cut again.
_cut: WeakKeyDictionary[Samples, WeakValueDictionary[object, Sequences]] = WeakKeyDictionary()


def prepare(samples: Samples, configuration: Configuration) -> Sequences:
    """The sequences of this configuration, holding its features."""
    features = configuration.features
    has_angles = features.code is None and features.name in GEOMAGNETIC
    periods = angle_periods(features.params, samples.channels) if has_angles else ()
    rules = configuration.rules
    if not rules.rate and configuration.window.length > 1:
        rules = replace(rules, rate=samples.model_rate)
    cutting = (rules, configuration.window.length > 1, periods)
    known = _cut.setdefault(samples, WeakValueDictionary())
    sequences = known[cutting] = known.get(cutting) or cut_sequences(samples, *cutting)
    sequences = with_features(sequences, features)
    if axes := normalised_within(samples, configuration):
        unit = samples.recordings.groupby(axes, sort=False).ngroup().to_numpy()[sequences.recording]
        sequences = _standardised_within(sequences, unit)
    return padded(sequences, configuration.window.length) if configuration.window.pool else sequences


def normalised_within(samples: Samples, configuration: Configuration) -> list[str]:
    """Samples that agree on these group columns are standardised together. None are, by default.

    A subject is taken apart on each device and in each campaign, so that what is held out of them
    reaches no training sample, and comes out the same when it is predicted alone.
    """
    kind = configuration.train.normalisation
    if kind not in BY_GROUP:
        return []
    if kind not in samples.recordings:
        raise InputError(
            f"train.normalisation is {kind}, but {samples.source} has no such column. Name it in "
            f"data.columns.{kind}, or write data.constants.{kind}=NAME if there is only one."
        )
    left_out = (BLOCK, "recording") if kind == "subject" else (BLOCK,)
    return [str(axis) for axis in samples.recordings if axis not in left_out]


@remembered("Standardising each group")
def _standardised_within(sequences: Sequences, unit: IntArray) -> Sequences:
    """`unit` numbers, for each sequence, the group with which it is standardised."""
    signals = [sequences.values[start:end] for start, end in pairwise(sequences.bounds)]
    scales = {}
    for members in rows_by_key(unit):
        scales[unit[members[0]]] = _centre_and_scale(np.concatenate([signals[member] for member in members]))
    changed = (_scaled(values, *scales[number]) for values, number in zip(signals, unit, strict=True))
    return replace(sequences, values=piled(changed, cache_of(sequences.values)))


def standardised(values: FloatArray) -> FloatArray:
    """Each channel with the mean 0 and the deviation 1. A constant one is only centred."""
    return _scaled(values, *_centre_and_scale(values))


def _centre_and_scale(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    centre = values.mean(axis=0, dtype=np.float64)
    scale = values.std(axis=0, dtype=np.float64)
    return centre, np.where(scale <= 1e-7 * np.abs(centre), 1, scale)


def _scaled(values: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    return ((values - centre) / scale).astype(np.float32)


def preparation_key(configuration: Configuration) -> str:
    """Configurations with the same key have the same sequences."""
    features = configuration.features
    code = configuration.features.code
    made = (features.name, sorted(features.params.items()), code and (code.target, code.digest, code.files))
    within = configuration.train.normalisation if configuration.train.normalisation in BY_GROUP else None
    window = configuration.window
    return repr((configuration.rules, made, window.length > 1, window.pool and window.length, within))


def with_features(sequences: Sequences, spec: FeatureSpec) -> Sequences:
    """The same sequences, with the channels of this feature set in the place of their own."""
    if spec.code is not None:
        with spec.code.running():  # around all sequences, since entering it takes milliseconds
            return _by_user_function(sequences, spec)
    return _built_in(sequences, spec)


@remembered()
def _built_in(sequences: Sequences, spec: FeatureSpec) -> Sequences:
    if spec.name in GEOMAGNETIC:
        columns = partial(geomagnetic, spec.name, spec.params, channels=sequences.channels)
        values = converted(
            sequences.values, lambda some: np.stack(list(columns(some).values()), axis=1).astype(np.float32)
        )
        return replace(sequences, channels=tuple(columns(sequences.values[:1])), values=values)
    if "channels" not in spec.params:
        return sequences
    chosen = selected_channels(spec, sequences.channels)
    values = converted(sequences.values, lambda some: some.take(chosen, axis=1))
    return replace(sequences, channels=tuple(sequences.channels[n] for n in chosen), values=values)


def selected_channels(spec: FeatureSpec, channels: Sequence[str]) -> list[int]:
    """The places of the channels that a feature set picks, in its order. Any other features get them all."""
    if spec.code is not None or "channels" not in spec.params:
        return list(range(len(channels)))
    chosen = []
    for pattern in spec.params["channels"]:
        wanted = pattern.strip().lower()
        places = [n for n, c in enumerate(channels) if c.lower() == wanted or fnmatchcase(c.lower(), wanted)]
        if not places:
            raise InputError(
                f'features.sets.{spec.name} names "{pattern}", but data.channels are {listed(channels)}.'
            )
        chosen += places
    return list(dict.fromkeys(chosen))


def _by_user_function(sequences: Sequences, spec: FeatureSpec) -> Sequences:
    """The function sees one sequence at a time, so that nothing held out can reach a training sample."""
    assert spec.code is not None
    function = spec.code.load()
    target = spec.code.target
    values = Pile(cache_of(sequences.values))
    channels: tuple[str, ...] = ()
    for start, end in pairwise(sequences.bounds):
        frame = pd.DataFrame(sequences.values[start:end], columns=pd.Index(sequences.channels), copy=True)
        try:
            made = pd.DataFrame(function(frame, **spec.params)).astype(np.float32)
        except Exception as error:
            if end - start < np.diff(sequences.bounds).max() / 2:
                error.add_note(f"It got only {end - start} samples. data.min_length drops shorter sequences.")
            raise
        channels = channels or tuple(map(str, made.columns))
        if made.shape != (end - start, max(1, len(channels))):
            raise UserCodeError(
                f"{target} returned the shape {made.shape} for {end - start} samples. "
                "It must return a row for each sample, and always the same columns."
            )
        if not np.isfinite(made.to_numpy()).all():
            raise UserCodeError(
                f"{target} returned a missing or infinite value. Fill them in, as with fillna(0)."
            )
        values.add(np.ascontiguousarray(made.to_numpy()))
    return replace(sequences, channels=channels, values=values.whole())
