"""What a claim's people would score without its model. A model of a target must do better than that."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..errors import StoreError
from ..measures import ERRORS
from ..stats import hindsight_errors
from ..store import KNOWN_MEASURES, Counts, Declaration, Finding, Scoring, Snapshot
from ..store import format as fmt
from ..tables import score_text
from .cells import Cell, Members
from .claim import Claim, ClaimVerdict
from .declared import claims_of

_PERSON = "subject"
_MANY_PEOPLE = 10
_LEAST_GAIN = 0.05  # of the constant's error, where the people are too few to tell luck by
_PLAIN_GAIN = 0.5
_EXACT = 1e-3  # of the constant's error
_MANY_TARGETS = 50  # a count or a grade may be right every time
Scores = Mapping[str, float]  # by person


@dataclass(frozen=True)
class Baselines:
    """Holds one claim against the answers that need no model."""

    claim: Claim
    snapshot: Snapshot
    declaration: Declaration

    def told(self, verdict: ClaimVerdict) -> ClaimVerdict:
        """The verdict with the median person's score, and with that under each baseline that can be told."""
        if self.claim.measure == "segment_f1":  # a constant answer is not decoded into records
            return verdict
        with suppress(StoreError):  # a pass is confirmed from the same files, which names a damaged one
            medians = {"constant": _median(self._of_constant(None))}
            if (support := self.claim.support) is not None:
                medians["unadapted"] = self.with_support(None, 0, support.size)
                medians["support_only"] = self.support_only(support.size, support.size)
            if known := {name: score for name, score in medians.items() if score is not None}:
                return replace(verdict, baselines=known, median_person=_median(self._of_model(None)))
        return verdict

    def with_support(self, kind: str | None, size: float, after: float) -> float | None:
        """The median person's score under each fold's first training and a support of this size, on the
        examples that are left `after` another. Without a `kind`, the model is as it was trained."""
        return _median(self._of_support(kind, size, after, None))

    def support_only(self, size: float, after: float) -> float | None:
        """The better of a model that was trained on the support alone, and of the support's usual answer."""
        scores = (self.with_support(kind, size, after) for kind in (fmt.ALONE, fmt.USUAL))
        best = min if self.claim.measure in ERRORS else max
        return best((score for score in scores if score is not None), default=None)

    def findings(self) -> Iterator[Finding]:
        """A ceiling may be so lenient that a model which has learnt nothing stays below it."""
        if self.claim.measure not in ERRORS:
            return
        measure = "rmse" if self.claim.measure == "rmse" else "mae"
        with suppress(StoreError):
            of_model = pd.Series(self._of_model(measure), dtype=float)
            yield from self._too_exact(of_model.mean(), measure)
            few = len(of_model) < _MANY_PEOPLE
            for constant, scores in self._constants(measure):
                of_constant = pd.Series(scores, dtype=float)
                if len(of_model) and not _beats(of_model, of_constant):
                    yield Finding(
                        "no_better_than_constant",
                        f"The model does not beat always answering {constant} by more than luck. In the "
                        f"mean over those held out, its {measure} is {score_text(of_model.mean())}, against "
                        f"{score_text(of_constant.mean())}."
                        + (" Hold out more people, if the target differs only between them." if few else ""),
                    )
                    return

    def _too_exact(self, error: Any, measure: str) -> Iterator[Finding]:
        if not error < _EXACT * pd.Series(self._of_constant(measure), dtype=float).mean():
            return
        targets = [members.scoring(members.runs[0]).arrays["target"] for _, members in self._scored()]
        if len(np.unique(np.concatenate(targets))) > _MANY_TARGETS:
            yield Finding(
                "too_exact",
                f"The model's {measure} is only {error:.2g}, under a thousandth of a constant's. No sensor "
                "is that exact: look for the target, or for what it was computed from, among the inputs.",
            )

    def _constants(self, measure: str) -> Iterator[tuple[str, Scores]]:
        """Each answer that needs no signal and no more targets than the model had, with its errors."""
        # The training side's is taken where it is at its best, or another constant would beat it.
        yield f"the training side's {'mean' if measure == 'rmse' else 'median'}", self._of_constant(measure)
        support = self.claim.support
        if support is not None and support.labelled:
            errors = self._of_support(fmt.USUAL, support.size, support.size, measure)
            yield "the mean of each person's own support", errors
        if self.claim.campaign is not None:  # its targets may hardly vary, and the model has shown its worth
            return
        # A model without a signal may still beat those, where they happen to suit the held-out people badly.
        if support is not None and support.labelled:
            usual = self._supported(fmt.USUAL, support.size, support.size)
            yield (
                "the best blend of one number and that mean",
                self._in_hindsight(usual, measure, blends=True),
            )
        else:
            first = [(cell, members.scoring(members.runs[0])) for cell, members in self._scored()]
            yield "the one number that suits them best", self._in_hindsight(first, measure, blends=False)

    def _in_hindsight(self, scorings: Iterable[tuple[Cell, Scoring]], measure: str, blends: bool) -> Scores:
        """With `blends`, each person's answer may follow the level that these scorings give them."""
        targets = {}
        levels = []
        for cell, scoring in scorings:
            for person, part in self._people(cell, scoring).items():
                is_scored = (part.arrays["truth"] >= 0) & part.has_window
                if is_scored.any():
                    targets[person] = part.arrays["target"][is_scored]
                    levels.append(part.arrays["estimate"][is_scored].mean())
        if not targets:
            return {}
        errors = hindsight_errors(
            [*targets.values()], np.array(levels) if blends else None, measure == "rmse"
        )
        return dict(zip(targets, errors.tolist(), strict=True))

    def _of_model(self, measure: str | None) -> Scores:
        """Without a `measure`, each cell has its own."""
        scores = defaultdict(list)
        for cell, members in self._scored():
            name = measure or self.claim.measure_of(cell)
            for run in members.runs:
                for person, score in self._by_person(cell, members.scoring(run), name):
                    scores[person].append(score)
        return {person: float((np.mean if measure else np.median)(own)) for person, own in scores.items()}

    def _of_constant(self, measure: str | None) -> Scores:
        """Without a `measure`, each cell has its own."""
        scores: dict[str, float] = {}
        for cell, members in self._scored():
            name = measure or self.claim.measure_of(cell)
            scoring = members.scoring(members.runs[0])
            if (known := scoring.about.targets) is not None:
                scoring = scoring.always(known.mean if name == "rmse" else known.median)
            elif counts := self._training_counts(cell):
                scoring = scoring.always(max(counts, key=counts.__getitem__))
            else:
                continue
            scores.update(self._by_person(cell, scoring, name))
        return scores

    def _of_support(self, kind: str | None, size: float, after: float, measure: str | None) -> Scores:
        """Without a `measure`, each cell has its own."""
        scores: dict[str, float] = {}
        for cell, scoring in self._supported(kind, size, after):
            scores.update(self._by_person(cell, scoring, measure or self.claim.measure_of(cell)))
        return scores

    def _supported(self, kind: str | None, size: float, after: float) -> list[tuple[Cell, Scoring]]:
        """There are none while a fold lacks the scoring."""
        support = self.claim.support
        assert support is not None
        scorings = []
        for cell, members in self._scored():
            key = cell.data.key
            keys = (support.key(key, kind, size) if kind else key, support.key(key, size=after))
            if (run := next((run for run in members.runs if run.has(*keys)), None)) is None:
                return []
            scoring, left = (self.snapshot.kept_scoring(run.run_id, key) for key in keys)
            scoring = scoring.like(left)
            if cell.groups != cell.data.groups:  # a larger support may have left this person fewer classes
                scoring = scoring.only(*next((axis, group) for axis, (group,) in cell.groups.items()))
            scorings.append((cell, scoring))
        return scorings

    def _training_counts(self, cell: Cell) -> Counts:
        """Declarations before format 3 have none."""
        everyone = self.declaration.stages[0].labelled if self.declaration.stages else {}
        trained = (label for label in cell.fold.trained if label in everyone)
        return {label: everyone[label] - cell.fold.labelled.get(label, 0) for label in trained}

    def _scored(self) -> Iterator[tuple[Cell, Members]]:
        pairs = zip(self.claim.cells, self.claim.members(self.snapshot), strict=True)
        return ((cell, members) for cell, members in pairs if members.runs)

    def _people(self, cell: Cell, scoring: Scoring) -> dict[str, Scoring]:
        """The one cell of a stage may hold several people."""
        if len(self.claim.cells) > 1 or _PERSON not in scoring.about.recordings:
            return {f"{cell.name} {cell.label}": scoring}
        people = np.unique(np.array(scoring.about.recordings[_PERSON])[scoring.arrays["recording"]])
        return {person: scoring.only(_PERSON, person) for person in people}

    def _by_person(self, cell: Cell, scoring: Scoring, measure: str) -> Iterator[tuple[str, float]]:
        for person, part in self._people(cell, scoring).items():
            if (score := KNOWN_MEASURES[measure].of([part], None)) is not None:
                yield person, score


def support_curve(snapshot: Snapshot, declaration: Declaration) -> pd.DataFrame:
    """A row for each claim and size of support, with the median person's score on the same examples."""
    sizes = list(declaration.support.sizes) if declaration.support else []
    rows = []
    for claim in claims_of(declaration):
        if sizes and claim.campaign is None:
            scored = Baselines(claim, snapshot, declaration)
            rows.append((claim.title, 0, scored.with_support(None, 0, sizes[-1]), None))
            for size in sizes:
                adapted = scored.with_support(fmt.ADAPTED, size, sizes[-1])
                rows.append((claim.title, size, adapted, scored.support_only(size, sizes[-1])))
    frame = pd.DataFrame(rows, columns=pd.Index(["title", "size", "adapted", "support_only"]))
    return frame.astype(dict.fromkeys(["size", "adapted", "support_only"], float))


def _median(scores: Scores) -> float | None:
    return float(np.median(list(scores.values()))) if scores else None


def _beats(errors: Any, of_constant: Any) -> bool:
    """By more than luck. A model that has learnt nothing is nearly constant, and so wins every second
    time."""
    gains = (of_constant - errors).dropna()
    if gains.mean() > _PLAIN_GAIN * of_constant.mean():  # a t-test misses a great gain on a few people
        return True
    if len(gains) < _MANY_PEOPLE:
        return bool(gains.mean() > _LEAST_GAIN * of_constant.mean())
    return bool(gains.mean() > special.stdtrit(len(gains) - 1, 0.95) * gains.sem())
