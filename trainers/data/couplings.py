"""What a stage really tests, where that is not what its name says."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..wording import listed
from .clocks import DATED
from .samples import BLOCK, Samples
from .stages import Stage, groups_in

_SAME_LENGTH = 0.1


def stage_notes(samples: Samples, stage: Stage, earlier: Sequence[str]) -> Iterator[str]:
    """`earlier` are the axes of the stages before it."""
    own = list(stage.held_out)[-1]
    if dropped := [axis for axis in earlier if axis not in stage.held_out]:
        yield (
            f"{stage.name} holds out {listed(stage.held_out)} only, and not {listed(dropped)}: "
            "the data have too few rows that are held out on both."
        )
    for axis, scored in groups_in(samples, stage.scored, stage.held_out).items():
        if unscored := [group for group in stage.held_out[axis] if group not in scored]:
            yield f"{axis} {listed(unscored)} is held out, but has no rows to score in {stage.name}."
    if absent := [name for name in stage.trained if name not in stage.present]:
        yield f"Only the training side has the classes {listed(absent)}."
    if unknown := [name for name in samples.inventory(stage.scored) if name not in stage.trained]:
        yield f"Only the held-out side has the classes {listed(unknown)}, so no model can name them."
    yield from _nested(samples, own)
    dated, undated = _simultaneous(samples, stage)
    if dated:
        yield (
            f"Coupling: {dated:.0%} of the held-out recordings were made at the same time as a training "
            f"recording of the same walk, so {stage.name} tests the sensor, not a new walk."
        )
    if undated:
        yield (
            f"Coupling: {undated:.0%} of the held-out recordings have the name, subject and length of a "
            f"training recording. If it is the same walk, {stage.name} tests the sensor, not a new walk."
        )


def _nested(samples: Samples, own: str) -> Iterator[str]:
    table = samples.recordings
    for other in table.columns:
        if (
            other.casefold() in (own.casefold(), "recording", BLOCK)
            or own in ("recording", BLOCK)
            or len(samples.groups(other)) < 2
        ):
            continue
        pairs = table[[own, other]].drop_duplicates()
        if len(pairs) == len(samples.groups(own)):
            yield (
                f"Coupling: each {own} belongs to one {other}, "
                f"so a change of {own} can be one of {other} too."
            )
        elif len(pairs) == len(samples.groups(other)):
            yield (
                f"Coupling: each {own} has a {other} of its own, so a change of {own} is one of {other} too."
            )


def _simultaneous(samples: Samples, stage: Stage) -> tuple[float, float]:
    """The shares of scored recordings with a training one of their subject, on another device, that runs
    over most of their time; and, where the clock has no date, that has their name and about their length."""
    table = samples.recordings
    if len(samples.groups("device")) < 2:
        return 0.0, 0.0
    clock = np.full(len(samples), np.nan) if samples.time is None else samples.time
    first, last = np.fmin.reduceat(clock, samples.bounds[:-1]), np.fmax.reduceat(clock, samples.bounds[:-1])
    subject, device, name = (
        pd.factorize(table[axis])[0] if axis in table else np.zeros(len(table))
        for axis in ("subject", "device", "recording")
    )
    named, shared = name.max() > 0, []  # a lone name is that of the file
    for one in np.flatnonzero(stage.scored):
        partners = stage.training & (subject == subject[one]) & (device != device[one])
        length, dated = last[one] - first[one], first[one] > DATED
        together = np.minimum(last, last[one]) - np.maximum(first, first[one]) > length / 2
        namesakes = (name == name[one]) & ~(np.abs(last - first - length) > _SAME_LENGTH * length)
        shared.append(
            (dated and (partners & together).any(), named and not dated and (partners & namesakes).any())
        )
    dated, undated = np.mean(shared, axis=0)
    return float(dated), float(undated)
