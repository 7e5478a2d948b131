"""The config of a stored study, for commands that are given only the study."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..analysis import Study
from ..analysis.store.declaration import Declaration
from ..analysis.store.folder import require_own
from ..analysis.store.record import RunRecord
from ..trainers.data.samples import Samples
from .config.composing import typed_overrides
from .config.config import Config
from .errors import ConfigError


def trained_declaration(study: Study, number: int | None = None) -> Declaration:
    """The latest one, or that with this number."""
    snapshot = study.snapshot()
    if number is None:
        require_own(study.folder, snapshot)
    declaration = snapshot.declaration if number is None else snapshot.declarations.get(number)
    if declaration is None:
        raise ConfigError(f'The study "{study.name}" lacks its declaration. `trueshift run` makes one.')
    if declaration.imported:
        raise ConfigError(f'The runs of "{study.name}" were imported, so it has no models and no data.')
    return declaration


def for_other_data(
    stored: dict[str, Any], path: Path, overrides: Sequence[str], code: Path | None, **changes: Any
) -> Config:
    """Reads `path` as the study read its own recordings, but for the overrides."""
    fresh = {
        "data.path": path.absolute(),
        "data.builtin": None,
        "data.manifest": None,
        "data.intervals": None,
    }
    fresh["data.channels"] = ()  # the trained ones, by name: a pattern might match others here
    base = Config.restore(stored, fresh | changes, code)
    return Config.of(typed_overrides(base.values, overrides), base.code.folders)


def as_trained(stored: Mapping[str, Any], data: Path | pd.DataFrame | None, code: Path | None) -> Config:
    """`data` and `code` say where the recordings and the user's source are, if they moved."""
    moved = {"data.path": data.absolute(), "data.builtin": None} if isinstance(data, Path) else {}
    config = Config.restore(stored, moved, code)
    path = config.data.path
    gone = path is None or not (set("*?[{") & set(str(path)) or path.exists())
    if gone and data is None and not config.builtin and not config.data.manifest:
        raise ConfigError(
            f"The run's recordings are not at {path or 'any recorded path'}. Give them with --data."
        )
    return config


def require_trained(samples: Samples, record: RunRecord) -> None:
    if samples.fingerprint != record.data:
        raise ConfigError(
            f"{samples.source} is not what the run was trained on: its content differs. Give --data."
        )
