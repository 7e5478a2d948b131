"""`trueshift verify`: exits 1 if anything stored differs from what the stored predictions give."""

import argparse
from collections import Counter
from itertools import groupby

from ...analysis import Study, Verification
from .arguments import add_json_flag
from .output import plain, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY", help="the study's folder")
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:

    found = Study.open(arguments.study).verify()
    if arguments.json:
        print_json({"ok": found.ok, **plain(found)})
    else:
        _print(found)
    return 0 if found.ok else 1


def _print(found: Verification) -> None:
    for (run_id, name), differences in groupby(found.differences, lambda one: (one.run_id, one.run_name)):
        print(f"run {run_id} ({name})", *differences, sep="\n  ")
    if not found.ok:
        kinds = Counter(what for what, _ in {(one.what, one.run_id) for one in found.differences})
        each = ", ".join(f"{what} in {count}" for what, count in sorted(kinds.items()))
        differing = len({one.run_id for one in found.differences})
        print(f"{differing} of {found.runs + found.not_verifiable} runs differ: {each}.")
    elif found.runs:
        print(f"Verified {found.runs} runs and {found.scorings} scorings: every metric derives as stored.")
    elif not found.not_verifiable:
        print("Nothing to verify: no run has finished.")
    if found.not_verifiable:
        print(f"{found.not_verifiable} imported runs are not verifiable: they have no predictions.")
