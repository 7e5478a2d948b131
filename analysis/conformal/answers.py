"""A stored scoring, as prediction sets need it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from ..store.declaration import Groups
from ..store.snapshot import Snapshot
from .sets import Calibration


@dataclass(frozen=True)
class Answers:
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
        return Calibration.of(self.probabilities, self.truth, class_conditional)

    def groups(self, axis: str) -> NDArray[Any]:
        """[windows]"""
        return np.array(self.recordings[axis], dtype=object)[self.recording]
