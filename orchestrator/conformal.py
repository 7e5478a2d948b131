"""A conformal study from its config to its report. It has the planner and the driver of any other study."""

from collections.abc import Sequence

import pandas as pd

from ..analysis import Study
from ..analysis.conformal import CONFORMAL, conformal_declarations
from .config import ConfigSource, StudyConfig, compose
from .planning import ConformalPlan, refuse_imported
from .study import driving, publish_report, stored_study, train_missing

CONFORMAL_DEFAULTS = {"train.normalisation": "minmax"}


def run_conformal(
    config: ConfigSource = None, overrides: Sequence[str] = (), data: pd.DataFrame | None = None
) -> Study:
    """Trains what the study's store lacks, writes its report, and opens it: see `Study.conformal`.

    The arguments are those of `run_study`.
    """
    return run_conformal_configured(compose(config, overrides, CONFORMAL_DEFAULTS), data)


def run_conformal_configured(config: StudyConfig, frame: pd.DataFrame | None = None) -> Study:
    """`run_conformal`, for a config that is composed already."""
    refuse_imported(config, stored_study(config))
    plan = ConformalPlan.of(config, frame)
    plan.check()
    with driving(config) as (writer, dispatcher):
        earlier = conformal_declarations(writer.study.snapshot())
        declaration = plan.declaration(next(reversed(earlier.values()), None))
        description = (
            f"{len(declaration.users)} users, {len(declaration.models)} models, "
            f"{declaration.iterations} iterations, confidence {declaration.confidence}"
        )
        number = writer.add_document(CONFORMAL, declaration, "conformal declaration", description)
        train_missing("conformal", plan.runs(number, declaration.salt), writer, dispatcher)
        publish_report(writer)
    return writer.study
