"""`trueshift score segments`: reads the tables, and shows the scores."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from ....analysis import write_csv
from ....analysis.segments import MEASURES, SegmentScores, score_segments
from ....trainers.data import DATED, DataSpec
from ....trainers.data.reading import Journal, SideTable
from ...errors import ConfigError
from ..output import estimate, print_json, print_remarks, print_table

_TITLES = {
    "micro_f1": "micro-F1",
    "mean_user_f1": "mean-user F1",
    "matched_iou": "matched IoU",
    "start_error": "start error (s)",
    "end_error": "end error (s)",
    "duration_error": "duration error (s)",
    "false_alarms_per_hour": "false alarms per hour",
}


def score(arguments: argparse.Namespace, spec: DataSpec, journal: Journal) -> None:
    def read(path: Path, key: str, *needed: str) -> pd.DataFrame:
        return SideTable.read(path, key, spec, journal).frame(["recording", *needed], optional=["subject"])

    predicted = read(arguments.predicted, "PREDICTED", "label", "start", "end")
    reference = read(arguments.reference, "REFERENCE", "label", "start", "end")
    latest = [np.max(table["start"].to_numpy()) for table in (predicted, reference) if len(table)]
    if latest and min(latest) < DATED <= max(latest):
        raise ConfigError(
            f"Only one of {arguments.predicted} and {arguments.reference} gives dates, so no record could "
            "match. Put both on one clock."
        )
    lengths = read(arguments.lengths, "--lengths", "seconds") if arguments.lengths else None
    tables = [table for table in (reference, predicted, lengths) if table is not None]
    if not any("subject" in table for table in tables):
        journal.note("No table names subjects, so each recording counts as one.")
    sides = [_with_subjects(table, tables) for table in (predicted, reference)]
    if arguments.background is not None:
        if not any((table["label"] == arguments.background).any() for table in sides):
            journal.note(f'No record has the background label "{arguments.background}".')
        sides = [table.loc[table["label"] != arguments.background] for table in sides]

    scores = score_segments(sides[0], sides[1], lengths)
    scores = replace(scores, notes=(*scores.notes, *journal.remarks))
    if arguments.records:
        write_csv(scores.records, arguments.records)
    if arguments.plot:
        from ....analysis.plots import timeline, write_plot  # matplotlib is slow to import

        write_plot(timeline(scores.records), arguments.plot)
    if arguments.json:
        print_json({name: value for name, value in vars(scores).items() if name != "records"})
    else:
        _show(scores)


def _with_subjects(records: pd.DataFrame, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """A system's output seldom names subjects: they are taken from the other tables."""
    if "subject" in records:
        return records
    subjects: dict[str, str] = {}
    wanted = set(records["recording"])
    for table in (table for table in tables if "subject" in table):
        for name, subject in zip(table["recording"], table["subject"], strict=True):
            if name in wanted and subjects.setdefault(name, subject) != subject:
                raise ConfigError(
                    f'both "{subjects[name]}" and "{subject}" have a recording "{name}". '
                    "Give both tables of records a subject column."
                )
    return records.assign(subject=[subjects.get(name, f"recording {name}") for name in records["recording"]])


def _show(scores: SegmentScores) -> None:
    print(f"{scores.tp} matched (tp), {scores.fp} false (fp), {scores.fn} missed (fn)\n")
    print_table(
        ["measure", f"value [95% interval over subjects, n = {len(scores.subjects)}]"],
        [
            (_TITLES.get(name, name), estimate(getattr(scores, name), scores.intervals[name]))
            for name in MEASURES
        ],
    )
    print_table(
        ["error", "fp", "fn"], [(kind.replace("_", " "), *n.values()) for kind, n in scores.errors.items()]
    )
    print_table(
        ["class", "tp", "fp", "fn", "F1", "IoU", "start (s)", "end (s)", "duration (s)", "false/h"],
        [
            (
                *(row[name] for name in ("label", "tp", "fp", "fn")),
                estimate(row["micro_f1"], row["intervals"]["micro_f1"], ".2f"),
                *(estimate(row[name], style=".2f") for name in list(_TITLES)[2:]),
            )
            for row in scores.classes.to_dict("records")
        ],
    )
    print_remarks(scores.notes)
