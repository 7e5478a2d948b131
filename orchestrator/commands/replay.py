"""`trueshift replay`"""

import argparse
from pathlib import Path

from ...analysis import Study
from ..process import output_to_stderr
from ..study import CLOSE, replay
from .arguments import add_code, add_json_flag, add_study
from .output import print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    parser.add_argument("run_id", metavar="RUN_ID", help="from the UI or `study.runs`; its start is enough")
    parser.add_argument("--data", type=Path, metavar="PATH", help="the training recordings, if they moved")
    add_code(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    with output_to_stderr():
        result = replay(Study.open(arguments.study), arguments.run_id, arguments.data, arguments.code)
    if arguments.json:
        print_json(result)
        return int(not result.agrees)
    within = f" (its score within {CLOSE:.0%} of the range)" if result.expected == "closeness" else ""
    print(f"Run {result.run_id}: expected {result.expected}{within}, because {result.reason}.")
    for name, stored in result.stored.items():
        print(f"  {name:<18} stored {stored:.6g}, replayed {result.replayed[name]:.6g}")
    for name, same in (("weights", result.same_weights), ("predictions", result.same_predictions)):
        if same is not None:
            print(f"  {name:<18} {'identical' if same else 'different'}")
    print("The replay agrees." if result.agrees else "The replay DIFFERS.")
    return int(not result.agrees)
