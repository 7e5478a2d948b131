"""Tries configurations on the development people alone. That costs the verdict no attempt."""

from collections.abc import Sequence

import pandas as pd

from ...analysis import DEVELOP, Study
from ...analysis.store import format as fmt
from ..config import ConfigSource, StudyConfig, compose
from ..console import say
from ..planning import DevelopmentPlan, refuse_imported
from .adapting import score_adapted
from .driving import driving, stored_study, train_missing
from .reporting import publish_report


def develop(
    config: ConfigSource = None, overrides: Sequence[str] = (), data: pd.DataFrame | None = None
) -> Study:
    """Trains what the study lacks of these configurations, and opens it: see `Study.ideas`.

    The arguments are those of `run_study`.
    """
    return develop_planned(plan_development(compose(config, overrides), data))


def plan_development(config: StudyConfig, frame: pd.DataFrame | None = None) -> DevelopmentPlan:
    """Reads the data and checks the plan. It writes nothing."""
    study = stored_study(config)
    refuse_imported(config, study)
    say("Reading the recordings.")
    plan = DevelopmentPlan.of(config, frame, study)
    plan.check()
    return plan


def develop_planned(plan: DevelopmentPlan) -> Study:
    """`develop`, for a plan that is checked already."""
    with driving(plan.config) as (writer, dispatcher):
        snapshot = writer.study.snapshot()
        plan.require_current(snapshot)  # under the lock: another driver may have written meanwhile
        known = {fmt.to_json(idea): number for number, idea in snapshot.ideas.items()}
        runs = []
        ideas = list(plan.declarations(snapshot))
        for idea in ideas:
            number = known.get(fmt.to_json(idea))
            if number is None:
                number = writer.add_document(DEVELOP, idea, "idea", fmt.as_text([idea.candidate_name]))
            runs += plan.runs(idea, number)
        train_missing("development", sorted(runs, key=lambda run: run.record.repeat or 0), writer, dispatcher)
        for idea in ideas:
            score_adapted(idea, plan.supports(idea.candidate or ""), writer, dispatcher)
        if writer.study.declaration is not None:  # or MLflow would go on showing its verdict as pending
            publish_report(writer)
    return writer.study
