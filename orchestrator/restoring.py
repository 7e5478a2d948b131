"""The config of a stored study, for commands that are given only the study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..analysis import Study
from ..analysis.store.declaration import Declaration
from .config.composing import typed_overrides
from .config.config import Config
from .errors import ConfigError


def trained_declaration(study: Study, number: int | None = None) -> Declaration:
    """The latest one, or that with this number."""
    declarations = study.snapshot().declarations
    declaration = study.declaration if number is None else declarations.get(number)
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
