"""`trueshift run`"""

import argparse
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from ..errors import RunsLost
from .arguments import add_config, composed
from .output import add_json_flag, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_json_flag(parser)


def main(arguments: argparse.Namespace) -> int:
    from ..phases import conduct

    config = composed(arguments)
    return closing(lambda: conduct(config), config.study, arguments.json)


def closing(work: Callable[[], object], folder: Path, as_json: bool) -> int:
    """Does the work, and ends with the verdict, also where runs were lost."""
    from ...analysis import Study
    from .verdict_text import print_summary

    def show() -> None:
        study = Study.open(folder)
        print_json(study.verdict()) if as_json else print_summary(study)

    try:
        with redirect_stdout(sys.stderr):  # whatever a library or the user's code prints
            work()
    except RunsLost as error:
        if error.judged:
            show()
        raise
    show()
    return 0
