"""Which campaigns train, which are later, and which rows of a later one a stage is scored on."""

from collections.abc import Sequence

import numpy as np

from ..arrays import BoolArray
from ..errors import InputError
from ..wording import listed
from .ordering import in_time_order
from .samples import BLOCK, Samples
from .spellings import folded
from .stages import Groups

CAMPAIGN = "campaign"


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


def by_campaign(samples: Samples, names: Sequence[str]) -> dict[str, Samples]:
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
