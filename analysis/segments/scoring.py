"""The measures of predicted records against a reference, with intervals over subjects."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..errors import AnalysisError, some
from ..stats import Interval, ratio_interval
from .matching import ERRORS, match_records
from .records import RECORDING, checked_records, overlapping

# Each measure is a ratio of two sums over subjects, so one bootstrap serves them all.
_RATIOS = {
    "micro_f1": ("twice_tp", "records"),
    "mean_user_f1": ("f1", "has_records"),
    "precision": ("tp", "predicted"),
    "recall": ("tp", "reference"),
    "matched_iou": ("iou", "tp"),
    "start_error": ("start_error", "tp"),
    "end_error": ("end_error", "tp"),
    "duration_error": ("duration_error", "tp"),
    "false_alarms_per_hour": ("fp", "hours"),
}
MEASURES = tuple(_RATIOS)


@dataclass(frozen=True)
class SegmentScores:
    """What `score_segments` gives. Times are seconds, and what is not estimable is None."""

    tp: int
    fp: int
    fn: int
    micro_f1: float | None
    mean_user_f1: float | None
    precision: float | None
    recall: float | None
    matched_iou: float | None
    start_error: float | None
    end_error: float | None
    duration_error: float | None
    false_alarms_per_hour: float | None
    intervals: dict[str, Interval]
    errors: dict[str, dict[str, int]]  # kind -> how many of `fp` and of `fn`
    notes: tuple[str, ...]
    classes: pd.DataFrame = field(repr=False)  # label, the counts, the measures and their `intervals`
    subjects: pd.DataFrame = field(repr=False)  # subject, tp, fp, fn, f1
    records: pd.DataFrame = field(repr=False)  # both tables, with each record's side and outcome


def score_segments(
    predicted: pd.DataFrame, reference: pd.DataFrame, lengths: pd.DataFrame | None = None
) -> SegmentScores:
    """Matches predicted records with the reference's, and gives the measures. Both tables have `COLUMNS`.

    `lengths` has a row per recording: `recording`, `seconds`, and `subject` where names repeat.
    """
    predicted, reference = checked_records(predicted, "predicted"), checked_records(reference, "reference")
    records = match_records(predicted, reference)
    lengths = None if lengths is None else _checked_lengths(lengths, records)
    _check_subjects(predicted, reference)
    hours = None if lengths is None else (lengths["seconds"] / 3600).groupby(lengths["subject"]).sum()
    sums = _subject_sums(records, hours)
    classes = [
        {"label": label, **_measures(_subject_sums(rows, hours))} for label, rows in records.groupby("label")
    ]
    sides = {"fp": records["side"] == "predicted", "fn": records["side"] == "reference"}
    return SegmentScores(
        **_measures(sums),
        errors={
            kind: {count: list(records.loc[side, "outcome"]).count(kind) for count, side in sides.items()}
            for kind in ERRORS
        },
        notes=_notes(predicted, reference, lengths),
        classes=pd.DataFrame(classes),
        subjects=sums.loc[sums["has_records"], ["tp", "fp", "fn", "f1"]].reset_index(names="subject"),
        records=records,
    )


def _subject_sums(records: pd.DataFrame, hours: Any) -> pd.DataFrame:
    summed = ["predicted", "reference", "tp", "iou", "start_error", "end_error", "duration_error"]
    flags = {side: records["side"] == side for side in ("predicted", "reference")}
    sums = pd.DataFrame(records.assign(**flags, tp=records["iou"].notna()).groupby("subject")[summed].sum())
    if hours is not None:
        sums = sums.reindex(hours.index, fill_value=0)
    total = sums["predicted"] + sums["reference"]
    return sums.assign(
        fp=sums["predicted"] - sums["tp"],
        fn=sums["reference"] - sums["tp"],
        twice_tp=2 * sums["tp"],
        records=total,
        has_records=total > 0,
        f1=2 * sums["tp"] / total.clip(lower=1),
        hours=0.0 if hours is None else hours,
    )


def _measures(sums: pd.DataFrame) -> dict[str, Any]:
    measures: dict[str, Any] = {name: int(sums[name].to_numpy().sum()) for name in ("tp", "fp", "fn")}
    intervals = {}
    for name, columns in _RATIOS.items():
        above, below = sums.loc[sums[columns[1]] > 0, list(columns)].to_numpy(dtype=float).T
        measures[name] = float(above.sum() / below.sum()) if len(below) else None
        intervals[name] = ratio_interval(above, below)
    return {**measures, "intervals": intervals}


def _checked_lengths(lengths: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    if "recording" not in lengths or "seconds" not in lengths:
        raise AnalysisError("the lengths need the columns recording and seconds.")
    key = [name for name in RECORDING if name in lengths]
    lengths = lengths.loc[:, [*key, "seconds"]].astype({**dict.fromkeys(key, "str"), "seconds": float})
    for name, seconds, repeated in zip(
        lengths["recording"], lengths["seconds"], lengths.duplicated(key), strict=True
    ):
        if repeated:
            raise AnalysisError(f'the lengths list recording "{name}" twice. Keep one row.')
        if not 0 < seconds < np.inf:
            raise AnalysisError(f'the length of recording "{name}" is {seconds:g}. Give positive seconds.')
    known = records.loc[:, RECORDING].drop_duplicates().merge(lengths, on=key, how="outer")
    if lacking := set(known.loc[known["seconds"].isna(), "recording"]):
        raise AnalysisError(f"the lengths lack the recordings {_listed(lacking)}. Add a row for each.")
    return known.assign(subject=known["subject"].fillna("recording " + known["recording"]))


def _check_subjects(predicted: pd.DataFrame, reference: pd.DataFrame) -> None:
    """Records would silently fail to match if the two tables spelled a recording's subject differently."""
    ours, theirs = _recordings(predicted), _recordings(reference)
    unanswered = dict(sorted(theirs - ours))
    names_repeat = len(dict(theirs)) < len(theirs) or len(dict(ours)) < len(ours)
    for name, subject in sorted(ours - theirs):
        if name in unanswered and not names_repeat:
            raise AnalysisError(
                f'recording "{name}" has the subject "{subject}" in the predicted records and '
                f'"{unanswered[name]}" in the reference. Use one name in both.'
            )


def _notes(predicted: pd.DataFrame, reference: pd.DataFrame, lengths: pd.DataFrame | None) -> tuple[str, ...]:
    ours, theirs = _recordings(predicted), _recordings(reference)
    both = pd.concat([predicted, reference])
    empty, short = set(), set()
    if lengths is not None:
        empty = _recordings(lengths) - ours - theirs
        spans = both.groupby(RECORDING).agg(start=("start", "min"), end=("end", "max"))
        spans = lengths.join(spans, on=RECORDING)
        short = _recordings(spans.loc[spans["end"] - spans["start"] > 1.01 * spans["seconds"]])
    recordings = {
        "Recordings without a reference, whose predictions count as false": ours - theirs,
        "Recordings without a prediction, whose references count as missed": theirs - ours,
        "Recordings in neither table, whose lengths count as time without a false alarm": empty,
        "Recordings whose records span more than their length (is it in seconds?)": short,
        "Recordings where references of different classes overlap, each scored on its own": _recordings(
            reference.loc[overlapping(reference, RECORDING)]
        ),
    }
    notes = [f"{text}: {_listed({name for name, _ in keys})}." for text, keys in recordings.items() if keys]
    if unknown := set(predicted["label"]) - set(reference["label"]):
        notes.append(f"Predicted classes that the reference never has: {_listed(unknown)}.")
    if lengths is None:
        notes.append("False alarms per hour are not estimable without the recordings' lengths.")
    if (subjects := len(set(both["subject"]))) < 5:
        effect = "not estimable" if subjects < 2 else "too narrow"
        notes.append(f"Intervals over subjects are {effect} with only {subjects} of them.")
    return tuple(notes)


def _recordings(records: pd.DataFrame) -> set[tuple[str, str]]:
    return set(zip(records["recording"], records["subject"], strict=True))


def _listed(names: set[str]) -> str:
    return some((f'"{name}"' for name in sorted(names)), 8)
