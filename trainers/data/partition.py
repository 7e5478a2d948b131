"""A stage's windows, by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import BoolArray, IntArray
from ..configuration import Configuration, WindowSpec
from ..errors import InputError
from ..wording import listed
from .continuous import development_windows
from .samples import Samples
from .sequences import Sequences
from .stages import RANDOM, Stage
from .stopping import SHARE, cut_stopping
from .windows import Windows, covered, cut_windows, share_inside

_RANDOM_SHARE = 0.2


@dataclass(frozen=True)
class ScoredWindows:
    windows: Windows  # their labels index trained + unknown
    recording: IntArray  # of each window
    recordings: BoolArray  # all that belong to this data set, with windows or without
    present: tuple[str, ...]
    unknown: tuple[str, ...]
    coverage: float


@dataclass(frozen=True)
class Partition:
    train: Windows  # their labels index the trained classes
    stopping: Windows
    scored: Mapping[str, ScoredWindows]  # `heldout`, and `selection` in the stage that selects
    measured_overlap: float


def partition(
    samples: Samples, sequences: Sequences, stage: Stage, configuration: Configuration
) -> Partition:
    spec = configuration.window
    every = every_window(samples, sequences, spec)
    windows = every[every.labels >= 0]
    recording = sequences.recording_at(windows.starts)
    stops = configuration.model.is_network and configuration.train.stop_on == "stopping"
    stops |= stage.continuous
    if stage.name == RANDOM:
        rank = np.random.default_rng(stage.seed).permutation(len(windows)) / len(windows)
        cut = _RANDOM_SHARE + stops * SHARE * (1 - _RANDOM_SHARE)
        heldout, train = windows[rank < _RANDOM_SHARE], windows[rank >= cut]
        stopping = windows[(rank >= _RANDOM_SHARE) & (rank < cut)]
    else:
        train = windows[stage.training[recording]]
        stopping = train[np.zeros(len(train), dtype=bool)]
        if stops and len(train):
            train, stopping = cut_stopping(
                train, recording[stage.training[recording]], spec.length, stage.seed
            )
        if stage.continuous:
            windows, recording = every, sequences.recording_at(every.starts)
        heldout = windows[stage.scored[recording]]
    scored = {
        "heldout": scored_windows(samples, sequences, heldout, stage.scored, stage.trained, spec.length)
    }
    if stage.selecting is not None:
        chosen = windows[stage.selecting[recording]]
        scored["selection"] = scored_windows(
            samples, sequences, chosen, stage.selecting, stage.trained, spec.length
        )
    sides = {"training": train} | {name: data.windows for name, data in scored.items()}
    _require_windows(sides | ({"stopping": stopping} if stops else {}), stage, spec)

    learnt = covered(train.starts, spec.length, len(sequences.values))
    if stage.name != RANDOM:
        require_apart(stage.name, [train, stopping, *(data.windows for data in scored.values())], spec.length)
    if stage.continuous:
        tuning = development_windows(sequences, every, train, stopping, spec.length)
        used = np.isin(np.arange(len(stage.training)), sequences.recording_at(tuning.starts))
        require_apart(stage.name, [train, tuning, *(data.windows for data in scored.values())], spec.length)
        scored["development"] = scored_windows(samples, sequences, tuning, used, stage.trained, spec.length)
    overlap = float(share_inside(heldout.starts, spec.length, learnt).mean())
    train, stopping = (recoded(part, samples.classes, stage.trained) for part in (train, stopping))
    if configuration.model.is_network and not stops:
        stopping = scored["heldout"].windows[scored["heldout"].windows.labels < len(stage.trained)]
    return Partition(train, stopping, scored, overlap)


def labelled_windows(samples: Samples, sequences: Sequences, spec: WindowSpec) -> Windows:
    windows = every_window(samples, sequences, spec)
    return windows[windows.labels >= 0]


def every_window(samples: Samples, sequences: Sequences, spec: WindowSpec) -> Windows:
    windows = cut_windows(sequences.bounds, sequences.labels, spec)
    if not len(windows):
        raise InputError(
            f"window.length is {spec.length}, but the longest sequence of {samples.source} has "
            f"{np.diff(sequences.bounds).max()} samples. Shorten the window, "
            "or check data.rate and data.max_gap."
        )
    return windows


def scored_windows(
    samples: Samples,
    sequences: Sequences,
    windows: Windows,
    recordings: BoolArray,
    trained: Sequence[str],
    length: int,
) -> ScoredWindows:
    """The inventory comes from the recordings' samples, so a class that no window reaches still counts."""
    inventory = samples.inventory(recordings)
    unknown = tuple(name for name in inventory if name not in trained)
    reached = covered(windows.starts, length, len(sequences.values)) & (sequences.labels >= 0)
    recorded = np.add.reduceat(reached, sequences.bounds[:-1], dtype=np.int64) @ sequences.density
    return ScoredWindows(
        recoded(windows, samples.classes, [*trained, *unknown]),
        sequences.recording_at(windows.starts),
        recordings,
        tuple(name for name in trained if name in inventory),
        unknown,
        min(1.0, float(recorded / max(1, samples.class_counts[recordings].sum()))),
    )


def recoded(windows: Windows, old: Sequence[str], new: Sequence[str]) -> Windows:
    place = {name: code for code, name in enumerate(new)}
    codes = np.array([place.get(name, -1) for name in old] + [-1], dtype=np.int32)
    return Windows(windows.starts, codes[windows.labels])


def require_apart(name: str, sides: Sequence[Windows], length: int) -> None:
    """The last guard against leakage: it looks at the windows themselves, not at how they were chosen."""
    end = max(int(side.starts.max(initial=0)) for side in sides) + length
    taken = np.zeros(end, dtype=np.int8)
    for side in sides:
        taken += covered(side.starts, length, end)
    if shared := int((taken > 1).sum()):
        raise InputError(f"In {name}, {shared} samples would stand on two sides. Nothing was trained.")


def _require_windows(sides: Mapping[str, Windows], stage: Stage, spec: WindowSpec) -> None:
    lacking = [f"no {name} window" for name, windows in sides.items() if not len(windows)]
    if not lacking and len(np.unique(sides["training"].labels)) < 2:
        lacking = ["training windows of one class only"]
    if lacking:
        mixed = ", or let windows mix labels with window.label=majority" if spec.label == "pure" else ""
        raise InputError(
            f"window.length={spec.length} leaves {stage.name} with {listed(lacking)}. Shorten it{mixed}."
        )
