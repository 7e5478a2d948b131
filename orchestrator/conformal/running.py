"""A conformal study from its config to its report."""

from collections.abc import Sequence

import pandas as pd

from ...analysis import Study
from ...analysis.conformal.declaration import KIND, ConformalDeclaration, conformal_declarations
from ..config.composing import Source, compose
from ..config.config import Config
from ..driving import driving
from ..errors import ConfigError
from ..reporting import publish_report
from ..tracking.place import existing_study
from ..tracking.writer import Writer
from ..training import Training
from .cohort import Cohort
from .planning import ConformalPlan

DEFAULTS = {"train.normalisation": "minmax"}


def run_conformal(
    config: Source = None, overrides: Sequence[str] = (), data: pd.DataFrame | None = None
) -> Study:
    """Trains what the study's store lacks, writes its report, and opens it: see `Study.conformal`.

    The arguments are those of `run_study`.
    """
    return conduct_conformal(compose(config, overrides, DEFAULTS), data)


def conduct_conformal(config: Config, frame: pd.DataFrame | None = None) -> Study:
    tracking = config.tracking
    study = existing_study(config.study, tracking.uri, tracking.experiment, tracking.wait_seconds)
    if study and study.declaration and study.declaration.imported:
        raise ConfigError(f"{config.study} holds imported runs. Choose another study folder to train in.")
    plan = ConformalPlan.of(config, Cohort.read(config, config.conformal.user, frame))
    plan.check()
    with driving(config) as (writer, dispatcher):
        number, declaration = _declare(writer, plan)
        stored = writer.study.snapshot().trainings
        missing = (
            one for one in plan.bundles(number, declaration.salt) if one.records[0].run_key not in stored
        )
        dispatcher.run("conformal", (Training(bundle, writer) for bundle in missing))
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
    return writer.add_document(KIND, declaration, "conformal declaration", description), declaration
