"""The training on everyone, which a verdict over people is about."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ...analysis import DEVELOPMENT, FINAL, Study
from ...analysis.store import Declaration, StoredRun
from ...trainers import Command, Configuration
from ...trainers.data.splits import TRAINED_ON, last_fold
from ..cluster import Training, first_gpus, local_resources
from ..config import ClusterSpec, StudyConfig, make_configuration, require_judged_variables
from ..errors import ConfigError
from ..planning import refuse_stale_files
from ..work import Dataset, PlannedRun, plan_runs, require_trained, salted_seed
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


def train_last(
    study: Study, declaration: Declaration, data: Path | None, code: Path | None, keeps: Path
) -> tuple[StoredRun, Command]:
    """Runs the candidate's command on everyone, and moves its output to `keeps`.

    The store has no outputs, so each call trains anew. The seed is always the same.
    """
    if declaration.candidate is None:
        raise ConfigError("The study has no candidate yet. Finish it with `trueshift run`.")
    config, dataset, candidate = _as_judged(study, declaration, data, code)
    assert candidate.model.command is not None
    command = replace(candidate.model.command, keeps=keeps)
    refuse_stale_files(command, study.snapshot(), declaration.candidate, declaration.data)
    candidate = replace(candidate, model=replace(candidate.model, command=command))
    earlier = sum(run.role == FINAL for run in study.snapshot().ever.trainings.values())
    seeds = {earlier: salted_seed(declaration.salt, declaration.candidate)}
    fold = last_fold(dataset.samples, config.protocol.seed)
    runs = plan_runs(dataset, candidate, fold, FINAL, max(study.snapshot().declarations), 0, seeds)
    # It gets as much as the trainings that were judged, and all the time that it takes.
    judged = (run for run in study.snapshot().trainings.values() if run.config_hash == declaration.candidate)
    had = next((study.record(run.run_id).environment for run in judged), {})
    gpus = len(first_gpus(len(had.get("gpus", ()))))
    threads = min(had.get("threads", 1), local_resources(ClusterSpec(gpus=0)).cpus)
    cluster = ClusterSpec("debug", threads=threads, gpus_per_run=gpus, run_seconds=1e8)
    run = _trained(study, config, cluster, runs)
    if run.outcome != "ok" and len(np.unique(study.scoring(run.run_id, TRAINED_ON).arrays["truth"])) > 1:
        raise ConfigError("The last training gave one class for every example, so there is no model to ship.")
    return run, command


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
    config, dataset, candidate = _as_judged(study, declaration, data, code)
    fold = final_fold(dataset.samples, config.protocol, _decodes(declaration))
    number = max(study.snapshot().declarations)
    runs = plan_runs(dataset, candidate, fold, FINAL, number, declaration.salt, {repeat: None})
    return _trained(study, config, ClusterSpec("debug"), runs)


def _as_judged(
    study: Study, declaration: Declaration, data: Path | None, code: Path | None
) -> tuple[StudyConfig, Dataset, Configuration]:
    if study.folder is None:
        raise ConfigError(
            "export trains once more and stores that run, so give it the study's folder and no address."
        )
    config, dataset = stored_dataset(declaration.config, data, code)
    require_trained(dataset.samples, declaration.data)
    candidate = make_configuration(declaration.candidate_values, config.code)
    if declaration.format > 2:  # no variables were recorded before
        require_judged_variables(candidate)
    return replace(config, study=study.folder), dataset, candidate


def _trained(study: Study, config: StudyConfig, cluster: ClusterSpec, runs: list[PlannedRun]) -> StoredRun:
    with driving(replace(config, cluster=cluster)) as (writer, dispatcher):
        dispatcher.run("training", [Training(runs, writer)])
    return study.snapshot().trainings[runs[0].record.run_key]
