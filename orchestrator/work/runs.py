"""The runs that a study asks for: what each trains on, and how its answers are counted."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...analysis import DEVELOPMENT
from ...analysis.store import (
    DeclaredFold,
    RunRecord,
    ScoredData,
    Scoring,
    place_arrays,
    rounded_probabilities,
)
from ...trainers import BoolArray, Configuration, IntArray, Predictions, Task, WindowSpec
from ...trainers.data.signals import BLOCK, Samples, Sequences, cut_windows, normalised_within
from ...trainers.data.splits import Fold, Groups, ScoredWindows, groups_in, scored_windows
from ...trainers.recipes import trainer_for
from ..errors import ConfigError
from .dataset import Dataset
from .identity import run_key, salted_seed
from .probes import probe_windows
from .records import Track

_MOST_GROUPS = 50  # on one axis, that each get a score of their own
_MOST_PROBABILITIES = 5_000_000


@dataclass(frozen=True)
class Prepared:
    """A task, and the function that turns a run's predictions on it into scorings."""

    task: Task
    measured_overlap: float
    score: Callable[[Mapping[str, Predictions]], dict[str, Scoring]]


@dataclass(frozen=True)
class PlannedRun:
    """One training to do. Its arrays are made only when a device is nearly free."""

    record: RunRecord
    dataset: Dataset
    configuration: Configuration
    fold: Fold


def plan_runs(
    dataset: Dataset,
    configuration: Configuration,
    fold: Fold,
    role: str,
    declaration: int,
    salt: int,
    seeds: Mapping[int, int | None] | None = None,
    attempt: int | None = None,
) -> list[PlannedRun]:
    """`seeds` go by repeat index; without them it is one run. A run without a seed gets one from the salt."""
    samples, name, runs = dataset.samples, dataset.config_hash(configuration), []
    hyperparameters = trainer_for(configuration).hyperparameters()
    for repeat, seed in ({None: None} if seeds is None else seeds).items():
        key = run_key(name, samples.fingerprint, fold.split, role, repeat, attempt)
        record = RunRecord(
            run_key=key,
            config_hash=name,
            stage=fold.name,
            role=role,
            repeat=repeat,
            attempt=attempt,
            seed=salted_seed(salt, key) if seed is None else seed,
            data=samples.fingerprint,
            split=fold.split,
            declaration=declaration,
            hyperparameters=hyperparameters,
            channels=samples.channels,
            classes=fold.trained,
            held_out=fold.held_out,
            selection=fold.selection,
            overlap=configuration.window.overlap,
        )
        runs.append(PlannedRun(record, dataset, configuration, fold))
    return runs


def prepare_fold(
    dataset: Dataset, configuration: Configuration, fold: Fold, probed: bool = False
) -> Prepared:
    """The task of this configuration on this fold. `probed`: its models may be used later on."""
    sides, sequences, samples = (
        dataset.partition(configuration, fold),
        dataset.sequences(configuration),
        dataset.samples,
    )
    scorers = {
        name: scorer(
            samples,
            data,
            name,
            fold.trained,
            {} if "calibration" in name else fold.held_out,
            dataset.tolerated,
            fold.keeps_probabilities and not fold.continuous,
        )
        for name, data in sides.scored.items()
    }
    if fold.continuous and configuration.train.stop_on == "heldout":
        raise ConfigError("The decoder of segment_f1 is tuned on the stopping set. Leave train.stop_on out.")
    within = normalised_within(samples, configuration)
    if within and fold.held_out and not set(within) & set(fold.held_out):
        raise ConfigError(
            f"With train.normalisation={configuration.train.normalisation}, what {fold.name} holds out "
            "would be standardised with the training samples, as new data never are. Choose another."
        )
    tracks = {
        name: Track.of(
            samples, sequences, data, configuration, fold.trained, fold.background, name != DEVELOPMENT
        )
        for name, data in sides.scored.items()
        if fold.continuous
    }

    def score(predictions: Mapping[str, Predictions]) -> dict[str, Scoring]:
        scorings = {name: scorers[name](answer) for name, answer in predictions.items()}
        if not tracks:
            return scorings
        decoder = tracks[DEVELOPMENT].tune(predictions[DEVELOPMENT], fold.background)
        return {name: tracks[name].decoded(one, predictions[name], decoder) for name, one in scorings.items()}

    starts = {name: data.windows.starts for name, data in sides.scored.items()}
    probe = probe_windows(dataset.probe, configuration, samples.channels) if probed else None
    windows = (sides.train, sides.stopping, starts)
    task = replace(
        dataset.task(configuration, len(fold.trained), *windows),
        keep_probabilities=fold.keeps_probabilities or few_probabilities(starts.values(), len(fold.trained)),
        probe=probe,
    )
    return Prepared(task, sides.measured_overlap, score)


def few_probabilities(starts: Iterable[IntArray], classes: int) -> bool:
    """Whether a run's probabilities on these sets of windows are few enough to be stored unasked."""
    return sum(map(len, starts)) * classes <= _MOST_PROBABILITIES


def windows_to_score(
    samples: Samples,
    sequences: Sequences,
    recordings: BoolArray,
    spec: WindowSpec,
    fold: DeclaredFold,
    mixed: bool,
) -> ScoredWindows:
    """These recordings' windows, for the fold's models. With `mixed`, also those that mix labels."""
    windows = cut_windows(
        sequences.bounds, sequences.labels, replace(spec, label="majority") if mixed else spec
    )
    chosen = recordings[sequences.recording_at(windows.starts)] & ((windows.labels >= 0) | fold.decodes)
    return scored_windows(samples, sequences, windows[chosen], recordings, fold.trained, spec)


def scorer(
    samples: Samples,
    data: ScoredWindows,
    scored_on: str,
    trained: tuple[str, ...],
    axes: Groups,
    tolerated: Groups | None,
    exact: bool = False,
) -> Callable[[Predictions], Scoring]:
    """Makes the scoring of any run's predictions on these windows. Probabilities are rounded unless
    `exact`."""
    table, group_classes = samples.recordings.loc[data.recordings], {}
    own = {axis: () for axis in axes if axis in table and axis not in ("recording", BLOCK)}
    for axis, groups in groups_in(samples, data.recordings, own).items():
        if 1 < len(groups) <= _MOST_GROUPS:
            inventories = {
                group: samples.inventory(data.recordings & samples.having(axis, [group])) for group in groups
            }
            group_classes[axis] = {
                group: tuple(name for name in names if name in trained)
                for group, names in inventories.items()
            }
    about = ScoredData(
        scored_on=scored_on,
        trained=trained,
        present=data.present,
        unknown=data.unknown,
        coverage=data.coverage,
        recordings={str(axis): tuple(column) for axis, column in table.items()},
        group_classes=group_classes,
        labelled=tuple(samples.class_counts[data.recordings].sum(axis=1).tolist()),
        reached=tuple(data.reached[data.recordings].round(3).tolist()),
        overlapping=data.overlapping,
        step_seconds=data.step_seconds,
        tolerated=tolerated,
    )
    row = (np.cumsum(data.recordings) - 1)[data.recording].astype(np.int32)
    shared = {"truth": data.windows.labels.astype(np.int16), "recording": row}
    shared |= place_arrays(data.windows.starts, *data.times)

    def score(answer: Predictions) -> Scoring:
        given = answer.probabilities
        kept = {} if given is None else {"probabilities": given} if exact else rounded_probabilities(given)
        return Scoring.count(about, {**shared, "predicted": answer.predicted, **kept})

    return score
