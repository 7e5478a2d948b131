"""The controls of a command: which to train next, and what they show.

docs/methods/leaks.md has the method.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from ...analysis import CONTROL, HELDOUT, Finding
from ...analysis.store import Scoring, StoredRun
from ...trainers import Command, is_text, listed
from ...trainers.data.splits import Control, ControlFold, Fold
from ...trainers.recipes import FIXED_SEEDS, INHERITED
from ..search import Search
from ..work import PlannedRun, plan_runs
from .opened import left_behind, stale_files

_LEAST_SKILL = 0.1  # of the stage's own run. With less, a control has nothing to lose
_KEPT = 0.5  # a control that keeps more of that skill did not heed its split
_KEPT_MISLABELLED = 0.1  # wrong labels among right ones cost a part too, so these must cost nearly all
_NARROW = 2  # targets within so many errors of each other teach a model little
_AS_GOOD = 1.25  # times the error. A straight line learns something from those, but is further off
_NEARLY_ALL = 0.95
_SAME_CHANCE = 0.02  # probabilities that differ by less are the same, as a solver's are from any start
_NOISE = 0.01  # of the answers, which may change between two like trainings on a GPU
_FEW = 5  # so few answers may change under one seed, and by chance not under the next
_HEED = (
    "Train only on the rows of {split} whose side is train or stopping, and reuse no earlier model. If it "
    "rests on a formula or a model that none of these people helped to make, or learns only what is normal, "
    "accept this finding."
)
_TYPED_SEED = re.compile(r"(?i)^[^#\n]*(?:seed!?|rng|random_?state)\s*(?:\(|=|<-)\s*\d", re.MULTILINE)


@dataclass
class Controls:
    """Those of one configuration. Each is held against its screening run in one stage, and has its seed."""

    search: Search
    name: str  # of the configuration
    declaration: int = 0  # the number of the one that asks for them
    wanted: list[PlannedRun] = field(default_factory=list)  # the next, which the store lacks
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        command = self.search.configurations[self.name].model.command
        if command is None:
            return
        stages = [stage for stage in reversed(self.search.design.stages) if self.search.run(self.name, stage)]
        skilled = (stage for stage in stages if _best_class(self._screened(stage)) is not None)
        if (stage := next(skilled, None)) is not None:
            self.findings += self._of_split(stage)
            self.findings += self._of_seed(stage, command)
            self.findings += self._of_files(stage, command)
        elif stages:
            text = "The command does no better than chance, so no control can show that it heeds its split."
            self.findings.append(Finding("split_not_shown", text))
        if self.wanted or not stages:
            text = "The controls of the command are not trained yet. `trueshift run` does that."
            self.findings.append(Finding("uncontrolled", text))

    def _of_split(self, stage: Fold) -> Iterator[Finding]:
        """A script takes its labels from the split or from its own files, so there is a control for each."""
        screened = self._screened(stage)
        best = _best_class(screened) or ""
        if screened.about.targets is not None:
            yield from self._of_targets(stage)
            return
        if (run := self._run(stage, "wrong_labels", best)) is None:
            return
        mislabelled = self._scoring(run)
        findings = [self._of_class(stage, label, mislabelled) for label in _suspects(screened, mislabelled)]
        yield from islice(filter(None, findings), 1)

    def _of_class(self, stage: Fold, label: str, mislabelled: Scoring | None) -> Finding | None:
        """An honest script loses a class that it is not given."""
        screened = self._screened(stage)
        scoring = None
        for control in ("without_class", "one_of_class"):
            if (run := self._run(stage, control, label)) is None:
                return None
            scoring = self._scoring(run)
            if scoring is not None and _skill(scoring, label) <= _KEPT * _skill(screened, label):
                return self._of_one_example(stage, label, mislabelled)
            if scoring is not None and control == "without_class":
                return Finding(
                    "ignores_split",
                    "The command seems to ignore its split and to train on the test examples too, or on "
                    f"copies of them. In a control, no example of {label} stood on the train or the stopping "
                    f"side, and it still found {_recall(scoring, label):.0%} of them "
                    f"({_recall(screened, label):.0%} otherwise). {_HEED}",
                )
        # Many a library refuses to train without a class, or on one example of it.
        refuses = mislabelled is not None and scoring is None
        if refuses or any(_changed(screened, own) for own in (mislabelled, scoring) if own is not None):
            return None
        return Finding(
            "split_not_shown",
            f"Nothing shows that the command heeds its split. It failed without examples of {label}, and "
            "no other control changed an answer: see their logs in MLflow. Train on the rows of {split} "
            "whose side is train or stopping, with the labels there.",
        )

    def _of_one_example(self, stage: Fold, label: str, mislabelled: Scoring | None) -> Finding | None:
        """A script also loses a class if it takes nothing but its list of classes from the split."""
        screened = self._screened(stage)
        if not _is_unmoved(screened, mislabelled):
            return None
        run = self._run(stage, "one_of_class", label)
        if run is None or not _is_unmoved(screened, self._scoring(run)):
            return None
        return Finding(
            "ignores_split",
            "The command seems to ignore its split and to train on the test examples too. It answered as "
            f"before on a part of the training side, and with one example of {label}. {_HEED}",
        )

    def _of_targets(self, stage: Fold) -> Iterator[Finding]:
        """Each control takes more away, until one leaves too little even for a straight line."""
        screened = self._screened(stage)
        error = screened.measures()["mae"]
        gain = _constants_error(screened) - error
        for control in ("wrong_labels", "without_class", "one_of_class"):
            if (run := self._run(stage, control, stage.trained[0])) is None:
                return
            answers = self._scoring(run)
            if answers is None:
                text = "Nothing shows that the command heeds its split. It failed on fewer examples"
                yield Finding("split_not_shown", f"{text}: see the control's log in MLflow.")
                return
            given = answers.about.targets
            assert given is not None
            kept = _KEPT_MISLABELLED if control == "wrong_labels" else _KEPT
            is_clipped = control == "without_class" and _is_clipped(answers, screened)
            if answers.measures()["mae"] >= error + (1 - kept) * gain and not is_clipped:
                return
            is_as_good = answers.measures()["mae"] < _AS_GOOD * error
            is_narrow = given.high - given.low < _NARROW * error
            if is_clipped or (is_as_good and is_narrow) or control == "one_of_class":
                yield Finding(
                    "ignores_split",
                    "The command seems to ignore its split and to train on the test examples too. In a "
                    f"control, it was given only targets from {given.low:.4g} to {given.high:.4g}, and still "
                    f"answered much as before. {_HEED}",
                )
                return

    def _of_seed(self, stage: Fold, command: Command) -> Iterator[Finding]:
        """Only a seed that decides the answers counts, so a script that draws nothing meets no alarm."""
        screened = self._screened(stage)
        if (run := self._run(stage, "fixed_seeds")) is None:
            return
        reseeded = self._scoring(run)
        noted = self.search.snapshot.source.artifact(run.run_id, FIXED_SEEDS)
        if noted is None or reseeded is None:  # it is no Python, or cannot bear other seeds
            places, seeded = list(_typed_seeds(command)), True
        else:
            lines = noted.decode(errors="replace").splitlines()
            places, seeded = list(filter(None, lines)), "" in lines
            if _changed(screened, reseeded) < (_FEW if seeded else 1):
                return
        if not places or self._follows_seed(stage, seeded):
            return
        yield Finding(
            "identical_members",
            f"The command draws from a seed of its own ({places[0]}) and not from {{seed}}, so its repeats "
            "do not show the luck of training. Pass it {seed}, and seed everything with that.",
        )

    def _of_files(self, stage: Fold, command: Command) -> Iterator[Finding]:
        """A run that goes on from another's checkpoint has learnt from those whom it is scored on."""
        run = self._run(stage, "fixed_seeds")
        if run and self.search.snapshot.source.artifact(run.run_id, FIXED_SEEDS) is None:
            yield Finding(
                "note",
                "The command runs no Python, or replaces PYTHONPATH, so nothing saw which files it reads. "
                "List in model.depends_on those that its text does not name, or an edit would go unseen.",
            )
        noted = run and self.search.snapshot.source.artifact(run.run_id, INHERITED)
        if noted:
            names = listed(dict.fromkeys(noted.decode(errors="replace").splitlines()), 3)
            yield Finding(
                "inherits",
                f"The command reads {names}, which other runs write too. If that is a checkpoint, a training "
                "may have learnt from the people who judge it. Keep it under {output}.",
            )
        data = self.search.space.dataset.samples.fingerprint
        if not noted:
            yield from left_behind(command, self.search.snapshot.ever, self.name, data)
        if text := stale_files(command, self.search.snapshot, self.name, data):
            yield Finding("stale_file", text)

    def _follows_seed(self, stage: Fold, seeded: bool) -> bool:
        """Whether `{seed}` decides a part of the answers. True until the controls are there to deny it.

        Unless it was seen to be `seeded` with it, other answers may be a GPU's noise. Then they would
        differ under the same seed too.
        """
        screened = self._screened(stage)
        if (other := self._run(stage, "other_seed")) is None:
            return True
        if (answers := self._scoring(other)) is None or not _changed(screened, answers):
            return False
        if seeded or (same := self._run(stage, "same_seed")) is None:
            return True
        return (answers := self._scoring(same)) is not None and not _changed(screened, answers)

    def _run(self, stage: Fold, control: Control, label: str = "") -> StoredRun | None:
        """The stored control. One that the store lacks becomes `wanted`."""
        search = self.search
        screening = search.run(self.name, stage)
        assert screening is not None
        seed = (screening.seed or 0) ^ (0x5555_5555 if control == "other_seed" else 0)
        fold = ControlFold.of(stage, control, label, screening.seed or 0)
        configuration = search.configurations[self.name]
        (planned,) = plan_runs(
            search.space.dataset, configuration, fold, CONTROL, self.declaration, 0, {0: seed}
        )
        key = planned.record.run_key
        if key not in search.stored and all(key != run.record.run_key for run in self.wanted):
            self.wanted.append(planned)
        return search.stored.get(key)

    def _screened(self, stage: Fold) -> Scoring:
        run = self.search.run(self.name, stage)
        assert run is not None
        return self.search.snapshot.kept_scoring(run.run_id, HELDOUT)

    def _scoring(self, run: StoredRun) -> Scoring | None:
        """None if the command failed."""
        return self.search.snapshot.kept_scoring(run.run_id, HELDOUT) if run.has(HELDOUT) else None


def _best_class(scoring: Scoring) -> str | None:
    """The one that is most surely found. Of two classes that is the commoner, which no training can spare."""
    if scoring.about.targets is not None:
        return scoring.about.trained[0] if _skill(scoring, "") > 0 else None

    def sureness(label: str) -> tuple[float, int]:
        own = _is_of(scoring, label)
        return round(_skill(scoring, label) * min(own.sum(), (~own).sum()) ** 0.5, 6), own.sum()

    return max(_found(scoring), key=sureness, default=None)


def _found(scoring: Scoring) -> list[str]:
    return [label for label in scoring.about.present if _skill(scoring, label) >= _LEAST_SKILL]


def _suspects(screened: Scoring, mislabelled: Scoring | None) -> list[str]:
    """Of the classes that wrong labels did not cost, the surest, and the rarest, which is often copied."""

    def keeps_skill(label: str) -> bool:
        return mislabelled is None or _skill(mislabelled, label) > _KEPT_MISLABELLED * _skill(screened, label)

    def keeps_recall(label: str) -> bool:  # of two classes, the one that was copied gets every answer
        return mislabelled is None or _recall(mislabelled, label) > _KEPT * _recall(screened, label)

    best = _best_class(screened) or ""
    suspects = [best] if keeps_skill(best) else []
    kept = [label for label in _found(screened) if keeps_skill(label) or keeps_recall(label)]
    if kept:
        suspects.append(min(kept, key=lambda label: (_is_of(screened, label).sum(), label != best)))
    return list(dict.fromkeys(suspects))


def _is_of(scoring: Scoring, label: str, side: str = "truth") -> np.ndarray:
    return scoring.arrays[side] == scoring.about.trained.index(label)


def _recall(scoring: Scoring, label: str) -> float:
    return float(_is_of(scoring, label, "predicted")[_is_of(scoring, label)].mean())


def _skill(scoring: Scoring, label: str) -> float:
    """How much more often the class is named for its own examples than for the others. Guessing has 0.

    For a target, it is the share of the constant answer's error that is gone.
    """
    if scoring.about.targets is not None:
        return 1 - scoring.measures()["mae"] / (_constants_error(scoring) or 1)
    own = _is_of(scoring, label)
    if own.all() or not own.any():
        return 0.0
    return _recall(scoring, label) - float(_is_of(scoring, label, "predicted")[~own].mean())


def _constants_error(scoring: Scoring) -> float:
    assert scoring.about.targets is not None
    return scoring.always(scoring.about.targets.median).measures()["mae"]


def _is_clipped(control: Scoring, screened: Scoring) -> bool:
    """Whether its answers are the stage's, cut to a narrower range that holds some of those."""
    low = control.answers.min()
    high = control.answers.max()
    is_inside = (low < screened.answers) & (screened.answers < high)
    is_same = np.isclose(control.answers, screened.answers.clip(low, high))
    return bool(is_inside.any() and is_same.mean() > _NEARLY_ALL)


def _is_unmoved(screened: Scoring, control: Scoring | None) -> bool:
    return control is not None and _changed(screened, control) <= _NOISE * len(screened.answers)


def _changed(first: Scoring, second: Scoring) -> int:
    """How many examples have another answer."""
    if (known := first.about.targets) is not None:
        return int(
            (np.abs(first.answers - second.answers) > _SAME_CHANCE * (known.high - known.low) / 10).sum()
        )
    if first.probabilities is None or second.probabilities is None:
        return int((first.arrays["predicted"] != second.arrays["predicted"]).sum())
    return int((np.abs(first.probabilities - second.probabilities).max(axis=1) > _SAME_CHANCE).sum())


def _typed_seeds(command: Command) -> Iterator[str]:
    """The places at which its text gives a seed as a number."""
    if _TYPED_SEED.search(command.text):
        yield "in model.command"
    for name in command.files:
        path = command.folder / name
        text = path.read_text("utf-8", "replace") if is_text(path) else ""
        for match in _TYPED_SEED.finditer(text):
            line = text.count("\n", 0, match.start()) + 1
            yield f"{path.name}, line {line}"
