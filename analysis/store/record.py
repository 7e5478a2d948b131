"""A training's whole record. MLflow's tags and parameters repeat parts of it, for the UI and for speed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .declaration import Groups


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    run_key: str
    config_hash: str
    stage: str
    role: str  # screening, repeat, rotation or conformal
    repeat: int | None = None
    attempt: int | None = None
    seed: int | None = None
    data: str  # fingerprint
    split: str
    declaration: int  # the number of the declaration that asked for it, which holds the study's config
    hyperparameters: Mapping[str, Any]  # by dotted key
    channels: tuple[str, ...] = ()  # as read, before the features
    classes: tuple[str, ...] = ()  # trained, in the order of the model's outputs
    held_out: Groups = field(default_factory=dict)
    selection: Groups = field(default_factory=dict)
    overlap: float | None = None
    measured_overlap: float | None = None
    outcome: str | None = None  # this and the rest: once it has finished
    engine: str | None = None
    initial_weights: str | None = None
    weights: str | None = None  # the SHA-256 of its file of weights, if it has one
    environment: Mapping[str, Any] = field(default_factory=dict)  # host, device, threads, library versions
