"""Finds what would fail in a worker, before anything is written or started."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...trainers import Configuration, listed
from ...trainers.data.signals import Samples, preparation_key, prepare
from ...trainers.data.splits import Fold
from ...trainers.recipes import Trainer, trainer_for
from ..errors import ConfigError
from ..work import Dataset, partition_key, prepare_fold

_MOST_TRIED = 50


def check_runs(dataset: Dataset, configurations: Sequence[Configuration], folds: Sequence[Fold]) -> None:
    """Cuts every distinct feature set and split once, and tries each distinct model on a few windows."""
    check_windows(dataset, configurations, folds)
    _refuse_unheeded([trainer_for(one) for one in configurations])
    distinct = {}
    for one in configurations:
        train = (
            one.train.parts,
            one.train.schedule,
            one.train.optimiser,
            one.train.class_weights,
            one.train.stop_on,
        )
        distinct[repr((one.model, preparation_key(one), one.window.length, train))] = one
    built_in = [one for one in distinct.values() if not one.codes][:_MOST_TRIED]
    for one in (*(one for one in distinct.values() if one.codes), *built_in):
        trainer_for(one).check(prepare_fold(dataset, one, folds[-1]).task)


def _refuse_unheeded(trainers: Sequence[Trainer]) -> None:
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
        if (key := (partition_key(configuration), configuration.train.normalisation)) not in cut:
            cut.add(key)
            for fold in folds:
                prepare_fold(dataset, configuration, fold)


def check_campaigns(campaigns: Mapping[str, Samples], configuration: Configuration) -> None:
    """Refuses a later campaign in which no window fits."""
    for name, samples in campaigns.items():
        sequences = prepare(samples, configuration)
        if (longest := max(np.diff(sequences.bounds))) < configuration.window.length:
            raise ConfigError(
                f"window.length is {configuration.window.length}, but the longest sequence of campaign "
                f"{name} has {longest} samples. Check its times and gaps, or leave it out."
            )
