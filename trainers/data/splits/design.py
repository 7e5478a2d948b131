"""Lays a study's stages over its training campaigns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...arrays import BoolArray
from ...errors import InputError, listed
from ..signals import BLOCK, Samples
from .folds import RANDOM, Fold, Groups, group_fold, groups_in, random_fold

DEFAULT_AXES = ("device", "subject")
_ENOUGH_TO_SELECT = 5
_FAIR = 0.5  # of the labelled rows are left to train on
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Design:
    """A fold for each stage. `samples` are the training campaigns, in blocks if those are held out."""

    samples: Samples
    axes: tuple[str, ...]
    stages: tuple[Fold, ...]  # `random` first
    select_on: str
    not_run: Mapping[str, str]
    notes: tuple[str, ...] = ()

    def stage(self, name: str) -> Fold:
        """The fold of the stage with this name."""
        return next(stage for stage in self.stages if stage.name == name)

    def selecting_on(self, samples: Samples, selection: Groups) -> "Design":
        """The same stages over `samples`, which also have these groups. Only they select."""
        if BLOCK in self.axes:
            samples = samples.in_blocks()
        random, *structural = self.stages
        stages = (
            replace(group_fold(samples, stage.held_out, selection, stage.seed), dropped=stage.dropped)
            for stage in structural
        )
        return replace(self, samples=samples, stages=(random_fold(samples, random.seed), *stages))


@dataclass(frozen=True)
class _Leeway:
    """How the groups of a side are picked."""

    largest: float = 1.0  # the share of the rows that a group may have
    covering: bool = False  # more than a fifth are taken while each brings a further class


def design_stages(
    samples: Samples,
    axes: Sequence[str] | None = None,
    holdout: Groups | None = None,
    select_on: str | None = None,
    seed: int = 0,
    preferred: str | None = None,
    is_declared: Callable[[Design], bool] | None = None,
) -> Design:
    """Holds out the groups of `holdout`, or else a fifth, on each axis in turn.

    The fifth goes by the groups' names, unless smaller groups leave more stages half of the rows to train on.
    It grows where that lets a further class be scored, or be selected on. A choice that `is_declared` already
    stands. Without `select_on`, the `preferred` stage selects if it can run, and otherwise the last.
    """
    lay = partial(_design, samples, axes, holdout or {}, select_on, seed, preferred)
    plain = _fairest(lay, is_declared, covering=False)
    if not any(_unscored(plain)) or (is_declared and is_declared(plain)):
        return plain
    with suppress(InputError):
        grown = _fairest(lay, is_declared, covering=True)
        if is_declared and is_declared(grown):
            return grown
        if _same_stages(grown, plain) and _unscored(grown) < _unscored(plain):
            return grown
    return plain


def _fairest(
    lay: Callable[[_Leeway], Design], is_declared: Callable[[Design], bool] | None, covering: bool
) -> Design:
    first = lay(_Leeway(covering=covering))
    rows = first.samples.class_counts.sum(axis=1)

    def fair(design: Design) -> int:
        return sum(rows[stage.training].sum() >= _FAIR * rows.sum() for stage in design.stages)

    def stands(design: Design) -> bool:
        return is_declared is not None and is_declared(design)

    if stands(first) or (fair(first) == len(first.stages) and is_declared is None):
        return first
    best = first
    shares = np.concatenate([_shares(first.samples, axis).to_numpy() for axis in first.axes])
    for largest in np.unique(np.quantile(shares, np.linspace(0, 1, 21), method="lower"))[::-1]:
        with suppress(InputError):  # small groups may lack the classes for a stage
            other = lay(_Leeway(float(largest), covering))
            if stands(other):
                return other
            loses_classes = covering and _unscored(other) > _unscored(first)
            if _same_stages(other, first) and fair(other) > fair(best) and not loses_classes:
                best = other
    return best


def _same_stages(design: Design, other: Design) -> bool:
    return [stage.name for stage in design.stages] == [stage.name for stage in other.stages]


def _unscored(design: Design) -> tuple[int, int]:
    """How many classes its stages do not score, and how many trained ones its selection groups lack."""
    samples = design.samples
    selecting = design.stage(design.select_on)
    selected_on = () if selecting.selecting is None else samples.inventory(selecting.selecting)
    unscored = sum(len(samples.classes) - len(stage.present) for stage in design.stages)
    return unscored, len(set(selecting.trained) - set(selected_on))


def _shares(samples: Samples, axis: str) -> pd.Series:
    """Each group's share of the labelled rows."""
    rows = pd.Series(samples.class_counts.sum(axis=1))
    return pd.Series(rows.groupby(np.asarray(samples.recordings.get(axis, rows * 0))).sum() / rows.sum())


def _small(samples: Samples, axis: str, groups: Sequence[str], largest: float) -> list[str]:
    """The groups up to this share of the rows; or, if those are under a fifth, the smallest fifth."""
    if largest >= 1:
        return list(groups)
    shares = _shares(samples, axis).loc[list(groups)].to_numpy()
    least = np.sort(shares)[: a_fifth(len(samples.groups(axis)))].max(initial=0)
    return [group for group, share in zip(groups, shares, strict=True) if share <= max(largest, least)]


def _design(
    samples: Samples,
    axes: Sequence[str] | None,
    holdout: Groups,
    select_on: str | None,
    seed: int,
    preferred: str | None,
    leeway: _Leeway,
) -> Design:
    if len(samples.classes) < samples.fewest_classes:
        has = f'only the class "{samples.classes[0]}"' if samples.classes else "no labelled sample"
        raise InputError(
            f"{samples.source} has {has} to train on. A study needs two: check data.columns.label."
        )
    notes: tuple[str, ...] = ()
    chosen = tuple(axes or DEFAULT_AXES)
    not_run = {}
    if axes is None and all(len(samples.groups(axis)) < 2 for axis in chosen):
        _, not_run = _lay(samples, chosen, holdout, seed, leeway)
        by_recording = "recording" in holdout or (
            BLOCK not in holdout and _lay(samples, ["recording"], {}, seed, leeway)[0]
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
    stages, missing = _lay(samples, chosen, holdout, seed, leeway)
    if not stages:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in missing.items())
        raise InputError(
            f"No structural stage can run on {samples.source} ({reasons}). Choose other protocol.axes."
        )
    names = [stage.name for stage in stages]
    select_on = select_on or (preferred if preferred in names else None) or names[-1]
    if select_on not in names:
        never = " The random split never selects." if select_on == RANDOM else ""
        raise InputError(f'protocol.select_on is "{select_on}", but must be one of {listed(names)}.{never}')
    stages = _with_selection(samples, stages, stages[names.index(select_on)], leeway)
    stage_axes = [list(stage.held_out)[-1] for stage in stages]
    stages = [
        replace(stage, dropped=tuple(axis for axis in stage_axes[:place] if axis not in stage.held_out))
        for place, stage in enumerate(stages)
    ]
    return Design(samples, chosen, (random_fold(samples, seed), *stages), select_on, not_run | missing, notes)


def choosing_fold(design: Design) -> Fold | None:
    """For a search without selection groups: it holds out training groups, and is scored only on rows that no
    stage judges. None where the selecting stage has selection groups, or trains on a single group."""
    samples = design.samples
    selecting = design.stage(design.select_on)
    axis = list(selecting.held_out)[-1]
    free = selecting.training & ~np.any([stage.scored for stage in design.stages[1:]], axis=0)
    groups = groups_in(samples, free, {axis: ()})[axis]
    if selecting.selecting is not None or len(groups) < 2:
        return None
    for count in range(a_fifth(len(groups)), len(groups)):  # more, where each group has a single class
        chosen = pick_groups(samples, axis, groups, count, free, selecting.training)
        fold = group_fold(samples, selecting.held_out, {axis: chosen}, selecting.seed)
        scored = free & samples.having(axis, chosen)
        if len(set(samples.inventory(scored)) & set(fold.trained)) >= samples.fewest_classes and fold.present:
            return replace(fold, selecting=scored).scored_like(selecting)
    return None


def thinned_folds(samples: Samples, fold: Fold) -> Iterator[Fold]:
    """A fold of a population, trained on a half and on a quarter of the others.

    The smaller set lies within the larger, and both take the groups of each main class in turn.
    """
    ((axis, held_out),) = fold.held_out.items()
    others = [group for group in samples.groups(axis) if group not in held_out]
    seed = [fold.seed, samples.groups(axis).index(held_out[0])]
    shuffled = [others[place] for place in np.random.default_rng(seed).permutation(len(others))]
    main = pd.Series(
        [samples.class_counts[samples.having(axis, [group])].sum(axis=0).argmax() for group in shuffled]
    )
    order = [shuffled[place] for place in np.argsort(main.groupby(main).cumcount().to_numpy(), kind="stable")]
    for size in {len(others) // 2, len(others) // 4} - {0}:
        left_out = tuple(group for group in others if group not in order[:size])
        thinned = replace(group_fold(samples, fold.held_out, {axis: left_out}, fold.seed), selecting=None)
        if len(thinned.trained) >= samples.fewest_classes:
            yield thinned.scored_like(fold)


def _lay(
    samples: Samples, axes: Sequence[str], holdout: Groups, seed: int, leeway: _Leeway
) -> tuple[list[Fold], dict[str, str]]:
    """The stage of each axis that can have one, and by name why the other stages cannot run."""
    stages = []
    not_run = {}
    earlier = {}
    for axis in axes:
        groups = samples.groups(axis)
        if axis in holdout:
            held_out = _declared(samples, axis, holdout[axis])
        elif len(groups) < 2:
            not_run[f"cross_{axis}"] = f"only one {axis}" if groups else f"no {axis} column"
            continue
        else:
            candidates = _small(samples, axis, groups, leeway.largest)
            held_out = _pick(samples, axis, candidates, earlier, leeway.covering)
        stage = _cumulative(samples, earlier, {axis: held_out}, seed)
        if len(stage.present) >= samples.fewest_classes:
            stages.append(stage)
            earlier[axis] = held_out
            continue
        shared = f"only {listed(stage.present)}" if stage.present else "none"
        reason = f"{axis} {listed(held_out)} and the others share {shared} of the classes"
        if axis in holdout:
            raise InputError(
                f"protocol.holdout.{axis}: {reason}. A verdict needs two; hold out other groups."
            )
        not_run[stage.name] = reason
    return stages, not_run


def _declared(samples: Samples, axis: str, named: Sequence[str]) -> tuple[str, ...]:
    groups = samples.groups(axis)
    key = f"protocol.holdout.{axis}"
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
    samples: Samples, axis: str, candidates: Sequence[str], earlier: Groups, covering: bool
) -> tuple[str, ...]:
    """Among those with rows in the groups already held out, where there are any."""
    count = a_fifth(len(samples.groups(axis)))
    everything = np.ones(len(samples.recordings), dtype=bool)
    out = [samples.having(*item) for item in earlier.items()]
    scored = np.all([everything, *out], axis=0)
    training = ~np.any([~everything, *out], axis=0)
    reached = set(samples.recordings.loc[scored, axis])
    if within := [group for group in candidates if group in reached]:
        return pick_groups(samples, axis, within, count, scored, training, covering)
    return pick_groups(samples, axis, candidates, count, everything, everything, covering)


def _cumulative(samples: Samples, earlier: Groups, last: Groups, seed: int) -> Fold:
    """The fold that holds out `last`, and each earlier axis that leaves two classes on both sides."""
    kept: dict[str, tuple[str, ...]] = {}
    for axis, groups in earlier.items():
        tried = group_fold(samples, {**kept, axis: groups, **last}, {}, seed)
        if len(tried.present) >= samples.fewest_classes:
            kept[axis] = groups
    return group_fold(samples, {**kept, **last}, {}, seed)


def _with_selection(samples: Samples, stages: list[Fold], selecting: Fold, leeway: _Leeway) -> list[Fold]:
    """Sets a further fifth aside, if the axis has enough groups and no stage loses a class by it."""
    *earlier, (axis, held_out) = selecting.held_out.items()
    groups = samples.groups(axis)
    if len(groups) < _ENOUGH_TO_SELECT:
        return stages
    candidates = [group for group in groups if group not in held_out]
    candidates = _small(samples, axis, candidates, leeway.largest)
    while candidates:
        if leeway.covering:
            free = ~samples.having(axis, held_out)
            chosen = pick_groups(
                samples, axis, candidates, a_fifth(len(groups)), free, selecting.training, True
            )
        else:
            chosen = _pick(samples, axis, candidates, dict(earlier), covering=False)
        tried = [group_fold(samples, stage.held_out, {axis: chosen}, stage.seed) for stage in stages]
        whole = all(
            (a.trained, a.present) == (b.trained, b.present) for a, b in zip(stages, tried, strict=True)
        )
        shared = set(samples.inventory(samples.having(axis, chosen))) & set(selecting.trained)
        if whole and len(shared) >= samples.fewest_classes:
            return tried
        candidates = [group for group in candidates if group not in chosen]
    return stages


def a_fifth(groups: int) -> int:
    """Rounded down, and at least one."""
    return max(1, groups // 5)


def pick_groups(
    samples: Samples,
    axis: str,
    candidates: Sequence[str],
    count: int,
    scored: BoolArray,
    training: BoolArray,
    covering: bool = False,
) -> tuple[str, ...]:
    """One at a time, each keeping the most classes on both sides; ties go by the order of `candidates`.

    `scored` and `training` [recordings] are where each side may come from. If it is `covering`, it goes on
    past `count`, up to half of the axis, while a further group brings a further class.
    """
    named = {name: place for place, name in enumerate(candidates)}
    if axis == "recording":
        candidates = _spread(samples, candidates)
    place = pd.Index(candidates, dtype=object).get_indexer(samples.recordings[axis].tolist())

    def holding(side: BoolArray) -> BoolArray:
        """[candidates + 1, classes]; the last row is all other groups."""
        table = np.zeros((len(candidates) + 1, len(samples.classes)), dtype=bool)
        np.logical_or.at(table, place[side], samples.class_counts[side] > 0)
        return table

    gives, takes = holding(scored), holding(training)
    have = np.zeros(len(samples.classes), dtype=bool)
    left = takes.sum(axis=0)
    most = int((gives[:-1].any(axis=0) & (left > 0)).sum())

    def shared(options: list[int]) -> np.ndarray:
        return ((have | gives[options]) & (left > takes[options])).sum(axis=1)

    def best_of(options: list[int]) -> int:
        if covering:  # among equals, one that leaves each class a group to select on and one to train on
            spared = (left - takes[options] > 1).sum(axis=1)
            return options[int((shared(options) * (len(have) + 1) + spared).argmax())]
        return options[0 if shared(options[:1])[0] == most else int(shared(options).argmax())]

    remaining = list(range(len(candidates)))
    chosen: list[int] = []
    limit = max(count, len(samples.groups(axis)) // 2) if covering else count
    while remaining and len(chosen) < limit:
        best = best_of(remaining)
        if len(chosen) >= count and shared([best])[0] <= (have & (left > 0)).sum():
            break
        remaining.remove(best)
        chosen.append(best)
        have = have | gives[best]
        left = left - takes[best]
    return tuple(sorted((candidates[index] for index in chosen), key=named.__getitem__))


def _spread(samples: Samples, recordings: Sequence[str]) -> list[str]:
    """Recordings are often named after their class and condition, so going by name would empty the first
    class, or hold out one condition. In this order each class gives its share, from all along its names."""
    counts: Any = pd.DataFrame(samples.class_counts).groupby(samples.recordings["recording"].to_numpy()).sum()
    main = pd.Series(counts.loc[list(recordings)].to_numpy().argmax(axis=1))
    scattered = main.groupby(main).cumcount() * _GOLDEN % 1
    turn = (scattered.groupby(main).rank() - 0.5) / main.map(main.value_counts())
    return [recordings[int(index)] for index in np.argsort(turn.to_numpy(), kind="stable")]
