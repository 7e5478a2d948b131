"""Trains one stored run again from its record, in this process, and compares."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..analysis import Study
from ..analysis.conformal.declaration import ROLE as CONFORMAL
from ..analysis.store import format as fmt
from ..analysis.store.record import RunRecord
from ..trainers.bundle import expects_same_bits, train_bundle
from ..trainers.data.stages import RANDOM, structural_stage
from ..trainers.environment import describe_environment, limit_threads
from ..trainers.task import Member
from .bundles import Prepared, prepare_stage
from .cluster.resources import visible_gpus
from .config.config import Config
from .config.training import make_configuration
from .conformal.replaying import prepare_recorded
from .errors import ConfigError
from .loading import load_table
from .material import Material
from .restoring import as_trained, require_trained, trained_declaration

CLOSE = 0.05  # in precision_present; rounding differences grow over a training, as a new seed's would
_NUMERICAL = ("torch", "numpy", "scipy", "scikit-learn", "trueshift")


@dataclass(frozen=True)
class Replay:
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
    record = study.record(run_id)
    run = study.snapshot().trainings[record.run_key]
    if record.outcome == "pruned":
        raise ConfigError(f"Run {run_id} was pruned, so there is nothing to compare with.")
    scoring = study.scoring(run_id)
    prepared = (prepare_recorded if record.role == CONFORMAL else _prepare)(study, record, data, code)
    configuration = prepared.task.configuration

    device = "cuda" if record.environment.get("device") == "cuda" and visible_gpus() else "cpu"
    limit_threads(record.environment.get("threads", 1))
    member = Member(record.run_key, record.seed or 0)
    ((_, result),) = train_bundle(prepared.task, [member], device, engine=record.engine or "plain")
    again = prepared.score(result.predictions)[fmt.HELDOUT]

    network = configuration.model.is_network
    same_weights = result.weights == study.source.artifact(run.run_id, fmt.WEIGHTS[True]) if network else None
    same = np.array_equal(again.arrays["predicted"], scoring.arrays["predicted"])
    stored = {name: run.metrics.get(name, np.nan) for name in ("precision_present", "recall_macro", "epochs")}
    replayed = {name: (again.measures() | {"epochs": result.epochs})[name] for name in stored}
    reason = _why_not_exact(record, device, result.engine)
    agrees = same and same_weights is not False and stored == replayed
    if reason is not None:
        agrees = abs(stored["precision_present"] - replayed["precision_present"]) <= CLOSE
    expected = "same bits" if reason is None else "closeness"
    return Replay(
        run.run_id, expected, reason or "the set-up is the same", agrees, same_weights, same, stored, replayed
    )


def _prepare(
    study: Study, record: RunRecord, data: Path | pd.DataFrame | None, code: Path | None
) -> Prepared:
    config = as_trained(trained_declaration(study, record.declaration).config, data, code)
    material = _material(config, record, data if isinstance(data, pd.DataFrame) else None)
    stage = material.design.stage(RANDOM)
    if record.stage != RANDOM:
        stage = structural_stage(material.samples, record.held_out, record.selection, stage.seed)
        stage = stage.scored_like(material.design.stages[-1])
    return prepare_stage(material, make_configuration(record.hyperparameters, config.code), stage)


def _material(config: Config, record: RunRecord, frame: pd.DataFrame | None) -> Material:
    # The adjacency plays no part here, and may name classes that only a later campaign has.
    protocol = replace(config.protocol, neighbours=type(config.protocol.neighbours)())
    table = load_table(config, frame)
    if (later := protocol.holdout.get("campaign")) and "campaign" in table.groups:
        there = tuple(name for name in later if name in set(table.groups["campaign"]))
        protocol = replace(protocol, holdout={**protocol.holdout, "campaign": there})
    material = Material.of(replace(config, protocol=protocol), table)
    require_trained(material.samples, record)
    return material


def _why_not_exact(record: RunRecord, device: str, engine: str) -> str | None:
    then, now = record.environment, describe_environment(device)
    for key in ("device", "processor"):
        if then.get(key) != now[key]:
            return f"it was trained on {then.get(key)}, and this is {now[key]}"
    for name in _NUMERICAL:
        if (version := then.get("versions", {}).get(name)) != now["versions"].get(name):
            return f"it was trained with {name} {version}, and this is {now['versions'].get(name)}"
    if engine != record.engine:
        return f"its engine, {record.engine}, cannot be used here"
    return (
        None
        if expects_same_bits(engine, device)
        else f"the {engine} engine on {device} does not repeat its bits"
    )
