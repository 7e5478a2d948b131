"""Calibrates each stored run and tests it: the rows that the results are means of."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .answers import Answers
from .declaration import ConformalDeclaration
from .examples import example_counts, with_examples
from .measures import answer_measures, set_measures
from .patterns import Patterns
from .sets import class_scores, covers, true_scores

Row = dict[str, Any]


@dataclass
class Tally:
    declaration: ConformalDeclaration
    rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    patterns: dict[tuple[str, str], Patterns] = field(default_factory=dict)

    def add(self, strategy: str, model: str, iteration: int, calibrating: Answers, test: Answers) -> None:
        declaration, place = self.declaration, {"strategy": strategy, "model": model, "iteration": iteration}
        confidence, truth = declaration.confidence, test.truth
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
            own = truth == code
            self.rows["classes"].append(
                place
                | {"class": declaration.classes[code]}
                | _summary(sets[own], truth[own])
                | _summary(conditional[own], truth[own], "conditional_")
            )
        self.patterns.setdefault((strategy, model), Patterns(declaration.classes)).add(
            sets, truth, test.predicted
        )
        if strategy == "user_calibrated":
            self._add_examples(place, calibrating, test)

    def _add_examples(self, place: Row, calibrating: Answers, test: Answers) -> None:
        scores, confidence = calibrating.calibration().scores[0], self.declaration.confidence
        own = np.sort(true_scores(test.probabilities, test.truth))
        every = np.sort(class_scores(test.probabilities), axis=None)
        for n in example_counts(confidence, len(scores)):
            found = with_examples(n, scores, own, every, confidence)
            self.rows["examples"].append(place | {"examples": n} | found)


def _summary(sets: NDArray[np.bool_], truth: NDArray[Any], prefix: str = "") -> Row:
    covered = np.count_nonzero(covers(sets, truth))
    return {f"{prefix}coverage": covered / len(sets), f"{prefix}set_size": np.count_nonzero(sets) / len(sets)}
