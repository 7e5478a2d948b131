"""A conformal study from its config to its report."""

from collections.abc import Sequence

import pandas as pd

from ...analysis import Study
from ...analysis.conformal import CONFORMAL, ConformalDeclaration, conformal_declarations
from ..cluster import Training
from ..config import ConfigSource, StudyConfig, compose
from ..planning import refuse_imported
from ..study import driving, publish_report
from ..tracking import Writer, existing_study
from .planning import ConformalPlan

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
    tracking = config.tracking
    study = existing_study(config.study, tracking.uri, tracking.experiment, tracking.wait_seconds)
    refuse_imported(config, study)
    plan = ConformalPlan.of(config, frame)
    plan.check()
    with driving(config) as (writer, dispatcher):
        number, declaration = _declare(writer, plan)
        stored = writer.study.snapshot().trainings
        missing = [run for run in plan.runs(number, declaration.salt) if run.record.run_key not in stored]
        writer.board.begin(writer.study.declaration, len(missing))
        dispatcher.run("conformal", (Training([run], writer) for run in missing))
        dispatcher.lost |= dict.fromkeys(dispatcher.too_large, "Out of memory.")
        publish_report(writer)
    return writer.study


def _declare(writer: Writer, plan: ConformalPlan) -> tuple[int, ConformalDeclaration]:
    known = conformal_declarations(writer.study.snapshot())
    declaration = plan.declaration(next(reversed(known.values()), None))
    description = (
        f"{len(declaration.users)} users, {len(declaration.models)} models, "
        f"{declaration.iterations} iterations, confidence {declaration.confidence}"
    )
    return writer.add_document(CONFORMAL, declaration, "conformal declaration", description), declaration
