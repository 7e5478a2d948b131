"""A scoring: one run on one data set, with the predictions that its confusion matrix was counted from."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import AnalysisError
from ..measures import RANKING, error_measures, measures, ranking_measures
from ..segments import SegmentCounts, SegmentScores, Spans, count_spans, score_segments
from .declaration import Groups
from .format import from_json, pack_arrays, to_json, unpack_arrays

_NO_TIME = -1e12  # seconds; stands for a missing one
_BY_EXAMPLE = {"truth", "predicted", "recording", "probabilities", "target", "estimate"}  # a row for each


@dataclass(frozen=True)
class TargetRange:
    """Where the targets of a training side lie."""

    low: float
    median: float
    mean: float
    high: float

    @classmethod
    def of(cls, targets: NDArray[Any]) -> "TargetRange":
        """Of these targets [n]."""
        known = targets[np.isfinite(targets)] if np.isfinite(targets).any() else np.zeros(1)
        return cls(*(float(summary(known)) for summary in (np.min, np.median, np.mean, np.max)))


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
    not_finite: int = 0  # the windows on which the model's answer was not finite
    # Where the examples are events or recordings, and so come in no steps:
    length: int | None = None  # of a window, in samples
    seconds: tuple[float, ...] = ()  # of each recording
    tolerated: Groups | None = None
    decoder: Mapping[str, Any] | None = None  # where the windows were decoded into activity records
    ranked: bool = False  # the measures of the ranking are among its metrics
    targets: TargetRange | None = None  # of the training side, where a number is predicted


@dataclass(frozen=True)
class Scoring:
    """`arrays` has, for each window: `truth` (an index into trained + unknown), `predicted` (into trained;
    -1 for no answer) and `recording` (a row of `about.recordings`). It may hold more, such as exact
    `probabilities`, and what `place_arrays` and `rounded_probabilities` give. An event or a recording that
    got no window stands there too, with no answer, and at the sample -1.

    Where a number is predicted there is one class, and each example also has its `target` and `estimate`.
    """

    about: ScoredData
    counts: NDArray[np.int64]  # [trained + unknown, trained]
    arrays: Mapping[str, NDArray[Any]]

    @classmethod
    def count(cls, about: ScoredData, arrays: Mapping[str, NDArray[Any]]) -> "Scoring":
        """The scoring of these arrays, with its confusion matrix."""
        uncounted = cls(about, np.zeros(0, dtype=np.int64), arrays)
        return replace(uncounted, counts=count_confusion(about, arrays["truth"], uncounted.counted_as))

    @property
    def counted_as(self) -> NDArray[Any]:
        """[examples]: their columns in the matrix. An answer that was not finite is a wrong one, which lowers
        the precision too: it stands under the class after the true one."""
        predicted = self.arrays["predicted"]
        if not self.about.not_finite:
            return predicted
        wrong = (self.arrays["truth"] + 1) % len(self.about.trained)
        return np.where((predicted < 0) & self.has_window, wrong, predicted)

    @property
    def confusion(self) -> pd.DataFrame:
        """Rows are true classes, those never trained last; columns are the trained classes."""
        rows = pd.Index([*self.about.trained, *self.about.unknown], name="true")
        return pd.DataFrame(self.counts, index=rows, columns=pd.Index(self.about.trained, name="predicted"))

    @property
    def places(self) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.float64]] | None:
        """Each window's first sample, and its first and last time. Format 1 has none."""
        if "places" not in self.arrays:
            return None
        sample, start, span = self.arrays["places"].cumsum(axis=1)
        first, last = (np.where(time < _NO_TIME * 1e5, np.nan, time / 1e6) for time in (start, start + span))
        return sample, first, last

    @property
    def has_window(self) -> NDArray[np.bool_]:
        """[examples]. One that has none is a miss of its own class, and says nothing about the others."""
        if not self.about.length:
            return np.ones(len(self.arrays["truth"]), dtype=bool)
        return self.arrays["places"][0].cumsum() >= 0

    @property
    def probabilities(self) -> NDArray[Any] | None:
        """[windows, trained]: exact where a study needs that, else to four decimals. Format 1 has none."""
        if "rounded" not in self.arrays:
            return self.arrays.get("probabilities")
        rounded = self.arrays["rounded"].T.astype(float)
        return rounded / rounded.sum(axis=1, keepdims=True).clip(1)

    @property
    def answers(self) -> NDArray[Any]:
        """[examples]: `predicted`; or the estimates of a target, with NaN for no answer."""
        predicted = self.arrays["predicted"]
        if self.about.targets is None:
            return predicted
        return np.where(predicted < 0, np.nan, self.arrays["estimate"])

    def errors(self) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Estimate − target of each example that has a target, and whether it got an answer.

        One without is as wrong as an answer within the training side's targets can be.
        """
        known = self.about.targets
        assert known is not None
        scored = self.arrays["truth"] >= 0
        target = self.arrays["target"][scored]
        answered = self.arrays["predicted"][scored] >= 0
        farthest = np.where(target - known.low > known.high - target, known.low, known.high)
        return np.where(answered, self.arrays["estimate"][scored], farthest) - target, answered

    def always(self, answer: str | float) -> "Scoring":
        """The scoring of a model that gives this class or number to every example with a window."""
        code = self.about.trained.index(answer) if isinstance(answer, str) else 0
        arrays = {name: array for name, array in self.arrays.items() if name != "rounded"}
        arrays["predicted"] = np.where(self.has_window, code, -1)
        if isinstance(answer, str):
            arrays["probabilities"] = np.broadcast_to(0.0, (len(self.has_window), len(self.about.trained)))
        else:
            arrays["estimate"] = np.full(len(self.has_window), answer)
        return Scoring.count(replace(self.about, not_finite=0, decoder=None), arrays)

    def measures(self) -> dict[str, float]:
        """Those that exist, from the stored matrix."""
        values = self.window_measures()
        if self.about.decoder is not None:
            values["segment_f1"] = _count_records(self).micro_f1 or 0.0
        if self.about.ranked:
            values |= {name: ranking([self], name) for name in RANKING}
        return {name: value for name, value in values.items() if value is not None}

    def group_scores(self) -> dict[str, dict[str, float]]:
        """`precision_present` or `mae` of each held-out group alone, on each axis with several."""
        measure = "precision_present" if self.about.targets is None else "mae"
        return {
            axis: {group: self.only(axis, group).window_measures()[measure] for group in groups}
            for axis, groups in self.about.group_classes.items()
        }

    def only(self, axis: str, group: str, present: Sequence[str] | None = None) -> "Scoring":
        """The scoring of one group's recordings, which have the `present` classes."""
        recordings = np.array(self.about.recordings[axis]) == group
        arrays = self._of_windows(recordings[self.arrays["recording"]])
        if self.about.decoder is not None:
            arrays |= {side: arrays[side][recordings[arrays[side][:, 0].astype(int)]] for side in _SIDES}
            arrays["seconds"] = np.where(recordings, arrays["seconds"], 0)
        if present is None:
            present = self.about.group_classes.get(axis, {}).get(group)
        if present is None:
            codes = set(np.unique(arrays["truth"]))
            present = [name for code, name in enumerate(self.about.trained) if code in codes]
        seconds = tuple(np.where(recordings, self.about.seconds, 0).tolist()) if self.about.seconds else ()
        about = replace(self.about, present=tuple(present), tolerated=None, seconds=seconds)
        return Scoring.count(about, arrays)

    def of_class(self, label: str) -> "Scoring":
        """The scoring of the windows that truly have this class."""
        code = [*self.about.trained, *self.about.unknown].index(label)
        present = (label,) if label in self.about.trained else ()
        about = replace(self.about, present=present, tolerated=None, decoder=None)
        return Scoring.count(about, self._of_windows(self.arrays["truth"] == code))

    def without(self, dropped: NDArray[np.bool_]) -> "Scoring":
        """The scoring of the other [examples]. A class that had only these is no longer present."""
        about = self.about
        truth, recording = self.arrays["truth"], self.arrays["recording"]

        def left(classes: Sequence[str], among: Any) -> tuple[str, ...]:
            codes = set(np.unique(truth[among & dropped])) - set(np.unique(truth[among & ~dropped]))
            return tuple(name for name in classes if about.trained.index(name) not in codes)

        group_classes = {
            axis: {
                group: left(classes, np.array(about.recordings[axis])[recording] == group)
                for group, classes in groups.items()
            }
            for axis, groups in about.group_classes.items()
        }
        about = replace(about, present=left(about.present, True), group_classes=group_classes)
        if about.seconds:
            size = len(about.seconds)
            shares = np.bincount(recording, dropped, size) / np.bincount(recording, minlength=size).clip(1)
            about = replace(about, seconds=tuple((about.seconds * (1 - shares)).tolist()))
        return Scoring.count(about, self._of_windows(~dropped))

    def like(self, other: "Scoring") -> "Scoring":
        """Its part that has the examples of another scoring of the same run and test set."""
        assert self.places is not None and other.places is not None
        return self.without(~np.isin(self.places[0], other.places[0]))

    def _of_windows(self, chosen: NDArray[np.bool_]) -> dict[str, NDArray[Any]]:
        arrays = dict(self.arrays)
        for name in arrays.keys() & _BY_EXAMPLE:
            arrays[name] = arrays[name][chosen]
        if "rounded" in arrays:
            arrays["rounded"] = arrays["rounded"][:, chosen]
        if "places" in arrays:
            arrays["places"] = np.diff(arrays["places"].cumsum(axis=1)[:, chosen], axis=1, prepend=0)
        return arrays

    def against_the_rest(self, label: str) -> NDArray[np.int64]:
        """Of one class: its hits and misses, and the other windows that are and are not taken for it.

        A window without an answer is a miss of its class.
        """
        classes = [*self.about.trained, *self.about.unknown]
        truth, predicted = self.arrays["truth"], self.arrays["predicted"]
        code = classes.index(label) if label in classes else len(classes)
        has = truth == code
        lacks = (truth >= 0) & ~has & self.has_window
        given = predicted == code
        rejected = (predicted >= 0) & ~given
        cases = (has & given, has & ~given, lacks & ~rejected, lacks & rejected)
        return np.array([np.count_nonzero(case) for case in cases])

    def in_records(self, label: str) -> bool:
        """Whether the class is shipped as activity records, so that those count and not its windows."""
        return self.about.decoder is not None and label != self.about.decoder.get("background")

    def outcomes(self, label: str) -> NDArray[np.int64]:
        """Of one class: its hits, its misses and its false answers."""
        if self.in_records(label):
            counts = _count_records(self, label)
            return np.array([counts.tp, counts.fn, counts.fp])
        return self.against_the_rest(label)[:3]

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

    def false_alarms(self, label: str) -> int:
        """Wrong answers whose windows overlap count once. With activity records, the false ones count."""
        if self.in_records(label):
            return _count_records(self, label).fp
        if label not in self.about.trained:
            return 0
        code = self.about.trained.index(label)
        truth = self.arrays["truth"]
        return self._apart((self.arrays["predicted"] == code) & (truth >= 0) & (truth != code))

    @property
    def hours(self) -> float:
        """How long the scored data last; 0 where they have no times."""
        if self.about.decoder is not None:
            recorded = self.arrays["seconds"]
            steps = len(self.arrays["truth"]) + np.count_nonzero(recorded) * (self.about.overlapping or 1)
            answered = steps * (self.about.step_seconds or np.inf)  # no alarm is raised where no window fits
            return float(min(recorded.sum(), answered)) / 3600 if steps else 0.0
        if self.about.seconds:
            return sum(self.about.seconds) / 3600
        return int((self.arrays["truth"] >= 0).sum()) * (self.about.step_seconds or 0) / 3600

    def _apart(self, chosen: NDArray[np.bool_]) -> int:
        """How many of the chosen windows share no sample."""
        if self.about.length:
            span = self.about.length
            places = self.arrays["places"][0].cumsum()[chosen & self.has_window]
        else:
            span = self.about.overlapping or 1
            # Windows of another recording are as far away as can be.
            places = np.flatnonzero(chosen) + span * self.arrays["recording"][chosen].astype(np.int64)
        following = np.searchsorted(places, places + span).tolist()
        count = at = 0
        while at < len(places):
            count += 1
            at = following[at]
        return count

    def summary(self) -> dict[str, Any]:
        """What its run's tag says of it."""
        about = self.about
        groups = {
            axis: {group: round(score, 4) for group, score in scores.items()}
            for axis, scores in self.group_scores().items()
        }
        summary = {"scored_on": about.scored_on, "classes": len(about.present), "coverage": about.coverage}
        if about.not_finite:
            summary["not_finite"] = about.not_finite
        return summary | {"windows": int((self.arrays["truth"] >= 0).sum()), "groups": groups}

    def window_measures(self) -> dict[str, Any]:
        """Those that follow from the matrix alone, or from the errors."""
        if self.about.targets is not None:
            return error_measures(*self.errors())
        code = {name: index for index, name in enumerate(self.about.trained)}
        tolerated = self.about.tolerated
        near = tolerated and {code[a]: [code[b] for b in tolerated.get(a, ()) if b in code] for a in code}
        return measures(
            self.counts, [code[name] for name in self.about.present], near or None, self.unanswered
        )

    @property
    def unanswered(self) -> NDArray[np.int64]:
        """[trained]: the examples of each class that got no answer, and so stand in no cell of the matrix."""
        truth = self.arrays["truth"][self.counted_as < 0]
        return np.bincount(truth[truth >= 0], minlength=len(self.about.trained))[: len(self.about.trained)]

    def to_bytes(self) -> bytes:
        """As the store keeps it."""
        about = np.frombuffer(to_json(self.about), dtype=np.uint8)
        return pack_arrays({"about": about, "confusion": self.counts, **self.arrays})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Scoring":
        """What `to_bytes` gave. A damaged file raises `StoreError`."""
        arrays = unpack_arrays(data, "scoring", "about", "confusion")
        about, counts = arrays.pop("about").tobytes(), arrays.pop("confusion")
        return cls(from_json(ScoredData, about), counts, arrays)


def added(scorings: Sequence[Scoring]) -> Scoring:
    """One matrix for all of them, by the classes' names: folds need not have trained on the same. Its arrays
    hold only the examples without an answer."""
    if len(scorings) == 1:
        return scorings[0]
    trained = tuple(dict.fromkeys(name for scoring in scorings for name in scoring.about.trained))
    named = dict.fromkeys(name for scoring in scorings for name in scoring.about.unknown)
    unknown = tuple(name for name in named if name not in trained)
    place = {name: code for code, name in enumerate([*trained, *unknown])}
    counts = np.zeros((len(place), len(trained)), dtype=np.int64)
    unanswered = np.zeros(len(trained), dtype=np.int64)
    for scoring in scorings:
        columns = [place[name] for name in scoring.about.trained]
        rows = [*columns, *(place[name] for name in scoring.about.unknown)]
        counts[np.ix_(rows, columns)] += scoring.counts
        unanswered[columns] += scoring.unanswered
    had = {name for scoring in scorings for name in scoring.about.present}
    present = tuple(name for name in trained if name in had or counts[place[name]].any())
    about = ScoredData(
        scored_on=scorings[0].about.scored_on, trained=trained, present=present, unknown=unknown
    )
    truth = np.arange(len(trained)).repeat(unanswered)
    return Scoring(about, counts, {"truth": truth, "predicted": np.full(len(truth), -1)})


def ranking(scorings: Sequence[Scoring], measure: str, label: str | None = None) -> float | None:
    """A measure of the ranking, over all these scorings together: of one class, or the mean of those present.

    It is None without probabilities, and where one class stands alone. A run without answers scores 0.
    """
    if label is None:
        present = dict.fromkeys(name for scoring in scorings for name in scoring.about.present)
        values: list[Any] = [ranking(scorings, measure, name) for name in present]
        return None if None in values or not values else float(np.mean(values))
    chances, positive = [], []
    for scoring in scorings:
        truth = scoring.arrays["truth"]
        classes = [*scoring.about.trained, *scoring.about.unknown]
        if (scoring.arrays["predicted"] < 0).all() or label not in scoring.about.trained:
            given = np.zeros(len(truth))
        elif (probabilities := scoring.probabilities) is not None:
            given = np.nan_to_num(probabilities[:, classes.index(label)])
        else:
            return None
        is_positive = np.array(classes, dtype=object)[truth] == label
        counted = (truth >= 0) & (is_positive | scoring.has_window)
        chances.append(np.where(scoring.has_window, given, -1)[counted])
        positive.append(is_positive[counted])
    has = np.concatenate(positive)
    if not any(label in (*scoring.about.present, *scoring.about.unknown) for scoring in scorings):
        return None
    if not has.any() or all((scoring.arrays["predicted"] < 0).all() for scoring in scorings):
        return 0.0  # as for precision: a class without a window must not make the task easier
    return None if has.all() else ranking_measures(np.concatenate(chances), has)[measure]


def place_arrays(sample: NDArray[Any], start: NDArray[Any], end: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Where the windows lie, as steps in samples and microseconds, which compress to almost nothing."""
    first, last = (np.rint(np.nan_to_num(time, nan=_NO_TIME) * 1e6).astype(np.int64) for time in (start, end))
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
    arrays = {"seconds": seconds}
    for side, frame in zip(_SIDES, (predicted, reference), strict=True):
        codes = classes.get_indexer(frame["label"].tolist())
        columns = [frame["recording"].astype(float), codes, frame["start"], frame["end"]]
        arrays[side] = np.column_stack(columns).astype(np.float64)
    return arrays


def _count_records(scoring: Scoring, label: str | None = None) -> SegmentCounts:
    """Of one class, or of all."""
    classes = np.array([*scoring.about.trained, *scoring.about.unknown], dtype=object)
    sides = []
    for side in _SIDES:
        recording, code, start, end = scoring.arrays[side].T
        spans = Spans(recording.astype(np.int64), code.astype(np.int64), start, end)
        sides.append(spans if label is None else spans.take(classes[spans.label] == label))
    return count_spans(*sides)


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
