"""The training on everyone, which a verdict over people is about."""

from dataclasses import replace
from pathlib import Path

from ...analysis import DEVELOPMENT, FINAL, Study
from ...analysis.store import Declaration, StoredRun
from ..cluster import Training
from ..config import ClusterSpec, make_configuration
from ..errors import ConfigError
from ..work import plan_runs, require_trained
from .driving import driving
from .replay import final_fold, stored_dataset

_TRIES = 3


def train_on_everyone(
    study: Study, declaration: Declaration, data: Path | None, code: Path | None
) -> StoredRun:
    """Trains the candidate in this process and stores the run, unless it is stored already.

    Its seed is fixed by the study, so asking again picks nothing. Only a collapse leads to another.
    """
    for repeat in range(_TRIES):
        run = _stored(study, declaration, repeat) or _train(study, declaration, repeat, data, code)
        if run.outcome == "ok":
            return run
    raise ConfigError(
        f"The training on everyone collapsed or diverged {_TRIES} times, so there is no model to ship."
    )


def _decodes(declaration: Declaration) -> bool:
    return declaration.config.get("protocol.measure") == "segment_f1"


def _stored(study: Study, declaration: Declaration, repeat: int) -> StoredRun | None:
    wanted = (FINAL, declaration.candidate, declaration.data, repeat, _decodes(declaration))
    for run in study.snapshot().trainings.values():
        if (run.role, run.config_hash, run.data, run.repeat, run.has(DEVELOPMENT)) == wanted:
            return run
    return None


def _train(
    study: Study, declaration: Declaration, repeat: int, data: Path | None, code: Path | None
) -> StoredRun:
    if study.folder is None:
        raise ConfigError(
            "export trains once more and stores that run, so give it the study's folder and no address."
        )
    config, dataset = stored_dataset(declaration.config, data, code)
    require_trained(dataset.samples, declaration.data)
    candidate = make_configuration(declaration.candidate_values, config.code)
    fold = final_fold(dataset.samples, config.protocol, _decodes(declaration))
    number = max(study.snapshot().declarations)
    runs = plan_runs(dataset, candidate, fold, FINAL, number, declaration.salt, {repeat: None})
    with driving(replace(config, study=study.folder, cluster=ClusterSpec("debug"))) as (writer, dispatcher):
        dispatcher.run("training", [Training(runs, writer)])
    return study.snapshot().trainings[runs[0].record.run_key]
