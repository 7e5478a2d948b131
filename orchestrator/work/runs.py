"""The runs that a study asks for: what each trains on, and how its answers are counted."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from ...analysis import DEVELOPMENT
from ...analysis.store import RunRecord, Scoring, TargetRange
from ...trainers import Configuration, Names, Predictions, Task
from ...trainers.data.signals import normalised_within
from ...trainers.data.splits import Fold, ScoredSet
from ...trainers.recipes import trainer_for
from ..config import recordable
from ..errors import ConfigError
from .dataset import Dataset
from .identity import run_key, salted_seed
from .probes import probe_windows
from .records import Track
from .scoring import Scorer, few_probabilities


@dataclass(frozen=True)
class Prepared:
    """A task, with what turns a run's predictions on each of its test sets into a scoring."""

    task: Task
    measured_overlap: float
    scorers: Mapping[str, Scorer]
    background: str | None  # the class that makes no activity record

    def score(self, predictions: Mapping[str, Predictions]) -> dict[str, Scoring]:
        """The run's scorings, by test set. Its decoder is tuned first, where the fold has data for that."""
        decoder = None
        if (development := self.scorers.get(DEVELOPMENT)) and development.track:
            decoder = development.track.tune(predictions[DEVELOPMENT], self.background)
        return {name: self.scorers[name].score(answer, decoder) for name, answer in predictions.items()}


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
    samples = dataset.samples
    name = dataset.config_hash(configuration)
    runs = []
    hyperparameters = recordable(trainer_for(configuration).hyperparameters())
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
    sides = dataset.partition(configuration, fold)
    _require_suited(dataset, configuration, fold)
    scorers = {name: _scorer(dataset, configuration, fold, name, data) for name, data in sides.scored.items()}
    if (targets := dataset.examples(configuration).heads(sides.train).targets) is not None:
        known = TargetRange.of(targets)
        scorers = {name: replace(scorer, known_targets=known) for name, scorer in scorers.items()}
    starts = {name: data.windows.starts for name, data in sides.scored.items()}
    task = replace(
        dataset.task(configuration, fold.trained, sides.train, sides.stopping, starts),
        keep_probabilities=fold.keeps_probabilities or few_probabilities(starts.values(), len(fold.trained)),
        control=fold.control,
        ranked=fold.ranked,
    )
    samples = dataset.samples
    if samples.ids is not None:
        classes = tuple(dict.fromkeys([*fold.trained, *dataset.classes]))
        task = replace(task, names=Names(samples.ids[samples.rows], samples.rows, classes))
    elif probed:
        task = replace(task, probe=probe_windows(dataset.probe, configuration, samples.channels))
    return Prepared(task, sides.measured_overlap, scorers, fold.background)


def _require_suited(dataset: Dataset, configuration: Configuration, fold: Fold) -> None:
    if fold.continuous and configuration.train.stop_on == "heldout":
        raise ConfigError("The decoder of segment_f1 is tuned on the stopping set. Leave train.stop_on out.")
    within = normalised_within(dataset.samples, configuration)
    if within and fold.held_out and not set(within) & set(fold.held_out):
        raise ConfigError(
            f"With train.normalisation={configuration.train.normalisation}, what {fold.name} holds out "
            "would be standardised with the training samples, as new data never are. Choose another."
        )


def _scorer(dataset: Dataset, configuration: Configuration, fold: Fold, name: str, data: ScoredSet) -> Scorer:
    examples = dataset.examples(configuration)
    axes = () if "calibration" in name else fold.held_out
    scorer = Scorer(examples, data, name, axes, dataset.tolerated, exact=fold.ranked, ranked=fold.ranked)
    if not fold.continuous:
        return replace(scorer, exact=fold.keeps_probabilities)
    track = Track.of(examples, data, configuration, fold.background, whole=name != DEVELOPMENT)
    return replace(scorer, track=track)
