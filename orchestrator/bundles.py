"""The runs that a study asks for, as the driver hands them out and takes them back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ..analysis.store.format import DEVELOPMENT
from ..analysis.store.record import RunRecord
from ..analysis.store.scoring import ScoredData, Scoring
from ..trainers.configuration import Configuration
from ..trainers.data.partition import ScoredWindows
from ..trainers.data.samples import BLOCK, Samples
from ..trainers.data.stages import Groups, Stage, groups_in
from ..trainers.task import Predictions, Task
from .errors import ConfigError
from .identity import run_key, salted_seed
from .material import Material
from .records import Track

_MOST_GROUPS = 50  # on one axis, that each get a score of their own


@dataclass(frozen=True)
class Prepared:
    task: Task
    measured_overlap: float
    score: Callable[[Mapping[str, Predictions]], dict[str, Scoring]]


@dataclass(frozen=True)
class Bundle:
    """Runs of one configuration on one split. Their arrays are made only when a device is nearly free."""

    configuration: Configuration
    records: tuple[RunRecord, ...]
    prepare: Callable[[], Prepared]
    tags: Mapping[str, str] = field(default_factory=dict)
    rungs: tuple[int, ...] = ()  # the epochs at which its runs ask whether they may go on

    def of(self, records: list[RunRecord]) -> "Bundle":
        return replace(self, records=tuple(records))


def stage_bundle(
    material: Material,
    configuration: Configuration,
    stage: Stage,
    role: str,
    declaration: int,
    salt: int,
    seeds: Mapping[int, int | None] | None = None,
    attempt: int | None = None,
) -> Bundle:
    """`seeds` go by repeat index; without them it is one run. A run without a seed gets one from the salt."""
    samples, config_hash, records = material.samples, material.config_hash(configuration), []
    hyperparameters = configuration.hyperparameters()
    for repeat, seed in ({None: None} if seeds is None else seeds).items():
        key = run_key(config_hash, samples.fingerprint, stage.split, role, repeat, attempt)
        records.append(
            RunRecord(
                run_key=key,
                config_hash=config_hash,
                stage=stage.name,
                role=role,
                repeat=repeat,
                attempt=attempt,
                seed=salted_seed(salt, key) if seed is None else seed,
                data=samples.fingerprint,
                split=stage.split,
                declaration=declaration,
                hyperparameters=hyperparameters,
                channels=samples.channels,
                classes=stage.trained,
                held_out=stage.held_out,
                selection=stage.selection,
                overlap=configuration.window.overlap,
            )
        )
    return Bundle(configuration, tuple(records), lambda: prepare_stage(material, configuration, stage))


def prepare_stage(material: Material, configuration: Configuration, stage: Stage) -> Prepared:
    sides = material.partition(configuration, stage)
    starts = {name: data.windows.starts for name, data in sides.scored.items()}
    sequences = material.sequences(configuration)
    scorers = {
        name: scorer(material.samples, data, name, stage.trained, stage.held_out, material.tolerated)
        for name, data in sides.scored.items()
    }
    tracks = {}
    if stage.continuous:
        if configuration.train.stop_on == "heldout":
            raise ConfigError(
                "The decoder of segment_f1 is tuned on the stopping set. Leave train.stop_on out."
            )
        given = (configuration, stage.trained, stage.background)
        tracks = {
            name: Track.of(material.samples, sequences, data, *given, whole=name != DEVELOPMENT)
            for name, data in sides.scored.items()
        }

    def score(predictions: Mapping[str, Predictions]) -> dict[str, Scoring]:
        scorings = {name: scorers[name](answer) for name, answer in predictions.items()}
        if not tracks:
            return scorings
        decoder = tracks[DEVELOPMENT].tune(predictions[DEVELOPMENT], stage.background)
        return {name: tracks[name].decoded(one, predictions[name], decoder) for name, one in scorings.items()}

    sizes = (len(stage.trained), sides.train, sides.stopping, starts)
    task = Task(configuration, sequences.values, *sizes, keep_probabilities=stage.continuous)
    return Prepared(task, sides.measured_overlap, score)


def scorer(
    samples: Samples,
    data: ScoredWindows,
    scored_on: str,
    trained: tuple[str, ...],
    axes: Groups,
    tolerated: Groups | None,
) -> Callable[[Predictions], Scoring]:
    """Makes the scoring of any run's predictions on these windows."""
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
        tolerated=tolerated,
    )
    row = (np.cumsum(data.recordings) - 1)[data.recording].astype(np.int32)
    shared = {"truth": data.windows.labels.astype(np.int16), "recording": row}

    def score(answer: Predictions) -> Scoring:
        kept = {} if answer.probabilities is None else {"probabilities": answer.probabilities}
        return Scoring.count(about, {**shared, "predicted": answer.predicted, **kept})

    return score
