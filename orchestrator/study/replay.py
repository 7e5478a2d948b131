"""Trains one stored run again from its record, in this process, and compares."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...analysis import CONTROL, DEVELOP, DEVELOPMENT, FINAL, HELDOUT, Study
from ...analysis.conformal import CONFORMAL, conformal_declarations
from ...analysis.store import RunRecord
from ...analysis.store import format as fmt
from ...trainers import InputError, Member
from ...trainers.data.signals import Samples
from ...trainers.data.splits import (
    CAMPAIGN,
    TRAINED_ON,
    Fold,
    UserFold,
    group_fold,
    random_fold,
    whole_fold,
)
from ...trainers.recipes import Place, Runner, train_bundle, trainer_for
from ..cluster import first_card, first_gpus, usable_cards
from ..config import ProtocolSpec, StudyConfig, as_trained, make_configuration
from ..errors import ConfigError
from ..planning import design_study, scored_for, trained_declaration
from ..work import Dataset, Prepared, load_table, prepare_fold, require_trained

CLOSE = 0.05  # of the score's range; rounding differences grow over a training, as a new seed's would
_NUMERICAL = ("torch", "numpy", "scipy", "scikit-learn", "trueshift")


@dataclass(frozen=True)
class Replay:
    """How a run trained again compares with its stored self."""

    run_id: str
    expected: str  # "same bits" or "closeness"
    reason: str
    agrees: bool
    same_weights: bool | None  # None for estimators, whose files differ even when they do not
    same_predictions: bool
    stored: dict[str, float]
    replayed: dict[str, float]


def replay(
    study: Study, run_id: str, data: Path | pd.DataFrame | None = None, code: Path | None = None
) -> Replay:
    """Trains the run again. `data` and `code` say where its recordings and source are, if they moved."""
    from ...trainers.models import limited_threads

    record = study.record(run_id)
    run = study.snapshot().trainings[record.run_key]
    if record.outcome == "pruned":
        raise ConfigError(f"Run {run_id} was pruned, so there is nothing to compare with.")
    if record.role == CONTROL or (
        record.role == FINAL and "model.command" in record.hyperparameters and not record.weights
    ):
        raise ConfigError(f"Run {run_id} is a control or the last training of a command, and has no score.")
    key = TRAINED_ON if record.role == FINAL else HELDOUT
    scoring = study.scoring(run_id, key)
    prepared = prepare_recorded(study, record, data, code)
    runner = trainer_for(prepared.task.configuration)

    device = first_card() if record.environment.get("device") == "cuda" and usable_cards() else "cpu"
    threads = record.environment.get("threads", 1)
    gpus = first_gpus(len(record.environment.get("gpus", ())))
    with limited_threads(threads):
        member = Member(record.run_key, record.seed or 0, prepared.task)
        ((_, result),) = train_bundle([member], Place(device, record.engine or "plain", 1.0, gpus, threads))
    again = prepared.score(result.predictions)[key]

    same_weights = None
    if runner.file_format == "safetensors":
        same_weights = result.weights == study.source.artifact(run.run_id, fmt.WEIGHTS["safetensors"])
    same = np.array_equal(again.answers, scoring.answers, equal_nan=True)
    known = scoring.about.targets
    compared = ("precision_present", "recall_macro") if known is None else ("mae", "rmse")
    stored = {name: run.score(name, key) or 0.0 for name in compared}
    stored["epochs"] = run.figures["epochs"]
    replayed = {name: (again.measures() | {"epochs": result.epochs})[name] for name in stored}
    reason = _why_not_exact(record, runner, device, result.engine)
    agrees = same and same_weights is not False and stored == replayed
    if reason is not None:
        span = 1 if known is None else known.high - known.low
        agrees = abs(stored[compared[0]] - replayed[compared[0]]) <= CLOSE * span
    expected = "same bits" if reason is None else "closeness"
    return Replay(
        run.run_id, expected, reason or "the set-up is the same", agrees, same_weights, same, stored, replayed
    )


def stored_dataset(
    stored: Mapping[str, Any], data: Path | pd.DataFrame | None, code: Path | None, users: str | None = None
) -> tuple[StudyConfig, Dataset]:
    """The config and the recordings of a declaration. `users` is the axis of a conformal one."""
    config = as_trained(stored, data, code)
    load = partial(
        load_table, frame=data if isinstance(data, pd.DataFrame) else None, axes=[users] if users else ()
    )
    try:  # with the study's own trust, under which the cache knows these recordings
        table = load(replace(config, data=replace(config.data, trust=stored.get("data.trust") or ())))
    except InputError:
        table = load(config)
    protocol = config.protocol
    if (later := protocol.holdout.get(CAMPAIGN)) and CAMPAIGN in table.groups:  # they need not be at hand
        there = tuple(name for name in later if name in table.names(CAMPAIGN))
        config = replace(config, protocol=replace(protocol, holdout={**protocol.holdout, CAMPAIGN: there}))
    dataset = Dataset.of(config, table, by_campaign=users != CAMPAIGN)
    if not users:
        dataset = replace(dataset, samples=design_study(protocol, dataset.samples).samples)
    return config, dataset


def prepare_recorded(
    study: Study, record: RunRecord, data: Path | pd.DataFrame | None = None, code: Path | None = None
) -> Prepared:
    """The task of a stored run. `data` and `code` say where its recordings and source are, if they moved."""
    conformal = (
        conformal_declarations(study.snapshot()).get(record.declaration) if record.role == CONFORMAL else None
    )
    idea = study.snapshot().ideas.get(record.declaration) if record.role == DEVELOP else None
    declaration = conformal or idea or trained_declaration(study, record.declaration)
    config, dataset = stored_dataset(declaration.config, data, code, conformal and conformal.axis)
    for axis, people in idea.developed_on.items() if idea else ():
        dataset = replace(dataset, samples=dataset.samples.only(dataset.samples.having(axis, people)))
    samples = dataset.samples
    protocol = config.protocol
    require_trained(samples, record.data)
    if conformal:
        (user,) = record.held_out.get(conformal.axis, (None,))
        fold = UserFold.of(
            samples, record.stage, conformal.axis, conformal.users, user, conformal.seed, record.repeat or 0
        )
    elif record.held_out:
        fold = scored_for(protocol, group_fold(samples, record.held_out, record.selection, protocol.seed))
    elif record.role == FINAL:
        fold = final_fold(
            samples, protocol, decodes=study.snapshot().trainings[record.run_key].has(DEVELOPMENT)
        )
    else:
        fold = random_fold(samples, protocol.seed)
    return prepare_fold(dataset, make_configuration(record.hyperparameters, config.code), fold)


def final_fold(samples: Samples, protocol: ProtocolSpec, decodes: bool) -> Fold:
    """The fold that trains on everyone. If it `decodes`, it sets data aside to tune a decoder on."""
    fold = whole_fold(samples, protocol.seed)
    return replace(fold, continuous=True, background=protocol.background) if decodes else fold


def _why_not_exact(record: RunRecord, runner: Runner, device: str, engine: str) -> str | None:
    from ...trainers.models import describe_environment

    then = record.environment
    now = describe_environment(device)
    for key in ("device", "processor"):
        if then.get(key) != now[key]:
            return f"it was trained on {then.get(key)}, and this is {now[key]}"
    for name in _NUMERICAL:
        if (version := then.get("versions", {}).get(name)) != now["versions"].get(name):
            return f"it was trained with {name} {version}, and this is {now['versions'].get(name)}"
    if engine != record.engine:
        return f"its engine, {record.engine}, cannot be used here"
    if not runner.repeats_its_bits(engine, device):
        return f"the {engine} engine on {device} does not repeat its bits"
    return None
