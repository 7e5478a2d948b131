"""A scoring: one run on one data set, with the predictions that its confusion matrix was counted from."""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError, StoreError
from ..measures import measures
from ..segments import SegmentScores, count_segments, score_segments
from .declaration import Groups
from .format import from_json, to_json


@dataclass(frozen=True, kw_only=True)
class ScoredData:
    """What the scored windows are."""

    scored_on: str  # heldout, selection or a campaign
    trained: tuple[str, ...]
    present: tuple[str, ...]
    unknown: tuple[str, ...] = ()
    coverage: float = 1.0  # the share of the labelled samples that the windows cover
    recordings: Groups = field(default_factory=dict)  # by column: the groups of each scored recording
    group_classes: Mapping[str, Groups] = field(default_factory=dict)  # axis -> group -> its present classes
    tolerated: Groups | None = None
    decoder: Mapping[str, Any] | None = None  # where the windows were decoded into activity records


@dataclass(frozen=True)
class Scoring:
    """`arrays` has, for each window: `truth` (an index into trained + unknown), `predicted` (into trained;
    -1 if the run left no weights) and `recording` (a row of `about.recordings`). It may hold more, such as
    `probabilities`."""

    about: ScoredData
    counts: NDArray[np.int64]  # [trained + unknown, trained]
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def count(cls, about: ScoredData, arrays: Mapping[str, NDArray[Any]]) -> "Scoring":
        return cls(about, count_confusion(about, arrays["truth"], arrays["predicted"]), arrays)

    @property
    def confusion(self) -> pd.DataFrame:
        rows = pd.Index([*self.about.trained, *self.about.unknown], name="true")
        return pd.DataFrame(self.counts, index=rows, columns=pd.Index(self.about.trained, name="predicted"))

    def measures(self) -> dict[str, float]:
        """Those that exist, from the stored matrix."""
        found = self._measures(self.counts, self.about.present, self.about.tolerated)
        if self.about.decoder is not None:
            found["segment_f1"] = _segment_f1(self)
        return {name: value for name, value in found.items() if value is not None}

    def group_scores(self) -> dict[str, dict[str, float]]:
        """`precision_present` of each held-out group alone, on each axis with several."""
        scores: dict[str, dict[str, float]] = {}
        for axis, groups in self.about.group_classes.items():
            for group, present in groups.items():
                mine = (np.array(self.about.recordings[axis]) == group)[self.arrays["recording"]]
                counts = count_confusion(
                    self.about, self.arrays["truth"][mine], self.arrays["predicted"][mine]
                )
                scores.setdefault(axis, {})[group] = self._measures(counts, present)["precision_present"]
        return scores

    def summary(self) -> dict[str, Any]:
        """What its run's tag says of it."""
        about = self.about
        groups = {
            axis: {group: round(score, 4) for group, score in scores.items()}
            for axis, scores in self.group_scores().items()
        }
        summary = {"scored_on": about.scored_on, "classes": len(about.present), "coverage": about.coverage}
        return summary | {"windows": int((self.arrays["truth"] >= 0).sum()), "groups": groups}

    def _measures(
        self, counts: NDArray[np.int64], present: tuple[str, ...], tolerated: Groups | None = None
    ) -> dict[str, Any]:
        code = {name: index for index, name in enumerate(self.about.trained)}
        near = tolerated and {code[a]: [code[b] for b in tolerated.get(a, ()) if b in code] for a in code}
        return measures(counts, [code[name] for name in present], near or None)

    def to_bytes(self) -> bytes:
        buffer, about = io.BytesIO(), np.frombuffer(to_json(self.about), dtype=np.uint8)
        np.savez_compressed(buffer, allow_pickle=False, about=about, confusion=self.counts, **self.arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scoring":
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                arrays = dict(file)
            about, counts = arrays.pop("about").tobytes(), arrays.pop("confusion")
        except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise StoreError(f"A stored scoring is damaged: {error}") from error
        return cls(from_json(ScoredData, about), counts, arrays)


def count_confusion(about: ScoredData, truth: NDArray[Any], predicted: NDArray[Any]) -> NDArray[np.int64]:
    rows, columns = len(about.trained) + len(about.unknown), len(about.trained)
    counted = (predicted >= 0) & (truth >= 0)
    cells = truth[counted].astype(np.int64) * columns + predicted[counted]
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns)


# Activity records, as a scoring stores them: a row of recording, class, start and end for each.
_SIDES = ("predicted_records", "reference_records")


def record_arrays(
    about: ScoredData, predicted: pd.DataFrame, reference: pd.DataFrame, seconds: NDArray[Any]
) -> Mapping[str, NDArray[Any]]:
    """In both frames, `recording` is the number of a row of `about.recordings`."""
    classes = pd.Index([*about.trained, *about.unknown], dtype=object)
    return {"seconds": seconds} | {
        side: np.column_stack(
            [
                frame["recording"].astype(float),
                classes.get_indexer(frame["label"].tolist()),
                frame["start"],
                frame["end"],
            ]
        ).astype(np.float64)
        for side, frame in zip(_SIDES, (predicted, reference), strict=True)
    }


def _segment_f1(scoring: Scoring) -> float:
    return count_segments(*_frames(scoring)[:2]).micro_f1 or 0.0


def segment_scores(scoring: Scoring) -> SegmentScores:
    """The scoring's activity records, scored against their reference."""
    if scoring.about.decoder is None:
        raise AnalysisError(
            "This scoring has no activity records. They come with protocol.measure=segment_f1."
        )
    return score_segments(*_frames(scoring))


def _frames(scoring: Scoring) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The predicted and the reference records, and the recordings' lengths."""
    about, table = scoring.about, scoring.about.recordings
    others = [axis for axis in table if axis not in ("recording", "subject") and len(set(table[axis])) > 1]
    names = [
        " / ".join(groups) for groups in zip(*(table[axis] for axis in ["recording", *others]), strict=True)
    ]
    lengths = pd.DataFrame({"recording": names, "subject": table.get("subject", "all")})
    classes = np.array([*about.trained, *about.unknown], dtype=object)
    predicted, reference = (
        lengths.iloc[rows[:, 0].astype(int)].assign(
            label=classes[rows[:, 1].astype(int)], start=rows[:, 2], end=rows[:, 3]
        )
        for rows in (scoring.arrays[side] for side in _SIDES)
    )
    return predicted, reference, lengths.assign(seconds=scoring.arrays["seconds"]).query("seconds > 0")
