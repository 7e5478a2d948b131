"""Later campaigns: which they are, which of their rows are scored, and which classes adjoin."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from ....common.spellings import folded
from ...arrays import BoolArray
from ...errors import InputError, listed
from ..clocks import DATED
from ..names import in_time_order, names_tell_the_first
from ..signals import BLOCK, Samples
from .folds import Groups

CAMPAIGN = "campaign"
_DAY = 86_400  # seconds


def split_campaigns(
    samples: Samples, later: Sequence[str] | None, order: Sequence[str] = ()
) -> tuple[Samples, dict[str, Samples]]:
    """The training samples, and each later campaign's. Unless `later` is given, only the first trains."""
    names = in_time_order(samples.groups(CAMPAIGN), order)
    if later and not names:
        raise InputError(
            f"protocol.holdout.campaign is set, but {samples.source} has no campaign column. "
            "Name it in data.columns.campaign."
        )
    if absent := [f'"{name}"' for name in later or () if name not in names]:
        raise InputError(
            f"protocol.holdout.campaign names {listed(absent)}, but {samples.source} has {listed(names)}."
        )
    held = names[1:] if later is None else [name for name in names if name in later]
    if not held:
        return samples, {}
    if held == names:
        raise InputError(
            f"protocol.holdout.campaign names every campaign of {samples.source}. Leave one to train on."
        )
    return samples.only(~samples.having(CAMPAIGN, held)), by_campaign(samples, held)


def require_known_first(training: Samples, later: Mapping[str, Samples]) -> None:
    """A model that trains on a later campaign has seen the change that it is meant to be tested on."""
    first = training.groups(CAMPAIGN)[0]
    remedy = "List the campaigns, oldest first, in protocol.campaign_order."
    earliest, latest = _dates(training)
    dates = {name: _dates(samples) for name, samples in later.items()}
    if older := [name for name, (_, last) in dates.items() if last + _DAY < earliest]:
        raise InputError(f'Campaign "{first}" is first by name, but "{older[0]}" by the clock. {remedy}')
    is_confirmed = all(latest < begin for begin, _ in dates.values())
    if not is_confirmed and not names_tell_the_first([first, *later]):
        raise InputError(f"Nothing tells which of {listed([first, *later])} came first, and trains. {remedy}")


def _dates(samples: Samples) -> tuple[float, float]:
    """When its first and its last recording began. NaN unless the clock gives dates."""
    if samples.time is None:
        return np.nan, np.nan
    begins = np.fmin.reduceat(samples.time, samples.bounds[:-1])
    dates = np.where(begins > DATED, begins, np.nan)
    return float(np.fmin.reduce(dates)), float(np.fmax.reduce(dates))


def by_campaign(samples: Samples, names: Sequence[str]) -> dict[str, Samples]:
    """The samples of each of these campaigns, apart."""
    return {name: samples.only(samples.having(CAMPAIGN, [name])) for name in names}


def unseen_recordings(later: Samples, seen: Groups) -> BoolArray:
    """[recordings]: those that are new on every axis. A later recording is new, whatever its name."""
    unseen = np.ones(len(later.recordings), dtype=bool)
    for axis, groups in seen.items():
        if axis not in ("recording", BLOCK):
            known = {folded(group) for group in groups}  # `S1` of a later year is the `s1` that trained
            spelt = [group for group in later.groups(axis) if folded(group) in known]
            unseen &= ~later.having(axis, spelt) if axis in later.recordings else False
    return unseen


def tolerated_sets(
    classes: Sequence[str],
    order: Sequence[str],
    edges: Sequence[tuple[str, str]],
    segment_of: Mapping[str, str],
) -> dict[str, tuple[str, ...]] | None:
    """For each class, the classes of adjacent segments. A class is its own segment unless mapped to one.
    Another class of the same segment, such as the opposite direction, is no neighbour."""
    pairs = {*pairwise(order), *edges}
    if not pairs:
        return None
    segment = {name: segment_of.get(name, name) for name in classes}
    known = {*segment.values(), *segment_of.values()}
    if strangers := sorted({name for pair in pairs for name in pair} - known):
        raise InputError(
            f"protocol.neighbours names {listed(strangers)}, but the data have {listed(sorted(known))}."
        )
    pairs = {pair for a, b in pairs if a != b for pair in ((a, b), (b, a))}
    return {
        name: tuple(other for other in classes if (segment[name], segment[other]) in pairs)
        for name in classes
    }
