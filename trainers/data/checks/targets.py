"""The checks that go by classes, for a number to predict: its quartiles stand in for them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from ....common.blanks import codes_among
from ...arrays import FloatArray, IntArray, rows_by_key
from ..pieces import Tally, converted, pieces
from ..remembering import remembered
from ..signals import Examples, Samples
from ..table import Concern
from .layout import once, people_of, recording_of, some_labelled_rows

_MOST_ROWS = 200_000
_FEWEST_ROWS = 20
_MOST_PEOPLE = 30
_RESTS = 0.75  # of the rows
_CLOSE = 0.9
_SAME = 0.9999  # a correlation that only rounding keeps from 1
_ROUNDING = 1e-3  # of the targets' deviation
_MOSTLY = 0.8
_BANDS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)  # the quantiles between them
_LEAST_REACHED = 0.5  # of the share that all targets have
_FEWEST_VALUES = 10  # a good sensor may put a few grades into their order without a miss


def in_classes(samples: Samples) -> Samples:
    """The samples themselves, or with each quarter of their targets as a class."""
    return samples if samples.targets is None else _in_quarters(samples)


def closeness_to_target(samples: Samples) -> dict[str, float]:
    """The channels that follow the target closely, each with the size of its correlation."""
    if samples.targets is None:
        return {}
    rows = some_labelled_rows(samples)
    channels = pd.DataFrame(samples.values[rows], columns=pd.Index(samples.channels))
    targets = pd.Series(samples.targets[rows])
    if targets.nunique() < 3:
        return {}
    # A trigger tells nothing while it rests.
    is_usual = channels == channels.median()
    channels = channels.mask(is_usual & (is_usual.mean() > _RESTS))
    varied = channels.loc[:, (channels.count() >= _FEWEST_ROWS) & (channels.nunique() > 1)]
    sizes = np.fmax(varied.corrwith(targets).abs(), varied.rank().corrwith(targets.rank()).abs())
    close = {}
    for name, size in zip(varied, sizes, strict=True):
        pair = (np.asarray(varied[name], dtype=float), np.asarray(targets))
        if _mostly_on_a_line(*pair) or (size > _CLOSE and _in_one_order(*pair)):
            close[str(name)] = 1.0
        elif size > _CLOSE:
            close[str(name)] = float(size)
    person = people_of(samples)[1][recording_of(samples.bounds, rows)]
    return close | dict.fromkeys(_copied_for_each_person(person, varied, np.asarray(targets)), 1.0)


def _copied_for_each_person(person: IntArray, channels: pd.DataFrame, targets: FloatArray) -> list[str]:
    """The channels that are the target, shifted or scaled for each person, as its change since baseline."""
    people = [own for own in rows_by_key(person) if len(np.unique(targets[own])) >= _FEWEST_VALUES]
    people = people[:_MOST_PEOPLE]
    copies: Counter[str] = Counter()
    for own in people:
        theirs = channels.iloc[own]
        sizes = theirs.loc[:, theirs.nunique() > 1].corrwith(pd.Series(targets)).abs()
        for name, size in sizes.items():
            if size > _CLOSE and _in_one_order(np.asarray(theirs[name], dtype=float), targets[own]):
                copies[str(name)] += 1
    return [name for name, count in copies.items() if count > max(1, _MOSTLY * len(people))]


def _mostly_on_a_line(channel: FloatArray, targets: FloatArray) -> bool:
    """Whether the channel is the target in other units, but for some dropouts. Each target counts once."""
    known = ~np.isnan(channel)
    targets, first = np.unique(targets[known], return_index=True)
    channel = channel[known][first]
    half = len(targets) // 2
    if half < _FEWEST_VALUES:
        return False
    slope = np.median((channel[-half:] - channel[:half]) / (targets[-half:] - targets[:half]))
    rest = channel - slope * targets
    is_on_line = np.abs(rest - np.median(rest)) < _ROUNDING * abs(slope) * targets.std()
    return bool(is_on_line.mean() > _MOSTLY)


def _in_one_order(channel: FloatArray, targets: FloatArray) -> bool:
    """Whether the one never falls where the other rises, or never rises. Rounding keeps that of a copy in
    other units, and a sensor's noise does not."""
    known = ~np.isnan(channel)
    if len(np.unique(targets[known])) < _FEWEST_VALUES:
        return False
    for values in (targets[known], -targets[known]):
        if (np.diff(values[np.lexsort((values, channel[known]))]) >= 0).all():
            return True
    return False


def copies_of_target(samples: Samples) -> Iterator[Concern]:
    """Channels that are the target in other units or a function of it, and those that come close."""
    for name, size in closeness_to_target(samples).items():
        if size > _SAME:
            yield Concern(
                "label_in_channel",
                f"The channel {name} gives the target away: the one follows from the other. Remove it from "
                "the channels, unless a sensor measures it where the model will be used.",
                name,
            )
        else:
            text = f"The channel {name} alone follows the target closely (correlation {size:.2f})."
            yield Concern("telling_channel", f"{text} That is fine for what a sensor measures.", name)


def blank_targets(samples: Samples) -> Iterator[Concern]:
    """A code for "no reading" that stands apart from all other targets. A model gains by recognising it."""
    if samples.targets is None:
        return
    known = _known_targets(samples)
    for code, apart in codes_among(known.values, known.counts):
        if apart:
            seen = apart
        elif samples.events is None and _fills_between(samples.targets, code):
            seen = "the others stand alone between them, at regular steps"
        else:
            continue
        yield Concern(
            "blank_label",
            f"Some targets are {code:g}, and {seen}. If that means no reading, empty those cells, or set "
            "data.missing.",
            f"{code:g}",
        )


def _fills_between(targets: FloatArray, code: float) -> bool:
    """As where a slow reference was joined to the signals, and the rows between were filled."""
    some = targets[:_MOST_ROWS]
    steps = np.diff(np.flatnonzero((some != code) & np.isfinite(some)))
    if len(steps) < _FEWEST_ROWS or np.mean(some == code) < 0.4:
        return False
    usual = np.median(steps)
    return bool(usual > 1 and np.mean(np.abs(steps / usual - 1) < 0.3) > _MOSTLY)


def unreached_targets(examples: Examples) -> Iterator[Concern]:
    """A range of targets that windows seldom reach, as where a sensor drops out under load.

    An event or a pooled recording without a window needs no such check, since it counts as far off.
    """
    samples = examples.samples
    sequences = examples.sequences
    if samples.targets is None or sequences.targets is None or examples.spec.pool:
        return
    if samples.events is not None:
        return
    recorded = samples.targets[_some_places(len(samples.targets))]
    recorded = recorded[np.isfinite(recorded)]
    if not len(recorded):
        return
    edges = np.unique(np.quantile(recorded, _BANDS, method="lower"))
    wanted = np.bincount(np.searchsorted(edges, recorded), minlength=len(edges) + 1)

    places = _some_places(len(sequences.targets))
    sequence = sequences.containing(places)
    targets = sequences.targets[places]
    holds_a_window = np.diff(sequences.bounds)[sequence] >= examples.spec.length
    weights = sequences.weight[sequence] * holds_a_window * np.isfinite(targets)
    reached = np.bincount(np.searchsorted(edges, np.nan_to_num(targets)), weights, minlength=len(wanted))

    is_lost = (wanted >= _FEWEST_ROWS) & (reached * wanted.sum() < _LEAST_REACHED * wanted * reached.sum())
    if is_lost.any():
        lost = recorded[is_lost[np.searchsorted(edges, recorded)]]
        yield Concern(
            "low_coverage",
            f"Targets between {lost.min():g} and {lost.max():g} are scored less than half as often as they "
            "were recorded. Look for missing values and gaps there; `plan` counts them.",
            "targets",
        )


def _some_places(count: int) -> IntArray:
    """At random, since even steps could miss every reading of a slow reference."""
    if count <= _MOST_ROWS:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).integers(count, size=_MOST_ROWS))


def _known_targets(samples: Samples) -> Tally:
    given = samples.given_targets
    return Tally(given[piece][np.isfinite(given[piece])] for piece in pieces(len(given)))


@once
@remembered()
def _in_quarters(samples: Samples) -> Samples:
    assert samples.targets is not None
    known = _known_targets(samples)
    edges = np.unique(
        known.at([(len(known) - 1) * quarter // 4 for quarter in (1, 2, 3)] if len(known) else [])
    )
    edges = edges[edges < known.values.max(initial=-np.inf)]
    classes = [f"targets up to {edge:.10g}" for edge in edges]
    classes.append(f"targets above {edges[-1]:.10g}" if len(edges) else "all targets")

    def quarters(targets: FloatArray) -> IntArray:
        return np.where(np.isfinite(targets), np.searchsorted(edges, targets), -1).astype(np.int32)

    events = samples.events
    if events is not None:
        label = pd.Categorical.from_codes(quarters(samples.given_targets), pd.Index(classes))
        events = replace(events, label=label)
    labels = converted(samples.targets, quarters)
    return replace(samples, classes=tuple(classes), labels=labels, events=events, targets=None)
