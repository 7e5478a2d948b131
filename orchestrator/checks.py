"""Finds what would fail in a worker, before anything is written or started."""

from collections.abc import Iterable, Mapping

import numpy as np

from ..analysis.caveats import describe_groups
from ..trainers.configuration import Configuration
from ..trainers.data.features import preparation_key, prepare
from ..trainers.data.samples import Samples
from ..trainers.data.stages import Stage
from ..trainers.errors import InputError
from .bundles import prepare_stage
from .errors import ConfigError
from .material import Material, partition_key

_MOST_TRIED = 50


def check_windows(material: Material, configurations: Iterable[Configuration]) -> None:
    """Cuts every distinct feature set and split once."""
    features, windows = set(), set()
    for configuration in sorted(configurations, key=preparation_key):
        if preparation_key(configuration) not in features:
            features.add(preparation_key(configuration))
            material.sequences(configuration)
        if partition_key(configuration) not in windows:
            windows.add(partition_key(configuration))
            for stage in material.design.stages:
                prepare_stage(material, configuration, stage)


def check_rotations(material: Material, stages: Iterable[Stage], configuration: Configuration) -> None:
    for stage in stages:
        try:
            prepare_stage(material, configuration, stage)
        except InputError as error:
            raise ConfigError(
                f"protocol.rotate cannot hold out {describe_groups(stage.held_out)}: {error}"
            ) from error


def check_campaigns(campaigns: Mapping[str, Samples], configuration: Configuration) -> None:
    for name, samples in campaigns.items():
        sequences = prepare(samples, configuration)
        if (longest := max(np.diff(sequences.bounds))) < configuration.window.length:
            raise ConfigError(
                f"window.length is {configuration.window.length}, but the longest sequence of campaign "
                f"{name} has {longest} samples. Check its times and gaps, or leave it out."
            )


def check_models(material: Material, configurations: Iterable[Configuration]) -> None:
    """Tries each distinct model of the user's, and each kind of estimator, on a few windows."""
    distinct = {}
    for configuration in configurations:
        model = configuration.model
        if model.code is not None or not model.is_network:
            kind = (
                (model.code.target, model.params) if model.code else (model.name, model.params["statistics"])
            )
            shape = (
                preparation_key(configuration),
                configuration.window.length,
                configuration.train.class_weights,
            )
            distinct.setdefault(repr((kind, shape)), configuration)
    for configuration in list(distinct.values())[:_MOST_TRIED]:
        from ..trainers.preflight import try_model

        try_model(prepare_stage(material, configuration, material.design.stages[-1]).task)
