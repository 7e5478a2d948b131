"""A study from its config to its report: screen, select, repeat, age."""

from collections.abc import Sequence

import pandas as pd

from ..analysis import Study
from .ageing import Ageing, unscored
from .config.composing import Source, compose
from .config.config import Config
from .conformal.staged import score_stages
from .declaring import declare
from .dispatch import Dispatcher
from .driving import driving
from .errors import RunsLost
from .loading import load_table
from .material import Material
from .plan import Plan
from .reporting import publish_report
from .screening import Screening
from .tracking.place import existing_study
from .tracking.writer import Writer


def run_study(
    config: Source = None, overrides: Sequence[str] = (), data: pd.DataFrame | None = None
) -> Study:
    """Runs what the study's store lacks, writes its report, and opens it.

    `config` is a YAML file or the same as a mapping, and each override is `key=value`. `data` stands in
    for `data.path`. It raises `RunsLost` if the machine lost runs for good; calling it again goes on.
    """
    return conduct(compose(config, overrides), data)


def conduct(config: Config, frame: pd.DataFrame | None = None) -> Study:
    tracking = config.tracking
    place = (config.study, tracking.uri, tracking.experiment, tracking.wait_seconds)
    material = Material.of(config, load_table(config, frame))
    Plan.of(config, material, existing_study(*place)).check()
    with driving(config) as (writer, dispatcher):
        plan = _screen(config, material, writer, dispatcher)
        if not dispatcher.lost:
            _repeat_and_age(plan, writer, dispatcher)
        publish_report(writer)
    return writer.study


def _screen(config: Config, material: Material, writer: Writer, dispatcher: Dispatcher) -> Plan:
    plan = Plan.of(config, material, writer.study)
    if not plan.screening_runs():
        return plan
    Screening(plan.search, writer, dispatcher, declare(writer, plan.declaration), plan.declaration.salt).run()
    return Plan.of(config, material, writer.study)


def _repeat_and_age(plan: Plan, writer: Writer, dispatcher: Dispatcher) -> None:
    best = plan.search.best()
    if best is None:
        raise RunsLost("No configuration fitted into memory. Try a smaller model, window or batch.")
    declaration = plan.with_candidate(best)
    screened_out = set(dispatcher.too_large)
    plan.repeats(declaration, declare(writer, declaration)).run(writer, dispatcher)
    gaps = unscored(writer.study.snapshot(), declaration, plan.material.later)
    Ageing(declaration, plan.material.later, writer).run(dispatcher, gaps, plan.search.configurations)
    if plan.config.conformal.staged:
        score_stages(plan, declaration, writer, dispatcher)
    dispatcher.lost |= dict.fromkeys(dispatcher.too_large - screened_out, "Out of memory.")
