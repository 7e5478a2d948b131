"""Lays a study's stages over its training campaigns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..wording import listed
from .picking import a_fifth, pick_groups
from .samples import BLOCK, Samples
from .stages import RANDOM, Groups, Stage, random_stage, structural_stage

DEFAULT_AXES = ("device", "subject")
_ENOUGH_TO_SELECT = 5


@dataclass(frozen=True)
class Design:
    samples: Samples
    axes: tuple[str, ...]
    stages: tuple[Stage, ...]  # `random` first
    select_on: str
    not_run: Mapping[str, str]
    notes: tuple[str, ...] = ()

    def stage(self, name: str) -> Stage:
        return next(stage for stage in self.stages if stage.name == name)


def design_stages(
    samples: Samples,
    axes: Sequence[str] | None = None,
    holdout: Groups | None = None,
    select_on: str | None = None,
    seed: int = 0,
) -> Design:
    holdout = holdout or {}
    if len(samples.classes) < 2:
        has = f'only the class "{samples.classes[0]}"' if samples.classes else "no labelled sample"
        raise InputError(
            f"{samples.source} has {has} to train on. A study needs two: check data.columns.label."
        )
    notes: tuple[str, ...] = ()
    chosen, not_run = tuple(axes or DEFAULT_AXES), {}
    if axes is None and all(len(samples.groups(axis)) < 2 for axis in chosen):
        not_run = _lay(samples, chosen, {axis: holdout[axis] for axis in chosen if axis in holdout}, seed)[1]
        by_recording = "recording" in holdout or (
            BLOCK not in holdout and _lay(samples, ["recording"], {}, seed)[0]
        )
        chosen = ("recording",) if by_recording else (BLOCK,)
        what = "whole recordings" if by_recording else "contiguous blocks of each class"
        notes = (f"The data have neither two devices nor two subjects, so {what} are held out instead.",)
    if BLOCK in chosen and BLOCK not in samples.recordings:
        samples = samples.in_blocks()
    for axis in holdout:
        if axis not in chosen:
            raise InputError(
                f"protocol.holdout.{axis} is set, but the axes are {listed(chosen)}. Add it to protocol.axes."
            )
    stages, missing = _lay(samples, chosen, holdout, seed)
    if not stages:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in missing.items())
        raise InputError(
            f"No structural stage can run on {samples.source} ({reasons}). Choose other protocol.axes."
        )
    names = [stage.name for stage in stages]
    select_on = select_on or names[-1]
    if select_on not in names:
        never = " The random split never selects." if select_on == RANDOM else ""
        raise InputError(f'protocol.select_on is "{select_on}", but must be one of {listed(names)}.{never}')
    stages = _with_selection(samples, stages, stages[names.index(select_on)])
    return Design(
        samples, chosen, (random_stage(samples, seed), *stages), select_on, not_run | missing, notes
    )


def _lay(
    samples: Samples, axes: Sequence[str], holdout: Groups, seed: int
) -> tuple[list[Stage], dict[str, str]]:
    stages, not_run, earlier = [], {}, {}
    for axis in axes:
        groups = samples.groups(axis)
        if axis in holdout:
            own = _declared(samples, axis, holdout[axis])
        elif len(groups) < 2:
            not_run[f"cross_{axis}"] = f"only one {axis}" if groups else f"no {axis} column"
            continue
        else:
            own = _pick(samples, axis, groups, earlier, a_fifth(len(groups)))
        stage = _cumulative(samples, earlier, {axis: own}, seed)
        if len(stage.present) > 1:
            stages.append(stage)
            earlier[axis] = own
            continue
        reason = (
            f"{axis} {listed(own)} and the others share "
            f"{'only ' * len(stage.present)}{listed(stage.present)} of the classes"
        )
        if axis in holdout:
            raise InputError(
                f"protocol.holdout.{axis}: {reason}. A verdict needs two; hold out other groups."
            )
        not_run[stage.name] = reason
    return stages, not_run


def _declared(samples: Samples, axis: str, named: Sequence[str]) -> tuple[str, ...]:
    groups, key = samples.groups(axis), f"protocol.holdout.{axis}"
    if not groups:
        raise InputError(
            f"{key} is set, but {samples.source} has no {axis} column. Name it in data.columns.{axis}."
        )
    if absent := [f'"{name}"' for name in named if name not in groups]:
        raise InputError(
            f"{key} names {listed(absent)}, but {samples.source} has {listed(groups)} to train on."
        )
    if not 0 < len(set(named)) < len(groups):
        raise InputError(f"{key} must name some, and not all, of {listed(groups)}.")
    return tuple(group for group in groups if group in named)


def _pick(
    samples: Samples, axis: str, candidates: Sequence[str], earlier: Groups, count: int
) -> tuple[str, ...]:
    """Among those with rows in the groups already held out, where there are any."""
    everything = np.ones(len(samples.recordings), dtype=bool)
    out = [samples.having(*item) for item in earlier.items()]
    scored, training = np.all([everything, *out], axis=0), ~np.any([~everything, *out], axis=0)
    reached = set(samples.recordings.loc[scored, axis])
    if within := [group for group in candidates if group in reached]:
        return pick_groups(samples, axis, within, count, scored, training)
    return pick_groups(samples, axis, candidates, count, everything, everything)


def _cumulative(samples: Samples, earlier: Groups, own: Groups, seed: int) -> Stage:
    """It also holds out each earlier axis that leaves two classes on both sides."""
    kept: dict[str, tuple[str, ...]] = {}
    for axis, groups in earlier.items():
        if len(structural_stage(samples, {**kept, axis: groups, **own}, {}, seed).present) > 1:
            kept[axis] = groups
    return structural_stage(samples, {**kept, **own}, {}, seed)


def _with_selection(samples: Samples, stages: list[Stage], selecting: Stage) -> list[Stage]:
    """Sets a further fifth aside, if the axis has enough groups and no stage loses a class by it."""
    *earlier, (axis, held_out) = selecting.held_out.items()
    groups = samples.groups(axis)
    candidates = (
        [group for group in groups if group not in held_out] if len(groups) >= _ENOUGH_TO_SELECT else []
    )
    while candidates:
        chosen = _pick(samples, axis, candidates, dict(earlier), a_fifth(len(groups)))
        tried = [structural_stage(samples, stage.held_out, {axis: chosen}, stage.seed) for stage in stages]
        whole = all(
            (a.trained, a.present) == (b.trained, b.present) for a, b in zip(stages, tried, strict=True)
        )
        if whole and len(set(samples.inventory(samples.having(axis, chosen))) & set(selecting.trained)) > 1:
            return tried
        candidates = [group for group in candidates if group not in chosen]
    return stages
