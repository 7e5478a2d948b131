"""Finds what would fail in a worker, before anything is written or started."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...analysis import REPEAT
from ...analysis.store import Snapshot
from ...trainers import DISTRIBUTIONS, Configuration, Task, lacks_memory, listed
from ...trainers.data.signals import Samples, examples_of, preparation_key, prepare
from ...trainers.data.splits import Fold
from ...trainers.recipes import Runner, trainer_for
from ..cluster import first_card, local_resources
from ..config import MOST_RUNS, ClusterSpec
from ..console import say
from ..errors import ConfigError
from ..work import Dataset, PlannedRun, partition_key, prepare_fold

_MOST_TRIED = 50  # built-in models


def require_few_runs(runs: int, remedy: str) -> None:
    """Refuses a study that no store could hold."""
    if runs > MOST_RUNS:
        raise ConfigError(f"The study asks for {runs:,} runs, but the limit is {MOST_RUNS:,}. {remedy}")


def check_runs(
    dataset: Dataset, configurations: Sequence[Configuration], folds: Sequence[Fold], cluster: ClusterSpec
) -> None:
    """Cuts every distinct feature set and split once, and tries each distinct model on a few windows."""
    check_windows(dataset, configurations, folds)
    _refuse_unheeded([trainer_for(configuration) for configuration in configurations])
    distinct = {_way_to_fail(configuration): configuration for configuration in configurations}.values()
    users = [configuration for configuration in distinct if configuration.codes]
    built_in = [configuration for configuration in distinct if not configuration.codes]
    notes = []
    for configuration in (*users, *built_in[:_MOST_TRIED]):
        notes += _check_model(prepare_fold(dataset, configuration, folds[-1]).task, cluster)
    for note in dict.fromkeys(notes):
        say(f"note: {note}")


def _check_model(task: Task, cluster: ClusterSpec) -> list[str]:
    """A model that is too large for this machine may fit on a worker, and must not end a whole search."""
    runner = trainer_for(task.configuration)
    trains_here = cluster.name in ("local", "debug") and runner.by_epochs
    try:
        notes = runner.check(task)
        if task.configuration.trained_codes and trains_here and local_resources(cluster).gpus:
            runner.check_on(task, first_card())
        return notes
    except Exception as error:
        if not lacks_memory(error):
            raise
        return [f"{task.configuration.model.name} ran out of memory when it was tried here."]


def _way_to_fail(configuration: Configuration) -> str:
    """Configurations that differ only in numbers, such as their learning rate, fail alike."""
    train = configuration.train
    parts = (train.parts, train.schedule, train.optimiser, train.class_weights, train.stop_on)
    return repr((configuration.model, preparation_key(configuration), configuration.window.length, parts))


def _refuse_unheeded(trainers: Sequence[Runner]) -> None:
    """Where models meet in a search, a key applies to those that have it. One of them must."""
    heeded = {key for trainer in trainers for key in trainer.hyperparameters()}
    for trainer in trainers:
        if keys := [key for key in trainer.unheeded() if key not in heeded]:
            raise ConfigError(
                f"{listed(keys)} would have no effect on {trainer.configuration.model.name}. Remove it."
            )


def check_windows(dataset: Dataset, configurations: Iterable[Configuration], folds: Sequence[Fold]) -> None:
    """Refuses a configuration that leaves a side of some fold without windows."""
    cut = set()
    for configuration in sorted(configurations, key=preparation_key):
        dataset.sequences(configuration)
        key = (partition_key(configuration), configuration.train.normalisation)
        if key not in cut:
            cut.add(key)
            for fold in folds:
                prepare_fold(dataset, configuration, fold)


def check_campaigns(campaigns: Mapping[str, Samples], configuration: Configuration) -> None:
    """Refuses a later campaign in which no window fits."""
    for name, samples in campaigns.items():
        sequences = prepare(samples, configuration)
        longest = max(np.diff(sequences.bounds))
        if longest < configuration.window.length:
            raise ConfigError(
                f"window.length is {configuration.window.length}, but the longest sequence of campaign "
                f"{name} has {longest} samples. Check its times and gaps, or leave it out."
            )
        examples_of(samples, sequences, configuration.window).require_some()


def refuse_other_libraries(
    snapshot: Snapshot, candidate: Configuration, members: Iterable[PlannedRun], wanted: Sequence[PlannedRun]
) -> None:
    """An ensemble is one model, so the `wanted` members are trained with the versions that began it."""

    def ensemble(run: PlannedRun) -> tuple[str, str]:
        return run.record.role, run.record.split if run.record.role == REPEAT else ""

    stored = snapshot.trainings
    begun = {ensemble(run): stored[run.record.run_key] for run in members if run.record.run_key in stored}
    for key in begun.keys() & set(map(ensemble, wanted)):
        then = snapshot.record(begun[key].run_id).environment
        for name, now in trainer_for(candidate).libraries().items():
            recorded = then.get("versions", {}).get(DISTRIBUTIONS.get(name), now)  # all that format 1 has
            before = then.get("libraries", {}).get(name, recorded).partition("+")[0]
            if before != now:
                raise ConfigError(
                    f"The repeats of {begun[key].stage} were begun with {name} {before}, but this is {now}. "
                    f"One ensemble cannot mix them: install {before} again, or choose a new study folder."
                )
