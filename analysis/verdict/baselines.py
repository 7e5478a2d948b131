"""What a claim's people would score without its model. A model of a target must do better than that."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..errors import StoreError
from ..measures import ERRORS
from ..store import KNOWN_MEASURES, Counts, Declaration, Finding, Scoring, Snapshot
from ..tables import score_text
from .cells import Cell, Members
from .claim import Claim

_PERSON = "subject"
Scores = Mapping[str, float]  # by person


@dataclass(frozen=True)
class Baselines:
    """Holds one claim against the answers that need no model."""

    claim: Claim
    snapshot: Snapshot
    declaration: Declaration

    def medians(self) -> dict[str, float]:
        """The median person's score under each baseline that can be told."""
        medians = {}
        with suppress(StoreError):  # a pass is confirmed from the same files, which names a damaged one
            if scores := self._of_constant(None):
                medians["constant"] = float(np.median(list(scores.values())))
        return medians

    def findings(self) -> Iterator[Finding]:
        """A ceiling may be so lenient that a model which has learnt nothing stays below it."""
        if self.claim.measure not in ERRORS:
            return
        # Each is compared where its constant is at its best, or another constant would beat it.
        measure, constant = ("rmse", "mean") if self.claim.measure == "rmse" else ("mae", "median")
        with suppress(StoreError):
            of_model = list(self._of_model(measure).values())
            of_constant = list(self._of_constant(measure).values())
            if of_model and np.mean(of_model) >= np.mean(of_constant):
                yield Finding(
                    "no_better_than_constant",
                    f"The model is no better than always answering the training side's {constant}. In the "
                    f"mean over those held out, its {measure} is {score_text(float(np.mean(of_model)))}, "
                    f"against {score_text(float(np.mean(of_constant)))}.",
                )

    def _of_model(self, measure: str) -> Scores:
        scores = defaultdict(list)
        for cell, members in self._scored():
            for run in members.runs:
                for person, score in self._by_person(cell, members.scoring(run), measure):
                    scores[person].append(score)
        return {person: float(np.mean(own)) for person, own in scores.items()}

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

    def _training_counts(self, cell: Cell) -> Counts:
        """Declarations before format 3 have none."""
        everyone = self.declaration.stages[0].labelled if self.declaration.stages else {}
        trained = (label for label in cell.fold.trained if label in everyone)
        return {label: everyone[label] - cell.fold.labelled.get(label, 0) for label in trained}

    def _scored(self) -> Iterator[tuple[Cell, Members]]:
        pairs = zip(self.claim.cells, self.claim.members(self.snapshot), strict=True)
        return ((cell, members) for cell, members in pairs if members.runs)

    def _by_person(self, cell: Cell, scoring: Scoring, measure: str) -> Iterator[tuple[str, float]]:
        """The one cell of a stage may hold several people."""
        parts = {f"{cell.name} {cell.label}": scoring}
        if len(self.claim.cells) == 1 and _PERSON in scoring.about.recordings:
            people = np.unique(np.array(scoring.about.recordings[_PERSON])[scoring.arrays["recording"]])
            parts = {person: scoring.only(_PERSON, person) for person in people}
        for person, part in parts.items():
            if (score := KNOWN_MEASURES[measure].of([part], None)) is not None:
                yield person, score
