"""A scoring: one run on one data set, with the predictions that its confusion matrix was counted from."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from ..measures import measures
from ..segments import SegmentScores, count_segments, score_segments
from ..stats import MAJORITY, Requirement
from .declaration import Groups
from .format import from_json, pack_arrays, to_json, unpack_arrays

_NO_TIME = -1e12  # seconds; stands for a missing one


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
    # Of each recording: its labelled samples, and the share of them that windows reach or step over.
    labelled: tuple[int, ...] = ()
    reached: tuple[float, ...] = ()
    overlapping: int | None = None  # how many windows in a row share a sample
    step_seconds: float | None = None  # from one window to the next
    tolerated: Groups | None = None
    decoder: Mapping[str, Any] | None = None  # where the windows were decoded into activity records


@dataclass(frozen=True)
class Scoring:
    """`arrays` has, for each window: `truth` (an index into trained + unknown), `predicted` (into trained;
    -1 if the run left no weights) and `recording` (a row of `about.recordings`). It may hold more, such as
    exact `probabilities`, and what `place_arrays` and `rounded_probabilities` give."""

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

    @property
    def places(self) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]] | None:
        """Each window's first sample, and its first and last time. Format 1 has none."""
        if "places" not in self.arrays:
            return None
        sample, start, span = self.arrays["places"].cumsum(axis=1)
        first, last = (np.where(one < _NO_TIME * 1e5, np.nan, one / 1e6) for one in (start, start + span))
        return sample, first, last

    @property
    def probabilities(self) -> NDArray[Any] | None:
        """[windows, trained]: exact where a study needs that, else to four decimals. Format 1 has none."""
        if "rounded" not in self.arrays:
            return self.arrays.get("probabilities")
        rounded = self.arrays["rounded"].T.astype(float)
        return rounded / rounded.sum(axis=1, keepdims=True).clip(1)

    def measures(self) -> dict[str, float]:
        """Those that exist, from the stored matrix."""
        found = self.window_measures()
        if self.about.decoder is not None:
            found["segment_f1"] = _segment_f1(self)
        return {name: value for name, value in found.items() if value is not None}

    def group_scores(self) -> dict[str, dict[str, float]]:
        """`precision_present` of each held-out group alone, on each axis with several."""
        return {
            axis: {group: self.only(axis, group).window_measures()["precision_present"] for group in groups}
            for axis, groups in self.about.group_classes.items()
        }

    def only(self, axis: str, group: str) -> "Scoring":
        """The scoring of one group's recordings."""
        about, own = self.about, np.array(self.about.recordings[axis]) == group
        mine, arrays = own[self.arrays["recording"]], dict(self.arrays)
        arrays |= {name: arrays[name][mine] for name in ("truth", "predicted", "recording")}
        arrays = {name: array for name, array in arrays.items() if name not in ("places", "rounded")}
        if about.decoder is not None:
            arrays |= {side: arrays[side][own[arrays[side][:, 0].astype(int)]] for side in _SIDES}
            arrays["seconds"] = np.where(own, arrays["seconds"], 0)
        seen = tuple(
            name for code, name in enumerate(about.trained) if code in set(np.unique(arrays["truth"]))
        )
        present = about.group_classes.get(axis, {}).get(group, seen)
        return Scoring.count(replace(about, present=present, tolerated=None), arrays)

    def value(self, wanted: Requirement) -> float | None:
        """The figure that the requirement is held against; None where these data cannot give it."""
        own = self.only(*wanted.group) if wanted.group else self
        about, counts = own.about, own.counts
        if wanted.measure == MAJORITY:
            answers, right = counts.sum(axis=0), np.isin(about.trained, about.present)
            return float(answers[right].sum() > answers[~right].max(initial=0))
        if wanted.label is None:
            return own.measures().get(wanted.measure)
        if wanted.label not in about.trained:
            return None
        code = about.trained.index(wanted.label)
        if wanted.measure == "false_alarms_per_hour":
            return own._false_alarms(code)
        hits, answers, truths = counts[code, code], counts[:, code].sum(), counts[code].sum()
        part, whole = {
            "precision": (hits, answers),
            "recall": (hits, truths),
            "f1": (2 * hits, answers + truths),
        }[wanted.measure]
        return float(part / max(1, whole)) if wanted.label in about.present else None

    def examples(self) -> dict[str, int]:
        """Of each class that has any: its windows that share no sample, or else its true activity records."""
        if self.about.decoder is not None:
            return dict(Counter(_frames(self)[1]["label"]))
        truth, trained = self.arrays["truth"], self.about.trained
        counts = {
            name: self._apart(truth == code)
            for code, name in enumerate(trained)
            if name in self.about.present
        }
        return {name: count for name, count in counts.items() if count}

    def _false_alarms(self, code: int) -> float | None:
        """An hour. Wrong answers whose windows overlap count once; with activity records, false ones
        count."""
        if self.about.decoder is not None:
            predicted, reference, _ = _frames(self)
            own = (frame.loc[frame["label"] == self.about.trained[code]] for frame in (predicted, reference))
            alarms = count_segments(*own).fp
        else:
            truth = self.arrays["truth"]
            alarms = self._apart((self.arrays["predicted"] == code) & (truth >= 0) & (truth != code))
        return alarms / self.hours if self.hours else None

    @property
    def hours(self) -> float:
        """How long the scored data last; 0 where they have no times."""
        if self.about.decoder is not None:
            return float(self.arrays["seconds"].sum()) / 3600
        return int((self.arrays["truth"] >= 0).sum()) * (self.about.step_seconds or 0) / 3600

    def _apart(self, chosen: NDArray[np.bool_]) -> int:
        """How many of the chosen windows share no sample."""
        places, span = np.flatnonzero(chosen), self.about.overlapping or 1
        # Windows of another recording are as far away as can be.
        places = places + span * self.arrays["recording"][places].astype(np.int64)
        following, count, at = np.searchsorted(places, places + span).tolist(), 0, 0
        while at < len(places):
            count, at = count + 1, following[at]
        return count

    def summary(self) -> dict[str, Any]:
        """What its run's tag says of it."""
        about = self.about
        groups = {
            axis: {group: round(score, 4) for group, score in scores.items()}
            for axis, scores in self.group_scores().items()
        }
        summary = {"scored_on": about.scored_on, "classes": len(about.present), "coverage": about.coverage}
        return summary | {"windows": int((self.arrays["truth"] >= 0).sum()), "groups": groups}

    def window_measures(self) -> dict[str, Any]:
        """Those that follow from the matrix alone."""
        code, tolerated = {name: index for index, name in enumerate(self.about.trained)}, self.about.tolerated
        near = tolerated and {code[a]: [code[b] for b in tolerated.get(a, ()) if b in code] for a in code}
        return measures(self.counts, [code[name] for name in self.about.present], near or None)

    def to_bytes(self) -> bytes:
        about = np.frombuffer(to_json(self.about), dtype=np.uint8)
        return pack_arrays({"about": about, "confusion": self.counts, **self.arrays})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scoring":
        arrays = unpack_arrays(data, "scoring", "about", "confusion")
        about, counts = arrays.pop("about").tobytes(), arrays.pop("confusion")
        return cls(from_json(ScoredData, about), counts, arrays)


def place_arrays(sample: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Where the windows lie, as steps in samples and microseconds, which compress to almost nothing."""
    first, last = (np.rint(np.nan_to_num(one, nan=_NO_TIME) * 1e6).astype(np.int64) for one in (start, end))
    return {"places": np.diff([sample, first, last - first], axis=1, prepend=0)}


def rounded_probabilities(probabilities: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """In ten-thousandths, class by class."""
    return {"rounded": np.ascontiguousarray(np.rint(probabilities.T.clip(0, 1) * 1e4), dtype=np.uint16)}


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
