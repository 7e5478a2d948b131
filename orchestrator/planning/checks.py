"""Finds what would fail in a worker, before anything is written or started."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...trainers import Configuration
from ...trainers.data.signals import Samples, preparation_key, prepare
from ...trainers.data.splits import Fold
from ...trainers.recipes import trainer_for
from ..errors import ConfigError
from ..work import Dataset, partition_key, prepare_fold

_MOST_TRIED = 50


def check_runs(dataset: Dataset, configurations: Sequence[Configuration], folds: Sequence[Fold]) -> None:
    """Cuts every distinct feature set and split once, and tries each distinct model on a few windows."""
    check_windows(dataset, configurations, folds)
    distinct = {
        repr((one.model, preparation_key(one), one.window.length, one.train.class_weights)): one
        for one in configurations
    }
    for one in list(distinct.values())[:_MOST_TRIED]:
        trainer_for(one).check(prepare_fold(dataset, one, folds[-1]).task)


def check_windows(dataset: Dataset, configurations: Iterable[Configuration], folds: Sequence[Fold]) -> None:
    """Refuses a configuration that leaves a side of some fold without windows."""
    cut = set()
    for configuration in sorted(configurations, key=preparation_key):
        dataset.sequences(configuration)
        if partition_key(configuration) not in cut:
            cut.add(partition_key(configuration))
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
