"""`trueshift import`: applies the protocol to a table of predictions or scores that were made elsewhere."""

import argparse
import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

from rich.progress import track

from ...analysis.predictions import PredictionTable, is_predictions
from ...trainers import InputError
from ...trainers.data import DataSpec
from ...trainers.data.reading import Journal
from ..config import TrackingSpec
from ..console import console
from ..errors import ConfigError
from ..importing import (
    Choices,
    ImportedRun,
    import_predictions,
    import_runs,
    open_table,
    predicts_numbers,
    read_predictions,
    runs_of,
)
from .arguments import add_json_flag, flags_for
from .output import print_json
from .verdict import print_verdict

_READING = ("decimal", "separator", "encoding", "header_row", "sheet")
_FLAGS = flags_for(_READING)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "table",
        type=Path,
        metavar="TABLE",
        help="a row for each prediction (subject, label, predicted), or for each run",
    )
    add("study", type=Path, metavar="STUDY", help="a new folder, or a study that was imported earlier")
    threshold = parser.add_mutually_exclusive_group()
    threshold.add_argument("--k", type=float, help="the threshold, as a multiple of chance")
    threshold.add_argument("--floor", type=float, help="the threshold, as a score")
    threshold.add_argument(
        "--ceiling", type=float, help="for predicted numbers: the largest error that will do"
    )
    add("--recall-floor", type=float, help="for predictions: the limit on recall, if it is another")
    add("--measure", help="for predictions: the measure that binds (default: precision_present)")
    add("--people", metavar="COLUMN", help="for predictions: who was held out, if its name does not tell")
    add("--share", type=float, help="the share of new people that is claimed (default: 0.8)")
    add(
        "--earlier-attempts", type=int, metavar="N", help="candidates that these people have judged elsewhere"
    )
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="the configuration to judge, or its hash; by default the one with the most repeats",
    )
    add("--ignore", action="append", default=[], metavar="COLUMN", help="a column that tells nothing")
    add("--accept", action="append", default=[], metavar="CODE=REASON", help="lift a finding that blocks")
    add("--simulated", action="store_true", help="label the runs' data as simulated")
    add("--tracking-uri", metavar="URI", help="store the runs on this MLflow server")
    add("--experiment", metavar="NAME", help="their experiment; by default the study's name")
    reading = parser.add_argument_group("reading the file (found from its content, unless given)")
    reading.add_argument("--decimal", choices=(".", ","), default="auto", metavar="MARK")
    reading.add_argument("--header-row", type=int, metavar="ROW")
    for name in ("separator", "encoding", "sheet"):
        reading.add_argument(f"--{name}")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    given = {key.name: getattr(arguments, key.name) for key in fields(Choices)}
    given["accept"] = dict(text.partition("=")[::2] for text in arguments.accept)
    choices = Choices(**given)
    tracking = TrackingSpec(arguments.tracking_uri, arguments.experiment)
    table = _read(arguments, choices, tracking)
    if isinstance(table, PredictionTable):
        keys = []
        about = f"Predictions: {len(table.people):,} of {len(table.counts)} held out by {table.axis}"
        done = import_predictions(table, arguments.study, choices, _progress, tracking)
    else:
        keys = list(dict.fromkeys(key for run in table for key in run.values))
        about = f"Hyperparameters: {', '.join(keys) or 'none'}"
        done = import_runs(table, arguments.study, arguments.table.name, choices, _progress, tracking)
    verdict = done.study.verdict()
    if arguments.json:
        counts = {"runs": done.runs, "added": done.added, "hyperparameters": keys}
        print_json({**counts, "verdict": verdict.to_dict(), "report": done.report})
        return 0
    print(f"Imported {done.added} runs; {done.runs - done.added} were there already.")
    print(about)
    print_verdict(verdict, keys)
    print(f"\nReport: {done.report}")
    return 0


def _read(
    arguments: argparse.Namespace, choices: Choices, tracking: TrackingSpec
) -> PredictionTable | list[ImportedRun]:
    spec = DataSpec(**{name: getattr(arguments, name) for name in _READING})
    journal = Journal(_FLAGS)
    try:
        sheets = open_table(arguments.table, spec, journal)
        if is_predictions(sheets[0].header.written):
            of_numbers = predicts_numbers(arguments.study, choices, tracking)
            table = read_predictions(sheets, arguments.people, arguments.ignore, of_numbers)
        elif arguments.ceiling is not None:
            raise ConfigError(
                "--ceiling is for a table of predictions, with the columns target and predicted."
            )
        elif arguments.people:
            raise ConfigError("--people has no effect on a table of scores. Call their column subject.")
        else:
            table = runs_of(sheets, journal, arguments.ignore)
    except InputError as error:
        raise error.naming(_FLAGS) from None
    for remark in journal.remarks:
        print(remark, file=sys.stderr)
    return table


def _progress(runs: list[Any]) -> Iterable[Any]:
    errors = console(stderr=True)
    return track(runs, "storing", console=errors, transient=True, disable=not errors.is_terminal)
