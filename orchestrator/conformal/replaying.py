"""The task of a stored conformal run, for `replay`."""

from pathlib import Path

import pandas as pd

from ...analysis import Study
from ...analysis.conformal.declaration import conformal_declarations
from ...analysis.store.record import RunRecord
from ..bundles import Prepared
from ..config.training import make_configuration
from ..errors import ConfigError
from ..restoring import as_trained, require_trained
from .cohort import Cohort, Split


def prepare_recorded(
    study: Study, record: RunRecord, data: Path | pd.DataFrame | None = None, code: Path | None = None
) -> Prepared:
    """`data` and `code` say where the recordings and the user's source are, if they moved."""
    declaration = conformal_declarations(study.snapshot()).get(record.declaration)
    if declaration is None:
        raise ConfigError(f'The study "{study.name}" lacks its conformal declaration {record.declaration}.')
    config = as_trained(declaration.config, data, code)
    cohort = Cohort.read(config, declaration.axis, data if isinstance(data, pd.DataFrame) else None)
    require_trained(cohort.samples, record)
    (user,) = record.held_out.get(declaration.axis, (None,))
    split = Split(
        record.stage, declaration.axis, declaration.users, user, declaration.seed, record.repeat or 0
    )
    return cohort.prepare(make_configuration(record.hyperparameters, config.code), split)
