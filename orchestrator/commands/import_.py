"""`trueshift import`: applies the protocol to a table of runs made elsewhere."""

import argparse
import sys
from pathlib import Path

from ...trainers import InputError
from ...trainers.data import DataSpec
from ...trainers.data.reading import Journal
from ..config import TrackingSpec
from ..console import console
from ..importing import Choices, import_runs, read_runs
from .arguments import add_json_flag, flags_for
from .output import print_json
from .verdict import print_verdict

_READING = ("decimal", "separator", "encoding", "header_row", "sheet")
_FLAGS = flags_for(_READING)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("table", type=Path, metavar="TABLE", help="a row for each run: stage, precision_macro, classes, ...")
    add("study", type=Path, metavar="STUDY", help="a new folder, or a study that was imported earlier")
    threshold = parser.add_mutually_exclusive_group()
    threshold.add_argument("--k", type=float, help="the threshold, as a multiple of chance")
    threshold.add_argument("--floor", type=float, help="the threshold, as a score")
    add(
        "--candidate",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="the configuration to judge, or its hash; by default the one with the most repeats",
    )
    add("--ignore", action="append", default=[], metavar="COLUMN", help="a column that is no hyperparameter")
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
    from rich.progress import track

    spec, journal = DataSpec(**{name: getattr(arguments, name) for name in _READING}), Journal(_FLAGS)
    try:
        runs = read_runs(arguments.table, spec, journal, arguments.ignore)
    except InputError as error:
        raise error.naming(_FLAGS) from None
    for remark in journal.remarks:
        print(remark, file=sys.stderr)
    errors, accepted = console(stderr=True), dict(text.partition("=")[::2] for text in arguments.accept)
    done = import_runs(
        runs,
        arguments.study,
        arguments.table.name,
        Choices(arguments.k, arguments.floor, arguments.candidate, arguments.simulated, accepted),
        lambda new: track(new, "storing", console=errors, transient=True, disable=not errors.is_terminal),
        TrackingSpec(arguments.tracking_uri, arguments.experiment),
    )
    verdict, keys = done.study.verdict(), list(dict.fromkeys(key for run in runs for key in run.values))
    if arguments.json:
        counts = {"runs": len(runs), "added": done.added, "hyperparameters": keys}
        print_json({**counts, "verdict": verdict, "report": done.report})
        return 0
    print(f"Imported {done.added} runs; {len(runs) - done.added} were there already.")
    print(f"Hyperparameters: {', '.join(keys) or 'none'}")
    print_verdict(verdict, keys)
    print(f"\nReport: {done.report}")
    return 0
