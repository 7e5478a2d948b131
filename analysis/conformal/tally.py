"""Counts the prediction sets of stored scorings: by class, by user, and by which classes occur together."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import StoreError
from ..store import Groups, Snapshot
from .declaration import ConformalDeclaration
from .sets import (
    Calibration,
    answer_measures,
    class_scores,
    covers,
    example_counts,
    set_measures,
    true_scores,
    with_examples,
)

Row = dict[str, Any]


@dataclass
class Patterns:
    """Counts over test windows. As in the paper, the columns of each matrix sum to 1, or to 0 if empty."""

    classes: tuple[str, ...]
    _sets: Counter[bytes] = field(default_factory=Counter, repr=False)
    _answers: Counter[int] = field(default_factory=Counter, repr=False)

    def add(self, sets: NDArray[np.bool_], truth: NDArray[Any], predicted: NDArray[Any]) -> None:
        self._sets.update(map(bytes, np.packbits(sets, axis=1)))
        self._answers.update(
            (predicted.astype(np.int64) * len(self.classes) + truth)[predicted >= 0].tolist()
        )

    def pairs(self) -> pd.DataFrame:
        """How many sets hold each two classes."""
        members, counts = self._members()
        return self._frame(_without_diagonal(members.T @ (members * counts[:, None])), "with", "class")

    def co_occurrence(self) -> pd.DataFrame:
        return self._frame(_by_column(self.pairs().to_numpy()), "with", "class")

    def confusion(self, zero_diagonal: bool = False) -> pd.DataFrame:
        """Rows are predicted classes, and columns true ones."""
        counts = np.zeros((len(self.classes),) * 2)
        counts.flat[list(self._answers)] = list(self._answers.values())
        return self._frame(
            _by_column(_without_diagonal(counts) if zero_diagonal else counts), "predicted", "true"
        )

    def multisets(self) -> pd.DataFrame:
        """A row for each set that occurred, the commonest first."""
        members, counts = self._members()
        sets = [tuple(self.classes[code] for code in np.flatnonzero(row)) for row in members]
        return pd.DataFrame({"set": sets, "windows": counts, "share": counts / counts.sum()})

    def _members(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        found = self._sets.most_common()
        packed = np.frombuffer(b"".join(bits for bits, _ in found), np.uint8).reshape(len(found), -1)
        members = np.unpackbits(packed, axis=1, count=len(self.classes)).astype(np.int64)
        return members, np.array([count for _, count in found])

    def _frame(self, values: NDArray[Any], rows: str, columns: str) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(self.classes, name=rows), pd.Index(self.classes, name=columns))


def _without_diagonal(counts: NDArray[Any]) -> NDArray[Any]:
    return counts - np.diag(np.diag(counts))


def _by_column(counts: NDArray[Any]) -> NDArray[np.float64]:
    return counts / np.maximum(counts.sum(axis=0), 1)


@dataclass(frozen=True)
class Answers:
    """A stored scoring as arrays [windows], to calibrate on or to test."""

    probabilities: NDArray[Any]  # [windows, trained classes]
    truth: NDArray[Any]
    predicted: NDArray[Any]
    recording: NDArray[Any]  # a row of `recordings`
    recordings: Groups

    @classmethod
    def read(cls, snapshot: Snapshot, run_id: str, key: str) -> "Answers":
        """A run that diverged before it had weights gives every class 0, so that its sets hold them all."""
        scoring = snapshot.scoring(run_id, key)
        truth, predicted, recording = (scoring.arrays[name] for name in ("truth", "predicted", "recording"))
        if "probabilities" not in scoring.arrays and (predicted >= 0).any():
            raise StoreError(f"Run {run_id} has lost the probabilities of its scoring {key}.")
        probabilities = scoring.arrays.get(
            "probabilities", np.zeros((len(truth), len(scoring.about.trained)))
        )
        return cls(probabilities, truth, predicted, recording, scoring.about.recordings)

    def calibration(self, class_conditional: bool = False) -> Calibration:
        """The calibration that these answers give."""
        return Calibration.of(self.probabilities, self.truth, class_conditional)

    def groups(self, axis: str) -> NDArray[Any]:
        """[windows]"""
        return np.array(self.recordings[axis], dtype=object)[self.recording]


@dataclass
class Tally:
    declaration: ConformalDeclaration
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    patterns: dict[tuple[str, str], Patterns] = field(default_factory=dict)

    def add(self, strategy: str, model: str, iteration: int, calibrating: Answers, test: Answers) -> None:
        declaration = self.declaration
        confidence = declaration.confidence
        truth = test.truth
        place = {"strategy": strategy, "model": model, "iteration": iteration}
        calibration = calibrating.calibration(declaration.class_conditional)
        sets = calibration.sets(test.probabilities, confidence)
        conditional = calibrating.calibration(True).sets(test.probabilities, confidence)
        self.rows["tests"].append(
            place
            | answer_measures(truth, test.predicted, len(declaration.classes))
            | set_measures(sets, calibration.p_values(test.probabilities), truth)
            | _summary(conditional, truth, "conditional_")
            | {"calibration_windows": len(calibrating.truth), "test_windows": len(truth)}
            | {"too_few": calibration.too_few(confidence)}
        )
        codes, users = pd.factorize(test.groups(declaration.axis))
        for code, user in enumerate(users):
            self.rows["users"].append(
                place | {"user": user} | _summary(sets[codes == code], truth[codes == code])
            )
        for code in np.unique(truth):
            of_class = truth == code
            self.rows["classes"].append(
                place
                | {"class": declaration.classes[code]}
                | _summary(sets[of_class], truth[of_class])
                | _summary(conditional[of_class], truth[of_class], "conditional_")
            )
        self.patterns.setdefault((strategy, model), Patterns(declaration.classes)).add(
            sets, truth, test.predicted
        )
        if strategy == "user_calibrated":
            self._add_examples(place, calibrating, test)

    def _add_examples(self, place: Row, calibrating: Answers, test: Answers) -> None:
        scores = calibrating.calibration().scores[0]
        confidence = self.declaration.confidence
        own = np.sort(true_scores(test.probabilities, test.truth))
        every = np.sort(class_scores(test.probabilities), axis=None)
        for n in example_counts(confidence, len(scores)):
            figures = with_examples(n, scores, own, every, confidence)
            self.rows["examples"].append(place | {"examples": n} | figures)


def _summary(sets: NDArray[np.bool_], truth: NDArray[Any], prefix: str = "") -> Row:
    covered = np.count_nonzero(covers(sets, truth))
    return {f"{prefix}coverage": covered / len(sets), f"{prefix}set_size": np.count_nonzero(sets) / len(sets)}
