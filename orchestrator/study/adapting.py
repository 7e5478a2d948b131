"""Scores the candidate's members on each held-out person, after adapting them to that person's support."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ...analysis import HELDOUT
from ...analysis.store import Declaration, DeclaredSupport, Scoring, Snapshot, StoredRun
from ...analysis.store import format as fmt
from ...analysis.verdict import find_members
from ...trainers import NO_ANSWER, BoolArray, Configuration, Predictions
from ...trainers.data.splits import group_fold, recoded
from ...trainers.recipes import Memory, Support, adaptable, needs_memory
from ..cluster import Adaptation, AdaptJob, Dispatcher, Event, Executor, Scored, Work
from ..config import vouched_for
from ..planning import Supports, Target
from ..tracking import Writer
from ..work import Dataset, Scorer


@dataclass(frozen=True)
class _Wanted:
    """One scoring that a run lacks."""

    target: Target
    kind: str  # one of `fmt.SUPPORTED`
    size: float
    all_windows: bool = False

    def key(self, support: DeclaredSupport) -> str:
        key = support.key(self.target.data.key, self.kind, self.size)
        return fmt.all_windows(key) if self.all_windows else key


def score_adapted(
    declaration: Declaration, supports: Supports, writer: Writer, dispatcher: Dispatcher
) -> None:
    """Adds the scorings that the declaration's members lack. Nothing is trained again."""
    support = declaration.support
    if support is None:
        return
    snapshot = writer.study.snapshot()
    lacking = defaultdict(list)
    for target in supports.targets(declaration):
        for place, run in enumerate(find_members(snapshot, target.fold).runs):
            wanted = _wanted(target, support, is_first=place == 0)
            lacking[run.run_key] += [scoring for scoring in wanted if not run.has(scoring.key(support))]
    work = [
        _AdaptedModel(writer, snapshot, snapshot.trainings[key], declaration, supports, wanted)
        for key, wanted in lacking.items()
        if wanted
    ]
    dispatcher.run("adapting", work)


def _wanted(target: Target, support: DeclaredSupport, is_first: bool) -> Iterator[_Wanted]:
    """The baselines and the curve judge nothing, so a fold's first member alone has them."""
    yield _Wanted(target, fmt.ADAPTED, support.size)
    if target.data.mixed:
        yield _Wanted(target, fmt.ADAPTED, support.size, all_windows=True)
    if not is_first:
        return
    for size in [support.size] if target.data.campaign else support.sizes:
        kinds = (kind for kind in fmt.SUPPORTED if (kind, size) != (fmt.ADAPTED, support.size))
        yield from (_Wanted(target, kind, size) for kind in kinds)


@dataclass
class _Assembly:
    """A scoring, which is put together from one model's answers for each person."""

    scorer: Scorer
    kind: str
    taken: BoolArray  # [windows] by the supports
    spared: BoolArray  # [examples without a window] that lie within the supports
    rows: dict[str, BoolArray] = field(default_factory=dict)  # by part: the windows that it answers
    supports: dict[str, Support] = field(default_factory=dict)

    def is_answered(self, answers: Mapping[str, Predictions]) -> bool:
        """A size to which the model could not be adapted gets no scoring, since it may be declared later."""
        return self.kind != fmt.ADAPTED or self.rows.keys() <= answers.keys()

    def scoring(self, answers: Mapping[str, Predictions]) -> Scoring:
        """A part without answers gets its support's usual one."""
        windows = self.scorer.data.windows
        predicted = np.full(len(windows), NO_ANSWER, dtype=np.int16)
        is_target = windows.targets is not None
        outputs = np.zeros((len(windows), len(self.scorer.data.trained)), float if is_target else np.float32)
        for name, rows in self.rows.items():
            if name in answers:
                predicted[rows] = answers[name].predicted
                outputs[rows] = 0 if answers[name].probabilities is None else answers[name].probabilities
            else:
                usual = self.supports[name].usual_answer
                predicted[rows] = code = 0 if is_target else int(usual)
                outputs[rows, code] = usual if is_target else 1
        not_finite = sum(answers[name].not_finite for name in self.rows if name in answers)
        scoring = self.scorer.score(Predictions(predicted, outputs, not_finite))
        units = self.scorer.examples.units(windows)
        return scoring.without(np.append(np.bincount(units, self.taken) > 0, self.spared))


@dataclass
class _AdaptedModel(Work):
    """One stored run, and all the scorings with a support that it lacks."""

    writer: Writer
    snapshot: Snapshot
    run: StoredRun
    declaration: Declaration
    supports: Supports
    wanted: Sequence[_Wanted]
    _assemblies: dict[str, _Assembly] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.keys = [self.run.run_key]
        self.gpu = False

    def job(self, keys: list[str], executor: Executor) -> AdaptJob:
        declared = self.declaration.support
        assert declared is not None
        adaptations: dict[object, Adaptation] = {}
        for wanted in self.wanted:
            scorer = self._scorer(wanted, declared)
            examples = scorer.examples
            windows = scorer.data.windows
            assembly = _Assembly(
                scorer, wanted.kind, np.zeros(len(windows), bool), np.zeros(len(scorer.missed.rows), bool)
            )
            self._assemblies[wanted.key(declared)] = assembly
            for wearer in self.supports.wearers(wanted.target):
                first = wearer.first.first(declared.unit, wanted.size)
                assert first is not None  # or the declaration would not have this size
                support = Support.of(wearer.first.examples, first, wanted.target.fold.trained)
                taken = wearer.taken(windows, first)
                rows = wearer.here.recordings[examples.recording(windows)] & ~taken
                name = f"{wanted.key(declared)} {wearer.name}"
                assembly.taken |= taken
                assembly.spared |= wearer.spared(scorer.missed, first)
                assembly.rows[name] = rows
                assembly.supports[name] = support
                if wanted.kind != fmt.USUAL:
                    fresh = Adaptation(support, wanted.kind == fmt.ALONE, wanted.size == declared.size, {})
                    adaptation = adaptations.setdefault((wearer.first, wanted.kind, wanted.size), fresh)
                    adaptation.data[name] = (executor.share(examples.sequences.values), windows.starts[rows])
        record = self.snapshot.record(self.run.run_id)
        weights = self.snapshot.weights(self.run.run_id, record)
        configuration = vouched_for(self.supports.configuration, [weights])  # a worker may not have the list
        training = group_fold(self.supports.dataset.samples, record.held_out, record.selection, 0).training
        memory = _memory(self.supports.configuration, self.supports.dataset, training, record.classes)
        return AdaptJob(configuration, record, weights, memory, tuple(adaptations.values()))

    def handle(self, event: Event, decide: Callable[[str, bool], None]) -> str | None:
        if not isinstance(event, Scored):
            return None
        scorings = {
            key: assembly.scoring(event.predictions)
            for key, assembly in self._assemblies.items()
            if assembly.is_answered(event.predictions)
        }
        self.writer.add_scorings(self.run.run_id, scorings)
        self._assemblies = {}
        return event.key

    def _scorer(self, wanted: _Wanted, support: DeclaredSupport) -> Scorer:
        target = wanted.target
        examples = self.supports.examples_of(target.samples)
        ranked = self.supports.protocol.ranks
        return Scorer(
            examples,
            target.test_set(examples, wanted.all_windows),
            support.scored_on(target.name, wanted.kind, wanted.size),
            target.fold.held_out,
            self.declaration.tolerated,
            exact=ranked,
            ranked=ranked,
            known_targets=self._heldout.about.targets,
        )

    @cached_property
    def _heldout(self) -> Scoring:
        return replace(self.snapshot.scoring(self.run.run_id, HELDOUT), arrays={})


def _memory(
    configuration: Configuration, dataset: Dataset, training: BoolArray, trained: tuple[str, ...]
) -> Memory | None:
    """What a refit needs of these [recordings], which a run trained on. Other ways to adapt need nothing."""
    if not needs_memory(configuration):
        return None
    examples = dataset.examples(configuration)
    train = recoded(examples.within(examples.labelled, training), examples.samples.classes, trained)
    return adaptable(configuration).memory(dataset.task(configuration, trained, train, train, {}))
