"""`trueshift verdict`"""

import argparse

from .arguments import add_study
from .output import add_json_flag, print_json

_EXIT = {"pass": 0, "provisional": 3, "fail": 4}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    from ...analysis import Study
    from .verdict_text import show_verdict

    study = Study.open(arguments.study)
    if not arguments.json:
        return _EXIT[show_verdict(study).status]
    verdict = study.verdict()
    print_json(verdict)
    return _EXIT[verdict.status]
