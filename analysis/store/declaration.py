"""What a study declares before it trains. Declarations are only ever added; the latest one is judged."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..rule import Rule

Groups = Mapping[str, tuple[str, ...]]  # axis -> groups


@dataclass(frozen=True, kw_only=True)
class DeclaredStage:
    name: str
    split: str  # a hash of which rows stand on which side
    held_out: Groups = field(default_factory=dict)  # the axes that it really holds out
    selection: Groups = field(default_factory=dict)
    seen: Groups = field(default_factory=dict)  # on its held-out axes: the groups trained or selected on
    trained: tuple[str, ...] = ()  # class inventories, from the labelled samples before windowing
    present: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    recordings: int | None = None  # how many are scored
    rule: Rule | None = None  # None for `random`, which gets no verdict
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()  # each keeps it from passing

    @property
    def decodes(self) -> bool:
        """Whether its verdict binds activity records instead of windows."""
        return self.rule is not None and self.rule.measure == "segment_f1"


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The candidate's repeats in one stage. A fresh attempt shares no member with an earlier one."""

    stage: str
    attempt: int = 1
    run_keys: tuple[str, ...]
    seeds: tuple[int | None, ...]  # None only for imported runs


@dataclass(frozen=True, kw_only=True)
class DeclaredCampaign:
    """One later campaign, as the models of one stage are scored on it."""

    campaign: str
    trained_under: str
    split: str  # that stage's
    key: str  # of its scorings
    fingerprint: str
    stretches: str = ""  # a few hashes of its content, by which to tell that a later declaration trains on it
    present: tuple[str, ...]
    unknown: tuple[str, ...] = ()
    groups: Groups = field(default_factory=dict)  # those scored, on the stage's held-out axes
    recordings: int | None = None
    all_rows: bool = False  # it has no rows of unseen groups, so known ones are scored
    rule: Rule | None = None
    not_judged: str | None = None  # why a structural stage has no rule here
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Declaration:
    config: Mapping[str, Any] = field(default_factory=dict)  # resolved, by dotted key
    source: str = ""  # names the data
    data: str  # the fingerprint of the training campaigns
    channels: tuple[str, ...] = ()
    rates: tuple[float, ...] = ()  # Hz: the least, median and greatest over the recordings
    sizes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # likewise, each sensor's RMS
    training_campaigns: tuple[str, ...] = ()
    recording_hashes: Mapping[str, str] = field(default_factory=dict)  # content -> a recording's name
    stretches: str = ""  # a sample of hashes of short stretches of those recordings, to find excerpts by
    simulated: bool = False
    imported: bool = False  # made elsewhere: there are no predictions to verify
    stages: tuple[DeclaredStage, ...]
    not_run: Mapping[str, str] = field(default_factory=dict)  # stage -> reason
    campaigns: tuple[DeclaredCampaign, ...] = ()  # in their order in time
    tolerated: Groups | None = None  # class -> its neighbours
    select_on: str | None = None
    repeats: int
    salt: int = 0  # from the operating system; with a run key it gives a screening run's seed
    configurations: tuple[str, ...] = ()  # the config hashes searched
    notes: tuple[str, ...] = ()
    uncertainties: Mapping[str, str] = field(default_factory=dict)  # the user's own, for the budget
    candidate: str | None = None  # this and the rest: once the screening is done
    candidate_values: Mapping[str, Any] = field(default_factory=dict)
    ensembles: tuple[Ensemble, ...] = ()
    rotations: tuple[str, ...] = ()  # the run keys of the candidate with each group held out in turn

    @property
    def structural(self) -> tuple[DeclaredStage, ...]:
        return tuple(stage for stage in self.stages if stage.rule is not None)

    def stage(self, name: str) -> DeclaredStage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def ensemble(self, stage: str) -> Ensemble | None:
        return next((ensemble for ensemble in self.ensembles if ensemble.stage == stage), None)
