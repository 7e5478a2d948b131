"""`trueshift verify`: exits 1 if anything stored differs from what the stored predictions give."""

import argparse
from collections import Counter
from itertools import groupby
from operator import attrgetter

from ...analysis import Study, Verification
from .arguments import add_json_flag, add_study
from .output import plain, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    result = Study.open(arguments.study).verify()
    if arguments.json:
        print_json({"ok": result.ok, **plain(result)})
    else:
        _print(result)
    return 0 if result.ok else 1


def _print(result: Verification) -> None:
    for (run_id, name), differences in groupby(result.differences, attrgetter("run_id", "run_name")):
        print(f"run {run_id} ({name})", *differences, sep="\n  ")
    if not result.ok:
        distinct = {(difference.what, difference.run_id) for difference in result.differences}
        kinds = Counter(what for what, _ in distinct)
        each = ", ".join(f"{what} in {count}" for what, count in sorted(kinds.items()))
        differing = len({run_id for _, run_id in distinct})
        print(f"{differing} of {result.runs + result.not_verifiable} runs differ: {each}.")
    elif result.runs:
        print(f"Verified {result.runs} runs and {result.scorings} scorings: every metric derives as stored.")
    elif not result.not_verifiable:
        print("Nothing to verify: no run has finished.")
    if result.not_verifiable:
        print(f"{result.not_verifiable} imported runs are not verifiable: they have no predictions.")
