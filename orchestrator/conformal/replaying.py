"""The task of a stored conformal run, for `replay`."""

from pathlib import Path

import pandas as pd

from ...analysis import Study
from ...analysis.conformal.declaration import conformal_declarations
from ...analysis.store.record import RunRecord
from ..bundles import Prepared
from ..config.config import Config
from ..config.training import make_configuration
from ..errors import ConfigError
from .cohort import Cohort, Split


def prepare_recorded(
    study: Study, record: RunRecord, data: Path | pd.DataFrame | None = None, code: Path | None = None
) -> Prepared:
    """`data` and `code` say where the recordings and the user's source are, if they moved."""
    declaration = conformal_declarations(study.snapshot()).get(record.declaration)
    if declaration is None:
        raise ConfigError(f'The study "{study.name}" lacks its conformal declaration {record.declaration}.')
    moved = {"data.path": data.absolute(), "data.builtin": None} if isinstance(data, Path) else {}
    config = Config.restore(declaration.config, moved, code)
    path = config.data.path
    gone = path is None or not (set("*?[{") & set(str(path)) or path.exists())
    if gone and data is None and not config.builtin and not config.data.manifest:
        raise ConfigError(
            f"The run's recordings are not at {path or 'any recorded path'}. Give them with --data."
        )
    cohort = Cohort.read(config, declaration.axis, data if isinstance(data, pd.DataFrame) else None)
    if cohort.samples.fingerprint != record.data:
        raise ConfigError(
            f"{cohort.samples.source} is not what the run was trained on: its content differs. Give --data."
        )
    (user,) = record.held_out.get(declaration.axis, (None,))
    split = Split(
        record.stage, declaration.axis, declaration.users, user, declaration.seed, record.repeat or 0
    )
    return cohort.prepare(make_configuration(record.hyperparameters, config.code), split)
