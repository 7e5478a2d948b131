"""What makes two trainings, or two runs, the same. Stored studies resume by these: never change them."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from ...trainers import PARTS, Configuration
from ...trainers.recipes import trainer_for


def digest(*parts: Any) -> str:
    """Blind to the order of keys, and to `1` against `1.0`."""
    return hashlib.sha256(json.dumps(_canonical(parts), sort_keys=True).encode()).hexdigest()[:16]


def config_hash(configuration: Configuration, channels: Sequence[str], label_rules: Mapping[str, Any]) -> str:
    """To a user's own code `1` is not `1.0`: as a forest's `max_features`, they mean one feature and all."""
    values = trainer_for(configuration).hyperparameters()
    own: list[Any] = [spec.params for spec in (configuration.features, configuration.model) if spec.code]
    own += [configuration.model.params] if configuration.model.command else []
    own += [value for key in PARTS if "_target_" in json.dumps(value := values.get(f"train.{key}"))]
    if files := values.get("model._files_"):  # what they hold counts, and not where they lie
        values["model._files_"] = sorted([PurePath(file["name"]).name, file["hash"]] for file in files)
    return digest(
        values, channels, label_rules, *(json.dumps(arguments, sort_keys=True) for arguments in own)
    )


def run_key(
    config_hash: str, data: str, split: str, role: str, repeat: int | None, attempt: int | None
) -> str:
    """Names one training. The store holds each key once, which is how a study resumes."""
    return digest(config_hash, data, split, role, repeat, attempt)


def salted_seed(salt: int, run_key: str) -> int:
    """For runs that no ensemble declares. The salt is the operating system's, drawn once for the study."""
    return int(digest(salt, run_key), 16) >> 1


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
