"""What a study declares before it trains, and what each training records. Neither is ever changed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..errors import some
from ..stats import Rule
from ..tables import HELDOUT, LEARNING, POPULATION, REPEAT, ROTATION
from . import format as fmt
from .findings import Finding

Groups = Mapping[str, tuple[str, ...]]  # axis -> groups
Counts = Mapping[str, int]  # by class


@dataclass(frozen=True, kw_only=True)
class Ensemble:
    """The candidate's repeats on one fold. A fresh attempt shares no member with an earlier one."""

    attempt: int = 1
    tries: int = 1  # ensembles of this configuration that could have passed on this held-out data, with it
    run_keys: tuple[str, ...]
    seeds: tuple[int | None, ...]  # None only for imported runs


@dataclass(frozen=True, kw_only=True)
class Unheld:
    """What no example of the candidate holds of some scored recordings. The fields are those of a fold."""

    events: Counts = field(default_factory=dict)
    unscored_events: Counts = field(default_factory=dict)
    windowless: float | None = 0.0


@dataclass(frozen=True, kw_only=True)
class DeclaredPerson:
    """One of those whom a fold of a population holds out. The fields are those of a fold."""

    name: str
    present: tuple[str, ...]
    unknown: tuple[str, ...]
    recordings: int | None
    labelled: Counts
    rule: Rule
    usable: Counts = field(default_factory=dict)  # as of a fold


@dataclass(frozen=True, kw_only=True)
class DeclaredFold:
    """One split, with what must be reached on it and the trainings that are to show it."""

    name: str  # of its stage
    split: str  # a hash of which rows stand on which side
    held_out: Groups = field(default_factory=dict)  # the axes that it really holds out
    selection: Groups = field(default_factory=dict)
    seen: Groups = field(default_factory=dict)  # on its held-out axes: the groups trained or selected on
    trained: tuple[str, ...] = ()  # class inventories, from the labelled samples before windowing
    present: tuple[str, ...] = ()
    unknown: tuple[str, ...] = ()
    recordings: int | None = None  # how many are scored
    labelled: Counts = field(default_factory=dict)  # their samples; empty before format 3
    usable: Counts = field(default_factory=dict)  # those with every channel, by each recording's hash
    rule: Rule | None = None  # None for `random`, which gets no verdict
    findings: tuple[Finding, ...] = ()
    ensemble: Ensemble | None = None  # once there is a candidate
    mixed: bool = False  # some of the candidate's windows there mix labels, so all windows are scored too
    continuous: bool = False  # its models have a decoder, even if this person's rule cannot use it
    events: Counts = field(default_factory=dict)  # unbroken stretches of each class in the scored data
    unscored_events: Counts = field(default_factory=dict)  # those that no example of the candidate bears
    windowless: float | None = None  # the share of the labelled samples that lie far from any example
    selection_samples: int | None = None  # the selection groups' labelled samples, less those
    unheld: Mapping[str, Mapping[str, Unheld]] = field(default_factory=dict)  # by axis and group, where any
    people: tuple[DeclaredPerson, ...] = ()  # where it holds out several of a population, in place of `rule`

    # As a test set, it answers to the names of a `DeclaredCampaign`.
    key = HELDOUT
    campaign = None
    all_rows = False

    @property
    def groups(self) -> Groups:
        """Those that are scored."""
        return self.held_out

    @property
    def decodes(self) -> bool:
        """Whether its models are scored on activity records, and not only on windows."""
        return self.continuous or (self.rule is not None and self.rule.measure == "segment_f1")


@dataclass(frozen=True, kw_only=True)
class DeclaredCampaign:
    """One later campaign, as the models of one stage are scored on it."""

    campaign: str
    trained_under: str
    split: str  # that stage's
    key: str  # of its scorings
    fingerprint: str
    stretches: str = ""  # a few hashes of its content, by which to tell that a later declaration trains on it
    content: str = ""  # a hash of its values alone, by which to know it under another name
    present: tuple[str, ...]
    unknown: tuple[str, ...] = ()
    groups: Groups = field(default_factory=dict)  # those scored, on the stage's held-out axes
    recordings: int | None = None
    all_rows: bool = False  # it has no rows of unseen groups, so known ones are scored
    rule: Rule | None = None
    not_judged: str | None = None  # why a structural stage has no rule here
    mixed: bool = False  # this and the next five: as of a fold
    labelled: Counts = field(default_factory=dict)
    events: Counts = field(default_factory=dict)
    unscored_events: Counts = field(default_factory=dict)
    windowless: float | None = None
    unheld: Mapping[str, Mapping[str, Unheld]] = field(default_factory=dict)
    newcomer: bool | None = None  # over people: whether this one has no fold. None before format 3
    findings: tuple[Finding, ...] = ()


DeclaredSet = DeclaredFold | DeclaredCampaign  # a test set: a fold's own held-out data, or a later campaign


@dataclass(frozen=True, kw_only=True)
class DeclaredChoice:
    """The runs by which a search chooses its candidate, and how they ranked the configurations."""

    stage: str
    split: str
    role: str
    key: str  # of the scoring that chooses
    groups: Groups  # on which it is made
    repeats: int  # trainings of each configuration. With several, a bad quantile of their scores counts
    ranking: tuple[tuple[str, float], ...] = ()  # the best few config hashes, each with the score that counts


@dataclass(frozen=True, kw_only=True)
class DeclaredPopulation:
    """A verdict over the groups of one axis, called people here. Each is held out by one fold."""

    axis: str
    share: float
    by_label: bool = False  # a class is a trait of a person, whose commonest answer must be right
    each_group: bool = False  # nobody may miss
    given_models: bool = False  # it is about imported models, and not about a fresh training
    folds: tuple[DeclaredFold, ...]  # of those who are counted
    choosers: tuple[str, ...] = ()  # they chose the candidate, so they always train and are not counted
    campaigns: tuple[DeclaredCampaign, ...] = ()  # each one person's rows of a later campaign, under one fold
    thinned: tuple[DeclaredFold, ...] = ()  # for the learning curve: folds that train on fewer of the others

    @property
    def names(self) -> tuple[str, ...]:
        """Of those who are counted."""
        return tuple(name for fold in self.folds for name in fold.held_out[self.axis])


@dataclass(frozen=True)
class DeclaredSupport:
    """So much of each held-out person's first data adapts the model, and is not scored."""

    unit: str  # recordings, seconds, examples or per_class
    size: float  # that the verdict is about
    sizes: tuple[float, ...] = field(default=(), compare=False)  # that the curve shows
    labelled: bool = field(default=True, compare=False)  # the model learns from its labels or targets
    classes: int = field(default=0, compare=False)  # the fewest that a judged support held

    def describe(self, size: float | None = None) -> str:
        """`2 recordings`, or `1 example of each class`."""
        size = self.size if size is None else size
        noun = "examples" if self.unit == "per_class" else self.unit
        amount = f"{size:g} {noun.removesuffix('s') if size == 1 else noun}"
        return f"{amount} of each class" if self.unit == "per_class" else amount

    def key(self, key: str, kind: str = fmt.ADAPTED, size: float | None = None) -> str:
        """Of a scoring with this support, on the test set that has this key."""
        amount = f"{self.size if size is None else size:f}".rstrip("0").rstrip(".")
        return f"{key}--{kind}-{amount}-{self.unit}"

    def scored_on(self, name: str, kind: str = fmt.ADAPTED, size: float | None = None) -> str:
        """What such a scoring of the data set with this name is called."""
        return f"{name}, {kind} ({self.describe(size)})"


class Trained(NamedTuple):
    """Folds whose members serve one purpose. MLflow nests those under one run."""

    name: str
    role: str  # of their runs
    folds: tuple[DeclaredFold, ...]


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What a study will train, and by which rule it will be judged."""

    format: int = fmt.VERSION
    config: Mapping[str, Any] = field(default_factory=dict)  # resolved, by dotted key
    source: str = ""  # names the data
    data: str  # the fingerprint of the training campaigns
    channels: tuple[str, ...] = ()
    rates: tuple[float, ...] = ()  # Hz: the least, median and greatest over the recordings
    sizes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # likewise, each sensor's RMS
    other_labels: tuple[str, ...] = ()  # those that "*" stood for in data.label_map
    training_campaigns: tuple[str, ...] = ()
    recording_hashes: Mapping[str, str] = field(default_factory=dict)  # content -> a recording's name
    stretches: str = ""  # a sample of hashes of short stretches of those recordings, to find excerpts by
    outlines: tuple[str, ...] = ()  # of an idea: marks that find its recordings in other units
    sketch: str = ""  # a few of their shapes, to find near copies by; none in format 1
    simulated: bool = False
    imported: bool = False  # its runs were made elsewhere
    imported_predictions: bool = False  # and brought their predictions, and not only scores
    stages: tuple[DeclaredFold, ...]
    rotations: tuple[DeclaredFold, ...] = ()  # each group held out in turn
    population: DeclaredPopulation | None = None
    support: DeclaredSupport | None = None
    not_run: Mapping[str, str] = field(default_factory=dict)  # stage -> reason
    campaigns: tuple[DeclaredCampaign, ...] = ()  # in their order in time
    tolerated: Groups | None = None  # class -> its neighbours
    select_on: str | None = None
    choosers: Groups = field(default_factory=dict)  # training groups that were held out only to choose by
    developed_on: Groups = field(default_factory=dict)  # the people who were set aside to try ideas on
    repeats: int
    earlier_attempts: int = 0  # made in other studies
    accepted: Mapping[str, str] = field(default_factory=dict)  # a finding's code or key -> the reason given
    salt: int = 0  # from the operating system; with a run key it gives a screening run's seed
    configurations: tuple[str, ...] = ()  # the config hashes searched
    choice: DeclaredChoice | None = None  # None without a search, and before format 3
    findings: tuple[Finding, ...] = ()
    uncertainties: Mapping[str, str] = field(default_factory=dict)  # the user's own, for the budget
    candidate: str | None = None  # this and the rest: once the screening is done
    candidate_values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def scores_only(self) -> bool:
        """Whether its runs were imported without predictions."""
        return self.imported and not self.imported_predictions

    @property
    def structural(self) -> tuple[DeclaredFold, ...]:
        """The stages that hold out groups, and so have a rule."""
        return tuple(stage for stage in self.stages if stage.rule is not None)

    @property
    def judged(self) -> tuple[DeclaredFold, ...]:
        """The stages with an ensemble. A population replaces the one that holds out only its own axis."""
        replaced = [self.population.axis] if self.population else None
        return tuple(stage for stage in self.structural if list(stage.held_out) != replaced)

    @property
    def unjudged_campaigns(self) -> list[DeclaredCampaign]:
        """The later campaigns to which a judged stage's rule cannot apply."""
        stages = {stage.name for stage in self.judged}
        return [later for later in self.campaigns if later.not_judged and later.trained_under in stages]

    @property
    def trained(self) -> list[Trained]:
        """All the folds on which the candidate is repeated."""
        trained = [Trained(stage.name, REPEAT, (stage,)) for stage in self.judged]
        if self.population:
            trained.append(Trained(POPULATION, ROTATION, self.population.folds))
            trained.append(Trained(LEARNING, LEARNING, self.population.thinned))
        trained.append(Trained(ROTATION, ROTATION, self.rotations))
        return trained

    def judged_key(self, key: str) -> str:
        """Of the scoring by which a test set is judged: with a support, that of the adapted models."""
        return self.support.key(key) if self.support else key

    def test_sets(self) -> Iterator[tuple[DeclaredFold, DeclaredSet]]:
        """Each fold with each set that its stored models are scored on."""
        yield from ((stage, stage) for stage in self.judged)
        for later in self.campaigns:
            if later.present and (stage := self.stage(later.trained_under)):
                yield stage, later
        if self.population:
            folds = {fold.split: fold for fold in self.population.folds}
            yield from ((fold, fold) for fold in folds.values())
            yield from ((folds[later.split], later) for later in self.population.campaigns)

    def with_sets(self, change: Callable[[Any], Any]) -> "Declaration":
        """The same, with each stage, fold of the population and later campaign as `change` gives it."""
        population = self.population and replace(
            self.population,
            folds=tuple(map(change, self.population.folds)),
            campaigns=tuple(map(change, self.population.campaigns)),
        )
        stages = tuple(map(change, self.stages))
        campaigns = tuple(map(change, self.campaigns))
        return replace(self, stages=stages, campaigns=campaigns, population=population)

    @property
    def chosen_on(self) -> Groups:
        """The groups by which a search chooses; none if it has to go by those that judge."""
        selecting = self.stage(self.select_on or "")
        return self.choosers or (selecting.selection if selecting else {})

    @property
    def data_name(self) -> str:
        """The last part of its `source`."""
        return self.source.rstrip("/").rpartition("/")[2][:200] or "recordings"

    @property
    def searched(self) -> list[str]:
        """The keys of the search space."""
        return list(self.config.get("search.space", ()))

    @property
    def candidate_name(self) -> str:
        """As `describe_configuration` gives it; empty until there is a candidate."""
        name = self.candidate
        return "" if name is None else describe_configuration(name, self.candidate_values, self.searched)

    def stage(self, name: str) -> DeclaredFold | None:
        """The stage of this name, if there is one."""
        return next((stage for stage in self.stages if stage.name == name), None)


@dataclass(frozen=True)
class Probe:
    """A model's answers on a few made-up windows, which it must give again before it is used."""

    low: tuple[float, ...]  # each recorded channel's made-up values lie between these
    high: tuple[float, ...]
    answers: tuple[int, ...] = ()  # each window's likeliest class
    chances: tuple[float, ...] = ()  # and its probability
    tolerance: float = 0.0
    levels: tuple[tuple[float, ...], ...] = ()  # for each channel: its commonest values, if it has few


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """A training's whole record. MLflow's tags and parameters repeat parts of it, for the UI and for
    speed."""

    run_key: str
    config_hash: str
    stage: str
    role: str  # screening, selection, repeat, rotation, learning, develop, final or conformal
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
    probe: Probe | None = None
    breach: str | None = None  # of the contract of every model, by the trained one
    holds_examples: bool = False  # its weights are training examples, as those of k-NN are
    withheld: bool = False  # so they stand in the study's private folder, and not on its server
    environment: Mapping[str, Any] = field(default_factory=dict)  # host, device, threads, library versions


def describe_groups(groups: Groups, most: int = 8) -> str:
    """`device iPhone5; subject s3, s4`"""
    return "; ".join(f"{axis} {some(names, most)}" for axis, names in groups.items())


def describe_configuration(config_hash: str, values: Mapping[str, Any], searched: Iterable[str] = ()) -> str:
    """`lstm hidden=32 lr=0.01 (3f2a9c1b)`: its model, its searched values and the start of its hash."""
    keys = [key for key in searched if key in values and key not in ("model.name", "model._target_")]
    short = [key.removesuffix(".name").rpartition(".")[2] for key in keys]
    words = [str(values["model.name"])] if "model.name" in values else []
    for key, name in zip(keys, short, strict=True):
        value = f"{values[key]:.4g}" if isinstance(values[key], float) else fmt.encode_value(values[key])[:40]
        words.append(f"{name if short.count(name) == 1 else key}={value}")
    return f"{' '.join(words)[:160]} ({config_hash[:8]})" if words else config_hash[:8]


def first_declared(history: Iterable[Declaration], fingerprint: str) -> tuple[Declaration, DeclaredCampaign]:
    """Where the later campaign with this fingerprint first stands. That entry is about all of it."""
    return next(
        (old, later) for old in history for later in old.campaigns if later.fingerprint == fingerprint
    )
