"""A study from its config to its report: screen, select, repeat, age."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ...analysis import HELDOUT, Study
from ...analysis.measures import RANKING
from ...analysis.store import Declaration, RunRecord, Scoring
from ..cluster import Dispatcher, Training, bundled, readers_for
from ..config import ConfigSource, StudyConfig, compose
from ..console import say
from ..errors import ConfigError, RunsLost
from ..planning import Controls, Outline, Plan, Supports, declare, targets
from ..tracking import Writer
from ..work import load_table
from .adapting import score_adapted
from .ageing import score_gaps, unscored
from .driving import driving, stored_study
from .reporting import publish_report, store_signals
from .screening import Screening, show_leaderboard
from .sets import score_stages


def run_study(
    config: ConfigSource = None, overrides: Sequence[str] = (), data: pd.DataFrame | None = None
) -> Study:
    """Runs what the study's store lacks, writes its report, and opens it.

    `config` is a YAML file or the same as a mapping or a `DictConfig`, and each override is `key=value`.
    `data` stands in for `data.path`. It raises `RunsLost` if the machine lost runs for good; calling it again
    goes on.
    """
    return run_configured(compose(config, overrides), data)


def run_configured(config: StudyConfig, frame: pd.DataFrame | None = None) -> Study:
    """`run_study`, for a config that is composed already."""
    say("Reading the recordings.")
    table = load_table(config, frame, readers=readers_for(config.cluster))
    study = stored_study(config)
    say("Checking the splits and the models.")
    outline = Outline.of(config, table, study)
    del table
    Plan.of(outline, study).check()
    with driving(config) as (writer, dispatcher):
        plan = Plan.of(outline, writer.study)  # under the lock: another driver may have written meanwhile
        if plan.screening_runs():
            Screening(plan, writer, dispatcher).run()
            plan = Plan.of(outline, writer.study)
        show_leaderboard(plan.search)
        plan = _controlled(plan, writer, dispatcher)
        if not dispatcher.lost:
            _try_candidate(plan, writer, dispatcher)
        publish_report(writer)
    return writer.study


def _controlled(plan: Plan, writer: Writer, dispatcher: Dispatcher) -> Plan:
    """Trains the controls that the candidate needs. What one shows decides whether there is a next."""
    while not dispatcher.lost and (best := plan.search.best()) is not None:
        controls = Controls(plan.search, best, max(plan.snapshot.declarations, default=0))
        if not controls.wanted:
            for finding in controls.findings:
                say(f"note: {finding.text}")
            break
        dispatcher.run("controls", [Training([run], writer) for run in controls.wanted], alike=False)
        plan = Plan.of(plan.outline, writer.study)
    return plan


def _try_candidate(plan: Plan, writer: Writer, dispatcher: Dispatcher) -> None:
    if not plan.search.configurations:
        raise RunsLost("The search has no configuration among the stored runs. Try search=grid or random.")
    if (best := plan.search.best()) is None:
        if plan.outline.config.data.examples and plan.search.measure in RANKING:
            raise ConfigError(
                f"protocol.measure={plan.search.measure} needs probabilities, and the stored runs have none. "
                "Let the command write a column p(CLASS) for each class."
            )
        raise RunsLost("No configuration fitted into memory. Try a smaller model, window or batch.")
    declaration = plan.declaration(best)
    _repeat(plan, declaration, writer, dispatcher)
    dataset = plan.outline.dataset
    gaps = unscored(
        writer.study.snapshot(), declaration, targets(declaration, dataset.samples, dataset.later)
    )
    score_gaps(gaps, declaration, plan.search.configurations, writer, dispatcher)
    candidate = plan.search.configurations[best]
    score_adapted(declaration, Supports(plan.outline.config.protocol, dataset, candidate), writer, dispatcher)
    store_signals(writer, candidate, dataset.samples, dataset.later, plan.outline.config.tracking.windows)
    if plan.outline.config.conformal.staged:
        score_stages(plan, declaration, writer, dispatcher)


def _repeat(plan: Plan, declaration: Declaration, writer: Writer, dispatcher: Dispatcher) -> None:
    runs = plan.repeats(declaration, declare(writer, declaration))
    ending = plan.early_stop(declaration)
    ended = set()
    writer.board.begin(declaration, len(runs))

    def finished(record: RunRecord, scorings: Mapping[str, Scoring], seconds: float) -> None:
        ending.add(record.run_key, scorings[HELDOUT])
        for name, rest in ending.stopped():
            if rest and name not in ended:
                ended.add(name)
                say(f"note: {name} is certain to fail, and stops. protocol.stop_early=false finishes it.")
                dispatcher.cancel(rest)

    if runs:
        for bundle, alone in bundled(runs, dispatcher.executor.resources):
            dispatcher.add(Training(bundle, writer, finished), alone)
        dispatcher.run("trainings", [])
