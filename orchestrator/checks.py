"""Finds what would fail in a worker, before anything is written or started."""

from collections.abc import Iterable

from ..trainers.configuration import Configuration
from ..trainers.data.features import preparation_key
from .bundles import prepare_stage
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
