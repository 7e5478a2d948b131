"""From config values, or from a run's record, to the configuration that a trainer takes."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from ...trainers import (
    FAMILIES,
    GEOMAGNETIC,
    Configuration,
    FeatureSpec,
    InputError,
    ModelSpec,
    SequenceRules,
    TrainSpec,
    UserCode,
    WindowSpec,
    listed,
)
from ...trainers.data.signals import settings_of
from ..errors import ConfigError
from .schema import KEYS, build

_NOT_ARGUMENTS = ("name", "_target_", "_source_")


@dataclass(frozen=True)
class OwnCode:
    """Finds the user's files. Each is read once, so that editing it during a study changes nothing."""

    folders: tuple[Path, ...]
    found: dict[tuple[str, str | None], UserCode] = field(default_factory=dict)

    def find(self, target: str, digest: str | None = None) -> UserCode:
        """With a `digest`, only the very source that a run was trained with will do."""
        if (target, digest) not in self.found:
            self.found[target, digest] = self._search(target, digest)
        return self.found[target, digest]

    def _search(self, target: str, digest: str | None) -> UserCode:
        versions, errors = [], []
        for folder in self.folders:
            try:
                versions.append(UserCode.find(target, folder, digest))
            except InputError as error:
                errors.append(error)
        versions.sort(key=lambda code: not code.sources)  # a file beside the config wins over a package
        if digest is None and not versions:
            raise errors[0]
        for code in versions:
            if digest in (None, code.digest):
                return code
        state = "has changed since the run was trained" if versions else f"is not in {listed(self.folders)}"
        packages = (digest or "").split("+")[1:]
        also = f" It also needs {listed(packages)}, as it was, on the import path." if packages else ""
        raise ConfigError(
            f"The source of {target} {state}. Give --code the folder that holds it as it was.{also}"
        )


def make_configuration(values: Mapping[str, Any], code: OwnCode) -> Configuration:
    """`values` are a config's, or a record's hyperparameters."""
    return Configuration(
        build(SequenceRules, "data", values),
        _features(_section("features", values), code),
        build(WindowSpec, "window", values),
        _model(_section("model", values), code),
        build(TrainSpec, "train", values),
    )


def _section(name: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")
    }


def _own(keys: Mapping[str, Any], code: OwnCode) -> tuple[str, dict[str, Any], UserCode]:
    target = keys["_target_"]
    arguments = {key: value for key, value in keys.items() if key not in _NOT_ARGUMENTS}
    return keys.get("name") or target.rpartition(".")[2], arguments, code.find(target, keys.get("_source_"))


def _model(keys: Mapping[str, Any], code: OwnCode) -> ModelSpec:
    name = keys.get("name", "")
    if "_source_" in keys or (keys.get("_target_") and name not in FAMILIES):
        return ModelSpec(*_own(keys, code))
    return ModelSpec(name, {key: keys[key] for key in FAMILIES.get(name, ()) if key in keys})


def _features(keys: Mapping[str, Any], code: OwnCode) -> FeatureSpec:
    name, sets = keys.get("name"), keys.get("sets", {})
    if "_source_" in keys:  # a record of the user's own function, whatever that is called
        return _own_features(keys, code)
    if name in sets or ("channels" in keys and not keys.get("_target_")):
        return FeatureSpec(str(name), {"channels": list(sets.get(name) or keys.get("channels", ()))})
    if name in GEOMAGNETIC:
        return FeatureSpec(name, {key: keys[key] for key in settings_of(name) if keys.get(key) is not None})
    if name == "raw":
        return FeatureSpec()
    if not keys.get("_target_"):
        known = listed(["raw", *sets, *GEOMAGNETIC], 30)
        raise ConfigError(
            f'features.name is "{name}", but must be one of {known}, or have a features._target_.'
        )
    return _own_features(keys, code)


def _own_features(keys: Mapping[str, Any], code: OwnCode) -> FeatureSpec:
    """Keys that the built-in sets have too, such as `angles`, go to a function that names them."""
    name, arguments, source = _own(keys, code)
    if not source.sources:  # else a stranger's study could name any installed function, with its arguments
        raise ConfigError(f"features._target_ is {source.target}, but must be in a file beside the config.")
    shared = {key: arguments.pop(key) for key in list(arguments) if f"features.{key}" in KEYS}
    for key, value in shared.items():
        if value and key in inspect.signature(source.load()).parameters:
            arguments[key] = to_jsonable_python(value)  # lists, as a record gives them back
    return FeatureSpec(name, arguments, source)
